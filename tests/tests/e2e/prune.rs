//! What is deleted, and what never is.

use mooring_tests::{World, until};
use serde_json::{Value, json};

use crate::manifests::*;

#[test]
fn an_object_dropped_from_git_is_deleted_and_its_kind_forgotten() {
    let source = World::shared().source("dropped").start(&(config_maps(2) + &job("once", "pending:1")), json!({}));
    until("the Job's Pod", || source.get("pods")["items"].take(), |pods| pods != &json!([]));
    source.synced(&source.push(&config_maps(1)));
    assert!(source.has("configmaps/c0") && !source.has("configmaps/c1") && !source.has("jobs/once"));
    source.wait("the kind to go", |status| status.0["kinds"] == json!(["ConfigMap"]));
    until("the Job's Pod to go", || source.get("pods")["items"].take(), |pods| pods == &json!([]));
    assert_mentions(&source.event("Pruned"), &["ConfigMap dropped/c1", "Job dropped/once"]);
}

#[test]
fn a_copy_that_carries_the_marks_is_not_deleted() {
    let source = World::shared().source("copied").start(&config_maps(2), json!({}));
    let marks = source.get("configmaps/c1")["metadata"].take();
    let copy = json!({"metadata": {"name": "copy", "labels": marks["labels"], "annotations": marks["annotations"]}});
    source.world.plane.api.create(&source.path_of("configmaps"), &copy);
    source.synced(&source.push(&config_maps(1)));
    source.sync();
    assert!(source.has("configmaps/copy") && !source.has("configmaps/c1"));
}

#[test]
fn another_sources_object_is_not_deleted_even_with_this_sources_label() {
    let mine = World::shared().source("mine").start(&config_maps(2), json!({}));
    let fields = json!({"defaultNamespace": "mine", "mode": "Apply"});
    let _theirs = World::shared().source("theirs").start(&config_map("theirs", "blue"), fields);
    let labels = mine.get("configmaps/c0")["metadata"]["labels"].take();
    mine.edit("configmaps/theirs", "kubectl-label", json!({"metadata": {"labels": labels}}));
    mine.synced(&mine.push(&config_maps(1)));
    mine.sync();
    assert!(mine.has("configmaps/theirs") && !mine.has("configmaps/c1"));
}

#[test]
fn a_wrong_path_or_an_empty_render_deletes_nothing() {
    let source = World::shared().source("emptied").start(&config_maps(2), json!({}));
    assert_mentions(
        source.set(json!({"path": "typo"})).reaches("Synced", "RenderFailed").message("Synced"),
        &["typo", "does not exist"],
    );
    source.set(json!({"path": null, "exclude": ["*.yaml"]})).reaches("Synced", "EmptyRender");
    source.set(json!({"exclude": null})).reaches("Synced", "True");
    let revision = source.push("# nothing");
    source.stops_at(&revision, "EmptyRender");
    source.sync();
    assert!(source.has("configmaps/c0") && source.has("configmaps/c1"));
    assert!(source.set(json!({"allowEmpty": true})).synced(&revision).is("Ready", "True"));
    assert!(!source.has("configmaps/c0"));
}

#[test]
fn a_claim_waits_for_an_approval_that_covers_nothing_later() {
    let source = World::shared().source("claims").start(&(config_maps(2) + &claim("one") + &claim("two")), json!({}));
    let first = source.push(&(config_maps(1) + &claim("two")));
    let status = source.stops_at(&first, "DeletionHeld");
    assert_eq!((status.names("/pendingDeletions"), &status.0["syncedRevision"]), (vec!["one"], &json!(first)));
    assert_mentions(
        status.message("Synced"),
        &[&format!("mooring approve mooring-system/claims --revision {first:.7}")],
    );
    assert!(source.has("persistentvolumeclaims/one") && !source.has("configmaps/c1"));
    assert_eq!(source.metric("mooring_pending_deletions", &[]), Some(1.0));

    source.annotate("approved", "0123456789").event("ApprovalIgnored");
    assert!(source.has("persistentvolumeclaims/one"));
    source.annotate("approved", &first).synced(&first);
    assert!(!source.has("persistentvolumeclaims/one"));

    source.repository.write("other.yaml", config_maps(1));
    let second = source.push(&claim("two"));
    source.synced(&second);
    source.annotate("approved", &second).set(json!({"exclude": ["app.yaml"]}));
    assert_eq!(source.reaches("Synced", "DeletionHeld").names("/pendingDeletions"), ["two"]);
    source.sync();
    assert!(source.has("persistentvolumeclaims/two"));
    source.set(json!({"exclude": null})).synced(&second);
}

#[test]
fn what_would_take_a_claim_with_it_waits_too() {
    let source = World::shared().source("claim-owner").start(&config_maps(2), json!({}));
    let owned_by = |kind, owner: Value, mut object: Value| {
        let reference = json!({"apiVersion": "v1", "kind": kind, "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]});
        object["metadata"]["ownerReferences"] = json!([reference]);
        source.kubectl_with("create -f -", &object.to_string());
    };
    owned_by(
        "ConfigMap",
        source.get("configmaps/c1"),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "between"}}),
    );
    owned_by("Secret", source.get("secrets/between"), serde_json::from_str(&claim("data")[4..]).unwrap());
    let status = source.stops_at(&source.push(&config_maps(1)), "DeletionHeld");
    assert_eq!(status.0["pendingDeletions"][0]["reason"], "DataLoss");
}

