//! The little that is kept of a live object.

use mooring_api::names;
use serde_json::Value;

use crate::health::{self, Unhealthy};
use crate::id::GroupKind;
use crate::marks::Digest;
use crate::object::Object;

/// How much of an object a watch receives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Detail {
    /// Only metadata: enough for a kind without status, where every new version is a change.
    Metadata,
    /// All of it.
    Whole,
}

/// Equal for two versions of an object that differ in nothing but status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint([u8; 16]);

impl Fingerprint {
    pub(crate) fn hex(self) -> String {
        format!("{:032x}", u128::from_be_bytes(self.0))
    }
}

/// One version of a live object.
#[derive(Clone, Debug)]
pub struct ObservedObject {
    /// The resource version, if it is a number and so can be ordered.
    pub version: Option<u64>,
    /// Changes with anything but status.
    pub fingerprint: Fingerprint,
    /// The source label.
    pub label: Option<Box<str>>,
    /// The owner annotation, not yet verified.
    pub owner: Option<Box<str>>,
    /// The digest annotation.
    pub digest: Option<Digest>,
    /// Whether it is being deleted.
    pub terminating: bool,
    /// Why it is not current.
    pub ailment: Option<Box<Unhealthy>>,
    /// Why it has not ended well, if it is meant to end.
    pub unfinished: Option<Box<Unhealthy>>,
}

impl ObservedObject {
    /// Sums up `object`. A response to a request and a watch event for the same version give the same result.
    pub fn of(kind: &GroupKind, object: &Value, detail: Detail) -> Self {
        Self {
            version: object.resource_version().parse().ok(),
            fingerprint: fingerprint(object, detail),
            label: object.label(names::SOURCE_LABEL).map(Into::into),
            owner: object.annotation(names::OWNER).map(Into::into),
            digest: object.annotation(names::DIGEST).and_then(Digest::parse),
            terminating: object.is_terminating(),
            ailment: health::assess(kind, object).err().map(Box::new),
            unfinished: health::completion(kind, object).err().map(Box::new),
        }
    }
}

fn fingerprint(object: &Value, detail: Detail) -> Fingerprint {
    let mut hasher = blake3::Hasher::new();
    let mut add = |name: &str, value: &Value| {
        hasher.update(name.as_bytes()).update(value.to_string().as_bytes());
    };
    let metadata = &object["metadata"];
    if detail == Detail::Metadata {
        add("resourceVersion", &metadata["resourceVersion"]);
    } else {
        // The items of a list have no apiVersion or kind.
        entries(object)
            .filter(|(name, _)| !matches!(name.as_str(), "apiVersion" | "kind" | "metadata" | "status"))
            .for_each(|(name, value)| add(name, value));
        for name in ["uid", "labels", "ownerReferences"] {
            add(name, &metadata[name]);
        }
        entries(&metadata["annotations"])
            .filter(|(name, _)| !written_with_status(object, name))
            .for_each(|(name, value)| add(name, value));
    }
    let mut bytes = [0; 16];
    hasher.finalize_xof().fill(&mut bytes);
    Fingerprint(bytes)
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

/// Some controllers keep part of their status in annotations, such as a Deployment's revision.
fn written_with_status(object: &Value, annotation: &str) -> bool {
    let field = format!("f:{annotation}");
    object.list("/metadata/managedFields").iter().any(|entry| {
        entry["subresource"] == "status" && entry["fieldsV1"]["f:metadata"]["f:annotations"].get(&field).is_some()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn status_and_the_annotations_written_with_it_leave_the_fingerprint_alone() {
        let before = json!({"kind": "Deployment", "metadata": {"uid": "1", "resourceVersion": "5"}, "spec": {"a": 1}});
        let after = json!({"spec": {"a": 1}, "status": {"replicas": 1}, "metadata": {
            "uid": "1", "resourceVersion": "6", "annotations": {"revision": "2"}, "managedFields": [
                {"subresource": "status", "fieldsV1": {"f:metadata": {"f:annotations": {"f:revision": {}}}}},
            ],
        }});
        assert_eq!(fingerprint(&before, Detail::Whole), fingerprint(&after, Detail::Whole));
        assert_ne!(fingerprint(&before, Detail::Metadata), fingerprint(&after, Detail::Metadata));
        for pointer in ["/spec/a", "/metadata/uid", "/metadata/managedFields"] {
            let mut changed = after.clone();
            *changed.pointer_mut(pointer).unwrap() = json!("other");
            assert_ne!(fingerprint(&changed, Detail::Whole), fingerprint(&after, Detail::Whole), "{pointer}");
        }
    }
}
