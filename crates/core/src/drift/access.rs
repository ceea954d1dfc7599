//! The fields in which an addition grants access or overrides a declared value. It is drift there, whoever made it.

use serde_json::Value;

use crate::fields::{FieldPath, Step};
use crate::id::GroupKind;

const RBAC: &str = "rbac.authorization.k8s.io";

enum Within {
    /// Objects of this group, or of any if it is empty, whose kind ends like this.
    Kind(&'static str, &'static str),
    /// Each container that Git declares, in any kind.
    Container,
}

const FIELDS: [(Within, &[&str]); 9] = [
    (Within::Kind(RBAC, "Role"), &["rules"]),
    (Within::Kind(RBAC, "Role"), &["aggregationRule"]),
    (Within::Kind(RBAC, "RoleBinding"), &["subjects"]),
    (Within::Kind("", "NetworkPolicy"), &["spec"]),
    (Within::Kind("", "AuthorizationPolicy"), &["spec"]),
    (Within::Kind("", "Service"), &["spec", "loadBalancerSourceRanges"]),
    (Within::Container, &["command"]),
    (Within::Container, &["args"]),
    (Within::Container, &["securityContext", "capabilities", "add"]),
];

fn is_field(step: &Step, wanted: &str) -> bool {
    matches!(step, Step::Field(name) if name == wanted)
}

fn starts_with(steps: &[Step], fields: &[&str]) -> bool {
    steps.len() >= fields.len() && steps.iter().zip(fields).all(|(step, name)| is_field(step, name))
}

/// True if `path` is, or lies within, one of these fields of the object that `manifest` declares.
pub(super) fn is_guarded(kind: &GroupKind, manifest: &Value, path: &FieldPath) -> bool {
    let list = path.0.iter().position(|step| is_field(step, "containers") || is_field(step, "initContainers"));
    let container = list.map(|at| at + 2).filter(|length| *length <= path.0.len());
    FIELDS.iter().any(|(within, fields)| match within {
        Within::Kind(group, ending) => {
            (group.is_empty() || **group == *kind.group) && kind.kind.ends_with(ending) && starts_with(&path.0, fields)
        }
        Within::Container => container.is_some_and(|length| {
            starts_with(&path.0[length..], fields) && path.prefix(length).get(manifest).is_some()
        }),
    })
}

/// True if a second entry with one name in the list at `path` overrides the first.
pub(super) fn later_name_overrides(path: &FieldPath) -> bool {
    path.0.last().is_some_and(|step| is_field(step, "env"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_table_goes_by_kind_and_by_declared_container() {
        let manifest = json!({"spec": {"containers": [{"name": "app"}]}});
        let guarded = |kind, path: &FieldPath| is_guarded(&GroupKind::parse(kind), &manifest, path);
        let field = |at, name: &str| {
            FieldPath::of(&["spec", "containers"]).join(Step::Index(at)).join(Step::Field(name.to_owned()))
        };
        assert!(guarded("ClusterRole.rbac.authorization.k8s.io", &FieldPath::of(&["rules"])));
        assert!(!guarded("Role.iam.example", &FieldPath::of(&["rules"])));
        assert!(guarded("CiliumNetworkPolicy.cilium.io", &FieldPath::of(&["spec", "egress"])));
        assert!(!guarded("NetworkPolicy.networking.k8s.io", &FieldPath::of(&["metadata", "labels"])));
        assert!(guarded("Pod", &field(0, "args")));
        assert!(!guarded("Pod", &field(0, "env")));
        assert!(!guarded("Pod", &field(1, "args")));
    }
}
