//! Renames, moves and replacements.

use mooring_tests::{Source, World, until};
use serde_json::{Value, json};

use crate::manifests::*;

#[test]
fn an_old_config_map_stays_until_the_new_pods_run_or_the_time_is_up() {
    let release =
        |version: &str, image: &str| workload("web", image) + &config_map(&format!("settings-{version}"), "blue");
    let source = World::shared().source("renaming").start(&release("1", "app:1"), json!({}));
    let revision = source.push(&release("2", "pending:2"));
    source.says("before it deletes");
    assert!(source.has("configmaps/settings-1") && source.has("configmaps/settings-2"));
    source.play("2", "app:2");
    source.healthy_at(&revision);
    assert!(!source.has("configmaps/settings-1"));

    source.set(json!({"timeout": "2s"})).synced(&source.push(&release("3", "crash:3")));
    let status = source.wait("the cause", |status| status.message("Healthy").contains("container app keeps crashing"));
    assert!(
        status.is("Healthy", "Failed")
            && status.message("Healthy").contains("not healthy within 2s")
            && !source.has("configmaps/settings-2")
    );
}

#[test]
fn an_object_keeps_its_uid_when_it_moves_whichever_source_looks_first() {
    let world = World::shared();
    let left = world.source("left");
    let right = world.sibling("right", &left);
    let lay_out = |holder: &str| {
        for name in ["left", "right"] {
            let moving = if name == holder { within("left", &config_map("moving", "blue")) } else { String::new() };
            left.repository.write(&format!("{name}/app.yaml"), config_map("own", "blue") + &moving);
        }
        left.repository.commit()
    };
    let first = lay_out("left");
    left.create(json!({"path": "left", "interval": "1h"})).synced(&first);
    // Another spelling of the URL, so that the two share no poll.
    right.create(json!({"path": "right", "interval": "1h", "url": left.repository.url() + "/"})).synced(&first);
    let uid = left.uid("configmaps/moving");
    for (round, (to, asked)) in
        [(&right, &left), (&left, &left), (&right, &right), (&left, &right)].into_iter().enumerate()
    {
        // The second time, the one that takes the object has to come first.
        right.set(json!({"dependsOn": (round > 1).then(|| json!([{"name": "left"}]))})).sync();
        let revision = lay_out(&to.name);
        asked.annotate("sync-requested", &revision);
        [&left, &right].iter().for_each(|source| drop(source.synced(&revision)));
        let moved = left.get("configmaps/moving");
        assert!(
            moved["metadata"]["annotations"]["mooring.dev/owner"]
                .as_str()
                .unwrap()
                .starts_with(&format!("mooring-system/{}:", to.name))
        );
        assert_eq!(moved["metadata"]["uid"], uid);
    }

    // A sibling that cannot render the commit may be where the object went.
    lay_out("right");
    let broken = left.repository.write("right/typo.yaml", "kind: [").commit();
    let status = left.annotate("sync-requested", "broken").stops_at(&broken, "DeletionHeld");
    assert_eq!(status.0["pendingDeletions"][0]["reason"], "Move");
    let untouched = left.repository.write("README.md", "Still broken").commit();
    left.annotate("sync-requested", "untouched").stops_at(&untouched, "DeletionHeld");
    let mended = left.repository.remove("right/typo.yaml").commit();
    left.annotate("sync-requested", "mended").synced(&mended);
    right.synced(&mended);
    assert_eq!(left.uid("configmaps/moving"), uid);
}

#[test]
fn objects_survive_a_split_into_a_new_source_and_its_renaming() {
    let world = World::shared();
    let root = world.source("splitting");
    let [old, new] = ["split-old", "split-new"].map(|name| world.child(name, &root));
    let child = |name| {
        git_source(&root, name, json!({"path": "part", "defaultNamespace": "splitting", "deletionPolicy": "Delete"}))
    };
    let first = root.repository.write("root/app.yaml", config_maps(2)).commit();
    root.create(json!({"path": "root"})).synced(&first);
    let uid = root.uid("configmaps/c1");
    let split = root
        .repository
        .write("root/app.yaml", config_maps(1) + &child("split-old"))
        .write("part/app.yaml", config_map("c1", "blue"))
        .commit();
    old.healthy_at(&split);
    root.healthy_at(&split);

    let renamed = root.repository.write("root/app.yaml", config_maps(1) + &child("split-new")).commit();
    root.stops_at(&renamed, "DeletionHeld");
    new.stops_at(&renamed, "OwnershipConflict");
    root.annotate("approved", &renamed);
    new.healthy_at(&renamed);
    until("the old source to go", || world.plane.api.get(&old.path()), Value::is_null);
    assert_eq!(root.uid("configmaps/c1"), uid);
}

