//! A mutating admission webhook on loopback.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::{Relay, Source};

/// Changes the Deployments and Jobs of one namespace, until it is dropped.
pub struct Mutator {
    server: Arc<tiny_http::Server>,
    _tls: Relay,
}

impl Mutator {
    /// Registers one for these operations, and waits until it is called. `patch` gives the JSON patch for an object.
    pub fn start(source: &Source, operations: &[&str], patch: impl Fn(&Value) -> Value + Send + 'static) -> Self {
        let server = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let tls = Relay::tls(&server.server_addr().to_string());
        let serving = server.clone();
        std::thread::spawn(move || {
            for mut call in serving.incoming_requests() {
                let Ok(mut review) = serde_json::from_reader::<_, Value>(call.as_reader()) else { continue };
                let request = review["request"].take();
                let patch = match request["kind"]["kind"].as_str() {
                    Some("ConfigMap") => json!([{"op": "add", "path": "/data", "value": {"mutated": "yes"}}]),
                    _ => patch(&request["object"]),
                };
                let patch = STANDARD.encode(patch.to_string());
                review["response"] =
                    json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
                let header = tiny_http::Header::from_bytes("Content-Type", "application/json").unwrap();
                let _ = call.respond(tiny_http::Response::from_string(review.to_string()).with_header(header));
            }
        });
        let rule = |resources, operations| json!({"apiGroups": ["*"], "apiVersions": ["v1"], "resources": resources, "operations": operations});
        let webhook = json!({
            "name": "mutator.tests.example", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "failurePolicy": "Ignore",
            "clientConfig": {"url": format!("https://{}/", tls.address), "caBundle": STANDARD.encode(&tls.ca)},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": source.name}},
            "matchConditions": [{"name": "probe", "expression": "request.kind.kind != 'ConfigMap' || request.name == 'probe'"}],
            "rules": [rule(json!(["deployments", "jobs"]), operations), rule(json!(["configmaps"]), &["CREATE"])],
        });
        source.world.plane.api.create(
            "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
            &json!({"metadata": {"name": source.name}, "webhooks": [webhook]}),
        );
        let probe = || source.kubectl("create configmap probe --dry-run=server -o jsonpath={.data.mutated}");
        crate::until("the webhook to be called", probe, |text| text == "yes");
        Self { server, _tls: tls }
    }
}

impl Drop for Mutator {
    fn drop(&mut self) {
        self.server.unblock();
    }
}
