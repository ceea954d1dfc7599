//! From a commit to the cluster: dry runs, order, and how little is written.

use mooring_tests::{World, tools, until};
use serde_json::json;

use crate::manifests::*;

#[test]
fn a_commit_that_changes_one_of_forty_objects_writes_one() {
    let source = World::shared().source("one-write").start(&config_maps(40), json!({}));
    let requests = source.requests_during(|| {
        source.synced(&source.push(&config_maps(40).replacen("blue", "green", 1)));
        source.polls(2);
    });
    assert_eq!(requests.iter().filter(|request| request.is_write()).count(), 1, "{requests:#?}");
    assert_eq!(requests.len(), 3, "a read, a dry run and the write: {requests:#?}");
    assert_eq!(source.get("configmaps/c0")["data"]["colour"], "green");
    assert_eq!(
        source.requests_during(|| drop(source.synced(&source.repository.write("README.md", "Hello").commit()))),
        []
    );
}

#[test]
fn all_rejections_are_named_and_nothing_changes() {
    let source = World::shared().source("rejected").start(&config_map("a", "blue"), json!({}));
    let good = source.repository.git("rev-parse HEAD");
    source.repository.write("typo.yaml", deployment("app:1", json!({"replicaz": 2})));
    source.repository.write("more/label.yaml", config_map("b", "blue").replace("  name:", "  lables: {a: b}\n  name:"));
    source.repository.write("kind.yaml", config_map("c", "blue").replace("ConfigMap", "ConfigMapp"));
    let writes = source.writes_during(|| {
        let status = source.stops_at(&source.push(&config_map("a", "green")), "Rejected");
        let parts =
            ["typo.yaml:2: Deployment rejected/web", "replicaz", "more/label.yaml:2", "lables", "no kind ConfigMapp"];
        assert_mentions(status.message("Synced"), &parts);
        assert!(status.is("Ready", "Rejected") && status.is("Stalled", "True") && status.0["syncedRevision"] == good);
    });
    assert_eq!(writes, []);
    assert_mentions(&source.event("Rejected"), &["replicaz"]);

    source.edit("configmaps/a", "kubectl-edit", colour("red"));
    source.corrected(1);
    assert_eq!(source.get("configmaps/a")["data"]["colour"], "blue");
    source.synced(&source.repository.remove("typo.yaml kind.yaml more").commit());
    assert_eq!(source.get("configmaps/a")["data"]["colour"], "green");
}

#[test]
fn what_other_objects_need_is_written_first_whatever_the_order_in_git() {
    let (inner, group) = ("ordered-inner", "ordered.example");
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "read"});
    let metadata = |name| json!({"name": name, "namespace": inner});
    let manifests = [
        dead_webhook(inner),
        kite(group, json!({"size": 1})),
        document(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata("run"),
            "spec": {"serviceAccountName": "runner", "containers": [{"name": "a", "image": "app:1"}]}})),
        document(
            json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": metadata("read"), "roleRef": role}),
        ),
        document(json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": metadata("read")})),
        document(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata("runner")})),
        within(inner, &config_map("guarded", "blue")),
        kite_definition(group, "Cluster", &["size"]),
        namespace(inner),
    ];
    let source = World::shared().source("ordered").start(&manifests.concat(), json!({}));
    assert_eq!(source.event("Synced").rsplit(": ").next(), Some("9 created, 0 changed, 0 deleted"));
    assert_eq!(source.events().len(), 1, "no failure on the way: {:?}", source.events());
}

#[test]
fn a_field_and_the_crd_that_allows_it_land_in_one_commit() {
    let manifests =
        |fields: &[&str], spec| kite("grown.example", spec) + &kite_definition("grown.example", "Namespaced", fields);
    let source = World::shared().source("grown").start(&manifests(&["size"], json!({"size": 1})), json!({}));
    source.synced(&source.push(&manifests(&["size", "tail"], json!({"size": 1, "tail": 2}))));
    assert_eq!(source.kubectl("get kites.grown.example red -o jsonpath={.spec.tail}"), "2");
}

#[test]
fn a_cluster_scoped_kind_that_is_installed_later_is_picked_up() {
    let source = World::shared().source("late-kind");
    let revision = source.push(&kite("late.example", json!({"size": 1})));
    source.create(json!({})).stops_at(&revision, "Rejected");
    source.kubectl_with("apply -f -", &kite_definition("late.example", "Cluster", &["size"]));
    source.synced(&revision);
}

#[test]
fn a_typo_inside_a_new_namespace_leaves_only_the_namespace() {
    let source = World::shared().source("new-space").start(&config_map("a", "blue"), json!({}));
    let typo = within("new-space-inner", &config_map("b", "blue").replace("\ndata:", "\ndta:"));
    let status =
        source.stops_at(&source.push(&(config_map("a", "green") + &typo + &namespace("new-space-inner"))), "Rejected");
    assert_mentions(status.message("Synced"), &["dta"]);
    assert_eq!(source.get("configmaps/a")["data"]["colour"], "blue");
}

#[test]
fn a_write_that_fails_after_its_dry_run_is_partial_and_finishes_later() {
    let source = World::shared().source("partial");
    source.kubectl("create quota few --hard=secrets=1");
    until("the quota", || source.get("resourcequotas/few"), |quota| quota["status"]["used"]["secrets"] == "0");
    let secret = |name| document(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}));
    let revision = source.push(&(secret("a") + &secret("b")));
    let status = source.create(json!({})).stops_at(&revision, "PartiallyApplied");
    assert!(status.0["applyingRevision"] == revision && status.0["syncedRevision"].is_null(), "{status:?}");
    source.kubectl("delete quota few");
    assert!(source.synced(&revision).0["applyingRevision"].is_null());
}

