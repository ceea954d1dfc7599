//! History, pins, rollbacks and approval.

use mooring_tests::{Source, Status, World, until};
use serde_json::{Value, json};

use crate::manifests::*;

fn image(source: &Source) -> Value {
    source.get("deployments/web")["spec"]["template"]["spec"]["containers"][0]["image"].take()
}

fn results(status: &Status) -> Vec<&str> {
    status.0["history"].as_array().unwrap().iter().map(|entry| entry["result"].as_str().unwrap()).collect()
}

#[test]
fn a_pin_holds_an_earlier_commit_even_while_git_is_down() {
    let source = World::shared().source("pinning");
    let first = source.push(&config_map("a", "blue"));
    source.create(json!({})).healthy_at(&first);
    let second = source.push(&(config_map("a", "green") + &config_map("b", "green")));
    let entry = &source.healthy_at(&second).0["history"][0];
    assert_eq!([&entry["revision"], &entry["author"], &entry["subject"]], [&second[..], "Mooring", "Change"]);

    source.repository.set_down(true);
    assert_eq!(source.annotate("pinned", &first[..8]).reaches("Synced", "Pinned").0["syncedRevision"], first);
    assert!(!source.has("configmaps/b") && source.metric("mooring_source_info", &["pinned=\"true\""]).is_some());
    source.repository.set_down(false);
    let third = source.push(&config_map("a", "yellow"));
    source.stops_at(&third, "Pinned");
    source.edit("configmaps/a", "kubectl-edit", colour("red"));
    source.corrected(1);
    assert_eq!(source.get("configmaps/a")["data"]["colour"], "blue");

    assert_mentions(
        source.annotate("pinned", "main").reaches("Synced", "RefNotFound").message("Synced"),
        &["mooring.dev/pinned", "no commit id"],
    );
    assert_eq!(results(&source.unannotate("pinned").healthy_at(&third)), ["Healthy"; 4]);
}

#[test]
fn a_commit_that_is_not_healthy_in_time_is_rolled_back_and_not_tried_again() {
    let source = World::shared().source("going-back");
    let good = source.push(&(workload("web", "app:1") + &config_map("old", "blue")));
    source.create(json!({"rollbackOnFailure": true})).healthy_at(&good);
    let (uid, bad) =
        (source.uid("configmaps/old"), source.push(&(workload("web", "unpullable:2") + &config_map("new", "blue"))));
    source.wait("the cause", |status| status.message("Healthy").contains("cannot pull"));
    let status = source.set(json!({"timeout": "1s"})).stops_at(&bad, "RolledBack");
    assert_mentions(
        status.message("Ready"),
        &[&bad[..7], &good[..7], "not healthy within 1s", "cannot pull the image unpullable:2"],
    );
    assert!(status.is("Stalled", "True") && source.metric("mooring_rolled_back", &[]) == Some(1.0));
    assert_eq!(
        (image(&source), source.uid("configmaps/old"), source.has("configmaps/new")),
        ("app:1".into(), uid, false)
    );
    source.event("RollingBack");

    let writes = source.writes();
    source
        .set(json!({"timeout": "5m"}))
        .stops_at(&source.repository.write("README.md", "No fix").commit(), "RolledBack");
    source.wait("the rollback's health", |status| status.0["history"][0]["result"] == "Healthy");
    assert!(source.sync().is("Synced", "RolledBack") && source.writes() == writes);
    let status = source.healthy_at(&source.push(&workload("web", "app:3")));
    assert!(
        status.0["rollback"].is_null() && results(&status) == ["Healthy", "Healthy", "RolledBack", "Healthy"],
        "{status:?}"
    );
}

#[test]
fn a_commit_is_not_blamed_for_what_was_failing_before_it() {
    let source = World::shared().source("blameless");
    let good = source.push(&(workload("web", "app:1") + &config_map("a", "blue")));
    source.create(json!({"rollbackOnFailure": true, "mode": "Apply"})).healthy_at(&good);
    source.kubectl("set image deployment/web app=crash:1");
    source.set(json!({"timeout": "1s"})).reaches("Healthy", "False");
    let revision = source.push(&(workload("web", "app:1") + &config_map("b", "blue")));
    source.wait("the verdict", |status| status.0["history"][0]["result"] == "Failed");
    assert!(
        source.sync().0["rollback"].is_null()
            && source.synced(&revision).is("Healthy", "Failed")
            && !source.has("configmaps/a")
    );
}

#[test]
fn a_manual_commit_is_summarised_and_waits_while_the_approved_one_is_enforced() {
    let source = World::shared().source("manual");
    let first = source.push(&(config_maps(2) + &claim("data")));
    assert_eq!(
        source.create(json!({"approval": "Manual"})).stops_at(&first, "AwaitingApproval").0["plan"]["create"],
        3
    );
    assert_eq!(source.writes(), [""; 0]);
    source.annotate("approved", &first).synced(&first);
    let first = source.repository.write("README.md", "Changes nothing").commit();
    source.synced(&first);

    let second = source.push(&(config_map("c0", "green") + &config_map("new", "green")));
    let status = source.stops_at(&second, "AwaitingApproval");
    assert_mentions(
        status.message("Synced"),
        &[
            "1 to create, 1 to change, 2 to delete",
            &format!("mooring approve mooring-system/manual --revision {second:.7}"),
        ],
    );
    assert_eq!(status.names("/plan/objects"), ["c1", "data", "c0", "new"]);
    source.kubectl("delete configmap c1");
    source.corrected(1);
    assert!(
        source.annotate("approved", &first).sync().is("Synced", "AwaitingApproval") && !source.has("configmaps/new")
    );

    // The claim was not listed as a deletion when the commit was approved.
    assert!(source.annotate("approved", &second).stops_at(&second, "DeletionHeld").0["plan"].is_null());
    assert!(source.has("configmaps/new") && !source.has("configmaps/c1") && source.has("persistentvolumeclaims/data"));
    source.stops_at(&source.push(&config_map("c0", "red")), "AwaitingApproval");
    source.annotate("approved", &second);
    until("the claim to go", || source.has("persistentvolumeclaims/data"), |has| !has);
    assert!(source.sync().is("Synced", "AwaitingApproval") && source.has("configmaps/new"));
}

