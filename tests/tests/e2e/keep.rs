//! Marks to keep, whoever sets them and whenever, and objects that would go with their owner.

use mooring_tests::{Source, World, until};
use serde_json::{Value, json};

use crate::manifests::*;

fn notes(source: &Source) -> String {
    source.sync().0["notes"].to_string()
}

fn owned_by(owner: &Value) -> Value {
    let metadata = &owner["metadata"];
    json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"]}])
}

/// Creates a ConfigMap that no source has.
fn create_dependent(source: &Source, name: &str, owner: &Value, annotations: Value) -> Value {
    let metadata = json!({"name": name, "ownerReferences": owned_by(owner), "annotations": annotations});
    source.world.plane.api.create(&source.path_of("configmaps"), &json!({"metadata": metadata}))
}

#[test]
fn a_mark_set_by_hand_is_no_drift_and_outlasts_commits() {
    let options = "argocd.argoproj.io/sync-options";
    let with_options = |colour| annotated(&config_map("options", colour), options, "Validate=false");
    let source = World::shared().source("keep-by-hand").start(&(config_maps(4) + &with_options("blue")), json!({}));
    source.kubectl("annotate configmap/c1 mooring.dev/prune=disabled");
    source.kubectl("label configmap/c2 kustomize.toolkit.fluxcd.io/reconcile=disabled");
    source.kubectl("annotate configmap/c3 kustomize.toolkit.fluxcd.io/ssa=Ignore");
    source.kubectl(&format!("annotate --overwrite configmap/options {options}=Validate=false,Prune=false"));
    assert_eq!(source.sync().0["drift"], json!({"count": 0}));

    source.synced(&source.push(&(config_maps(4).replace("blue", "green") + &with_options("green"))));
    source.synced(&source.push(&config_maps(1)));
    for name in ["c1", "c2", "c3", "options"] {
        assert_eq!(source.get(&format!("configmaps/{name}"))["data"]["colour"], "green", "{name}");
    }
}

#[test]
fn a_mark_that_leaves_git_leaves_the_object() {
    let kept = annotated(&config_map("a", "blue"), "helm.sh/resource-policy", "keep");
    let source = World::shared().source("keep-no-more").start(&(kept + &config_maps(1)), json!({}));
    source.synced(&source.push(&(config_map("a", "blue") + &config_maps(1))));
    source.synced(&source.push(&config_maps(1)));
    assert!(!source.has("configmaps/a"));
}

#[test]
fn a_mark_ends_a_waiting_deletion() {
    let source = World::shared().source("keep-waiting").start(&(config_maps(1) + &claim("data")), json!({}));
    let revision = source.push(&config_maps(1));
    source.stops_at(&revision, "DeletionHeld");
    source.kubectl("annotate pvc/data mooring.dev/prune=disabled");
    source.synced(&revision);
}

#[test]
fn an_object_that_git_marks_to_be_skipped_is_neither_written_nor_deleted() {
    let source = World::shared().source("keep-skipped").start(&config_maps(2), json!({"deletionPolicy": "Delete"}));
    let skipped = annotated(&config_map("c1", "green"), "argocd.argoproj.io/hook", "Skip");
    source.synced(&source.push(&(config_maps(1) + &skipped)));
    source.delete();
    assert_eq!(source.get("configmaps/c1")["data"]["colour"], "blue");
    assert!(!source.has("configmaps/c0"));
    assert_mentions(&source.event("Orphaned"), &["keep-skipped/c1", "marked to keep"]);
}

#[test]
fn the_job_of_a_hook_that_was_marked_by_hand_is_not_deleted_for_the_next_run() {
    let release = |colour| config_map("a", colour) + &hook("PreSync", "migrate", "app:1");
    let source = World::shared().source("keep-hook").start(&release("blue"), json!({}));
    source.kubectl("annotate job/migrate helm.sh/resource-policy=keep");
    let uid = source.uid("jobs/migrate");
    let revision = source.push(&release("green"));
    source.says("the object of its last run is marked to keep");
    assert_eq!(source.uid("jobs/migrate"), uid);
    create_dependent(&source, "report", &source.get("jobs/migrate"), json!({"helm.sh/resource-policy": "keep"}));
    source.kubectl("annotate job/migrate helm.sh/resource-policy-");
    source.says("keep-hook/report by an owner reference");
    source.kubectl("delete configmap/report");
    source.synced(&revision);
}

