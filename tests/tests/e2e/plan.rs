//! `mooring plan` against a cluster.

use mooring_tests::{AgeKey, Ran, World};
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
    file(json!({"helm": {"valueFiles": []}}));
    assert_mentions(
        &source.mooring("plan -f source.yaml").exits(1),
        &["source.yaml:2", "no field spec.helm.valueFiles"],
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
