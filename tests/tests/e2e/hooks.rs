//! The hooks of Argo CD and Helm.

use mooring_tests::{World, until};
use serde_json::json;

use crate::manifests::*;

#[test]
fn hooks_run_in_order_once_for_a_change_and_are_never_drift() {
    let source = World::shared().source("hooks");
    let tidy = json!({"argocd.argoproj.io/hook": "Sync", "argocd.argoproj.io/sync-wave": "1", "argocd.argoproj.io/hook-delete-policy": "HookSucceeded"});
    let rest = hook("PreSync", "migrate-", "app:1").replace("\"name\":\"migrate-\"", "\"generateName\":\"migrate-\"")
        + &marked(&job("between", "app:1"), tidy)
        + &in_wave(2, &config_map("late", "blue"))
        + &hook("PostSync", "notify", "app:1")
            .replace("\"backoffLimit\"", "\"ttlSecondsAfterFinished\":600,\"backoffLimit\"")
        + &hook("Skip", "skipped", "app:1");
    let source = source.start(&(config_map("a", "blue") + &rest), json!({}));
    let told = |from: usize| {
        Vec::from_iter(source.writes()[from..].iter().map(|write| write.split('-').next().unwrap().to_owned()))
    };
    let first = [
        "patch jobs/migrate",
        "patch configmaps/a",
        "patch jobs/between",
        "delete jobs/between",
        "patch configmaps/late",
    ];
    assert_eq!(told(0), [&first[..], &["patch jobs/notify"; 2]].concat());
    assert_eq!(source.get("jobs/notify")["spec"]["ttlSecondsAfterFinished"], 600);

    source.kubectl("delete job notify");
    source.edit("configmaps/a", "kubectl-edit", colour("red"));
    source.corrected(1);
    source.synced(&source.repository.write("README.md", "No manifest").commit());
    let status = source.sync();
    assert!(status.is("Drifted", "False") && status.0["hooks"].is_null() && status.0["objects"] == 2, "{status:?}");
    assert_mentions(&status.0["notes"].to_string(), &["Job skipped"]);
    assert!(told(7).iter().all(|write| write == "patch configmaps/a"));

    let before = told(0).len();
    source.synced(&source.push(&(config_map("a", "green") + &rest)));
    assert_eq!(told(before), [&["delete jobs/migrate"], &first[..4], &["patch jobs/notify"; 2]].concat());

    source.synced(&source.push(&config_map("a", "green")));
    assert_eq!(source.kubectl("get jobs -o name"), "");
}

#[test]
fn a_failed_hook_stops_the_rollout_until_someone_asks_again() {
    let source = World::shared().source("bad-hook").start(&config_map("a", "blue"), json!({}));
    let policy = json!({"argocd.argoproj.io/hook": "PreSync", "argocd.argoproj.io/hook-delete-policy": "HookFailed"});
    let revision = source.push(
        &(config_map("a", "green")
            + &marked(&job("migrate", "pending:1"), policy)
            + &hook("SyncFail", "page", "app:1")),
    );
    source.says("waits for the hook Job bad-hook/migrate");
    source.play("1", "crash:1");
    let status = source.wait("the failure", |status| {
        status.is("Synced", "HookFailed") && status.0["history"][0]["result"] == "Failed"
    });
    assert_mentions(
        status.message("Synced"),
        &["app.yaml", "Job bad-hook/migrate", "container run ended with exit code 1"],
    );
    assert!(status.is("Stalled", "True"));
    source.stops_at(&source.repository.commit(), "HookFailed");
    assert_eq!(source.writes()[1..], ["patch jobs/migrate", "delete jobs/migrate", "patch jobs/page"]);

    until("the old Pod to go", || source.kubectl("get pods -o name"), |pods| !pods.contains("migrate"));
    source.annotate("sync-requested", "again").play("1", "app:1");
    assert_eq!(source.healthy_at(&source.repository.git("rev-parse HEAD")).0["history"][0]["revision"], revision);
    assert_eq!(source.get("configmaps/a")["data"]["colour"], "green");
}

