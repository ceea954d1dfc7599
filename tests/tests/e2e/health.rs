//! Health, with the stand-in node playing the Pods.

use mooring_tests::World;
use serde_json::json;

use crate::manifests::*;

#[test]
fn health_follows_the_rollout_by_watch_alone() {
    let source = World::shared().source("rolling").start(&deployment("pending:1", json!({"replicas": 2})), json!({}));
    let status = source.wait("the Pods", |status| {
        status.message("Healthy").contains("Deployment rolling/web has 0 of 2 Pods available")
    });
    assert!(status.is("Ready", "Progressing") && status.is("Reconciling", "True"), "{status:?}");
    let requests = source.requests_during(|| {
        source.synced(&source.push(&deployment("app:1", json!({"replicas": 2}))));
        source.reaches("Ready", "True");
    });
    // The Deployment's many changes of status, and Mooring's own write, cause no request.
    assert_eq!(requests.iter().map(|request| request.verb.as_str()).collect::<Vec<_>>(), ["get", "patch", "patch"]);
    source.world.plane.kubectl("wait gitsource/rolling -n mooring-system --for=condition=Ready");
}

#[test]
fn a_failed_job_stalls_the_source() {
    let source = World::shared().source("failing").start(&job("migrate", "crash:1"), json!({}));
    let status = source.reaches("Healthy", "Failed");
    assert_mentions(status.message("Ready"), &["Job failing/migrate", "backoff limit"]);
    assert!(status.is("Stalled", "True"));
    source.event("Failed");
}
