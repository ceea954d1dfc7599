//! How files become objects. The doc comments here are what `kubectl explain` prints.

use std::collections::BTreeMap;

use kube::KubeSchema;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::LocalRef;

/// What turns files into objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Renderer {
    /// YAML and JSON files.
    Plain,
    /// A kustomization.
    Kustomize,
    /// A chart.
    Helm,
    /// A Jsonnet file or a Tanka environment.
    Jsonnet,
}

fn any_map(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// How a chart is rendered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct HelmSpec {
    /// The name that templates see as .Release.Name. Default: the GitSource's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 53), regex(pattern = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub release_name: Option<String>,
    /// Values files, from the chart's folder or, with a leading /, from the repository's root. Later ones win.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 1024)))]
    pub values_files: Vec<String>,
    /// Values from ConfigMaps and Secrets in this namespace. They win over valuesFiles, and later ones win.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub values_from: Vec<ValuesFrom>,
    /// Values that win over all others.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "any_map")]
    pub values: Map<String, Value>,
    /// Let the function lookup read the cluster, with the source's permissions. Otherwise it finds nothing.
    #[serde(default)]
    pub lookup: bool,
    /// How to reach the chart repositories and OCI registries that Chart.yaml or helmCharts name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub repositories: Vec<ChartRepository>,
}

/// An entry of a ConfigMap or Secret that holds values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.configMapRef) != has(self.secretRef)").message("set one of configMapRef and secretRef"))]
#[non_exhaustive]
pub struct ValuesFrom {
    /// The ConfigMap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_map_ref: Option<LocalRef>,
    /// The Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<LocalRef>,
    /// The entry. Default: values.yaml.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub key: Option<String>,
    /// Take the entry as one string, and put it at this path of the values, such as auth.password.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub target_path: Option<String>,
    /// Go on without it if the object or the entry does not exist.
    #[serde(default)]
    pub optional: bool,
}

/// A chart repository or an OCI registry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ChartRepository {
    /// Its https://, http:// or oci:// URL. The entry also counts for all that lies beneath this URL.
    #[schemars(length(max = 2048), regex(pattern = r"^(https?|oci)://.+"))]
    pub url: String,
    /// A Secret in this namespace with username and password, or with .dockerconfigjson; and optionally ca.crt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<LocalRef>,
    /// Talk to this OCI registry without TLS.
    #[serde(default)]
    pub plain_http: bool,
}

/// How Jsonnet is evaluated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct JsonnetSpec {
    /// The file to evaluate, under path. Default: main.jsonnet, or the only .jsonnet file there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub main: Option<String>,
    /// Folders that imports are looked for in, from path or, with a leading /, from the repository's root. Later ones
    /// win. The lib and vendor beside jsonnetfile.json need no entry.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 1024)))]
    pub libs: Vec<String>,
    /// What std.extVar returns, by name. A value may be of any type.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "any_map")]
    pub ext_vars: Map<String, Value>,
    /// The arguments of a top-level function, by name. A value may be of any type.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "any_map")]
    pub tlas: Map<String, Value>,
}

/// An object in this namespace that variables come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("[has(self.configMapRef), has(self.secretRef), has(self.objectRef)].exists_one(set, set)")
    .message("set one of configMapRef, secretRef and objectRef"))]
#[non_exhaustive]
pub struct VarsFrom {
    /// A ConfigMap. Each of its entries is a variable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_map_ref: Option<LocalRef>,
    /// A Secret. Each of its entries is a variable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<LocalRef>,
    /// Fields of any object, read with the source's permissions. Objects that use one wait until it is set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object_ref: Option<FieldsRef>,
    /// Go on without the ConfigMap or Secret if it does not exist.
    #[serde(default)]
    pub optional: bool,
}

/// Fields of an object in this namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FieldsRef {
    /// The object's API group and version.
    #[schemars(length(min = 1, max = 317))]
    pub api_version: String,
    /// The object's kind.
    #[schemars(length(min = 1, max = 63))]
    pub kind: String,
    /// The object's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// For each variable's name, the path of its field, such as spec.clusterIP.
    pub vars: BTreeMap<String, String>,
}

/// The keys for files that are encrypted with SOPS.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Decryption {
    /// A Secret in this namespace. Each entry whose name ends in .agekey holds age keys.
    pub secret_ref: LocalRef,
}
