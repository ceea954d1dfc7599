//! `mooring plan` against a cluster.

use mooring_tests::{AgeKey, Ran, World, until};
use serde_json::json;

use crate::manifests::*;

#[test]
fn a_plan_shows_fields_renames_warnings_hooks_and_what_waits() {
    let settings = |name: &str, line: &str| config_map(name, &format!("|\n    one\n    {line}\n    three"));
    let before =
        [settings("old", "two"), settings("text", "two"), deployment("shop:1", json!({"replicas": 0})), claim("disk")];
    let source = World::shared().source("plan-shows").start(&before.concat(), json!({"timeout": "1s"}));
    assert_mentions(&source.mooring("plan --source @").exits(0), &["No changes: 4 unchanged."]);
    let endpoints = document(json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "db"}}));
    let elsewhere = namespace("plan-shows-new") + &within("plan-shows-new", &config_map("far", "red"));
    let after = [
        settings("new", "two"),
        settings("text", "2"),
        deployment("shop:2", json!({"replicas": 0})),
        endpoints,
        elsewhere,
    ];
    source.repository.write("app.yaml", after.concat() + &hook("PreSync", "migrate", "migrate:1"));
    let expected = [
        "! change Deployment plan-shows/web  (app.yaml:",
        "-   spec.template.spec.containers[name=app].image: shop:1\n+   spec.template.spec.containers[name=app].image: shop:2\n",
        "    data.colour:\n      one\n-     two\n+     2\n      three\n",
        "looks like a rename of ConfigMap plan-shows/old",
        "warning: v1 Endpoints is deprecated",
        "the server checks it once the rest is in place",
        "! run Job plan-shows/migrate",
        "! hold PersistentVolumeClaim plan-shows/disk\n#   deleting it needs approval: data goes with it",
        "Plan: 4 to create, 2 to change, 1 to run, 1 to delete, 1 to hold, 0 unchanged.",
    ];
    assert_mentions(&source.mooring("plan --source @").exits(2), &expected);
    assert_mentions(&source.mooring("plan --source @ -o markdown").exits(2), &[&expected[..], &["```diff\n"]].concat());
    assert!(Ran::of(source.command("plan --source @").env("CLICOLOR_FORCE", "1")).out.contains("\u{1b}[32m+"));
    assert!(
        !Ran::of(source.command("plan --source @").env("CLICOLOR_FORCE", "1").env("NO_COLOR", "1"))
            .out
            .contains('\u{1b}')
    );

    let mut without_source = mooring_tests::tools::mooring();
    without_source
        .args(["plan", "-n", "plan-shows", "--kubeconfig"])
        .arg(source.world.plane.kubeconfig())
        .arg(source.repository.folder());
    assert_mentions(
        &Ran::of(&mut without_source).exits(2),
        &[expected[1], "Plan: 4 to create, 2 to change, 1 to run, 0 unchanged."],
    );
}

#[test]
fn a_source_in_a_file_is_planned_before_it_exists_and_its_mistakes_are_named() {
    let source = World::shared().source("plan-file");
    let file = |more| source.repository.write("source.yaml", git_source(&source, "plan-file", more));
    file(json!({"vars": {"COLOUR": "green"}})).write("plan-file/a.yaml", config_map("a", "${vars.COLOUR}"));
    assert_mentions(
        &source.mooring("plan -f source.yaml").exits(2),
        &["+ create ConfigMap plan-file/a", "colour: green"],
    );
    let creation = "spec.createNamespace creates the Namespace plan-file-new first";
    file(json!({"defaultNamespace": "plan-file-new", "createNamespace": true}))
        .write("plan-file/a.yaml", config_map("a", "red"));
    assert_mentions(&source.mooring("plan -f source.yaml").exits(2), &["+ create ConfigMap plan-file-new/a", creation]);
    file(json!({"createNamespace": true}));
    assert!(!source.mooring("plan -f source.yaml").exits(2).contains("createNamespace"));
    file(json!({"helm": {"valueFiles": []}}));
    assert_mentions(
        &source.mooring("plan -f source.yaml").exits(1),
        &["source.yaml:2", "spec.helm.valueFiles is not a field", "did you mean valuesFiles?"],
    );
    file(json!({})).write("plan-file/a.yaml", config_map("a", "5") + &config_map("B", "red"));
    assert_mentions(
        &source.mooring("plan -f source.yaml -o markdown").exits(1),
        &["would be rejected", "a.yaml:2", "a.yaml:9"],
    );
}

