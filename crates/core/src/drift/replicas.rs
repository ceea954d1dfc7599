//! Telling when an autoscaler is in charge of a replica count.

use serde_json::Value;

use crate::id::{GroupKind, ObjectId};
use crate::object::Object;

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

/// Whether the HorizontalPodAutoscaler `hpa` explains a count of `live` that is not the one that Git leads to.
pub fn autoscaler_is_in_charge(hpa: &Value, id: &ObjectId, live: &Value, declared: bool) -> bool {
    let target = &hpa["spec"]["scaleTargetRef"];
    if GroupKind::of(target.text("/apiVersion"), target.text("/kind")) != id.kind || target["name"] != *id.name {
        return false;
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
