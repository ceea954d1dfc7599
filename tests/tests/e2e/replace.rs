//! Objects that are deleted and created again, and deletions that take their time.

use mooring_tests::{Source, World, until};
use serde_json::{Value, json};

use crate::manifests::*;

fn service(name: &str, ports: &[u16], address: &str) -> String {
    let ports =
        Value::from_iter(ports.iter().map(|port| json!({"name": format!("p{port}"), "port": port, "nodePort": port})));
    let spec = json!({"type": "NodePort", "clusterIP": address, "ports": ports});
    let metadata = json!({"name": name, "annotations": {"mooring.dev/replace": "enabled"}});
    document(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}))
}

fn hold_back(source: &Source, resource: &str, finalizers: Value) {
    source.edit(resource, "a-controller", json!({"metadata": {"finalizers": finalizers}}));
}

#[test]
fn a_service_is_replaced_only_if_nothing_but_itself_has_its_ports() {
    let source = World::shared().source("replace-ports").start(&service("web", &[30011], "127.96.0.21"), json!({}));
    source.kubectl_with("create -f -", &service("other", &[30012], "127.96.0.22"));
    let uid = source.uid("services/web");
    for refused in [service("web", &[30012], "127.96.0.21"), service("web", &[30011, 30012], "127.96.0.23")] {
        let status = source.stops_at(&source.push(&refused), "Rejected");
        assert_mentions(status.message("Synced"), &["the Service other has that port"]);
        assert_eq!(source.uid("services/web"), uid);
    }
    let renamed = source.stops_at(&source.push(&service("shop", &[30011], "127.96.0.24")), "Rejected");
    assert_mentions(renamed.message("Synced"), &["remove web in one commit and add this in the next"]);

    source.synced(&source.push(&service("web", &[30011], "127.96.0.23")));
    assert_eq!(source.get("services/web")["spec"]["clusterIP"], "127.96.0.23");
}

/// Has the API server refuse an operation on the source's ConfigMaps with 422.
fn forbid(source: &Source, operation: &str) {
    let group = "admissionregistration.k8s.io/v1";
    let metadata = json!({"name": source.name});
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": ["configmaps"]});
    let validation = json!({"expression": format!("request.namespace != '{}'", source.name), "message": "frozen"});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]});
    let binding = json!({"policyName": source.name, "validationActions": ["Deny"]});
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        source.kubectl_with(
            "create -f -",
            &document(json!({"apiVersion": group, "kind": kind, "metadata": metadata, "spec": spec})),
        );
    }
    let probe = || match operation {
        "CREATE" => source.world.plane.api.send(
            "POST",
            &source.path_of("configmaps?dryRun=All"),
            "application/json",
            &json!({"metadata": {"name": "probe"}}),
        ),
        _ => source.world.plane.api.send(
            "PATCH",
            &source.path_of("configmaps/a?dryRun=All"),
            "application/merge-patch+json",
            &colour("probe"),
        ),
    };
    until("the policy", || probe().err(), |error| error.as_ref().is_some_and(|error| error.contains("frozen")));
}

#[test]
fn a_policy_against_updates_is_not_got_around_by_a_replacement() {
    let replaceable = |colour| annotated(&config_map("a", colour), "mooring.dev/replace", "enabled");
    let source = World::shared().source("replace-frozen").start(&replaceable("blue"), json!({}));
    forbid(&source, "UPDATE");
    assert_mentions(source.stops_at(&source.push(&replaceable("green")), "Rejected").message("Synced"), &["frozen"]);
    assert_eq!(source.get("configmaps/a")["data"]["colour"], "blue");
}

#[test]
fn an_approved_replacement_deletes_nothing_if_the_new_object_can_no_longer_be_created() {
    let marks = json!({"mooring.dev/replace": "enabled", "mooring.dev/prune": "confirm"});
    let immutable = |colour| marked(&config_map("a", colour), marks.clone()) + "immutable: true\n";
    let source = World::shared().source("replace-late").start(&immutable("blue"), json!({}));
    let revision = source.push(&immutable("green"));
    source.stops_at(&revision, "DeletionHeld");
    forbid(&source, "CREATE");
    source.annotate("approved", &revision).says("frozen");
    assert_eq!(source.get("configmaps/a")["data"]["colour"], "blue");
}

#[test]
fn nobody_is_advised_to_replace_a_crd() {
    let definition = |scope| kite_definition("unreplaced.example", scope, &["size"]);
    let source = World::shared().source("replace-crd").start(&definition("Namespaced"), json!({}));
    source.reaches("Ready", "True");
    let status = source.stops_at(&source.push(&definition("Cluster")), "Rejected");
    assert_mentions(status.message("Synced"), &["deleting a CRD deletes all its objects"]);
    assert!(!status.message("Synced").contains("mooring.dev/replace"));
}

#[test]
fn a_deletion_that_hangs_is_shown_and_an_object_put_back_meanwhile_is_created_even_after_a_restart() {
    let world = World::start("");
    let source = world.source("put-back").start(&config_maps(3), json!({"mode": "Apply", "timeout": "1s"}));
    let uids = ["c1", "c2"].map(|name| {
        hold_back(&source, &format!("configmaps/{name}"), json!(["example.com/slow"]));
        source.uid(&format!("configmaps/{name}"))
    });
    source.synced(&source.push(&config_maps(1)));
    let status = source.says("2 deletions still under way");
    assert_mentions(&status.0["notes"].to_string(), &["put-back/c1 is no longer in Git", "example.com/slow"]);

    let revision = source.push(&(config_maps(3) + &config_map("new", "blue")));
    source.says("Replacing ConfigMap put-back/c1; the old one is being deleted, but waits for its finalizers");
    assert!(source.has("configmaps/new"));
    assert_mentions(
        source.reaches("Healthy", "Failed").message("Healthy"),
        &["put-back/c1", "cannot be created until"],
    );
    hold_back(&source, "configmaps/c1", Value::Null);
    source.says("Replacing ConfigMap put-back/c2");
    world.operator.stop("TERM");
    hold_back(&source, "configmaps/c2", Value::Null);
    world.operator.start();
    source.synced(&revision);
    for (name, before) in ["c1", "c2"].into_iter().zip(uids) {
        assert!(![Value::Null, before].contains(&source.uid(&format!("configmaps/{name}"))), "{name}");
    }
}

#[test]
fn a_mark_in_the_very_commit_that_asks_for_a_replacement_counts() {
    let immutable = |colour, prune: &str| {
        marked(&config_map("a", colour), json!({"mooring.dev/replace": "enabled", "mooring.dev/prune": prune}))
            + "immutable: true\n"
    };
    let source = World::shared().source("replace-marked").start(&immutable("blue", "enabled"), json!({}));
    assert_mentions(
        source.stops_at(&source.push(&immutable("green", "disabled")), "Rejected").message("Synced"),
        &["marked to keep"],
    );
    let revision = source.push(&immutable("green", "confirm"));
    source.stops_at(&revision, "DeletionHeld");
    assert_eq!(source.get("configmaps/a")["data"]["colour"], "blue");
    source.annotate("approved", &revision).synced(&revision);
    assert_eq!(source.get("configmaps/a")["data"]["colour"], "green");
}