#[test]
fn a_move_between_sources_is_no_deletion_and_no_conflict() {
    let from = World::shared().source("plan-from");
    let to = World::shared().sibling("plan-to", &from);
    let files =
        |from_has: String, to_has: String| from.repository.write("a/app.yaml", from_has).write("b/app.yaml", to_has);
    let revision = files(config_map("a", "red") + &config_map("moves", "red"), config_map("b", "red")).commit();
    for (source, path) in [(&from, "a"), (&to, "b")] {
        source.create(json!({"path": path, "defaultNamespace": "plan-from"})).synced(&revision);
    }
    files(config_map("a", "red") + &config_map("moves", "red"), config_map("b", "red") + &config_map("moves", "red"));
    assert_mentions(&to.mooring("plan --source @").exits(1), &["belongs to the GitSource mooring-system/plan-from"]);
    files(config_map("a", "red"), config_map("b", "red") + &config_map("moves", "red"));
    assert_mentions(&from.mooring("plan --source @").exits(0), &["it moves to the GitSource mooring-system/plan-to"]);
    assert_mentions(&to.mooring("plan --source @").exits(2), &["the source takes it over"]);
}

#[test]
fn a_caller_who_may_not_read_the_key_still_gets_a_plan_within_their_permissions() {
    let (source, key) = (World::shared().tenant("plan-keyless").as_admin(), AgeKey::default());
    let secret = |pin: &str| {
        key.encrypt_values(&format!(
            "apiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\nstringData: {{pin: {pin}}}\n"
        ))
    };
    source.put_secret("age", json!({"a.agekey": key.private})).repository.write("db.yaml", secret("hunter-1"));
    let source = source.start(
        &(config_map("a", "red") + &config_map("gone", "red")),
        json!({"decryption": {"secretRef": {"name": "age"}}}),
    );
    source.repository.write("db.yaml", secret("hunter-2")).write("app.yaml", config_map("a", "blue"));
    let kubeconfig = source.kubeconfig_for("reviewer", "get,list,patch", "configmaps,gitsources.mooring.dev");
    let printed = Ran::of(source.command("plan --source @").env("KUBECONFIG", kubeconfig)).exits(2);
    assert_mentions(
        &printed,
        &[
            "+   data.colour: blue",
            "delete ConfigMap plan-keyless/gone",
            "cannot check it without a SOPS key",
            "cannot list Secret",
        ],
    );
    let printed = source.mooring("plan --source @").exits(2) + &source.mooring("plan --source @ -o yaml").exits(2);
    assert!(
        printed.contains("+   data.pin: ***") && !printed.contains("hunter") && !printed.contains("aHVudGVy"),
        "{printed}"
    );
}

#[test]
fn a_takeover_keeps_the_fields_that_git_declares_too_and_drops_the_rest() {
    let source = World::shared().source("plan-takeover");
    for (name, manager) in [("flux", "kustomize-controller"), ("argo", "argocd-controller"), ("person", "kubectl")] {
        let theirs = config_map(name, "red") + "  extra: theirs\n";
        source.kubectl_with(&format!("apply --server-side --field-manager={manager} -f -"), &theirs);
    }
    let declared = ["flux", "argo", "person"].map(|name| config_map(name, "red")).concat();
    let revision = source.push(&declared);
    source.create(json!({"mode": "Observe", "adopt": true})).synced(&revision);

    let plan = source.mooring("plan --source @ -o json").json();
    assert_eq!(plan["changes"].as_array().unwrap().len(), 3, "{plan:#}");
    for step in plan["changes"].as_array().unwrap() {
        let paths = Vec::from_iter(step["fields"].as_array().unwrap().iter().map(|field| &field["path"]));
        assert_eq!(paths, ["data.extra"], "{step:#}");
    }
    assert_eq!(source.mooring("plan --source @ -o yaml").out.matches("colour: red").count(), 3);

    source.set(json!({"mode": "Apply"}));
    for name in ["flux", "argo", "person"] {
        let data = || source.get(&format!("configmaps/{name}"))["data"].take();
        until("the takeover", data, |data| *data == json!({"colour": "red"}));
    }
}