#[test]
fn an_object_in_another_api_version_is_the_same_object() {
    let autoscaler = |version: &str| {
        let spec =
            json!({"maxReplicas": 3, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}});
        document(
            json!({"apiVersion": format!("autoscaling/{version}"), "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"}, "spec": spec}),
        )
    };
    let source = World::shared().source("new-version").start(&autoscaler("v1"), json!({}));
    let uid = source.kubectl("get hpa web -o jsonpath={.metadata.uid}");
    source.synced(&source.push(&autoscaler("v2")));
    assert!(source.sync().is("Drifted", "False") && source.kubectl("get hpa web -o jsonpath={.metadata.uid}") == uid);
}

fn replaceable(manifest: &str) -> String {
    marked(manifest, json!({"mooring.dev/replace": "enabled"}))
}

#[test]
fn an_immutable_field_is_changed_by_replacement_only_where_that_is_asked_for() {
    let source = World::shared().source("replacing").start(&job("once", "app:1"), json!({}));
    let uid = source.uid("jobs/once");
    assert_mentions(
        source.stops_at(&source.push(&job("once", "app:2")), "Rejected").message("Synced"),
        &["mooring.dev/replace: enabled"],
    );
    // What no new object could have either is no reason to delete the old one.
    source.stops_at(&source.push(&replaceable(&job("once", "app:2").replace("Never", "Always"))), "Rejected");
    assert_eq!(source.uid("jobs/once"), uid);
    source.healthy_at(&source.push(&replaceable(&job("once", "app:2"))));
    assert_eq!(source.writes()[1..], ["delete jobs/once", "patch jobs/once"]);
    assert!(source.uid("jobs/once") != uid && source.sync().0["drift"]["corrected"].is_null());
}

#[test]
fn replacing_what_holds_data_or_most_of_a_source_waits_for_approval_through_a_restart() {
    let world = World::start("");
    let data = world.source("data").start(&(replaceable(&claim("data")) + &config_map("a", "blue")), json!({}));
    let sealed = |colour| {
        String::from_iter(
            (0..12).map(|index| replaceable(&config_map(&format!("c{index}"), colour)) + "immutable: true\n"),
        )
    };
    let many = world.source("many").start(&sealed("blue"), json!({}));
    let uid = data.uid("persistentvolumeclaims/data");
    let revisions = [
        data.push(&(replaceable(&claim("data").replace("ReadWriteOnce", "ReadWriteMany")) + &config_map("a", "green"))),
        many.push(&sealed("green")),
    ];
    assert_eq!(data.stops_at(&revisions[0], "DeletionHeld").0["pendingDeletions"][0]["reason"], "DataLoss");
    assert_eq!(many.stops_at(&revisions[1], "DeletionHeld").0["pendingDeletions"][0]["reason"], "MassDeletion");
    world.operator.stop("KILL");
    world.operator.start();
    assert!(data.sync().is("Synced", "DeletionHeld") && data.uid("persistentvolumeclaims/data") == uid);
    assert_eq!(data.get("configmaps/a")["data"]["colour"], "green");

    for (source, revision) in [&data, &many].into_iter().zip(&revisions) {
        source.annotate("approved", revision).synced(revision);
    }
    assert_eq!(data.get("persistentvolumeclaims/data")["spec"]["accessModes"], json!(["ReadWriteMany"]));
    assert_eq!(many.get("configmaps/c11")["data"]["colour"], "green");
}

/// Two sources on the folders `giver` and `taker` of one repository, with one namespace for their objects.
fn pair<'a>(world: &'a World, name: &str, taker_spec: serde_json::Value) -> [Source<'a>; 2] {
    let giver = world.source(name);
    let taker = world.sibling(&format!("{name}-taker"), &giver);
    giver.repository.write("giver/app.yaml", config_maps(2)).write("taker/app.yaml", config_map("own", "blue"));
    let first = giver.repository.commit();
    giver.create(json!({"path": "giver"})).healthy_at(&first);
    let mut spec = taker_spec;
    spec["path"] = "taker".into();
    spec["defaultNamespace"] = name.into();
    taker.create(spec).synced(&first);
    [giver, taker]
}

