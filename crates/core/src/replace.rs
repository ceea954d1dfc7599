//! What has to be known before an object is deleted in order to be created again.

use serde_json::Value;

use crate::id::GroupKind;
use crate::object::Object;

/// The node ports and cluster IPs that a Service has, or asks for.
pub fn allocations(service: &Value) -> impl Iterator<Item = &Value> {
    let spec = &service["spec"];
    let ports = service.list("/spec/ports").iter().map(|port| &port["nodePort"]).chain([&spec["healthCheckNodePort"]]);
    let addresses = service.list("/spec/clusterIPs").iter().chain([&spec["clusterIP"]]);
    ports
        .filter(|port| port.as_u64() > Some(0))
        .chain(addresses.filter(|address| !matches!(address.text(""), "" | "None")))
}

/// A Service's manifest without the node ports and cluster IPs that deleting `live` would free. If the API server
/// still finds something taken, another Service has it.
pub fn without_allocations_of(mut manifest: Value, live: &Value) -> Value {
    let held: Vec<_> = allocations(live).collect();
    let release = |holder: &mut Value, field: &str| {
        if held.contains(&&holder[field]) {
            holder.as_object_mut().and_then(|fields| fields.remove(field));
        }
    };
    let Some(spec) = manifest.get_mut("spec") else { return manifest };
    for port in spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten() {
        release(port, "nodePort");
    }
    release(spec, "healthCheckNodePort");
    let addresses = spec.list("/clusterIPs");
    // Of two addresses, neither can be asked for without the other.
    if addresses.iter().all(|address| held.contains(&address))
        && (!addresses.is_empty() || held.contains(&&spec["clusterIP"]))
    {
        spec.as_object_mut().into_iter().for_each(|fields| fields.retain(|name, _| !name.starts_with("clusterIP")));
    }
    manifest
}

/// What to tell the author of a change that only a new object of this kind can have.
pub fn advice(kind: &GroupKind) -> String {
    let replacing =
        format!("with the annotation {}: enabled, Mooring deletes and creates the object", mooring_api::names::REPLACE);
    match kind.parts() {
        _ if kind.is_crd() => {
            "deleting a CRD deletes all its objects, so make a change that it accepts, such as a new version".to_owned()
        }
        ("", "PersistentVolumeClaim" | "PersistentVolume") => {
            format!("{replacing} once that is approved, and its data may be lost")
        }
        _ => replacing,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_the_old_service_holds_is_left_out() {
        let live =
            json!({"spec": {"clusterIP": "10.0.0.7", "clusterIPs": ["10.0.0.7"], "ports": [{"nodePort": 30001}]}});
        let manifest = |address: &str| json!({"spec": {"clusterIP": address, "ports": [{"nodePort": 30001}, {"nodePort": 30002}]}});
        let ports = json!([{}, {"nodePort": 30002}]);
        assert_eq!(without_allocations_of(manifest("10.0.0.7"), &live), json!({"spec": {"ports": ports}}));
        assert_eq!(
            without_allocations_of(manifest("10.0.0.8"), &live),
            json!({"spec": {"clusterIP": "10.0.0.8", "ports": ports}})
        );
    }

    #[test]
    fn nobody_is_advised_to_replace_a_crd() {
        assert!(!advice(&GroupKind::new("apiextensions.k8s.io", "CustomResourceDefinition")).contains("replace"));
        assert!(advice(&GroupKind::new("batch", "Job")).contains("mooring.dev/replace"));
    }
}
