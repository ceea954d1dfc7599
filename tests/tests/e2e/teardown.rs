//! Deleting a GitSource.

use mooring_tests::{World, until};
use serde_json::{Value, json};

use crate::manifests::*;

#[test]
fn delete_takes_the_objects_along_and_spares_data_and_what_is_kept() {
    let kept = annotated(&config_map("kept", "blue"), "mooring.dev/prune", "confirm");
    let source = World::shared().source("going").start(&(kept + &config_maps(12) + &claim("data")), json!({}));
    let finalizers = || source.world.plane.api.get(&source.path())["metadata"]["finalizers"].take();
    assert_eq!(finalizers(), Value::Null);
    source.set(json!({"deletionPolicy": "Delete"})).sync();
    assert_eq!(finalizers(), json!(["mooring.dev/delete-objects"]));
    source.delete();
    assert!(!source.has("configmaps/c0") && !source.has("configmaps/c11"));
    assert!(source.has("configmaps/kept") && source.has("persistentvolumeclaims/data"));
}

#[test]
fn a_teardown_that_fails_says_so_and_can_be_called_off() {
    let source = World::shared().source("stuck").start(&config_maps(1), json!({"deletionPolicy": "Delete"}));
    source.block_config_maps();
    source.world.plane.api.delete(&source.path());
    assert_mentions(source.reaches("Synced", "DeletionFailed").message("Synced"), &["stuck/c0", "Orphan"]);
    source.set(json!({"deletionPolicy": "Orphan"}));
    until("the GitSource to go", || source.world.plane.api.get(&source.path()), Value::is_null);
    assert!(source.has("configmaps/c0"));
}

#[test]
fn the_finalizer_does_not_block_the_deletion_of_its_namespace() {
    let source = World::shared().tenant("leaving");
    source.kubectl("create rolebinding all --clusterrole=cluster-admin --serviceaccount=leaving:default");
    let source = source.start(&config_maps(2), json!({"deletionPolicy": "Delete"}));
    source.kubectl("delete rolebinding all");
    source.world.plane.api.delete("/api/v1/namespaces/leaving");
    until("the namespace to go", || source.world.plane.api.get("/api/v1/namespaces/leaving"), Value::is_null);
}
