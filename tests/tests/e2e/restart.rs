//! What the operator costs at rest, and what it knows after a restart. Each test has a world of its own.

use mooring_tests::{Request, World, until};
use serde_json::json;

use crate::manifests::*;

#[test]
fn an_idle_source_asks_nothing_and_a_restart_writes_nothing() {
    let world = World::start("");
    let source = world.tenant("idle");
    source.kubectl("create rolebinding all --clusterrole=cluster-admin --serviceaccount=idle:default");
    source.kubectl("create secret generic git --from-literal=username=a --from-literal=password=b");
    let manifests = config_maps(39) + &deployment("app:1", json!({}));
    let source = source.start(&manifests, json!({"secretRef": {"name": "git"}, "deletionPolicy": "Delete"}));
    let drifting = world.source("drifting").start(&(config_maps(2) + &claim("data")), json!({"mode": "Apply"}));
    drifting.stops_at(&drifting.push(&config_maps(2)), "DeletionHeld");
    drifting.edit("configmaps/c0", "kubectl-edit", colour("red"));
    drifting.kubectl("delete configmap c1");
    drifting.wait("the drift", |status| status.0["drift"]["count"] == 2);
    source.reaches("Ready", "True");
    let before = [source.sync().0, drifting.sync().0];
    source.polls(1);
    assert_eq!(world.requests_during(|| source.polls(3)), []);

    for lose_disk in [false, true] {
        let requests = world.requests_during(|| {
            assert!(world.operator.stop("TERM").success());
            if lose_disk {
                world.operator.wipe_cache();
            }
            world.operator.start();
            let comparisons = || {
                let metrics = world.operator.metrics();
                metrics.lines().find_map(|line| line.strip_prefix("mooring_comparisons_total ")?.parse::<u32>().ok())
            };
            until("every object to be compared", comparisons, |count| *count >= Some(42));
            source.polls(5);
        });
        assert_eq!(
            requests.iter().filter(|request| request.changes_something()).collect::<Vec<_>>(),
            Vec::<&Request>::new()
        );
        assert_eq!([&source, &drifting].map(|source| source.wait("status", |_| true).0), before);
    }
    assert_eq!(drifting.metric("mooring_drifted_objects", &[]), Some(2.0));
    assert_eq!(drifting.metric("mooring_drift_detected_total", &[]), Some(0.0));
}

#[test]
fn after_a_restart_the_cluster_is_held_to_the_last_good_commit_and_spec() {
    let world = World::start("");
    let broken = world.source("broken").start(&config_maps(2), json!({}));
    broken.stops_at(&broken.push(&config_maps(2).replace("blue", "green").replacen("\ndata", "\ndta", 1)), "Rejected");

    let moved = world.source("moved");
    moved.repository.write("old/a.yaml", config_maps(2));
    moved.repository.write("new/a.yaml", config_maps(3).replacen("blue", "green", 1) + "dta: {}\n");
    moved.create(json!({"path": "old"})).synced(&moved.repository.commit());
    moved.set(json!({"path": "new"})).reaches("Synced", "Rejected");

    world.operator.stop("KILL");
    world.operator.wipe_cache();
    broken.edit("configmaps/c0", "kubectl-edit", colour("red"));
    broken.kubectl("delete configmap c1");
    moved.edit("configmaps/c1", "kubectl-edit", colour("red"));
    world.operator.start();
    assert!(broken.corrected(2).is("Synced", "Rejected") && moved.corrected(1).is("Synced", "Rejected"));
    moved.sync();
    for source in [&broken, &moved] {
        assert_eq!(
            ["c0", "c1"].map(|name| source.get(&format!("configmaps/{name}"))["data"]["colour"].take()),
            ["blue"; 2]
        );
    }
    assert!(!moved.has("configmaps/c2"));

    // With the commit in the cache, Git is not needed.
    world.operator.stop("KILL");
    broken.repository.set_down(true);
    broken.edit("configmaps/c0", "kubectl-edit", colour("red"));
    world.operator.start();
    broken.corrected(3);
}

#[test]
fn what_happened_while_the_operator_was_down_is_caught_up_on() {
    let world = World::start("");
    let last = world.source("last-of-kind").start(&(config_maps(1) + &deployment("app:1", json!({}))), json!({}));
    let approved = world.source("approved").start(&(config_maps(1) + &claim("data")), json!({}));
    let without_claim = approved.push(&config_maps(1));
    approved.stops_at(&without_claim, "DeletionHeld");
    let deleted = world.source("deleted").start(&config_maps(1), json!({"deletionPolicy": "Delete"}));
    let ran = world.source("ran").start(&job("once", "app:1"), json!({}));

    world.operator.stop("KILL");
    let revision = last.push(&config_maps(1));
    approved.annotate("approved", &without_claim);
    world.plane.api.delete(&deleted.path());
    ran.kubectl("delete job once");
    world.operator.start();
    last.synced(&revision);
    approved.synced(&without_claim);
    mooring_tests::until("the GitSource to go", || world.plane.api.get(&deleted.path()), |object| object.is_null());
    ran.sync();
    assert!(!last.has("deployments/web") && !approved.has("persistentvolumeclaims/data"));
    assert!(!deleted.has("configmaps/c0") && !ran.has("jobs/once"));

    // Without the key nothing is provably the source's: what is declared is adopted again, and the rest is left.
    world.operator.stop("KILL");
    world.plane.kubectl("delete secret mooring-key -n mooring-system");
    let (uid, revision) =
        (last.get("configmaps/c0")["metadata"]["uid"].take(), approved.push(&config_map("new", "blue")));
    world.operator.start();
    approved.synced(&revision);
    assert!(last.sync().is("Ready", "True") && last.get("configmaps/c0")["metadata"]["uid"] == uid);
    assert!(ran.sync().is("Ready", "True") && !ran.has("jobs/once") && approved.has("configmaps/c0"));
    last.synced(&last.push(&config_map("new", "blue")));
    assert!(!last.has("configmaps/c0"));
}
