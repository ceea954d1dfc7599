//! An action does what its question showed, and the question says what will really happen.

use mooring_tests::{Page, World, until};
use serde_json::json;

use crate::manifests::*;
use crate::page::{at, browser};

const DIALOG: &str = "dialog[open]";

#[test]
fn ending_a_hold_keeps_a_fix_that_is_pushed_and_shows_what_is_still_put_back() {
    let manifests = config_map("fixed", "blue") + &config_map("other", "blue") + &config_map("own", "blue");
    let source = World::shared().source("page-hold").start(&manifests, json!({"interval": null}));
    source.mooring("hold @ configmap/own --for 2h").exits(0);
    let (page, browser) = (Page::start(&mut source.command("ui")), browser());
    browser.open(&at(&page, &source, "Drift")).click(".head", "Hold").click(DIALOG, "Hold").shows(".notice", "On hold");
    source.sync();
    for name in ["fixed", "other", "own"] {
        source.edit(&format!("configmaps/{name}"), "kubectl-edit", colour("red"));
    }
    browser.shows(".tabs", "Drift 3");
    browser.click("#drift article:first-child", "Accept").click(DIALOG, "Write the files").shows("#toast", "Written");
    source.repository.commit();

    let question = browser.click(".notice", "End the hold").shows(DIALOG, "put back in 1 object");
    assert_mentions(&question, &["page-hold/other", "hold of its own: 1 object"]);
    browser.click(DIALOG, "End the hold").shows("#toast", "has ended");
    let status = source.wait("the correction", |status| status.0["drift"]["count"] == 1);
    assert_eq!(status.names("/drift/corrected"), ["other"]);
    assert_eq!(["fixed", "other", "own"].map(|name| colour_of(&source, name)), ["red", "blue", "red"]);
}

#[test]
fn a_rejection_covers_only_the_edits_that_were_seen_and_can_be_withdrawn() {
    let world = World::start("");
    let source = world.source("seen").start(&config_maps(2), json!({"mode": "Apply"}));
    let edit = |name: &str, data| source.edit(&format!("configmaps/{name}"), "kubectl-edit", json!({"data": data}));
    let is_requested =
        || !world.plane.api.get(&source.path())["metadata"]["annotations"]["mooring.dev/rejected"].is_null();
    edit("c0", json!({"colour": "red"}));
    let (page, browser) = (Page::start(&mut source.command("ui")), browser());
    browser.open(&at(&page, &source, "Drift")).click("#drift", "Reject").shows(DIALOG, "red");
    edit("c0", json!({"size": "unseen"}));
    source.wait("the second field", |status| status.0["drift"]["objects"][0]["fields"][1].is_object());
    assert_mentions(&browser.click(DIALOG, "Put them back").shows(DIALOG, "changed meanwhile"), &["unseen"]);
    assert!(!is_requested());

    world.operator.stop("TERM");
    browser.click(DIALOG, "Cancel").shows(".notice", "No operator is running");
    browser.click("#drift", "Reject").shows(DIALOG, "No operator is running");
    browser.click(DIALOG, "Put them back");
    until("the request", is_requested, |stands| *stands);
    browser.click(DIALOG, "Cancel").shows("#toast", "withdrawn");
    assert!(!is_requested());
    drop(browser);

    assert_mentions(&source.mooring("reject @ --yes --timeout 1s").exits(1), &["The request stands"]);
    assert_mentions(&source.mooring("status @").exits(0), &["values back stands"]);
    assert_mentions(&source.mooring("withdraw @").exits(0), &["Withdrew"]);
    assert!(!is_requested());

    edit("c1", json!({"colour": "red"}));
    source.mooring("reject @ --yes --timeout 1s").exits(1);
    edit("c0", json!({"later": "kept"}));
    world.operator.start();
    source.wait("the rejection", |status| status.0["lastHandledRejection"].is_string());
    assert_eq!(source.get("configmaps/c0")["data"]["later"], "kept");
    assert_eq!(colour_of(&source, "c1"), "blue");
}

