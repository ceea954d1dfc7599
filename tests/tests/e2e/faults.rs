//! When Mooring cannot tell, it says so; and it catches up afterwards.

use mooring_tests::{World, tools, until};
use serde_json::json;

use crate::manifests::*;

#[test]
fn drift_is_unknown_while_a_watch_is_down_and_changes_in_the_gap_are_found() {
    let world = World::start("");
    let source = world.source("gap").start(&config_maps(3), json!({}));
    let rule = |group, resources| json!({"apiGroups": [group], "resources": resources, "verbs": ["*"]});
    let rules = json!([rule("mooring.dev", json!(["*"])), rule("", json!(["events"]))]);
    world.plane.api.create(
        "/apis/rbac.authorization.k8s.io/v1/clusterroles",
        &json!({"metadata": {"name": "little"}, "rules": rules}),
    );
    world.plane.kubectl("create clusterrolebinding little --clusterrole=little --user=mooring-operator");
    world.plane.kubectl("delete clusterrolebinding mooring-operator");
    // A running watch outlives its permission.
    world.plane.restart_api_server(|| {
        let unknown = || source.metric("mooring_source_condition", &["type=\"Drifted\"", "status=\"Unknown\""]);
        until("the metric, which needs no API server", unknown, |value| *value == Some(1.0));
    });
    source.wait("the cause", |status| {
        status.is("Drifted", "WatchDown") && status.message("Drifted").contains("forbidden")
    });

    source.edit("configmaps/c0", "kubectl-edit", colour("red"));
    source.kubectl("delete configmap c1");
    world.plane.kubectl("create clusterrolebinding again --clusterrole=cluster-admin --user=mooring-operator");
    let status = source.corrected(2);
    assert!(
        status.names("/drift/corrected").contains(&"c1") && source.get("configmaps/c0")["data"]["colour"] == "blue"
    );
}

#[test]
fn drift_is_unknown_while_a_check_fails() {
    let source = World::shared().source("unchecked").start(&config_maps(1), json!({}));
    source.block_config_maps();
    let status = source.sync();
    assert!(status.is("Drifted", "Unknown") && status.is("Ready", "True"), "{status:?}");
    assert_mentions(status.message("Drifted"), &["ConfigMap unchecked/c0", "dead.tests.example"]);
    source.unblock_config_maps();
    source.reaches("Drifted", "False");
}

#[test]
fn drift_that_no_write_can_mend_is_reported_and_the_rest_is_corrected() {
    let source = World::shared()
        .source("immutable")
        .start(&(config_maps(1) + &deployment("app:1", json!({}))), json!({"mode": "Apply"}));
    source.edit("configmaps/c0", "kubectl-edit", json!({"immutable": true, "metadata": {"labels": {"extra": "1"}}}));
    source.kubectl_with(
        "replace --force -f -",
        &deployment("app:1", json!({})).replace("{\"app\":\"web\"}", "{\"app\":\"other\"}"),
    );
    source.wait("the drift", |status| status.0["drift"]["count"] == 2);
    let status = source.set(json!({"mode": "Enforce"})).sync();
    assert!(status.is("Drifted", "CorrectionFailed") && status.0["drift"]["count"] == 2, "{status:?}");
    assert_mentions(
        status.message("Drifted"),
        &["immutable was added as true", "spec.selector.matchLabels.app", "cannot be corrected"],
    );
    assert!(source.get("configmaps/c0")["metadata"]["labels"]["extra"].is_null());
    assert_eq!(source.writes_during(|| drop(source.sync())), []);
    source.kubectl("delete configmap/c0 deployment/web");
    source.corrected(2);
}

#[test]
fn a_deleted_namespace_and_crd_come_back_with_their_objects() {
    let (inner, group) = ("wiped-out-inner", "wiped.example");
    let manifests = [
        namespace(inner),
        within(inner, &config_maps(1)),
        kite_definition(group, "Namespaced", &[]),
        kite(group, json!({})),
    ];
    let source = World::shared().source("wiped-out").start(&manifests.concat(), json!({}));
    source.kubectl(&format!("delete namespace/{inner} crd/kites.{group} --wait=false"));
    source.corrected(4);
    source.reaches("Ready", "True");
    tools::output(source.world.plane.command("kubectl").args(["get", "-n", inner, "configmap/c0"]), "");
    source.kubectl(&format!("get kites.{group} red"));
}
