//! The hooks that run when a source with `deletionPolicy: Delete` goes.

use mooring_tests::{World, until};
use serde_json::json;

use crate::manifests::*;

fn helm_hook(moment: &str, name: &str, image: &str) -> String {
    marked(&job(name, image), json!({"helm.sh/hook": moment, "helm.sh/hook-delete-policy": "hook-succeeded"}))
}

#[test]
fn they_run_once_before_and_after_the_objects_go_even_across_a_restart() {
    let world = World::start("");
    let manifests = config_map("a", "blue")
        + &helm_hook("pre-delete", "drain", "app:1")
        + &hook("PostDelete", "sweep", "pending:1");
    let source = world.source("delete-hooks").start(&manifests, json!({"deletionPolicy": "Delete"}));
    // A commit that nobody has approved has no say.
    source.set(json!({"approval": "Manual"}));
    source.stops_at(&source.push(&(manifests + &helm_hook("pre-delete", "unapproved", "app:1"))), "AwaitingApproval");
    world.plane.api.delete(&source.path());
    source.says("the hook Job delete-hooks/sweep");
    world.operator.stop("KILL");
    world.operator.start();
    source.play("1", "app:1");
    until("the GitSource to go", || world.plane.api.get(&source.path()), serde_json::Value::is_null);
    let expected =
        ["patch configmaps/a", "patch jobs/drain", "delete jobs/drain", "delete configmaps/a", "patch jobs/sweep"];
    assert_eq!(source.writes(), expected);
}

#[test]
fn one_that_fails_or_hangs_is_reported_and_does_not_hold_the_source() {
    let manifests = config_map("a", "blue")
        + &helm_hook("pre-delete", "fails", "crash:1")
        + &helm_hook("post-delete", "hangs", "pending:1");
    let source =
        World::shared().source("stuck-hooks").start(&manifests, json!({"deletionPolicy": "Delete", "timeout": "4s"}));
    source.delete();
    assert!(!source.has("configmaps/a"));
    let events = until("the Events", || source.events().join("\n"), |events| events.contains("hangs"));
    assert_mentions(&events, &["HookFailed: The hook Job stuck-hooks/fails", "hangs has not ended within 4s"]);
}

#[test]
fn none_runs_for_a_source_that_leaves_its_objects() {
    let source = World::shared()
        .source("orphan-hooks")
        .start(&(config_map("a", "blue") + &helm_hook("pre-delete", "drain", "app:1")), json!({}));
    source.delete();
    assert_eq!(source.writes(), ["patch configmaps/a"]);
}
