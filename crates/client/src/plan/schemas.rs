//! The schemas by which a plan checks the objects that get no dry run.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use k8s_openapi::Resource;
use k8s_openapi::api::{
    admissionregistration, apps, autoscaling, batch, certificates, coordination, core, discovery, flowcontrol,
    networking, node, policy, rbac, resource, scheduling, storage,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration;
use mooring_core::id::GroupKind;
use mooring_core::manifest::Manifest;
use mooring_core::mask::Mask;
use mooring_core::object::Object;
use mooring_core::schema::violations;
use mooring_core::text;
use mooring_render::{EntryKind, Tree, read_documents};
use schemars::schema_for;
use serde_json::{Value, json};

use super::Plan;
use crate::WorkingTree;

/// The limits of the search for CRDs in a working tree. The API server stores no object of more than a few MiB, and a
/// file may hold many.
const MAX_FILES: usize = 100_000;
const MAX_FILE_BYTES: usize = 32 << 20;
/// The most mistakes that are named for one object.
const MAX_VIOLATIONS: usize = 20;
/// The groups of which [`built_in`] has every kind and version that Kubernetes serves.
const COMPLETE_GROUPS: [&str; 7] =
    ["", "apps", "autoscaling", "batch", "extensions", "policy", "rbac.authorization.k8s.io"];

/// The schema of a kind of Kubernetes itself, in the newest version that this program knows.
fn built_in(api_version: &str, kind: &str) -> Option<Value> {
    macro_rules! find_among {
        ($($group:ident::$version:ident: $($name:ident)*;)*) => {$($(
            if (api_version, kind) == ($group::$version::$name::API_VERSION, $group::$version::$name::KIND) {
                return Some(schema_for!($group::$version::$name).to_value());
            }
        )*)*};
    }
    find_among! {
        admissionregistration::v1: MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration
            ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration;
        apiextensions::v1: CustomResourceDefinition;
        apiregistration::v1: APIService;
        apps::v1: ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet;
        autoscaling::v1: HorizontalPodAutoscaler;
        autoscaling::v2: HorizontalPodAutoscaler;
        batch::v1: CronJob Job;
        certificates::v1: CertificateSigningRequest ClusterTrustBundle;
        coordination::v1: Lease;
        core::v1: ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume PersistentVolumeClaim Pod PodTemplate
            ReplicationController ResourceQuota Secret Service ServiceAccount;
        discovery::v1: EndpointSlice;
        flowcontrol::v1: FlowSchema PriorityLevelConfiguration;
        networking::v1: Ingress IngressClass NetworkPolicy ServiceCIDR;
        node::v1: RuntimeClass;
        policy::v1: PodDisruptionBudget;
        rbac::v1: ClusterRole ClusterRoleBinding Role RoleBinding;
        resource::v1: DeviceClass DeviceTaintRule ResourceClaim ResourceClaimTemplate;
        scheduling::v1: PriorityClass;
        storage::v1: CSIDriver StorageClass VolumeAttributesClass;
    }
    None
}

/// The schema of one kind in one version.
struct Schema {
    document: Arc<Value>,
    /// Where in the document it is.
    pointer: String,
    /// True if it is from a CRD, which does not describe the metadata.
    lacks_metadata: bool,
}

/// Schemas by API version and kind. Of two for the same, the first counts.
#[derive(Default)]
pub(super) struct Schemas(HashMap<(String, String), Schema>);

fn key(manifest: &Manifest) -> (String, String) {
    (manifest.api_version.to_string(), manifest.id.kind.kind.to_string())
}

impl Schemas {
    pub(super) fn add_crds<'a>(&mut self, manifests: impl Iterator<Item = &'a Manifest>) {
        manifests.filter(|manifest| manifest.id.kind.is_crd()).for_each(|crd| self.add_crd(crd.value()));
    }

    fn add_crd(&mut self, crd: Value) {
        let crd = Arc::new(crd);
        for (index, version) in crd.list("/spec/versions").iter().enumerate() {
            let key = (
                format!("{}/{}", crd.text("/spec/group"), version.text("/name")),
                crd.text("/spec/names/kind").to_owned(),
            );
            let pointer = format!("/spec/versions/{index}/schema/openAPIV3Schema");
            if crd.pointer(&pointer).is_some() {
                self.0.entry(key).or_insert(Schema { document: crd.clone(), pointer, lacks_metadata: true });
            }
        }
    }

    /// Adds the kinds in the API server's OpenAPI document of one group and version.
    pub(super) fn add_openapi(&mut self, document: Value) {
        let document = Arc::new(document);
        for (name, schema) in document["components"]["schemas"].as_object().into_iter().flatten() {
            for kind in schema.list("/x-kubernetes-group-version-kind") {
                let api_version = format!("{}/{}", kind.text("/group"), kind.text("/version"));
                let key = (api_version.trim_start_matches('/').to_owned(), kind.text("/kind").to_owned());
                let pointer = format!("/components/schemas/{name}");
                self.0.entry(key).or_insert(Schema { document: document.clone(), pointer, lacks_metadata: false });
            }
        }
    }

    /// Finds schemas for `manifests` without a cluster: those of Kubernetes and Mooring, and then the CRDs in any file.
    /// Adds an error to `plan` for each kind or version that is known not to exist.
    pub(super) fn add_offline(&mut self, manifests: &[&Manifest], tree: &WorkingTree, plan: &mut Plan) {
        self.add_crd(mooring_api::crd());
        let mut lacking =
            BTreeSet::from_iter(manifests.iter().map(|it| key(it)).filter(|key| !self.0.contains_key(key)));
        lacking.retain(|key| {
            let Some(document) = built_in(&key.0, &key.1) else { return true };
            self.0.insert(
                key.clone(),
                Schema { document: document.into(), pointer: String::new(), lacks_metadata: false },
            );
            false
        });
        if !lacking.is_empty() {
            crds_in(tree, &mut plan.notes).into_iter().for_each(|crd| self.add_crd(crd));
        }
        for manifest in manifests.iter().filter(|it| !self.0.contains_key(&key(it))) {
            let (api_version, kind) = key(manifest);
            let is_same_kind = |(version, name): &(String, String)| GroupKind::of(version, name) == manifest.id.kind;
            if COMPLETE_GROUPS.contains(&&*manifest.id.kind.group) {
                plan.errors.push(format!("{manifest}: Kubernetes has no kind {kind} in {api_version}"));
            } else if self.0.iter().any(|(key, schema)| schema.lacks_metadata && is_same_kind(key)) {
                plan.errors.push(format!("{manifest}: its CRD has no version {api_version}"));
            }
        }
    }

    /// Adds an error to `plan` for each misspelt field and each wrong type, and a note on the kinds without a schema.
    pub(super) fn check<'a>(&self, manifests: impl Iterator<Item = &'a Manifest>, mask: &Mask, plan: &mut Plan) {
        let any_object = built_in("v1", "ConfigMap").unwrap_or_default();
        let mut unknown = BTreeSet::new();
        for manifest in manifests {
            let (key, object) = (key(manifest), manifest.value());
            let Some(Schema { document, pointer, lacks_metadata }) = self.0.get(&key) else {
                unknown.insert(format!("{} ({})", key.1, key.0));
                continue;
            };
            let mut found = violations(&object, document.pointer(pointer).unwrap_or(&Value::Null), document);
            if *lacks_metadata {
                found.extend(violations(&json!({"metadata": object["metadata"]}), &any_object, &any_object));
            }
            plan.errors.extend(
                found.iter().take(MAX_VIOLATIONS).map(|cause| format!("{manifest}: {}", mask.show(cause, 600))),
            );
        }
        if !unknown.is_empty() {
            plan.notes.push(format!("not checked, for want of a schema: {}", text::list(unknown.iter(), ", ", 600)));
        }
    }
}

