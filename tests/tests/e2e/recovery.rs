//! Faults around the operator: each shows in a condition, and ends by itself once its cause has.

use mooring_tests::{Source, World, until};
use serde_json::json;

use crate::manifests::*;

const KEY: &str = "/api/v1/namespaces/mooring-system/secrets/mooring-key";

/// Counts requests over three polls of Git, which take three seconds.
#[track_caller]
fn assert_calm(source: &Source) {
    let requests = source.world.requests_during(|| source.polls(3));
    assert!(requests.len() < 80, "{requests:#?}");
}

#[test]
fn compaction_throttling_a_wiped_cache_and_a_lost_key_lose_nothing() {
    let world = World::start("");
    let (plane, source) = (&world.plane, world.source("tried").start(&config_maps(3), json!({})));
    let uid = source.uid("configmaps/c2");
    world.operator.signal("STOP");
    plane.restart_api_server(|| {});
    source.kubectl("delete configmap c1");
    plane.restart_api_server(|| plane.compact());
    world.operator.signal("CONT");
    assert_eq!(source.corrected(1).names("/drift/corrected"), ["c1"]);

    plane.throttle(true);
    source.synced(&source.push(&config_maps(12)));
    assert!(plane.requests().iter().any(|request| request.code == 429));
    plane.throttle(false);

    world.operator.wipe_cache();
    source.synced(&source.push(&config_maps(13)));

    let key = plane.api.get(KEY)["data"].take();
    plane.api.delete(KEY);
    until("the key to be put back", || plane.api.get(KEY)["data"].take(), |now| *now == key);
    world.operator.stop("TERM");
    plane.api.delete(KEY);
    world.operator.start();
    assert!(source.sync().is("Ready", "True"));
    source.synced(&source.push(&config_maps(12)));
    assert!(source.uid("configmaps/c2") == uid && !source.has("configmaps/c12"));

    // As from a backup.
    world.operator.signal("STOP");
    plane.api.delete(KEY);
    plane.api.create(KEY.rsplit_once('/').unwrap().0, &json!({"metadata": {"name": "mooring-key"}, "data": key}));
    world.operator.signal("CONT");
    assert!(!world.operator.ended().success() && world.operator.log().contains("has been replaced"));
}

#[test]
fn a_kind_that_is_down_moved_or_gone_is_reported_and_nothing_of_it_is_deleted() {
    let (world, group) = (World::start(""), "moving.example");
    let apply = |manifest: String| world.plane.kubectl_with("apply --server-side --force-conflicts -f -", &manifest);
    let files = |version: &str, maps| {
        kite(group, json!({"size": 1})).replace("/v1", &format!("/{version}")) + &config_maps(maps)
    };
    apply(kites_at(group, "v1"));
    let source = world.source("kinds").start(&files("v1", 2), json!({}));
    let uid = |version: &str| {
        world.plane.api.get(&format!("/apis/{group}/{version}/namespaces/kinds/kites/red"))["metadata"]["uid"].take()
    };
    let first = uid("v1");

    apply(dead_api(group));
    until("the kind to be down", || uid("v1"), |uid| uid.is_null());
    assert!(source.sync().is("Drifted", "Unknown"));
    world.source("meanwhile").start(&config_maps(1), json!({}));
    source.edit("configmaps/c0", "kubectl-edit", colour("red"));
    source.wait("a correction", |status| status.names("/drift/corrected") == ["c0"]);
    assert_calm(&source);
    world.plane.kubectl(&format!("delete apiservice v1.{group}"));
    source.reaches("Drifted", "False");

    apply(kites_at(group, "v2"));
    source.wait("the advice", |status| {
        status.is("Drifted", "Unknown") && status.message("Drifted").contains("use moving.example/v2")
    });
    assert_calm(&source);
    source.synced(&source.push(&files("v2", 1)));
    source.reaches("Drifted", "False");
    assert!(uid("v2") == first && !source.has("configmaps/c1"));

    world.plane.kubectl(&format!("delete crd kites.{group}"));
    source
        .wait("the cause", |status| status.is("Drifted", "True") && status.message("Drifted").contains("add its CRD"));
    assert_calm(&source);
    apply(kites_at(group, "v2"));
    source.reaches("Drifted", "False");
    assert!(uid("v2").is_string());
}

#[test]
fn a_tenant_whose_permissions_are_withdrawn_deletes_nothing_until_they_are_back() {
    let source = World::shared().tenant("withdrawn").as_admin().start(&config_maps(2), json!({}));
    source.kubectl("delete rolebinding admin");
    until("the denial", || source.sync(), |status| status.is("Drifted", "Unknown"));
    let revision = source.push(&config_maps(1));
    source.says("is forbidden");
    assert!(source.has("configmaps/c1"));
    let source = source.as_admin();
    source.synced(&revision);
    assert!(!source.has("configmaps/c1"));
}
