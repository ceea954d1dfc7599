//! `mooring plan --base`, which has no cluster.

use mooring_tests::{AgeKey, Ran, Repository, tools};
use serde_json::json;

use crate::manifests::*;

fn plan(repository: &Repository, arguments: &str) -> Ran {
    Ran::of(
        tools::mooring()
            .arg("plan")
            .args(arguments.split(' '))
            .current_dir(repository.folder())
            .env("KUBECONFIG", "missing"),
    )
}

fn child(name: &str, url: &str, more: serde_json::Value) -> String {
    let mut spec = json!({"url": url, "path": name, "defaultNamespace": "shop"});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    document(
        json!({"apiVersion": "mooring.dev/v1alpha1", "kind": "GitSource", "metadata": {"name": name}, "spec": spec}),
    )
}

#[test]
fn children_in_the_same_repository_are_followed_without_keys_or_variables() {
    let (repository, key, url) = (Repository::default(), AgeKey::default(), "https://git.example.com/acme/deploy.git");
    repository.git("remote add origin git@git.example.com:acme/deploy");
    let secret = |pin: &str| {
        key.encrypt_values(&format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\ndata: {{pin: {pin}}}\n"))
    };
    let root = |tier: &str| {
        let inputs = json!({"vars": {"TIER": tier}, "varsFrom": [{"secretRef": {"name": "a"}}], "decryption": {"secretRef": {"name": "b"}}});
        child("a", url, inputs)
            + &child("b", url, json!({}))
            + &child("far", "https://git.example.com/other.git", json!({}))
    };
    repository
        .write("root/sources.yaml", root("test") + &child("old", url, json!({})))
        .write("a/db.yaml", secret("aHVudGVyLTE="));
    repository.write(
        "a/app.yaml",
        config_map("tier", "${vars.TIER}-${vars.FAR}") + &config_map("moves", "red") + &claim("disk"),
    );
    repository.write("b/app.yaml", config_map("b", "red")).write("old/app.yaml", config_map("left", "red")).commit();
    assert_mentions(
        &plan(&repository, "root --base HEAD").exits(0),
        &["No changes", "default/far follows another repository"],
    );

    repository.write("root/sources.yaml", root("prod")).write("a/db.yaml", secret("aHVudGVyLTI="));
    repository.write("a/app.yaml", config_map("tier", "${vars.TIER}-${vars.FAR}"));
    repository.write("b/app.yaml", config_map("b", "\"```\\e[2J\"") + &config_map("moves", "red"));
    let printed = plan(&repository, "root --base main -o markdown").exits(2);
    let expected = [
        "# GitSource default/a\n",
        "+   data.colour: prod-${vars.FAR}",
        "+   data.pin: ***",
        "hold PersistentVolumeClaim shop/disk",
        "delete GitSource default/old",
        "keep ConfigMap shop/left",
        r"+   data.colour: ```\u{1b}[2J",
    ];
    assert_mentions(&printed, &expected);
    assert!(!printed.contains("moves"), "{printed}");
    repository.write("b/app.yaml", "kind: [");
    assert_mentions(&plan(&repository, "root --base main").exits(1), &["error: GitSource default/b: b/app.yaml:1"]);
    assert_mentions(&plan(&repository, "root --base origin/main").exits(1), &["no commit origin/main", "git fetch"]);
}

#[test]
fn a_source_s_file_is_read_at_each_side_and_a_long_comment_is_cut() {
    let repository = Repository::default();
    let source = |colour: &str| child("a", "https://git.example.com/deploy.git", json!({"vars": {"COLOUR": colour}}));
    repository.write("source.yaml", source("red")).write("a/app.yaml", config_map("a", "${vars.COLOUR}")).commit();
    repository.write("source.yaml", source("blue"));
    let changes = plan(&repository, "-f source.yaml --base HEAD -o json").json()["changes"].take();
    assert_eq!(changes[0]["fields"], json!([{"path": "data.colour", "live": "red", "desired": "blue"}]));
    repository.write("new/app.yaml", config_maps(900));
    let comment = plan(&repository, "new --base HEAD -o markdown").out;
    assert!(comment.len() < 65_536);
    assert_mentions(&comment, &["900 to create", "default/c99 ", "cut short", "counts as new"]);
}

#[test]
fn a_source_that_is_removed_takes_its_objects_along_but_not_its_data() {
    let repository = Repository::default();
    let url = "https://git.example.com/deploy.git";
    repository.git(&format!("remote add origin {url}"));
    let stays = child("stays", url, json!({}));
    repository
        .write("root/sources.yaml", child("goes", url, json!({"deletionPolicy": "Delete"})) + &stays)
        .write("goes/app.yaml", config_maps(12) + &claim("disk"))
        .write("stays/app.yaml", namespace("shop") + &config_map("inside", "red"))
        .commit();
    repository.write("root/sources.yaml", stays).write("stays/app.yaml", config_map("inside", "red"));
    let expected = [
        "hold GitSource default/goes",
        "keep PersistentVolumeClaim shop/disk",
        "it holds ConfigMap shop/inside",
        "12 to delete, 1 to hold, 2 to keep",
    ];
    assert_mentions(&plan(&repository, "root --base HEAD").exits(2), &expected);
}

#[test]
fn a_removed_hook_a_kept_object_and_a_conflict_show_as_the_operator_would_find_them() {
    let (repository, url) = (Repository::default(), "https://git.example.com/acme/deploy.git");
    repository.git(&format!("remote add origin {url}"));
    let kept = annotated(&within("inner", &config_map("kept", "blue")), "helm.sh/resource-policy", "keep");
    repository
        .write("root/sources.yaml", child("a", url, json!({})) + &child("b", url, json!({})))
        .write(
            "a/app.yaml",
            config_map("a", "blue") + &hook("PreSync", "migrate", "app:1") + &namespace("inner") + &kept,
        )
        .write("b/app.yaml", config_map("b", "blue"))
        .commit();
    repository.write("a/app.yaml", config_map("a", "blue"));
    let changes = plan(&repository, "root --base HEAD -o json").json()["changes"].take();
    let actions = changes.as_array().unwrap().iter().map(|step| format!("{} {}", step["action"], step["name"]));
    let actions = Vec::from_iter(actions).join(", ").replace('"', "");
    assert_mentions(&actions, &["Delete migrate", "Keep inner", "Keep kept"]);

    repository.write("b/app.yaml", config_map("a", "blue"));
    assert_mentions(&plan(&repository, "root --base HEAD").exits(1), &["shop/a", "both declare it"]);
}
