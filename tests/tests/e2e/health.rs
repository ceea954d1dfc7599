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
    // The Deployment's many changes of status, and Mooring's own write, cause no request. A look at the Pods takes two.
    let count = |verb| requests.iter().filter(|request| request.verb == verb).count();
    assert_eq!((count("get") - count("list"), count("patch")), (1, 2), "{requests:?}");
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

#[test]
fn a_health_check_decides_for_a_custom_resource_and_gates_the_next_wave() {
    let source = World::shared().source("checked");
    let definition = kite_definition("checked.example", "Namespaced", &["size"]).replace(
        "\"properties\":{\"spec\"",
        "\"properties\":{\"status\":{\"type\":\"object\",\"x-kubernetes-preserve-unknown-fields\":true},\"spec\"",
    );
    let revision = source
        .push(&(definition + &kite("checked.example", json!({"size": 2})) + &in_wave(1, &config_map("a", "blue"))));
    let checks = |healthy| json!({"healthChecks": [{"group": "checked.example", "kind": "Kite", "healthy": healthy, "failed": "status.torn"}]});
    assert_mentions(
        source.create(checks("status.height >")).reaches("Synced", "InvalidSpec").message("Synced"),
        &["healthChecks[0].healthy is not CEL"],
    );
    source
        .set(checks("status.height >= spec.size * 10"))
        .says("Kite checked/red, which does not pass its health check");
    let report = |status| {
        source
            .world
            .plane
            .api
            .merge("/apis/checked.example/v1/namespaces/checked/kites/red", "wind", &json!({"status": status}))
            .unwrap()
    };
    report(json!({"height": 5, "torn": true}));
    assert!(source.reaches("Healthy", "Failed").is("Stalled", "True") && !source.has("configmaps/a"));
    report(json!({"height": 20, "torn": false}));
    source.healthy_at(&revision);
}

#[test]
fn a_claim_that_is_bound_on_first_use_holds_up_no_wave_until_a_pod_needs_it() {
    let source = World::shared().tenant("first-use").as_admin();
    let class = json!({"metadata": {"name": "first-use"}, "provisioner": "none.example/none", "volumeBindingMode": "WaitForFirstConsumer"});
    source.world.plane.api.create("/apis/storage.k8s.io/v1/storageclasses", &class);
    let late = claim("data").replace("\"accessModes\"", "\"storageClassName\":\"first-use\",\"accessModes\"");
    let source = source.start(&(in_wave(-1, &late) + &config_maps(1)), json!({}));
    source.reaches("Ready", "True");
    assert!(!source.mooring("status @").exits(0).contains("not bound"));

    let scheduled = json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "a-node"}}});
    source.edit("persistentvolumeclaims/data", "kube-scheduler", scheduled);
    assert_mentions(source.reaches("Healthy", "False").message("Healthy"), &["is not bound"]);
}