#[test]
fn a_commit_is_approved_by_its_fields_and_apart_from_the_deletions_that_wait() {
    let source = World::shared().source("page-offers").start(&(config_maps(60) + &claim("data")), json!({}));
    source.push(&config_maps(60));
    source.wait("the deletion", |status| status.0["pendingDeletionCount"] == 1);
    source.set(json!({"approval": "Manual"})).sync();
    let next = source.push(&config_maps(60).replace("blue", "green"));
    source.wait("the plan", |status| status.0["plan"]["revision"] == *next);
    assert_mentions(&source.mooring("approve @ --dry-run").exits(0), &["delete PersistentVolumeClaim", "waits too"]);
    let printed = source.mooring(&format!("approve @ --dry-run --revision {next}")).exits(0);
    assert_eq!(printed.matches("+   data.colour: green").count(), 60);
    assert!(source.world.plane.api.get(&source.path())["metadata"]["annotations"]["mooring.dev/approved"].is_null());

    let (page, browser) = (Page::start(&mut source.command("ui")), browser());
    browser.open(&at(&page, &source, "List")).shows(".objects tr", "Deletion waits PersistentVolumeClaim data");
    browser.shows(".notice", "Deletions wait for approval");
    browser.click(".notice", "Approve the commit").shows("dialog[open] .field", "data.colour Now blue After green");
    assert_eq!(browser.texts("dialog[open] .field").len(), 60);
    browser.click(DIALOG, "Approve").shows("#toast", "Approved");
    source.wait("the commit", |status| status.0["syncedRevision"] == *next && status.0["pendingDeletionCount"] == 1);
    assert!(source.has("persistentvolumeclaims/data"));
}

#[test]
fn what_a_source_declares_or_needs_is_not_unmanaged_and_a_deletion_says_what_it_meets() {
    let source = World::shared().tenant("page-strays").as_admin();
    let pod = json!({"containers": [{"name": "app", "image": "app", "envFrom": [{"configMapRef": {"name": "used"}}]}]});
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": pod});
    let source = source.start(&deployment("app", json!({"template": template})), json!({}));
    source.kubectl_with("create -f -", &(config_map("observed", "blue") + &config_map("used", "blue")));
    source.edit("configmaps/used", "kubectl-edit", json!({"metadata": {"finalizers": ["tests.example/keep"]}}));
    let watcher = World::shared().source("page-strays-watcher");
    let _watcher =
        watcher.start(&config_map("observed", "blue"), json!({"mode": "Observe", "defaultNamespace": source.name}));

    let orphans = source.mooring("orphans -o json").json()["unmanaged"].take();
    assert_eq!(Vec::from_iter(orphans.as_array().unwrap().iter().map(|object| &object["name"])), ["used"]);
    let refusal = source.mooring("reject @ configmap/observed --yes").exits(1);
    assert_mentions(&refusal, &["is declared by the GitSource mooring-system/page-strays-watcher"]);

    let (page, browser) = (Page::start(&mut source.command("ui")), browser());
    browser.open(&format!("{}?source=page-strays/page-strays&view=Unmanaged", page.url)).shows(".unmanaged", "used");
    assert_eq!(browser.texts(".unmanaged th"), ["ConfigMap page-strays/used"]);
    let question = browser.click(".unmanaged", "Delete").shows(DIALOG, "in use by Deployment page-strays/web");
    assert_mentions(&question, &["finalizers are removed: tests.example/keep"]);
    browser.click(DIALOG, "Delete").shows("#toast:has(.wary)", "is being deleted, and stays until");
}

#[test]
fn a_rollback_shows_its_plan_and_warns_of_a_revision_that_failed() {
    let source = World::shared().source("page-back");
    let failed = source.push(&(config_map("a", "red") + &job("seed", "crash")));
    source.create(json!({})).wait("the failure", |status| status.0["history"][0]["result"] == "Failed");
    let good = source.push(&(config_map("a", "blue") + &config_map("new", "blue")));
    source.healthy_at(&good);
    let (page, browser) = (Page::start(&mut source.command("ui")), browser());
    let question = browser
        .open(&at(&page, &source, "History"))
        .click(".history", "Roll back")
        .shows(DIALOG, "failed when it was applied");
    assert_mentions(
        &question,
        &["It prunes ConfigMap page-back/new", "data.colour Now blue After red", "Create Job page-back/seed"],
    );
    browser.click(DIALOG, "Cancel");

    let broken = source.push(&(config_map("a", "blue") + &job("again", "crash")));
    source.wait("the failure", |status| {
        status.0["history"][0]["revision"] == *broken && status.0["history"][0]["result"] == "Failed"
    });
    source.mooring(&format!("rollback @ --to {good} --wait")).exits(0);
    browser.click(".notice", "Follow Git").shows(DIALOG, &format!("{broken:.7} failed when it was applied"));
    assert_mentions(
        &source.mooring(&format!("rollback @ --to {failed} --dry-run")).exits(0),
        &["+   data.colour: red", "warning:"],
    );
    assert_eq!(source.sync().0["syncedRevision"], *good);
}