#[test]
fn an_owner_stays_while_something_declared_or_marked_would_go_with_it() {
    let source = World::shared().source("keep-owners").start(&config_maps(5), json!({}));
    let owner = |name: &str| source.get(&format!("configmaps/{name}"));
    source.edit("configmaps/c0", "a-controller", json!({"metadata": {"ownerReferences": owned_by(&owner("c1"))}}));
    let between = create_dependent(&source, "between", &owner("c2"), json!({}));
    create_dependent(&source, "marked", &between, json!({"helm.sh/resource-policy": "keep"}));
    create_dependent(&source, "to-confirm", &owner("c3"), json!({"mooring.dev/prune": "confirm"}));
    create_dependent(&source, "plain", &owner("c4"), json!({}));

    let status = source.stops_at(&source.push(&config_maps(1)), "DeletionHeld");
    assert_eq!(status.names("/pendingDeletions"), ["c3"]);
    assert_mentions(
        &notes(&source),
        &["keep-owners/c0 by an owner reference, and that is declared", "keep-owners/marked"],
    );
    assert_eq!(["c1", "c2", "c4"].map(|name| source.has(&format!("configmaps/{name}"))), [true, true, false]);

    source.kubectl("annotate configmap/marked helm.sh/resource-policy-");
    source.sync();
    assert!(!source.has("configmaps/c2"));
}

#[test]
fn the_marks_that_a_replica_set_has_copied_do_not_keep_its_deployment() {
    let kept = marked(&workload("web", "app:1"), json!({"helm.sh/resource-policy": "keep"}));
    let source = World::shared().source("keep-copies").start(&(kept + &config_maps(1)), json!({}));
    source.reaches("Ready", "True");
    source.healthy_at(&source.push(&(workload("web", "app:2") + &config_maps(1))));
    source.synced(&source.push(&config_maps(1)));
    assert!(!source.has("deployments/web"));
}

#[test]
fn a_tenant_has_no_veto_by_a_declaration_or_an_owner_reference() {
    let world = World::shared();
    let tenant = world.tenant("veto-team").as_admin();
    let objects = namespace("veto-doomed") + &within("veto-team", &config_map("theirs", "blue"));
    let platform = world.source("veto-platform").start(&(config_maps(1) + &objects), json!({}));
    create_dependent(&tenant, "hostage", &tenant.get("configmaps/theirs"), json!({"mooring.dev/prune": "disabled"}));
    tenant.push(&within("veto-doomed", &config_map("stray", "blue")));
    tenant.create(json!({})).reaches("Synced", "Forbidden");

    let revision = platform.push(&config_maps(1));
    assert_eq!(platform.stops_at(&revision, "DeletionHeld").names("/pendingDeletions"), ["veto-doomed", "theirs"]);
    platform.annotate("approved", &revision);
    until("the deletion", || tenant.has("configmaps/theirs"), |has| !has);
}

#[test]
fn an_owner_waits_or_stays_for_a_namespace_and_a_crd_for_what_its_objects_own() {
    let role = |name: &str| {
        document(
            json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}}),
        )
    };
    let stays = config_maps(1) + &within("keep-full", &config_map("inside", "blue"));
    let world = World::shared();
    let api = &world.plane.api;
    let source = world.source("keep-far");
    source.kubectl_with("create -f -", &(namespace("keep-full") + &namespace("keep-empty")));
    let definition = kite_definition("owning.example", "Namespaced", &["size"]);
    let source = source.start(&(role("keep-full") + &role("keep-empty") + &definition + &stays), json!({}));
    for name in ["keep-full", "keep-empty"] {
        let owner = api.get(&format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/{name}"));
        let patch = json!({"metadata": {"ownerReferences": owned_by(&owner)}});
        api.merge(&format!("/api/v1/namespaces/{name}"), "a-controller", &patch).unwrap();
    }
    source.reaches("Ready", "True");
    let kite = json!({"apiVersion": "owning.example/v1", "kind": "Kite", "metadata": {"name": "red"}});
    let kite = api.create("/apis/owning.example/v1/namespaces/keep-far/kites", &kite);
    source.edit("configmaps/c0", "a-controller", json!({"metadata": {"ownerReferences": owned_by(&kite)}}));

    assert_eq!(source.stops_at(&source.push(&stays), "DeletionHeld").names("/pendingDeletions"), ["keep-empty"]);
    assert_mentions(
        &notes(&source),
        &["and that holds ConfigMap keep-full/inside", "keep-far/c0 by an owner reference"],
    );
}

#[test]
fn a_teardown_obeys_marks_that_are_not_applied_yet_and_those_of_dependents() {
    let outliving = annotated(&config_map("dependent", "blue"), "argocd.argoproj.io/sync-options", "Delete=false");
    let source = World::shared()
        .source("keep-teardown")
        .start(&(config_maps(3) + &outliving), json!({"deletionPolicy": "Delete"}));
    let references = owned_by(&source.get("configmaps/c1"));
    source.edit("configmaps/dependent", "a-controller", json!({"metadata": {"ownerReferences": references}}));
    source.set(json!({"approval": "Manual"})).sync();
    source.stops_at(
        &source.push(&(annotated(&config_maps(3), "mooring.dev/prune", "disabled") + &outliving)),
        "AwaitingApproval",
    );
    source.delete();
    assert_eq!(["c0", "c1", "c2"].map(|name| source.has(&format!("configmaps/{name}"))), [true, true, false]);
}