#[test]
fn a_change_to_an_ignored_field_is_shown_exactly_if_the_operator_makes_it() {
    let both = |colour| config_map("ours", colour) + &config_map("theirs", colour);
    let spec = json!({"ignore": [{"paths": ["data.colour"]}]});
    let source = World::shared().source("plan-ignored").start(&both("red"), spec);
    source.edit("configmaps/theirs", "kubectl-edit", colour("green"));
    source.repository.write("app.yaml", both("blue"));

    let changes = source.mooring("plan --source @ -o json").json()["changes"].take();
    assert_eq!(changes[0]["name"], "ours");
    assert_eq!(changes[0]["fields"], json!([{"path": "data.colour", "live": "red", "desired": "blue"}]));
    assert_eq!(changes[1]["fields"], json!([]));

    source.synced(&source.repository.commit());
    assert_eq!(source.get("configmaps/ours")["data"]["colour"], "blue");
    assert_eq!(source.get("configmaps/theirs")["data"]["colour"], "green");
}

#[test]
fn objects_that_are_marked_to_keep_do_not_count_towards_a_mass_deletion() {
    let manifest = |index: usize| match config_map(&format!("c{index}"), "red") {
        plain if index < 5 => annotated(&plain, "mooring.dev/prune", "disabled"),
        plain => plain,
    };
    let source = World::shared().source("plan-kept").start(&String::from_iter((0..20).map(manifest)), json!({}));
    source.set(json!({"approval": "Manual"})).sync();
    source.repository.write("app.yaml", String::from_iter((12..20).map(manifest)));
    for arguments in ["plan --source @", "plan --base HEAD"] {
        assert_mentions(&source.mooring(arguments).exits(2), &["Plan: 7 to delete, 5 to keep, 8 unchanged."]);
    }
    let revision = source.repository.commit();
    let status = source.wait("a plan", |status| status.0["plan"]["revision"] == revision);
    assert_eq!(status.0["plan"]["delete"], 7);
    source.annotate("approved", &revision).synced(&revision);
    assert_eq!((0..20).filter(|index| source.has(&format!("configmaps/c{index}"))).count(), 13);
}

#[test]
fn deletions_wait_for_a_broken_sibling_only_if_its_files_change() {
    let source = World::shared().source("plan-doubt");
    let sibling = World::shared().sibling("plan-doubt-sibling", &source);
    let repository = &source.repository;
    let revision = repository.write("a/app.yaml", config_maps(2)).write("b/app.yaml", config_map("b", "red")).commit();
    source.create(json!({"path": "a"})).synced(&revision);
    sibling.create(json!({"path": "./b/", "ref": {"branch": "main"}})).synced(&revision);
    let revision = repository.write("b/app.yaml", "kind: [").commit();
    source.synced(&revision);
    sibling.stops_at(&revision, "RenderFailed");

    repository.write("a/app.yaml", config_maps(1));
    assert_mentions(&source.mooring("plan --source @").exits(2), &["delete ConfigMap plan-doubt/c1"]);
    repository.write("b/new/more.yaml", config_map("c1", "blue"));
    assert_mentions(
        &source.mooring("plan --source @").exits(2),
        &["hold ConfigMap plan-doubt/c1", "may have moved", "plan-doubt-sibling cannot be rendered: b/app.yaml:1"],
    );
    let status = source.stops_at(&repository.commit(), "DeletionHeld");
    assert_eq!(status.0["pendingDeletions"][0]["reason"], "Move");
}
