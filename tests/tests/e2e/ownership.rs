//! Taking over objects that exist already.

use mooring_tests::{World, tools};
use serde_json::json;

use crate::manifests::*;

fn with_shape(manifest: String) -> String {
    manifest + "  shape: round\n"
}

#[test]
fn what_kubectl_deployed_is_adopted_in_place_with_its_fields() {
    let source = World::shared().source("adopted");
    let web = deployment("app:1", json!({"replicas": 3}));
    source.kubectl_with("apply -f -", &(with_shape(config_map("a", "blue")) + &web));
    source.kubectl_with("apply --server-side -f -", &with_shape(config_map("b", "blue")));
    source.kubectl_with("create -f -", &with_shape(config_map("c", "blue")));
    source.edit("configmaps/c", "kubectl-patch", json!({"metadata": {"managedFields": [{}]}}));
    let uid = source.get("deployments/web")["metadata"]["uid"].take();

    let maps = ["a", "b", "c"].map(|name| config_map(name, "blue"));
    let source = source.start(&(maps.clone().map(with_shape).concat() + &deployment("app:1", json!({}))), json!({}));
    let adopted = source.get("deployments/web");
    assert_eq!((&adopted["metadata"]["uid"], &adopted["spec"]["replicas"]), (&uid, &json!(3)));
    assert_eq!(source.get("replicasets")["items"].as_array().unwrap().len(), 1, "no new rollout");
    source.synced(&source.push(&maps.concat()));
    for name in ["a", "b", "c"] {
        assert_eq!(source.get(&format!("configmaps/{name}"))["data"], json!({"colour": "blue"}), "{name}");
    }
    assert_eq!(source.sync().0["drift"], json!({"count": 0}));
}

#[test]
fn a_helm_release_is_left_alone_until_adopt_is_set() {
    let source = World::shared().source("from-helm");
    let sandbox = &source.world.plane.sandbox;
    sandbox.write("shop/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    sandbox.write("shop/templates/a.yaml", with_shape(config_map("a", "blue")));
    tools::output(
        source.world.plane.command("helm").args(["install", "-n", "from-helm", "shop"]).arg(sandbox.path("shop")),
        "",
    );
    let revision = source.push(&config_map("a", "green"));
    assert_mentions(
        source.create(json!({})).stops_at(&revision, "ManagedElsewhere").message("Synced"),
        &["Helm", "spec.adopt"],
    );
    assert_eq!(source.get("configmaps/a")["data"]["colour"], "blue");

    source.set(json!({"adopt": true})).synced(&revision);
    let adopted = source.get("configmaps/a");
    assert_eq!(adopted["data"], json!({"colour": "green"}));
    assert!(!adopted["metadata"].to_string().replace("from-helm", "").to_lowercase().contains("helm"), "{adopted:#}");
}

#[test]
fn an_object_moves_between_sources_only_once_the_first_lets_go() {
    let first = World::shared().source("giver").start(&config_maps(2), json!({"prune": false}));
    let (second, uid) = (World::shared().source("taker"), first.get("configmaps/c1")["metadata"]["uid"].take());
    let revision = second.push(&config_map("c1", "green"));
    let status =
        second.create(json!({"defaultNamespace": "giver", "adopt": true})).stops_at(&revision, "OwnershipConflict");
    assert_mentions(status.message("Synced"), &["ConfigMap giver/c1", "mooring-system/giver"]);
    first.synced(&first.push(&config_maps(1)));
    second.synced(&revision);
    first.set(json!({"prune": true})).sync();
    let moved = first.get("configmaps/c1");
    assert_eq!((&moved["metadata"]["uid"], &moved["data"]["colour"]), (&uid, &json!("green")));
}

#[test]
fn the_objects_of_a_source_that_is_gone_are_adopted() {
    let old = World::shared().source("old-name").start(&config_maps(1), json!({}));
    old.delete();
    let _new = World::shared().source("new-name").start(&config_maps(1), json!({"defaultNamespace": "old-name"}));
    let owner = old.get("configmaps/c0")["metadata"]["annotations"]["mooring.dev/owner"].to_string();
    assert_mentions(&owner, &["mooring-system/new-name:"]);
}
