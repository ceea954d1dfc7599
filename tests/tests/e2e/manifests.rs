//! Small manifests for the tests. Each starts with `---`, so they can be strung together.

use mooring_tests::{Source, until};
use serde_json::{Value, json};

pub fn document(object: Value) -> String {
    format!("---\n{object}\n")
}

pub fn config_map(name: &str, colour: &str) -> String {
    format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  colour: {colour}\n")
}

/// ConfigMaps `c0`, `c1` and so on.
pub fn config_maps(count: usize) -> String {
    (0..count).map(|index| config_map(&format!("c{index}"), "blue")).collect()
}

/// The same manifests, the first with an annotation.
pub fn annotated(manifest: &str, name: &str, value: &str) -> String {
    manifest.replacen("metadata:\n", &format!("metadata:\n  annotations: {}\n", json!({name: value})), 1)
}

/// The same manifests, the first in a namespace.
pub fn within(namespace: &str, manifest: &str) -> String {
    manifest.replacen("metadata:\n", &format!("metadata:\n  namespace: {namespace}\n"), 1)
}

pub fn namespace(name: &str) -> String {
    format!("---\napiVersion: v1\nkind: Namespace\nmetadata:\n  name: {name}\n")
}

pub fn chart_file(name: &str, version: &str) -> String {
    format!("apiVersion: v2\nname: {name}\nversion: {version}\n")
}

/// The Deployment `web`, with `more` in its spec.
pub fn deployment(image: &str, more: Value) -> String {
    let mut spec = json!({
        "selector": {"matchLabels": {"app": "web"}},
        "template": {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "app", "image": image}]}},
    });
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    document(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}))
}

pub fn job(name: &str, image: &str) -> String {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "run", "image": image}]});
    let spec = json!({"backoffLimit": 0, "template": {"spec": pod}});
    document(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}))
}

pub fn claim(name: &str) -> String {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    document(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec}))
}

/// The CRD of `Kite` in `group`, whose spec has these integer fields.
pub fn kite_definition(group: &str, scope: &str, fields: &[&str]) -> String {
    let properties = Value::from_iter(fields.iter().map(|field| (*field, json!({"type": "integer"}))));
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}});
    document(json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("kites.{group}")},
        "spec": {
            "group": group, "scope": scope, "names": {"kind": "Kite", "plural": "kites"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    }))
}

pub fn kite(group: &str, spec: Value) -> String {
    document(json!({"apiVersion": format!("{group}/v1"), "kind": "Kite", "metadata": {"name": "red"}, "spec": spec}))
}

/// A webhook that guards ConfigMaps in `namespace`, and that nothing answers.
pub fn dead_webhook(namespace: &str) -> String {
    document(json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": namespace},
        "webhooks": [{
            "name": "dead.tests.example", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"service": {"namespace": namespace, "name": "absent"}},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["configmaps"]}],
        }],
    }))
}

/// A merge patch for a ConfigMap.
pub fn colour(colour: &str) -> Value {
    json!({"data": {"colour": colour}})
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// Making every write to a source's ConfigMaps fail.
pub trait Blockade {
    fn block_config_maps(&self);
    fn unblock_config_maps(&self);
}

impl Blockade for Source<'_> {
    fn block_config_maps(&self) {
        self.kubectl_with("create -f -", &dead_webhook(&self.name));
        let (path, probe) = (self.path_of("configmaps?dryRun=All"), json!({"metadata": {"name": "probe"}}));
        until(
            "the webhook",
            || self.world.plane.api.send("POST", &path, "application/json", &probe).ok(),
            Option::is_none,
        );
    }

    fn unblock_config_maps(&self) {
        self.kubectl(&format!("delete validatingwebhookconfiguration {}", self.name));
    }
}

/// One manifest, in YAML or JSON, with these annotations.
pub fn marked(manifest: &str, annotations: Value) -> String {
    match serde_json::from_str::<Value>(manifest.trim_start_matches("---\n")) {
        Ok(mut object) => {
            object["metadata"]["annotations"] = annotations;
            document(object)
        }
        Err(_) => manifest.replacen("metadata:\n", &format!("metadata:\n  annotations: {annotations}\n"), 1),
    }
}

pub fn in_wave(wave: i32, manifest: &str) -> String {
    marked(manifest, json!({"mooring.dev/wave": wave.to_string()}))
}

/// A Job that is one of Argo CD's hooks.
pub fn hook(moment: &str, name: &str, image: &str) -> String {
    marked(&job(name, image), json!({"argocd.argoproj.io/hook": moment}))
}

/// A Deployment with one Pod.
pub fn workload(name: &str, image: &str) -> String {
    deployment(image, json!({})).replace("\"web\"", &format!("\"{name}\""))
}

/// A GitSource on the repository of `parent`, with the folder and the default namespace `name`.
pub fn git_source(parent: &Source, name: &str, more: Value) -> String {
    let mut spec = json!({"url": parent.repository.url(), "interval": "1s", "path": name, "defaultNamespace": name});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let metadata = json!({"name": name, "namespace": "mooring-system"});
    document(json!({"apiVersion": "mooring.dev/v1alpha1", "kind": "GitSource", "metadata": metadata, "spec": spec}))
}

/// The CRD of `Kite` in `group`, with v1 and v2, of which it serves one.
pub fn kites_at(group: &str, served: &str) -> String {
    let mut definition: Value = serde_json::from_str(&kite_definition(group, "Namespaced", &["size"])[4..]).unwrap();
    let schema = definition["spec"]["versions"][0]["schema"].take();
    let version =
        |name: &str| json!({"name": name, "served": name == served, "storage": name == served, "schema": schema});
    definition["spec"]["versions"] = json!([version("v1"), version("v2")]);
    document(definition)
}

/// An APIService for a group's v1 that nothing answers.
pub fn dead_api(group: &str) -> String {
    let spec = json!({"group": group, "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
                      "insecureSkipTLSVerify": true, "service": {"namespace": "default", "name": "absent"}});
    let metadata =
        json!({"name": format!("v1.{group}"), "labels": {"kube-aggregator.kubernetes.io/automanaged": "false"}});
    document(
        json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": metadata, "spec": spec}),
    )
}

/// Commits a chart with these files besides its `Chart.yaml`, and returns the commit's id.
pub fn commit_chart(source: &Source, files: &[(&str, &str)]) -> String {
    source.repository.write("Chart.yaml", chart_file("web", "1.0.0"));
    files.iter().for_each(|(path, text)| _ = source.repository.write(path, text));
    source.repository.commit()
}

/// The colour of one of the source's ConfigMaps.
pub fn colour_of(source: &Source, name: &str) -> String {
    source.get(&format!("configmaps/{name}"))["data"]["colour"].as_str().unwrap_or_default().to_owned()
}

/// Waits until `Fetched` has this reason, and these words in its message.
#[track_caller]
pub fn fetch_fails(source: &Source, reason: &str, words: &str) {
    source.wait(words, |status| status.is("Fetched", reason) && status.message("Fetched").contains(words));
}

/// Kills and starts the operator, and asserts that it stores nothing in the source's namespace, even in a requested sync.
#[track_caller]
pub fn assert_restart_writes_nothing(source: &Source) {
    let before = (source.writes(), source.sync().0["history"].as_array().unwrap().len());
    source.world.operator.stop("KILL");
    source.world.operator.start();
    let status = source.sync();
    assert!(status.is("Synced", "True") && status.is("Drifted", "False"), "{status:?}");
    assert_eq!((source.writes(), status.0["history"].as_array().unwrap().len()), before);
}