/// Kills the operator after each thing that it stores, until status is as `wanted`. Returns how often that was.
fn limp(source: &Source, wanted: impl Fn(&Status) -> bool) -> usize {
    let (world, status) = (source.world, || Status(source.world.plane.api.get(&source.path())["status"].take()));
    let stored = || {
        world
            .plane
            .requests()
            .iter()
            .filter(|request| request.changes_something() && !request.uri.contains("/events"))
            .count()
    };
    let mut kills = 0;
    while !wanted(&status()) {
        let before = stored();
        world.operator.start();
        until("progress", || (stored(), status()), |(now, status)| *now > before || wanted(status));
        world.operator.stop("KILL");
        kills += 1;
        assert!(kills < 200, "{:?}", status());
    }
    kills
}

#[test]
fn an_operator_that_is_killed_at_every_step_finishes_waves_hooks_pruning_and_the_rollback() {
    let world = World::start("");
    let source = world.source("limping");
    let release = |version: &str, check: &str| {
        hook("PreSync", "migrate", "app:1")
            + &config_map(&format!("settings-{version}"), "blue")
            + &in_wave(1, &workload("web", &format!("app:{version}")))
            + &in_wave(2, &config_map("route", &format!("v{version}")))
            + &hook("PostSync", "check", check)
    };
    let first = source.push(&release("1", "app:1"));
    source.create(json!({"rollbackOnFailure": true})).healthy_at(&first);
    world.operator.stop("KILL");

    let (before, good) = (source.writes().len(), source.push(&release("2", "app:1")));
    let kills =
        limp(&source, |status| status.0["syncedRevision"] == good && status.0["history"][0]["result"] == "Healthy");
    let expected = |version: &str| {
        let objects = [
            format!("patch configmaps/settings-{version}"),
            "patch deployments/web".into(),
            "patch configmaps/route".into(),
        ];
        let run = |hook| ["delete", "patch"].map(|verb| format!("{verb} jobs/{hook}"));
        [&run("migrate")[..], &objects, &run("check")].concat()
    };
    assert_eq!(source.writes()[before..], [expected("2"), vec!["delete configmaps/settings-1".into()]].concat());
    assert!(kills > 4, "{kills}");

    let before = source.writes().len();
    source.push(&release("3", "crash:1"));
    limp(&source, |status| status.is("Synced", "RolledBack"));
    let back = expected("2").into_iter().filter(|write| !write.contains("settings")).collect();
    assert_eq!(source.writes()[before..], [expected("3"), back, vec!["delete configmaps/settings-3".into()]].concat());
    world.operator.start();
    let status = source.sync();
    assert!(
        status.is("Synced", "RolledBack") && status.is("Drifted", "False") && image(&source) == "app:2",
        "{status:?}"
    );
}

#[test]
fn a_rollback_after_a_rejected_commit_pins_the_revision_that_runs() {
    let source = World::shared().source("no-downgrade").start(&config_map("a", "blue"), json!({}));
    let good = source.push(&config_map("a", "green"));
    source.healthy_at(&good);
    let bad = source.push(&config_map("a", "red").replace("\ndata:", "\ndta:"));
    source.stops_at(&bad, "Rejected");
    assert_mentions(&source.mooring("rollback @").exits(0), &[&format!("git revert --no-edit {good:.12}..{bad:.12}")]);
    assert_eq!(source.reaches("Synced", "Pinned").0["syncedRevision"], good);
}

#[test]
fn a_waiting_plan_counts_the_hooks_of_an_adoption_and_follows_marks_set_by_hand() {
    let source = World::shared().source("manual-adopts");
    source.kubectl_with("create -f -", &config_map("c0", "red"));
    let on_upgrade = annotated(&config_map("hook", "blue"), "helm.sh/hook", "pre-upgrade");
    let first = source.push(&(config_maps(2) + &on_upgrade));
    assert_eq!(source.create(json!({"approval": "Manual"})).stops_at(&first, "AwaitingApproval").0["plan"]["hooks"], 1);
    source.annotate("approved", &first).synced(&first);
    assert!(source.has("configmaps/hook"));

    assert_eq!(
        source.stops_at(&source.push(&(config_maps(1) + &on_upgrade)), "AwaitingApproval").0["plan"]["delete"],
        1
    );
    source.kubectl("annotate configmap/c1 mooring.dev/prune=disabled");
    source.wait("a plan without the deletion", |status| status.0["plan"]["delete"] == 0);
}
