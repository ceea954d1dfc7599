//! Order between sources, and sources that manage sources.

use mooring_tests::{Source, World, until};
use serde_json::{Value, json};

use crate::manifests::*;

fn after(name: &str, dependency: &str) -> Value {
    json!({"path": name, "interval": "1h", "deletionPolicy": "Delete", "dependsOn": [{"name": dependency}]})
}

#[test]
fn sources_on_one_repository_advance_in_order_and_are_deleted_in_reverse() {
    let world = World::shared();
    let base = world.source("chain-a");
    let [middle, top] = ["chain-b", "chain-c"].map(|name| world.sibling(name, &base));
    let release = |image: &str, colour: &str| {
        base.repository
            .write("chain-a/app.yaml", workload("db", image))
            .write("chain-c/app.yaml", config_map("a", colour))
            .commit()
    };
    base.repository.write("chain-b/app.yaml", config_map("a", "blue"));
    let first = release("app:1", "blue");
    top.create(after("chain-c", "chain-b")).says("the GitSource mooring-system/chain-b, which does not exist");
    middle.create(after("chain-b", "chain-a"));
    base.create(json!({"path": "chain-a", "deletionPolicy": "Delete"}));
    top.healthy_at(&first);

    // The commit changes nothing in the middle, and the top must not overtake it.
    let second = release("pending:2", "green");
    middle.says("chain-a, which is not healthy (Progressing)");
    assert!(top.stops_at(&second, "DependencyNotReady").is("Reconciling", "True"));
    top.kubectl("delete configmap a");
    top.corrected(1);
    assert_eq!(top.get("configmaps/a")["data"]["colour"], "blue");
    base.play("2", "app:2");
    top.healthy_at(&second);

    top.edit("configmaps/a", "a-controller", json!({"metadata": {"finalizers": ["tests.example/slow"]}}));
    world.plane.kubectl("delete gitsource -n mooring-system --wait=false chain-a chain-b chain-c");
    top.says("ConfigMap chain-c/a to be gone");
    base.says("that depend on this one");
    assert!(middle.has("configmaps/a") && base.has("deployments/db"));
    top.edit("configmaps/a", "a-controller", json!({"metadata": {"finalizers": null}}));
    until("the last source to go", || world.plane.api.get(&base.path()), Value::is_null);
    assert!(!middle.has("configmaps/a") && !base.has("deployments/db"));
}

#[test]
fn a_dependency_counts_with_deletions_waiting_or_a_pin_and_a_cycle_is_shown() {
    let world = World::shared();
    let base = world.source("tolerated");
    let top = world.sibling("tolerant", &base);
    let repository = base.repository.write("tolerant/app.yaml", config_map("a", "blue"));
    let kept = annotated(&config_map("kept", "blue"), "mooring.dev/prune", "confirm");
    let first = repository.write("tolerated/app.yaml", kept + &config_maps(1)).commit();
    base.create(json!({"path": "tolerated"}));
    top.create(after("tolerant", "tolerated")).synced(&first);
    let second = repository.write("tolerated/app.yaml", config_maps(1)).commit();
    base.stops_at(&second, "DeletionHeld");
    top.synced(&second);
    base.annotate("pinned", &second).reaches("Synced", "Pinned");
    top.synced(&repository.write("tolerant/app.yaml", config_map("a", "green")).commit());

    // This pin keeps a change out of the dependency, so it keeps the commit out of the dependent too.
    base.annotate("pinned", &first).wait("the pin", |status| status.0["syncedRevision"] == first);
    top.stops_at(&repository.write("tolerant/app.yaml", config_map("a", "red")).commit(), "DependencyNotReady");
    top.says("is pinned");
    base.unannotate("pinned");
    top.reaches("Synced", "True");

    base.set(json!({"dependsOn": [{"name": "tolerant"}]})).reaches("Synced", "DeletionHeld");
    let status = base.stops_at(&repository.commit(), "DependencyCycle");
    assert_mentions(status.message("Synced"), &["tolerated -> mooring-system/tolerant -> mooring-system/tolerated"]);
    let nosy = world.tenant("nosy");
    nosy.create(json!({"dependsOn": [{"name": "a", "namespace": "tolerated"}]})).reaches("Synced", "InvalidSpec");
}

fn lay_out_cluster(root: &Source) -> String {
    let child = |name, dependencies: &[&str]| {
        let dependencies = Vec::from_iter(dependencies.iter().map(|name| json!({"name": name})));
        git_source(root, name, json!({"dependsOn": dependencies}))
    };
    let itself = git_source(root, "root", json!({}));
    root.repository
        .write(
            "root/sources.yaml",
            itself + &child("crds", &["root"]) + &child("platform", &["crds"]) + &child("apps", &["platform"]),
        )
        .write("crds/kite.yaml", kite_definition("rebuild.example", "Namespaced", &["size"]))
        .write(
            "platform/app.yaml",
            namespace("platform") + &hook("PreSync", "migrate", "app:1") + &workload("controller", "app:1"),
        )
        .write(
            "apps/app.yaml",
            namespace("apps") + &kite("rebuild.example", json!({"size": 1})) + &in_wave(1, &workload("web", "app:1")),
        )
        .commit()
}

#[test]
fn one_root_that_manages_itself_builds_a_cluster_and_builds_it_again() {
    let mut earlier = None;
    for _ in 0..2 {
        let world = World::start("");
        let mut root = world.source("root");
        let (repository, revision) = earlier.get_or_insert_with(|| (root.repository.clone(), lay_out_cluster(&root)));
        root.repository = repository.clone();
        root.create(json!({"path": "root"})).healthy_at(revision);
        let requests = world.plane.requests();
        let written =
            |what: &str| requests.iter().position(|request| request.is_write() && request.uri.contains(what)).unwrap();
        assert!(
            ["kites.rebuild", "jobs/migrate", "deployments/controller", "kites/red", "deployments/web"]
                .map(written)
                .is_sorted()
        );
        let ready = world.plane.kubectl("get gitsources -n mooring-system -o jsonpath={..conditions[0].status}");
        assert_eq!(ready, "True True True True");
        assert!(
            root.sync().is("Drifted", "False") && root.events().iter().all(|event| event.starts_with("Synced")),
            "{:?}",
            root.events()
        );
    }
}

#[test]
fn a_source_that_drops_itself_from_git_is_not_deleted_without_approval() {
    let source = World::shared().source("selfish");
    let itself = git_source(&source, "selfish", json!({}));
    source.create(json!({"path": "selfish"}));
    source.sync();
    let first = source.repository.write("selfish/app.yaml", itself + &config_maps(1)).commit();
    source.healthy_at(&first);
    let status = source.stops_at(&source.repository.write("selfish/app.yaml", config_maps(1)).commit(), "DeletionHeld");
    assert_eq!(status.0["pendingDeletions"][0]["reason"], "Cascade");
}