#[test]
fn a_hook_is_dry_run_and_deletes_nothing_that_is_not_a_hook() {
    let source = World::shared().source("hook-checks");
    let typo = source
        .push(&(config_map("a", "blue") + &hook("PostSync", "notify", "app:1").replace("backoffLimit", "backofLimit")));
    assert_mentions(
        source.create(json!({})).stops_at(&typo, "Rejected").message("Synced"),
        &["Job hook-checks/notify", "backofLimit"],
    );
    source.kubectl_with("create -f -", &job("by-hand", "app:1"));
    let clash = source.push(&(config_map("a", "blue") + &hook("PreSync", "by-hand", "app:1")));
    assert_mentions(source.stops_at(&clash, "Rejected").message("Synced"), &["would delete another object"]);
    assert_eq!(source.writes(), [""; 0]);
}

#[test]
fn a_charts_hooks_run_by_weight_and_occasion() {
    let source = World::shared().source("chart-hooks");
    let on = |events: &str, weight: &str, manifest: &str| {
        marked(
            manifest,
            json!({"helm.sh/hook": events, "helm.sh/hook-weight": weight, "helm.sh/hook-delete-policy": "hook-succeeded"}),
        )
    };
    let hooks = on("pre-install,pre-upgrade", "-5", &config_map("script", "blue"))
        + &on("pre-install,pre-upgrade", "0", &job("migrate-{{ randAlpha 5 | lower }}", "app:1"))
        + &on("post-install", "0", &job("seed", "app:1"))
        + &on("pre-rollback", "0", &job("undo", "app:1"));
    let repository =
        source.repository.write("Chart.yaml", chart_file("shop", "1.0.0")).write("templates/hooks.yaml", hooks);
    let first = repository.write("templates/a.yaml", config_map("a", "blue")).commit();
    source.create(json!({})).synced(&first);
    source.synced(&repository.write("templates/a.yaml", config_map("a", "green")).commit());
    source.annotate("pinned", &first).reaches("Synced", "Pinned");
    let writes = source.writes();
    let created = writes.iter().filter_map(|write| write.strip_prefix("patch ")?.split(['/', '-']).nth(1));
    assert_eq!(Vec::from_iter(created), ["script", "migrate", "a", "seed", "script", "migrate", "a", "undo", "a"]);
    assert!(source.kubectl("get jobs -o name").is_empty() && !source.has("configmaps/script"));
}

#[test]
fn a_suspended_hook_is_waited_for() {
    let source = World::shared().source("hook-suspended");
    let revision = source.push(
        &(config_maps(1)
            + &hook("PreSync", "migrate", "app:1").replace("\"backoffLimit\"", "\"suspend\":true,\"backoffLimit\"")),
    );
    source.create(json!({})).says("is suspended");
    assert!(!source.has("configmaps/c0"));
    source.edit("jobs/migrate", "a-queue", json!({"spec": {"suspend": false}}));
    source.synced(&revision);
}

#[test]
fn a_failed_hook_is_neither_forgotten_nor_run_again_after_observe_mode() {
    let source = World::shared().source("hook-observed").start(&config_map("a", "blue"), json!({}));
    let revision = source.push(&(config_map("a", "green") + &hook("PostSync", "check", "crash:1")));
    source.stops_at(&revision, "HookFailed");
    let uid = source.uid("jobs/check");
    source.set(json!({"mode": "Observe"})).says("Compared");
    source.set(json!({"mode": "Enforce"})).stops_at(&revision, "HookFailed");
    assert_eq!(source.uid("jobs/check"), uid);
}

#[test]
fn an_object_that_becomes_a_hook_is_not_put_back() {
    let source = World::shared().source("hook-newly").start(&config_maps(2), json!({}));
    let as_hook = annotated(&config_map("c1", "green"), "argocd.argoproj.io/hook", "PreSync");
    let revision = source.push(&(config_maps(1) + &as_hook + &hook("PreSync", "migrate", "pending:1")));
    source.says("the hook Job");
    source.sync();
    source.play("1", "app:1");
    assert_eq!(source.synced(&revision).0["drift"], json!({"count": 0}));
    assert_eq!(source.get("configmaps/c1")["data"]["colour"], "green");
}