/// The CRDs in the tree's YAML and JSON files. A file that seems to have one and cannot be read gets a note, unless it
/// is a template.
fn crds_in(tree: &WorkingTree, notes: &mut Vec<String>) -> Vec<Value> {
    const KIND: &str = "CustomResourceDefinition";
    let mut files = Vec::new();
    let mut folders = vec![String::new()];
    while let Some(folder) = folders.pop().filter(|_| files.len() < MAX_FILES) {
        for entry in tree.list(&folder).unwrap_or_default().into_iter().filter(|entry| !entry.name.starts_with('.')) {
            let path = format!("{folder}/{}", entry.name).trim_start_matches('/').to_owned();
            match entry.kind {
                EntryKind::Folder => folders.push(path),
                EntryKind::File if [".yaml", ".yml", ".json"].iter().any(|end| path.ends_with(end)) => files.push(path),
                _ => {}
            }
        }
    }
    let mut crds = Vec::new();
    for path in files {
        let Ok(Some(bytes)) = tree.read(&path, MAX_FILE_BYTES) else { continue };
        let has = |text: &str| String::from_utf8_lossy(&bytes).contains(text);
        match read_documents(&bytes) {
            Ok(documents) => crds.extend(documents.into_iter().filter(|document| document["kind"] == KIND)),
            Err(cause) if has(KIND) && !has("{{") => notes.push(format!("the CRDs in {path} are not used: {cause}")),
            Err(_) => {}
        }
    }
    crds
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mistakes(object: Value) -> Vec<String> {
        let schema = built_in(object.text("/apiVersion"), object.text("/kind")).unwrap();
        violations(&object, &schema, &schema)
    }

    #[test]
    fn the_schemas_of_kubernetes_take_its_special_types_and_catch_mistakes() {
        let container = json!({"name": "a", "resources": {"limits": {"cpu": 0.5, "memory": "1Gi"}}, "readinessProbe": {"tcpSocket": {"port": 80}}});
        let deployment = |spec| json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"creationTimestamp": null}, "spec": spec});
        assert_eq!(mistakes(deployment(json!({"template": {"spec": {"containers": [container]}}}))), [""; 0]);
        assert_eq!(mistakes(mooring_api::crd()), [""; 0]);
        assert_eq!(
            mistakes(deployment(json!({"replicass": 3}))),
            ["spec.replicass is not a field of this kind; did you mean replicas?"]
        );
    }
}
