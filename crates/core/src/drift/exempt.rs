//! The fields that are never drift. Every per-kind exception is in this table.

use std::sync::LazyLock;

use mooring_api::names;
use serde_json::Value;

use crate::fields::Pattern;
use crate::id::GroupKind;
use crate::ownership::TOOLS;

const ANY: &str = "";
const GIT_SOURCE: &str = "GitSource.mooring.dev";

/// A kind and a path, treated as if an `ignore` rule named them.
const SHARED: [(&str, &str); 10] = [
    (ANY, "metadata.finalizers"),
    (ANY, "metadata.annotations[kubectl.kubernetes.io/last-applied-configuration]"),
    (ANY, "metadata.annotations[mooring.dev/hold-until]"),
    // Removing it would restart the Pods a second time.
    (ANY, "spec.template.metadata.annotations[kubectl.kubernetes.io/restartedAt]"),
    ("Deployment.apps", "metadata.annotations[deployment.kubernetes.io/revision]"),
    (GIT_SOURCE, "metadata.annotations[mooring.dev/sync-requested]"),
    (GIT_SOURCE, "metadata.annotations[mooring.dev/approved]"),
    (GIT_SOURCE, "metadata.annotations[mooring.dev/rejected]"),
    (GIT_SOURCE, "metadata.annotations[mooring.dev/pinned]"),
    (GIT_SOURCE, "spec.suspend"),
];

/// The patterns that are shared on an object with this manifest.
pub(super) fn shared(kind: &GroupKind, manifest: &Value) -> impl Iterator<Item = &'static Pattern> {
    static PATTERNS: LazyLock<Vec<(&str, &str, Pattern)>> =
        LazyLock::new(|| SHARED.iter().filter_map(|&(kind, path)| Some((kind, path, path.parse().ok()?))).collect());
    let kind = kind.to_string();
    // Where Git says whether a source is suspended or pinned, Git decides.
    let declared = [
        manifest["spec"].get("suspend").map(|_| "spec.suspend"),
        manifest["metadata"]["annotations"].get(names::PINNED).map(|_| "metadata.annotations[mooring.dev/pinned]"),
    ];
    let applies = move |(only, path, _): &&(&str, &str, Pattern)| {
        (*only == ANY || *only == kind) && !declared.contains(&Some(*path))
    };
    PATTERNS.iter().filter(applies).map(|(_, _, pattern)| pattern)
}

/// The labels and annotations by which other deploy tools track `live`, as map and name.
pub(super) fn tracking_marks(live: &Value) -> impl Iterator<Item = (&'static str, &'static str)> {
    const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
    let labels = TOOLS.iter().flat_map(|tool| tool.labels).copied().chain(["applyset.kubernetes.io/part-of"]);
    let labels = labels.chain((live["metadata"]["labels"][MANAGED_BY] == "Helm").then_some(MANAGED_BY));
    let annotations = TOOLS.iter().flat_map(|tool| tool.annotations);
    labels.map(|name| ("labels", name)).chain(annotations.map(|name| ("annotations", *name)))
}

/// The label that Argo CD may track by, which charts set too.
pub(super) const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_row_is_a_path_and_applies_to_its_kind() {
        let count = |kind, manifest| shared(&GroupKind::parse(kind), &manifest).count();
        assert_eq!(count("ConfigMap", json!({})), 4);
        assert_eq!(count("Deployment.apps", json!({})), 5);
        assert_eq!(count(GIT_SOURCE, json!({})), 9);
        assert_eq!(count(GIT_SOURCE, json!({"spec": {"suspend": false}})), 8);
    }
}