#[test]
fn a_mass_deletion_waits_through_later_commits() {
    let source = World::shared().source("mass").start(&config_maps(14), json!({}));
    source.stops_at(&source.push(&config_maps(2)), "DeletionHeld");
    let grown = config_maps(2) + &config_maps(40).replace("name: c", "name: new");
    source.stops_at(&source.push(&grown), "DeletionHeld");
    let revision = source.push(&(grown + &config_map("c13", "blue")));
    let status = source.wait("the third commit", |status| status.0["syncedRevision"] == revision);
    assert!(status.0["pendingDeletionCount"] == 11 && source.has("configmaps/c2"), "{status:?}");
    source.annotate("approved", &revision[..7]).synced(&revision);
    assert!(!source.has("configmaps/c2") && source.has("configmaps/c13"));
}

#[test]
fn marks_to_keep_or_confirm_and_prune_false_are_obeyed() {
    let marked = |name, key, value| annotated(&config_map(name, "blue"), key, value);
    let manifests = [
        marked("ours", "mooring.dev/prune", "disabled"),
        marked("helms", "helm.sh/resource-policy", "keep"),
        marked("asks", "mooring.dev/prune", "confirm"),
        config_maps(2),
    ];
    let source = World::shared().source("kept").start(&manifests.concat(), json!({"prune": false}));
    let revision = source.push(&config_maps(1));
    source.synced(&revision);
    assert!(source.has("configmaps/c1"));
    assert_eq!(
        source.set(json!({"prune": true})).reaches("Synced", "DeletionHeld").names("/pendingDeletions"),
        ["asks"]
    );
    let status = source.annotate("approved", &revision).synced(&revision);
    assert_eq!(
        ["ours", "helms", "asks", "c1"].map(|name| source.has(&format!("configmaps/{name}"))),
        [true, true, false, false]
    );
    assert_mentions(&status.0["notes"].to_string(), &["kept/ours is no longer in Git"]);
}

#[test]
fn a_namespace_or_crd_that_holds_declared_or_protected_objects_is_never_pruned() {
    let declared = within("holds-declared", &config_maps(1)) + &kite("held.example", json!({}));
    let names = ["holds-declared", "holds-kept", "holds-nothing"];
    let containers = names.map(namespace).concat() + &kite_definition("held.example", "Namespaced", &[]);
    let source = World::shared().source("containers").start(&(containers + &declared), json!({}));
    let kept = within("holds-kept", &annotated(&config_map("kept", "blue"), "helm.sh/resource-policy", "keep"));
    source.world.plane.kubectl_with("create -f -", &kept);
    let revision = source.push(&declared);
    assert_eq!(source.stops_at(&revision, "DeletionHeld").names("/pendingDeletions"), ["holds-nothing"]);
    source.annotate("approved", &revision).synced(&revision);
    let is_active =
        |name| source.world.plane.api.get(&format!("/api/v1/namespaces/{name}"))["status"]["phase"] == "Active";
    assert_eq!(names.map(is_active), [true, true, false]);
    source.kubectl("get kites.held.example red");
}

#[test]
fn a_deletion_that_failed_is_tried_again_after_later_commits() {
    let source = World::shared().source("retried").start(&config_maps(2), json!({}));
    source.block_config_maps();
    let status = source.stops_at(&source.push(&config_maps(1)), "DeletionFailed");
    assert_mentions(status.message("Synced"), &["cannot delete ConfigMap retried/c1"]);
    let revision = source.push(&(config_maps(1) + &job("later", "app:1")));
    source.wait("the later commit", |status| {
        status.0["syncedRevision"] == revision && status.is("Synced", "DeletionFailed")
    });
    source.unblock_config_maps();
    source.synced(&revision);
    assert!(!source.has("configmaps/c1"));
}

#[test]
fn what_was_dropped_while_the_git_source_did_not_exist_is_deleted() {
    let source = World::shared().source("reborn").start(&(config_maps(1) + &deployment("app:1", json!({}))), json!({}));
    let uid = source.get("configmaps/c0")["metadata"]["uid"].take();
    source.delete();
    until("its metrics to go", || source.metric("mooring_managed_objects", &[]), Option::is_none);
    assert!(source.has("deployments/web"));
    let revision = source.push(&config_maps(1));
    source.create(json!({})).synced(&revision);
    assert!(!source.has("deployments/web") && source.get("configmaps/c0")["metadata"]["uid"] == uid);
}

#[test]
fn a_mass_deletion_still_waits_after_a_pass_that_could_not_read_it() {
    let source = World::shared().tenant("mass-unread").as_admin();
    let secret =
        |index| document(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": format!("s{index}")}}));
    let source = source.start(&(config_map("a", "blue") + &String::from_iter((0..12).map(secret))), json!({}));
    source.kubectl("create role maps --verb=* --resource=configmaps");
    source.kubectl("create rolebinding maps --role=maps --serviceaccount=mass-unread:default");
    source.kubectl("delete rolebinding admin");
    let may_read =
        ["auth", "can-i", "get", "secrets", "-n", "mass-unread", "--as=system:serviceaccount:mass-unread:default"];
    until(
        "the permission to go",
        || source.world.plane.command("kubectl").args(may_read).output().unwrap().status.success(),
        |may| !may,
    );

    let revision = source.push(&(config_map("a", "blue") + &config_maps(24)));
    source.stops_at(&revision, "Forbidden");
    assert_eq!(source.as_admin().stops_at(&revision, "DeletionHeld").0["pendingDeletionCount"], 12);
}