/// Moves `c1` from the giver to the taker, and changes `c0`.
fn hand_over(giver: &Source) -> String {
    let taken = config_map("own", "blue") + &config_map("c1", "blue");
    giver.repository.write("giver/app.yaml", config_map("c0", "green")).write("taker/app.yaml", taken).commit()
}

#[test]
fn going_back_does_not_undo_a_move_until_both_sources_go_back() {
    let [giver, taker] = pair(World::shared(), "move-back", json!({}));
    let (uid, first) = (giver.uid("configmaps/c1"), giver.repository.git("rev-parse HEAD"));
    let owner = || giver.get("configmaps/c1")["metadata"]["annotations"]["mooring.dev/owner"].to_string();
    let second = hand_over(&giver);
    taker.synced(&second);
    giver.synced(&second);

    let status = taker.annotate("pinned", &first).wait("the pin", |status| status.0["syncedRevision"] == first);
    assert_mentions(&status.0["notes"].to_string(), &["a rollback does not undo a move"]);
    taker.unannotate("pinned").synced(&second);

    let status = giver.annotate("pinned", &first).wait("the pin", |status| status.0["syncedRevision"] == first);
    assert_mentions(&status.0["notes"].to_string(), &["c1 has moved to the GitSource mooring-system/move-back-taker"]);
    assert_eq!(giver.get("configmaps/c0")["data"]["colour"], "blue");
    assert!(owner().contains("taker"));

    taker.annotate("pinned", &first);
    until("the giver to take it back", owner, |owner| !owner.contains("taker"));
    assert_eq!(giver.uid("configmaps/c1"), uid);
}

#[test]
fn an_object_that_moves_to_a_source_in_observe_mode_stays_until_that_source_is_gone() {
    let [giver, taker] = pair(World::shared(), "move-observed", json!({"mode": "Observe"}));
    giver.synced(&hand_over(&giver));
    assert!(giver.has("configmaps/c1"));
    taker.delete();
    until("the deletion", || giver.has("configmaps/c1"), |has| !has);
}

#[test]
fn a_move_waits_for_a_broken_source_that_spells_the_default_branch_by_name() {
    let [giver, _taker] = pair(World::shared(), "move-spelled", json!({"ref": {"branch": "main"}}));
    giver.repository.write("taker/typo.yaml", "a: [\n");
    let status = giver.stops_at(&hand_over(&giver), "DeletionHeld");
    assert_eq!(status.0["pendingDeletions"][0]["reason"], "Move");
}

#[test]
fn a_renamed_source_keeps_its_objects_though_git_is_down_after_a_restart() {
    let world = World::start("");
    let old = world.source("old-name").start(&config_maps(1), json!({"deletionPolicy": "Delete"}));
    let new = world.sibling("new-name", &old);
    new.create(json!({"defaultNamespace": "old-name"})).reaches("Synced", "OwnershipConflict");
    let uid = old.uid("configmaps/c0");
    world.operator.stop("KILL");
    world.plane.api.delete(&old.path());
    old.repository.set_down(true);
    world.operator.start();
    until("the old source to go", || world.plane.api.get(&old.path()), serde_json::Value::is_null);
    old.repository.set_down(false);
    new.reaches("Ready", "True");
    assert_eq!(old.uid("configmaps/c0"), uid);
}

#[test]
fn a_deleted_source_names_the_source_that_keeps_its_objects_from_being_deleted() {
    let world = World::shared();
    let old = world.source("left-behind").start(&config_maps(1), json!({"deletionPolicy": "Delete"}));
    let new = world.sibling("left-behind-new", &old);
    new.create(json!({"secretRef": {"name": "absent"}})).wait("the error", |s| s.message("Fetched").contains("absent"));
    old.delete();
    assert_mentions(&old.event("Orphaned"), &["left-behind/c0", "Not rendered: mooring-system/left-behind-new"]);
    assert!(old.has("configmaps/c0"));
}

#[test]
fn a_pin_to_a_commit_that_nobody_has_fetched_yet_loses_nothing_that_moves_in_it() {
    let [giver, taker] = pair(World::shared(), "move-pinned-ahead", json!({"interval": "1h"}));
    giver.set(json!({"interval": "1h"})).sync();
    let uid = giver.uid("configmaps/c1");
    let revision = hand_over(&giver);
    giver.annotate("pinned", &revision);
    taker.synced(&revision);
    giver.wait("the pin", |status| status.0["syncedRevision"] == revision);
    assert_eq!(giver.uid("configmaps/c1"), uid);
}
