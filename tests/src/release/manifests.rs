//! The manifests in a recording's repositories. Each starts with `---`, so they can be concatenated.

use serde_json::{Value, json};

fn manifest(api_version: &str, kind: &str, name: &str, rest: &str) -> String {
    format!("---\napiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: {name}\n{rest}\n")
}

fn pod(image: &str, restart_policy: &str) -> Value {
    json!({"restartPolicy": restart_policy, "containers": [{"name": "app", "image": image}]})
}

pub(super) fn config_map(name: &str, colour: &str) -> String {
    manifest("v1", "ConfigMap", name, &format!("data:\n  colour: {colour}"))
}

pub(super) fn claim(name: &str) -> String {
    let spec = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    manifest("v1", "PersistentVolumeClaim", name, spec)
}

pub(super) fn deployment(name: &str, image: &str) -> String {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod(image, "Always")});
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    manifest("apps/v1", "Deployment", name, &format!("spec: {spec}"))
}

pub(super) fn job(name: &str, image: &str) -> String {
    let spec = json!({"backoffLimit": 0, "template": {"spec": pod(image, "Never")}});
    manifest("batch/v1", "Job", name, &format!("spec: {spec}"))
}

pub(super) fn hook(phase: &str, name: &str, image: &str) -> String {
    job(name, image).replace("\nspec:", &format!("\n  annotations: {{argocd.argoproj.io/hook: {phase}}}\nspec:"))
}

/// A chart's template for a Secret whose password is different in every render.
pub(super) fn generated_secret(name: &str) -> String {
    manifest("v1", "Secret", name, "stringData: {user: one, password: '{{ randAlphaNum 24 }}'}")
}

pub(super) const CHART: &str = "apiVersion: v2\nname: shop\nversion: 1.0.0\n";
