//! In which order objects are written, and which failures a later write may cure.

use std::collections::HashSet;

use crate::id::{GroupKind, ObjectId};
use crate::manifest::Manifest;
use crate::object::Object;

/// Objects of one stage are written together, earlier stages first. Deletions go the other way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Namespaces and CRDs, without which other objects cannot exist.
    Definitions,
    /// What admission looks up by name.
    Foundations,
    /// Bindings, whose roles must exist.
    Bindings,
    /// What Pods read as they start.
    Configuration,
    /// Workloads, custom resources and the rest.
    Workloads,
    /// What makes the API server call something, which must be there first.
    Gates,
}

impl Stage {
    /// The stage of a kind.
    pub fn of(kind: &GroupKind) -> Self {
        match kind.parts() {
            _ if kind.is_namespace() || kind.is_crd() => Self::Definitions,
            ("", "ServiceAccount" | "ResourceQuota" | "LimitRange")
            | ("rbac.authorization.k8s.io", "Role" | "ClusterRole")
            | ("scheduling.k8s.io", "PriorityClass")
            | ("node.k8s.io", "RuntimeClass")
            | ("storage.k8s.io", "StorageClass")
            | ("networking.k8s.io", "IngressClass") => Self::Foundations,
            ("rbac.authorization.k8s.io", _) => Self::Bindings,
            ("", "ConfigMap" | "Secret" | "PersistentVolume" | "PersistentVolumeClaim" | "Service") => {
                Self::Configuration
            }
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Self::Gates,
            _ => Self::Workloads,
        }
    }
}

/// The kind that a CRD defines, and whether its objects have namespaces.
pub fn defined_kind(crd: &serde_json::Value) -> (GroupKind, bool) {
    (GroupKind::new(crd.text("/spec/group"), crd.text("/spec/names/kind")), crd.text("/spec/scope") != "Cluster")
}

/// What kind of failure a dry run met.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// The object's namespace does not exist.
    NoNamespace,
    /// The cluster does not serve the kind in this version.
    NoKind,
    /// RBAC denies the request.
    Denied,
    /// Admission refused the object, or something that it refers to is missing. Has the names in the message.
    Refused(Vec<String>),
    /// The object does not fit its schema.
    Invalid,
    /// A webhook or APIService does not answer.
    BackendDown,
    /// Nothing in a commit can change this.
    Other,
}

impl Obstacle {
    /// A refusal with this message.
    pub fn refused(message: &str) -> Self {
        let words = message.split(|c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '/' | ','));
        Self::Refused(words.map(|word| word.trim_end_matches([':', '.']).to_owned()).collect())
    }
}

/// What some objects of a revision would change for the others.
#[derive(Default)]
pub struct Remedies {
    namespaces: HashSet<String>,
    kinds: HashSet<GroupKind>,
    groups: HashSet<String>,
    foundations: HashSet<(String, String)>,
    limited: HashSet<String>,
    /// The namespaces in which the acting account gets a binding; the empty one for all.
    granted: HashSet<String>,
    anything: bool,
}

impl Remedies {
    /// Adds an object. `account` is the name of the ServiceAccount that the source acts as.
    pub fn add(&mut self, manifest: &Manifest, account: Option<&str>) {
        let ObjectId { kind, namespace, name } = &manifest.id;
        self.anything = true;
        match Stage::of(kind) {
            Stage::Definitions if kind.is_crd() => drop(self.kinds.insert(defined_kind(&manifest.value()).0)),
            Stage::Definitions => drop(self.namespaces.insert(name.to_string())),
            Stage::Foundations if &*kind.kind == "LimitRange" => drop(self.limited.insert(namespace.to_string())),
            Stage::Foundations => drop(self.foundations.insert((namespace.to_string(), name.to_string()))),
            Stage::Bindings if manifest.value().list("/subjects").iter().any(|s| s["name"].as_str() == account) => {
                self.granted.insert(namespace.to_string());
            }
            Stage::Gates if &*kind.kind == "APIService" => {
                self.groups.insert(manifest.value().text("/spec/group").to_owned());
            }
            _ => {}
        }
    }

    /// True if `manifest` may pass its dry run once these objects are written and the hooks before it have run.
    pub fn may_pass_later(&self, manifest: &Manifest, obstacle: &Obstacle) -> bool {
        self.may_cure(&manifest.id, obstacle)
            || *obstacle == Obstacle::BackendDown
            || *obstacle == Obstacle::NoKind && manifest.directives().kind_may_be_missing
    }

    /// Whether writing these objects may get `id` past `obstacle`.
    pub fn may_cure(&self, id: &ObjectId, obstacle: &Obstacle) -> bool {
        let namespace = &*id.namespace;
        match obstacle {
            Obstacle::NoNamespace => self.namespaces.contains(namespace),
            Obstacle::NoKind => self.kinds.contains(&id.kind) || self.groups.contains(&*id.kind.group),
            Obstacle::Invalid => self.kinds.contains(&id.kind),
            Obstacle::Denied => self.granted.contains(namespace) || self.granted.contains(""),
            Obstacle::Refused(words) => {
                let named = |scope: &str| words.iter().any(|w| self.foundations.contains(&(scope.into(), w.clone())));
                self.namespaces.contains(namespace) || self.limited.contains(namespace) || named(namespace) || named("")
            }
            Obstacle::BackendDown => self.anything,
            Obstacle::Other => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::manifest::tests::manifest;

    fn remedies(object: serde_json::Value) -> Remedies {
        let mut remedies = Remedies::default();
        remedies.add(&manifest(object), Some("deployer"));
        remedies
    }

    fn pod(namespace: &str) -> ObjectId {
        ObjectId::new(GroupKind::parse("Pod"), namespace, "web")
    }

    #[test]
    fn definitions_come_first_and_gates_last() {
        let kinds = [
            "Namespace",
            "Role.rbac.authorization.k8s.io",
            "RoleBinding.rbac.authorization.k8s.io",
            "Secret",
            "Namespace.toys.example",
            "APIService.apiregistration.k8s.io",
        ];
        assert!(kinds.map(|kind| Stage::of(&GroupKind::parse(kind))).is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn an_account_cures_only_a_refusal_that_names_it_in_its_namespace() {
        let account =
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": "a", "name": "run"}});
        let missing = |name| Obstacle::refused(&format!("serviceaccount \"{name}\" not found"));
        assert!(remedies(account.clone()).may_cure(&pod("a"), &missing("run")));
        assert!(!remedies(account.clone()).may_cure(&pod("b"), &missing("run")));
        assert!(!remedies(account.clone()).may_cure(&pod("a"), &missing("runner")));
        assert!(!remedies(account).may_cure(&pod("a"), &Obstacle::Invalid));
    }

    #[test]
    fn a_binding_cures_a_denial_only_if_it_names_the_acting_account() {
        let binding = |subject| {
            json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding",
                "metadata": {"namespace": "a", "name": "b"}, "subjects": [{"name": subject}]})
        };
        assert!(remedies(binding("deployer")).may_cure(&pod("a"), &Obstacle::Denied));
        assert!(!remedies(binding("deployer")).may_cure(&pod("b"), &Obstacle::Denied));
        assert!(!remedies(binding("app")).may_cure(&pod("a"), &Obstacle::Denied));
    }
}
