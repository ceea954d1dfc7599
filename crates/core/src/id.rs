//! The identities of kinds, objects, sources and commits.

use std::fmt;
use std::sync::Arc;

use mooring_api::ObjectRef;

/// A kind, whatever its version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKind {
    /// The kind's name, such as `Deployment`.
    pub kind: Arc<str>,
    /// The API group; empty for the core group.
    pub group: Arc<str>,
}

impl GroupKind {
    /// The kind `kind` in `group`.
    pub fn new(group: &str, kind: &str) -> Self {
        Self { kind: kind.into(), group: group.into() }
    }

    /// The kind that an object with this `apiVersion` and `kind` has.
    pub fn of(api_version: &str, kind: &str) -> Self {
        Self::new(api_version.split_once('/').map_or("", |(group, _)| group), kind)
    }

    /// Reads `Kind.group`, as [`fmt::Display`] writes it.
    pub fn parse(text: &str) -> Self {
        let (kind, group) = text.split_once('.').unwrap_or((text, ""));
        Self::new(group, kind)
    }

    /// The group and the kind, for matching.
    pub fn parts(&self) -> (&str, &str) {
        (&self.group, &self.kind)
    }

    /// Whether this is the core Secret.
    pub fn is_secret(&self) -> bool {
        self.parts() == ("", "Secret")
    }

    /// Whether this is the batch Job.
    pub fn is_job(&self) -> bool {
        self.parts() == ("batch", "Job")
    }

    /// Whether this is GitSource.
    pub fn is_git_source(&self) -> bool {
        self.parts() == (mooring_api::names::GROUP, "GitSource")
    }

    /// Whether objects of this kind run Pods that their selector finds.
    pub fn has_pods(&self) -> bool {
        self.is_job() || matches!(self.parts(), ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet"))
    }

    /// Whether a cluster is likely to keep this kind outside namespaces, for when there is none to ask.
    pub fn seems_cluster_scoped(&self) -> bool {
        let groups = [
            "admissionregistration",
            "apiextensions",
            "apiregistration",
            "flowcontrol.apiserver",
            "node",
            "scheduling",
        ];
        self.group.strip_suffix(".k8s.io").is_some_and(|group| groups.contains(&group))
            || matches!(self.parts(), ("", "Namespace" | "Node" | "PersistentVolume") | (_, "CSIDriver"))
            || self.kind.ends_with("Class") && self.group.ends_with(".k8s.io")
            || self.kind.strip_prefix("Cluster").is_some_and(|rest| !rest.is_empty())
    }

    /// Whether this is the core Namespace.
    pub fn is_namespace(&self) -> bool {
        self.parts() == ("", "Namespace")
    }

    /// Whether this is CustomResourceDefinition.
    pub fn is_crd(&self) -> bool {
        self.parts() == ("apiextensions.k8s.io", "CustomResourceDefinition")
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts() {
            ("", kind) => f.write_str(kind),
            (group, kind) => write!(f, "{kind}.{group}"),
        }
    }
}

/// What makes an object the same object: never its version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    /// Its kind.
    pub kind: GroupKind,
    /// Its namespace; empty if it is cluster-scoped.
    pub namespace: Arc<str>,
    /// Its name.
    pub name: Arc<str>,
}

impl ObjectId {
    /// The object `name` of `kind` in `namespace`.
    pub fn new(kind: GroupKind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }

    /// The object as status names it.
    pub fn to_ref(&self, api_version: &str) -> ObjectRef {
        ObjectRef {
            api_version: api_version.to_owned(),
            kind: self.kind.kind.to_string(),
            namespace: (!self.namespace.is_empty()).then(|| self.namespace.to_string()),
            name: self.name.to_string(),
        }
    }

    /// The object as an argument of a command.
    pub fn argument(&self) -> String {
        match &*self.namespace {
            "" => format!("{}/{}", self.kind, self.name),
            namespace => format!("{}/{namespace}/{}", self.kind, self.name),
        }
    }

    /// Whether a person who writes `Kind/name` or `Kind/namespace/name` means this object.
    pub fn is_called(&self, text: &str) -> bool {
        let (kind, namespace, name) = match text.split('/').collect::<Vec<_>>()[..] {
            [kind, name] => (kind, &*self.namespace, name),
            [kind, namespace, name] => (kind, namespace, name),
            _ => return false,
        };
        (kind.eq_ignore_ascii_case(&self.kind.kind) || kind.eq_ignore_ascii_case(&self.kind.to_string()))
            && namespace == &*self.namespace
            && name == &*self.name
    }
}

impl From<&ObjectRef> for ObjectId {
    fn from(object: &ObjectRef) -> Self {
        let kind = GroupKind::of(&object.api_version, &object.kind);
        Self::new(kind, object.namespace.as_deref().unwrap_or_default(), &object.name)
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            "" => write!(f, "{} {}", self.kind.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind.kind, self.name),
        }
    }
}

/// A GitSource, by name. One that is deleted and made again is the same source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId {
    /// The GitSource's namespace.
    pub namespace: Arc<str>,
    /// The GitSource's name.
    pub name: Arc<str>,
}

impl SourceId {
    /// The GitSource `name` in `namespace`.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for SourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// A commit id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revision(Arc<str>);

impl Revision {
    const SHORT: usize = 7;

    /// The commit with this full id.
    pub fn new(id: &str) -> Self {
        Self(id.into())
    }

    /// The full id.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The start of the id, as `git log --oneline` shows it.
    pub fn short(&self) -> &str {
        self.0.get(..Self::SHORT).unwrap_or(&self.0)
    }

    /// Whether `text` is this id, or a start of it that is long enough to be meant.
    pub fn is_called(&self, text: &str) -> bool {
        text.len() >= Self::SHORT && self.0.starts_with(&text.to_ascii_lowercase())
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_reads_back_from_its_text() {
        for kind in [GroupKind::new("", "ConfigMap"), GroupKind::new("monitoring.coreos.com", "Prometheus")] {
            assert_eq!(GroupKind::parse(&kind.to_string()), kind);
        }
    }

    #[test]
    fn an_object_answers_to_the_names_that_people_give_it() {
        let web = ObjectId::new(GroupKind::of("apps/v1", "Deployment"), "shop", "web");
        for text in ["deployment/web", "Deployment/shop/web", "deployment.apps/web"] {
            assert!(web.is_called(text), "{text}");
        }
        for text in ["web", "Service/web", "Deployment/other/web", "Deployment/web2"] {
            assert!(!web.is_called(text), "{text}");
        }
    }

    #[test]
    fn a_revision_needs_seven_digits_to_be_meant() {
        let revision = Revision::new("abcdef0123456789");
        assert!(revision.is_called("ABCDEF0"));
        assert!(!revision.is_called("abcdef"));
        assert!(!revision.is_called(""));
    }
}
