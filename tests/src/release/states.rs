//! Brings one GitSource into each state that an upgrade can find it in.

use serde_json::{Value, json};

use super::manifests::{CHART, claim, config_map, deployment, generated_secret, hook, job};
use crate::{Source, World};

/// A source's name, and the function that brings it into its state.
type State = (&'static str, fn(&Source));

const STATES: [State; 9] = [
    ("synced", synced),
    ("hook-running", hook_running),
    ("hook-failed", hook_failed),
    ("pinned", pinned),
    ("rolled-back", rolled_back),
    ("drifted", drifted),
    ("deletion-held", deletion_held),
    ("awaiting-approval", awaiting_approval),
    ("generated", generated),
];

pub(super) fn reach_all(world: &World) -> Vec<Source<'_>> {
    let reach = |(name, reach): State| {
        let source = world.source(name);
        reach(&source);
        source
    };
    STATES.map(reach).into()
}

/// Creates the GitSource, waits until `manifests` are healthy, and returns their commit.
fn install(source: &Source, manifests: &str, spec: Value) -> String {
    let revision = source.push(manifests);
    source.create(spec).healthy_at(&revision);
    revision
}

/// The Job has run and is gone, so only status keeps it from running again.
fn synced(source: &Source) {
    let manifests = config_map("a", "blue") + &deployment("web", "app:1") + &job("once", "app:1");
    install(source, &manifests, json!({"deletionPolicy": "Delete"}));
    source.kubectl("delete job once");
    source.edit("configmaps/a", "kubectl-edit", json!({"data": {"colour": "red"}}));
    source.corrected(1);
    source.sync();
}

/// One hook is done, one runs, and one is still to come. The timeout must not pass while the recording is in use.
fn hook_running(source: &Source) {
    install(source, &config_map("a", "blue"), json!({"timeout": "876000h"}));
    let hooks = hook("PreSync", "backup", "app:1")
        + &hook("PreSync", "migrate", "pending:1")
        + &hook("PostSync", "notify", "app:1");
    source.push(&(config_map("a", "green") + &hooks));
    source.says("waits for the hook Job hook-running/migrate");
    source.sync();
}

fn hook_failed(source: &Source) {
    install(source, &config_map("a", "blue"), json!({}));
    let hooks = hook("PreSync", "migrate", "crash:1") + &hook("SyncFail", "page", "app:1");
    source.push(&(config_map("a", "green") + &hooks));
    source.wait("the failure", |status| {
        status.is("Synced", "HookFailed") && status.0["history"][0]["result"] == "Failed"
    });
}

fn pinned(source: &Source) {
    let first = install(source, &config_map("a", "blue"), json!({}));
    source.healthy_at(&source.push(&(config_map("a", "green") + &config_map("b", "green"))));
    source.annotate("pinned", &first);
    source.wait("the pin", |status| status.is("Synced", "Pinned") && status.0["history"][0]["result"] == "Healthy");
    source.sync();
}

fn rolled_back(source: &Source) {
    install(source, &config_map("a", "blue"), json!({"rollbackOnFailure": true}));
    source.push(&(config_map("a", "green") + &job("check", "crash:1")));
    source.wait("the rollback", |status| {
        status.is("Synced", "RolledBack") && status.0["history"][0]["result"] == "Healthy"
    });
    source.sync();
}

fn drifted(source: &Source) {
    install(source, &(config_map("a", "blue") + &config_map("b", "blue")), json!({"mode": "Apply"}));
    source.edit("configmaps/a", "kubectl-edit", json!({"data": {"colour": "red", "added": "by hand"}}));
    source.kubectl("delete configmap b");
    source.wait("the drift", |status| status.0["drift"]["count"] == 2);
    source.sync();
}

fn deletion_held(source: &Source) {
    let first = source.push(&(config_map("a", "blue") + &claim("data")));
    source.create(json!({})).synced(&first);
    source.stops_at(&source.push(&config_map("a", "blue")), "DeletionHeld");
    source.sync();
}

fn awaiting_approval(source: &Source) {
    let first = source.push(&(config_map("a", "blue") + &config_map("old", "blue")));
    source.create(json!({"approval": "Manual"})).stops_at(&first, "AwaitingApproval");
    source.annotate("approved", &first).healthy_at(&first);
    source.stops_at(&source.push(&(config_map("a", "green") + &config_map("new", "green"))), "AwaitingApproval");
    source.sync();
}

fn generated(source: &Source) {
    let repository = source.repository.write("Chart.yaml", CHART);
    let revision = repository.write("templates/login.yaml", generated_secret("login")).commit();
    source.create(json!({})).healthy_at(&revision);
    source.sync();
}
