//! From a live object to the manifest that a person would have written.

use serde_json::Value;

use crate::fields::{ManagedFields, Pattern, People};
use crate::id::ObjectId;
use crate::manifest::normalise;
use crate::object::Object;

const ANY: &str = "";
/// A kind and a path whose value the cluster hands out, or that is about this one instance.
const ALLOCATED: [(&str, &str); 17] = [
    (ANY, "metadata.ownerReferences"),
    (ANY, "metadata.finalizers"),
    (ANY, "metadata.generateName"),
    (ANY, "metadata.annotations[mooring.dev/hold-until]"),
    (ANY, "spec.template.metadata.annotations[kubectl.kubernetes.io/restartedAt]"),
    ("DaemonSet", "metadata.annotations[deprecated.daemonset.template.generation]"),
    ("Job", "metadata.labels[*controller-uid]"),
    ("Job", "metadata.labels[*job-name]"),
    ("Job", "spec.selector.matchLabels[*controller-uid]"),
    ("Job", "spec.template.metadata.labels[*controller-uid]"),
    ("Job", "spec.template.metadata.labels[*job-name]"),
    ("Namespace", "metadata.labels[kubernetes.io/metadata.name]"),
    ("Namespace", "spec"),
    ("PersistentVolume", "spec.claimRef.uid"),
    ("Pod", "spec.*ontainers[*].volumeMounts[name=kube-api-access-*]"),
    ("Pod", "spec.volumes[name=kube-api-access-*]"),
    ("Service", "spec.clusterIPs"),
];
/// The same, unless somebody asked for the value.
const ALLOCATED_UNLESS_SET: [(&str, &str); 9] = [
    ("Pod", "spec.nodeName"),
    ("Pod", "spec.preemptionPolicy"),
    ("Pod", "spec.priority"),
    ("Pod", "spec.tolerations"),
    ("Service", "spec.clusterIP"),
    ("Service", "spec.healthCheckNodePort"),
    ("Service", "spec.ipFamilies"),
    ("Service", "spec.ipFamilyPolicy"),
    ("Service", "spec.ports[*].nodePort"),
];

/// Whether a field of this name has to stay, though the object would be the same without it. An update keeps what was
/// allocated, a count that is left out is anybody's, and free-form maps have no defaults.
pub fn is_never_default(name: &str) -> bool {
    matches!(
        name,
        "apiVersion" | "kind" | "metadata" | "status" | "replicas" | "data" | "binaryData" | "openAPIV3Schema"
    ) || matches!(
        name,
        "clusterIP" | "nodePort" | "healthCheckNodePort" | "ipFamilies" | "ipFamilyPolicy" | "loadBalancerClass"
    )
}

/// `live` without status, marks, allocated values and what Kubernetes' controllers have set.
pub fn export(id: &ObjectId, live: &Value) -> Value {
    let managed = ManagedFields::of(live, &People::default());
    let is_system = |entry: &crate::fields::Entry| entry.manager.starts_with("kube-") && entry.subresource != "scale";
    let (asked, known) = (managed.fields(|entry| !is_system(entry)), managed.fields(|_| true));
    let find = |table: &'static [(&str, &str)]| {
        let patterns = table.iter().filter(|(kind, _)| [ANY, &id.kind.kind].contains(kind));
        patterns.filter_map(|(_, path)| path.parse::<Pattern>().ok()).flat_map(|pattern| pattern.find(live, &known))
    };
    let system = managed.fields(is_system);
    let unasked = find(&ALLOCATED_UNLESS_SET).chain(system.iter().filter(|path| !system.has_beneath(path)).cloned());
    let mut object = live.clone();
    for path in find(&ALLOCATED).chain(unasked.filter(|path| !asked.has_within(path))) {
        path.remove(&mut object);
    }
    if live.text("/spec/clusterIP") == "None" {
        object["spec"]["clusterIP"] = "None".into();
    }
    normalise(&mut object, &id.kind, &id.namespace);
    drop_emptied(&mut object, live);
    object
}

/// An empty selector selects everything, so only a map or a list that was not empty before may go.
fn drop_emptied(value: &mut Value, before: &Value) {
    let is_empty = |value: &Value| {
        value.as_object().map(|map| map.is_empty()).or(value.as_array().map(Vec::is_empty)) == Some(true)
    };
    match value {
        Value::Object(map) => map.retain(|name, value| {
            drop_emptied(value, &before[name]);
            !is_empty(value) || is_empty(&before[name])
        }),
        Value::Array(items) if before.as_array().is_some_and(|before| before.len() == items.len()) => {
            items.iter_mut().enumerate().for_each(|(index, item)| drop_emptied(item, &before[index]));
        }
        _ => {}
    }
}