#[test]
fn questions_and_results_fit_the_mode_and_the_state() {
    let source = World::shared().source("page-modes").start(&config_map("a", "red"), json!({}));
    let first = source.repository.git("rev-parse HEAD");
    source.healthy_at(&first);
    source.healthy_at(&source.push(&config_map("a", "blue")));
    let unknown = "1".repeat(40);
    assert_mentions(&source.mooring(&format!("rollback @ --to {unknown}")).exits(1), &["nothing is pinned"]);

    let (page, browser) = (Page::start(&mut source.command("ui")), browser());
    source.annotate("pinned", &unknown);
    browser.open(&at(&page, &source, "List")).shows(".notice", "pinned to 1111111, but has not got there");
    source.annotate("pinned", &first).set(json!({"approval": "Manual"}));
    browser.shows(".notice", &format!("held to {first:.7}"));
    browser.click(".notice", "Follow Git").shows(DIALOG, "Nothing changes yet");
    browser.click(DIALOG, "Follow Git").shows(".notice", "A commit waits");

    source.set(json!({"suspend": true})).reaches("Drifted", "Suspended");
    browser.click(".notice", "Approve").shows(DIALOG, "is suspended, so nothing happens until it is resumed");
    browser.click(DIALOG, "Approve").shows("#toast:has(.wary)", "until it is resumed");
    browser.shows(".notice", "An approval of");
    browser.click(".notice", "Withdraw").shows("#toast", "Withdrew an approval");

    source.set(json!({"suspend": false, "mode": "Observe"})).sync();
    browser.click(".tabs", "History").click(".history", "Roll back").shows(DIALOG, "nothing in the cluster changes");
    assert_eq!(colour_of(&source, "a"), "red");
}

#[test]
fn ending_a_pin_goes_to_the_revert_that_was_just_pushed() {
    let good = config_map("a", "blue") + &config_map("kept", "blue");
    let source = World::shared().source("unpin-fetches").start(&good, json!({"interval": "1h"}));
    source.reaches("Ready", "True");
    let bad = source.push(&config_map("a", "red"));
    source.sync();
    source.healthy_at(&bad);
    source.mooring("rollback @ --wait").exits(0);
    let revert = source.push(&good);
    assert_mentions(&source.mooring("rollback @ --release").exits(0), &[&format!("is brought to {revert:.7}")]);
    assert_eq!(source.healthy_at(&revert).0["history"].as_array().unwrap().len(), 3);
    assert_mentions(&source.mooring("history @").exits(0), &["Pinned the source to", "follow its ref again"]);
    assert_mentions(&source.mooring("hold @ --release").exits(0), &["is not on hold"]);
}

#[test]
fn an_object_that_a_source_has_yet_to_adopt_is_not_deleted() {
    let source = World::shared().source("to-adopt").start(&config_map("own", "blue"), json!({}));
    source.kubectl_with("create -f -", &(config_map("awaited", "blue") + &config_map("unknown", "blue")));
    let waiting = World::shared().source("to-adopt-waiting");
    let metadata = json!({"name": "awaited", "namespace": source.name});
    waiting.push(&document(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})));
    waiting.create(json!({"approval": "Manual"})).reaches("Synced", "AwaitingApproval");
    assert!(!source.mooring("orphans -n to-adopt").exits(0).contains("awaited"));
    assert_mentions(&source.mooring("reject @ configmap/awaited --yes").exits(1), &["is declared by"]);

    let suspended = World::shared().source("to-adopt-suspended");
    suspended.create(json!({"suspend": true, "defaultNamespace": source.name}));
    assert_mentions(&source.mooring("reject @ configmap/unknown --yes").exits(1), &["has not fetched a revision yet"]);
}
