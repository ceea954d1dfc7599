//! Telling when an autoscaler is in charge of a replica count.

use serde_json::Value;

use crate::fields::{ManagedFields, People};
use crate::id::{GroupKind, ObjectId};
use crate::manifest::Manifest;
use crate::object::Object;
use crate::prune::may_be_custom;

/// What is known about an autoscaler beyond the object's `managedFields`, which forget one as soon as a person
/// scales, and never record a scaling to zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Autoscaler {
    /// Nothing.
    #[default]
    Unknown,
    /// One held the count when the object was last looked at.
    Remembered,
    /// A HorizontalPodAutoscaler is in charge now.
    Confirmed,
}

/// The kinds of autoscaler, as API version and kind.
pub const AUTOSCALERS: [(&str, &str); 2] = [
    ("autoscaling/v2", "HorizontalPodAutoscaler"),
    // While it is paused, it has no HorizontalPodAutoscaler.
    ("keda.sh/v1alpha1", "ScaledObject"),
];

/// The workload that an autoscaler of any kind scales.
pub fn scale_target(autoscaler: &Value) -> Option<ObjectId> {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    let or = |field: &str, default| target[field].as_str().filter(|text| !text.is_empty()).unwrap_or(default);
    let kind = GroupKind::of(or("apiVersion", "apps/v1"), or("kind", "Deployment"));
    Some(ObjectId::new(kind, autoscaler.namespace(), target["name"].as_str()?))
}

/// The same for a manifest, without parsing those that are no autoscaler.
pub fn declared_scale_target(manifest: &Manifest) -> Option<ObjectId> {
    let may_be_one = manifest.id.kind.group.as_ref() == "autoscaling" || may_be_custom(&manifest.id.kind);
    if may_be_one && manifest.json().contains("\"scaleTargetRef\"") { scale_target(&manifest.value()) } else { None }
}

/// The `managedFields` of `live` without the entries of autoscalers, if it has any.
pub fn without_autoscalers(live: &Value, people: &People) -> Option<Value> {
    let mut managed = ManagedFields::of(live, people);
    let has_any = managed.0.extract_if(.., |entry| entry.is_autoscaler()).count() > 0;
    has_any.then(|| managed.to_value())
}

/// Whether the autoscaler `hpa` explains a count of `live` that is not the one that Git leads to.
pub fn autoscaler_is_in_charge(hpa: &Value, id: &ObjectId, live: &Value, declared: bool) -> bool {
    if scale_target(hpa).is_none_or(|target| target.kind != id.kind || target.name != id.name) {
        return false;
    }
    if hpa["kind"] == AUTOSCALERS[1].1 {
        return live["spec"]["replicas"] == 0 || !declared;
    }
    if live["spec"]["replicas"] == 0 {
        // A plain autoscaler never goes to zero. One that another controller made, such as KEDA, may.
        return hpa["spec"]["minReplicas"] == 0 || !hpa.list("/metadata/ownerReferences").is_empty();
    }
    !declared || !hpa.text("/status/lastScaleTime").is_empty()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_autoscaler_that_can_have_set_the_count_is_in_charge() {
        let id = ObjectId::new(GroupKind::parse("Deployment.apps"), "shop", "web");
        let in_charge = |name: &str, extra: Value, replicas: u32, declared| {
            let mut hpa = extra;
            hpa["spec"] = json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}});
            autoscaler_is_in_charge(&hpa, &id, &json!({"spec": {"replicas": replicas}}), declared)
        };
        let has_scaled = json!({"status": {"lastScaleTime": "2030-01-01T00:00:00Z"}});
        assert!(in_charge("web", has_scaled.clone(), 5, true));
        assert!(!in_charge("db", has_scaled.clone(), 5, true));
        assert!(!in_charge("web", has_scaled, 0, true));
        assert!(!in_charge("web", json!({}), 5, true));
        assert!(in_charge("web", json!({}), 5, false));
        assert!(in_charge("web", json!({"metadata": {"ownerReferences": [{}]}}), 0, true));
    }
}
