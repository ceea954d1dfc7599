//! Ties a request to correct drift to the drift that its sender saw, so that it cannot undo a later edit.

use std::collections::HashSet;

use mooring_api::DriftedObject;
use serde_json::json;

use crate::id::ObjectId;
use crate::observed::Fingerprint;

/// A hash that stands for one state of one object's drift.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DriftVersion(String);

impl DriftVersion {
    fn of(id: &ObjectId, state: &str) -> Self {
        Self(blake3::hash(format!("{} {state}", id.argument()).as_bytes()).to_hex()[..16].to_owned())
    }

    /// For whoever saw this entry of `status.drift`. A masked value is known to be the same by the time of its write.
    pub fn of_entry(entry: &DriftedObject) -> Self {
        let fields = entry.fields.iter().map(|field| {
            let is_masked = field.live.as_deref().is_some_and(|live| live.contains(crate::mask::MASKED));
            json!([field.path, field.desired, field.live, field.time.as_ref().filter(|_| is_masked)])
        });
        Self::of(&(&entry.object).into(), &json!([entry.change, Vec::from_iter(fields), entry.more_fields]).to_string())
    }

    /// For whoever has compared this version of the live object, since status has only part of its drift.
    pub fn of_object(id: &ObjectId, fingerprint: Fingerprint) -> Self {
        Self::of(id, &fingerprint.hex())
    }

    /// The value of the annotation `mooring.dev/rejected-drift`.
    pub fn annotation<'a>(token: &str, versions: impl Iterator<Item = &'a Self>) -> String {
        versions.fold(token.to_owned(), |text, version| text + " " + &version.0)
    }

    /// The versions in that annotation. `None` if it is from another request than the one with `token`.
    pub fn parse_all(annotation: &str, token: &str) -> Option<HashSet<Self>> {
        let mut words = annotation.split(' ');
        (words.next() == Some(token)).then(|| words.map(|word| Self(word.to_owned())).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(live: &str, second: u8) -> DriftVersion {
        let time = format!("2030-01-01T00:00:0{second}Z");
        let fields = [json!({"path": "data.a", "live": live, "time": time})];
        let entry = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "change": "Modified", "since": time, "fields": fields});
        DriftVersion::of_entry(&serde_json::from_value(entry).unwrap())
    }

    #[test]
    fn another_value_or_another_write_of_a_masked_one_is_another_version() {
        assert_eq!(version("red", 1), version("red", 2));
        assert_ne!(version("red", 1), version("green", 1));
        assert_ne!(version("***", 1), version("***", 2));
    }

    #[test]
    fn the_versions_count_only_for_their_own_request() {
        let annotation = DriftVersion::annotation("first", [version("red", 1)].iter());
        assert_eq!(DriftVersion::parse_all(&annotation, "first"), Some([version("red", 1)].into()));
        assert_eq!(DriftVersion::parse_all(&annotation, "second"), None);
    }
}
