//! Order within a source.

use mooring_tests::{World, until};
use serde_json::{Value, json};

use crate::manifests::*;

#[test]
fn waves_and_dependencies_wait_for_health_and_a_newer_commit_interrupts() {
    let source = World::shared().source("waves");
    let needs_cache = json!({"config.kubernetes.io/depends-on": "apps/namespaces/waves/Deployment/cache"});
    let rest = in_wave(-1, &job("schema", "pending:schema"))
        + &workload("cache", "pending:cache")
        + &marked(&config_map("after-cache", "blue"), needs_cache)
        + &marked(&config_map("last", "blue"), json!({"argocd.argoproj.io/sync-wave": "1"}));
    let first = source.push(&(workload("db", "unpullable:1") + &rest));
    let status = source.create(json!({})).says("waits for Job waves/schema, which has not finished");
    assert!(
        status.is("Synced", "Progressing")
            && status.0["applyingRevision"] == first
            && status.0["syncedRevision"].is_null()
    );
    assert_eq!(source.writes(), ["patch jobs/schema"]);

    source.play("schema", "app:1");
    source.says("waits for Deployment waves/cache");
    assert!(!source.has("configmaps/after-cache"));
    source.play("cache", "app:1");
    source.says("waits for Deployment waves/db, which has 0 of 1 Pods available (container app cannot pull the image unpullable:1)");
    until("the dependent object", || source.has("configmaps/after-cache"), |has| *has);
    assert!(source.sync().is("Synced", "Progressing") && !source.has("configmaps/last"));

    let status = source.healthy_at(&source.push(&(workload("db", "app:1") + &rest)));
    assert_eq!(source.writes()[3..], ["patch configmaps/after-cache", "patch deployments/db", "patch configmaps/last"]);
    assert_eq!(status.0["history"][1]["result"], "Superseded");
}

#[test]
fn a_typo_in_the_last_wave_stops_the_first_and_a_cycle_is_shown() {
    let source = World::shared().source("last-wave");
    let typo =
        source.push(&(config_map("a", "blue") + &in_wave(5, &config_map("b", "blue").replace("\ndata", "\ndta"))));
    source.create(json!({})).stops_at(&typo, "Rejected");
    let needing = |name, other| {
        marked(
            &config_map(name, "blue"),
            json!({"config.kubernetes.io/depends-on": format!("/namespaces/last-wave/ConfigMap/{other}")}),
        )
    };
    let status = source.stops_at(&source.push(&(needing("a", "b") + &needing("b", "a"))), "RenderFailed");
    assert_mentions(
        status.message("Synced"),
        &["app.yaml:2", "ConfigMap last-wave/a -> ConfigMap last-wave/b -> ConfigMap last-wave/a"],
    );
    assert_eq!(source.writes(), [""; 0]);
}

#[test]
fn deletions_go_in_reverse_and_wait_for_each_other() {
    let needing = json!({"config.kubernetes.io/depends-on": "/namespaces/reverse/ConfigMap/z"});
    let manifests =
        config_map("z", "blue") + &marked(&config_map("a", "blue"), needing) + &in_wave(1, &config_map("m", "blue"));
    let source = World::shared().source("reverse").start(&(manifests + &config_map("stays", "blue")), json!({}));
    source.edit("configmaps/m", "a-controller", json!({"metadata": {"finalizers": ["tests.example/slow"]}}));
    let revision = source.push(&config_map("stays", "blue"));
    source.says("waits for ConfigMap reverse/m to be gone");
    assert!(source.has("configmaps/a"));
    source.edit("configmaps/m", "a-controller", json!({"metadata": {"finalizers": null}}));
    source.synced(&revision);
    assert_eq!(source.writes()[4..], ["delete configmaps/m", "delete configmaps/a", "delete configmaps/z"]);
}

#[test]
fn a_kind_that_an_earlier_wave_installs_at_run_time_is_waited_for() {
    let source = World::shared().source("run-time");
    let options =
        json!({"mooring.dev/wave": "1", "argocd.argoproj.io/sync-options": "SkipDryRunOnMissingResource=true"});
    let revision = source
        .push(&(workload("installer", "pending:1") + &marked(&kite("run-time.example", json!({"size": 1})), options)));
    source.create(json!({})).says("waits for Deployment run-time/installer");
    source.kubectl_with("create -f -", &kite_definition("run-time.example", "Cluster", &["size"]));
    source.play("1", "app:1");
    source.healthy_at(&revision);
    assert_ne!(source.world.plane.api.get("/apis/run-time.example/v1/kites/red"), Value::Null);
}

#[test]
fn a_commit_that_repairs_a_webhook_lands_although_the_webhook_guards_another_of_its_objects() {
    let source =
        World::shared().source("repair").start(&(workload("hook", "crash:1") + &config_map("a", "blue")), json!({}));
    source.block_config_maps();
    let revision = source.push(&(workload("hook", "app:2") + &config_map("a", "green")));
    let status = source.stops_at(&revision, "PartiallyApplied");
    assert_mentions(status.message("Synced"), &["ConfigMap repair/a", "dead.tests.example"]);
    assert_eq!(source.get("deployments/hook")["spec"]["template"]["spec"]["containers"][0]["image"], "app:2");
    // No container runs, so the test stands in for the mended webhook letting requests through.
    source.reaches("Healthy", "True");
    source.unblock_config_maps();
    source.healthy_at(&revision);
    assert_eq!(source.get("configmaps/a")["data"]["colour"], "green");
}