#[test]
fn a_commit_can_switch_a_defaulted_strategy_to_recreate() {
    let source = World::shared().source("recreate").start(&deployment("app:1", json!({})), json!({}));
    source.synced(&source.push(&deployment("app:1", json!({"strategy": {"type": "Recreate"}}))));
    assert_eq!(source.get("deployments/web")["spec"]["strategy"], json!({"type": "Recreate"}));
}

#[test]
fn a_key_dropped_from_string_data_leaves_the_secret() {
    let secret =
        |data| document(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": data}));
    let source = World::shared().source("string-data").start(&secret(json!({"a": "1", "b": "2"})), json!({}));
    source.synced(&source.push(&secret(json!({"a": "1"}))));
    assert_eq!(source.get("secrets/s")["data"], json!({"a": "MQ=="}));
}

#[test]
fn a_job_is_created_once_for_each_digest() {
    let source = World::shared().source("jobs").start(&job("migrate", "app:1"), json!({}));
    source.kubectl("delete job migrate");
    source.synced(&source.push(&(job("migrate", "app:1") + &config_map("a", "blue"))));
    let status = source.sync();
    assert!(!source.has("jobs/migrate") && status.is("Drifted", "False") && status.is("Ready", "True"), "{status:?}");
    source.synced(&source.push(&job("migrate", "app:2")));
    assert!(source.has("jobs/migrate"));
}

#[test]
fn text_arrives_unchanged_from_files_as_people_save_them() {
    let text = "Grüße 世界 \u{85}\u{7f}\u{2028} 🚢";
    let source = World::shared().source("saved");
    let windows = format!("\u{feff}{}", config_map("windows", "|\n    one\n    två").replace('\n', "\r\n"));
    let utf16: Vec<_> =
        format!("\u{feff}{}", config_map("wide", "синий")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let json = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "odd"}, "data": {"colour": text}});
    source
        .repository
        .write("My Apps/配置 1.YML", windows)
        .write("wide.yaml", utf16)
        .write("odd.Json", json.to_string());
    source.repository.write("values.yaml", "replicas: 3").write(".github/ci.yaml", "kind: [");
    let status = source.create(json!({})).synced(&source.repository.commit());
    assert_eq!(status.0["notes"], json!(["values.yaml: skipped: it has neither apiVersion nor kind"]));
    for (name, expected) in [("windows", "one\ntvå\n"), ("wide", "синий"), ("odd", text)] {
        assert_eq!(source.get(&format!("configmaps/{name}"))["data"]["colour"], expected);
    }
    assert!(source.sync().is("Drifted", "False"));
}

#[test]
fn files_that_cannot_be_read_are_all_named_and_hold_the_last_commit() {
    let source = World::shared().source("unreadable").start(&config_map("a", "blue"), json!({}));
    source.repository.write("conflict.yaml", "a: 1\n<<<<<<< HEAD\n").write("half.yaml", "apiVersion: v1\n");
    std::os::unix::fs::symlink("../../outside.yaml", source.repository.folder().join("link.yaml")).unwrap();
    let status = source.stops_at(&source.push(""), "RenderFailed");
    assert_mentions(
        status.message("Synced"),
        &["conflict.yaml:2", "half.yaml:1: kind is missing", "link.yaml", "out of the repository"],
    );
    source.kubectl("delete configmap a");
    source.corrected(1);

    source
        .repository
        .remove("conflict.yaml half.yaml link.yaml")
        .write("again.yaml", within("unreadable", &config_map("a", "red")));
    let status = source.stops_at(&source.push(&config_map("a", "blue")), "RenderFailed");
    assert_mentions(status.message("Synced"), &["ConfigMap unreadable/a is also declared at again.yaml:2"]);
}

#[test]
fn a_suspended_source_does_nothing_until_it_is_resumed() {
    let source = World::shared().source("suspended").start(&config_maps(2), json!({}));
    source.set(json!({"suspend": true})).reaches("Drifted", "Suspended");
    let (polls, witness) = (
        source.repository.requests().len(),
        World::shared().source("suspended-witness").start(&config_maps(1), json!({})),
    );
    let revision = source.push(&config_maps(3));
    let edit = || {
        source.edit("configmaps/c0", "kubectl-edit", colour("red"));
        witness.polls(2);
    };
    assert_eq!((source.requests_during(edit), source.repository.requests().len()), (vec![], polls));
    source.set(json!({"suspend": false})).synced(&revision);
    source.corrected(1);
}

#[test]
fn the_schema_refuses_what_it_can_and_status_names_the_rest() {
    let source = World::shared().source("invalid");
    for (spec, complaint) in [
        (json!({}), "set url, helm.chart or both"),
        (json!({"url": "u", "interval": "500ms"}), "1s or more"),
        (json!({"url": "u", "interval": "daily"}), "1s or more"),
        (json!({"url": "u", "path": "a/../../b"}), "must not contain '..'"),
        (json!({"url": "u", "mode": "enforce"}), "Unsupported value"),
    ] {
        let object =
            json!({"apiVersion": "mooring.dev/v1alpha1", "kind": "GitSource", "metadata": {"name": "a"}, "spec": spec});
        let output = tools::run(
            source.world.plane.command("kubectl").args(["create", "-f", "-"]),
            object.to_string().as_bytes(),
        );
        assert_mentions(&String::from_utf8_lossy(&output.stderr), &[complaint]);
    }
    source.create(json!({"ignore": [{"paths": ["/spec/replicas"]}]}));
    assert_mentions(source.reaches("Ready", "InvalidSpec").message("Ready"), &["spec.ignore[0]", "JSON pointer"]);
}
