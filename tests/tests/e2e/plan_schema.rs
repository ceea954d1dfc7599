//! `mooring plan` where it gets no dry run: with the rights of a viewer, or with no cluster.

use mooring_tests::{Ran, Repository, World, tools};
use serde_json::json;

use crate::manifests::*;

const GROUP: &str = "schema.tests.example";

fn secret(name: &str, field: &str) -> String {
    document(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, field: {"pin": "hunter-22"}}))
}

#[test]
fn a_viewer_s_plan_catches_mistakes_by_the_cluster_s_schemas() {
    let before = deployment("app:1", json!({})) + &secret("old", "stringData") + &claim("data");
    let source = World::shared().source("plan-viewer").start(&before, json!({}));
    let kubeconfig = source.viewer_kubeconfig();
    let plan = |manifests: &str, arguments: &str| {
        source.repository.write("app.yaml", manifests);
        Ran::of(source.command(arguments).env("KUBECONFIG", &kubeconfig))
    };
    assert_mentions(&plan(&before, "plan --source @").exits(0), &["No changes"]);

    let limits = json!([{"name": "app", "image": "app:2", "resources": {"limits": {"cpu": 0.5}}, "ports": [{"containerPort": 80}]}]);
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": limits}});
    let printed =
        plan(&(deployment("", json!({"template": template})) + &secret("new", "stringData")), "plan --source @")
            .exits(2);
    assert_mentions(
        &printed,
        &[
            "image: app:2",
            "create Secret plan-viewer/new",
            "delete Secret plan-viewer/old",
            "hold PersistentVolumeClaim",
            "only field names and types",
        ],
    );
    assert!(!printed.contains("hunter-22"), "{printed}");

    let wrong = deployment("app:1", json!({"replicass": 3, "paused": "no"})) + &secret("old", "stringdata");
    for arguments in ["plan --source @", "plan"] {
        let expected = [
            "app.yaml:2: Deployment",
            "spec.replicass is not a field of this kind; did you mean replicas?",
            "spec.paused must be true or false",
            "stringdata is not",
        ];
        assert_mentions(&plan(&wrong, arguments).exits(1), &expected);
    }
}

#[test]
fn without_a_cluster_built_in_kinds_and_the_repository_s_crds_are_checked() {
    let repository = Repository::default();
    repository.write("crds/kite.yaml", kite_definition(GROUP, "Namespaced", &["size"]));
    repository.write("app/all.yaml", config_map("a", "blue")).commit();
    let plan = |manifests: String| {
        repository.write("app/all.yaml", manifests);
        Ran::of(
            tools::mooring()
                .args(["plan", "app", "--base", "HEAD"])
                .current_dir(repository.folder())
                .env("KUBECONFIG", "missing"),
        )
    };
    let fine = deployment("app", json!({"replicas": 2}))
        + &kite(GROUP, json!({"size": 1}))
        + &kite("other.example", json!({"any": 1}));
    assert_mentions(
        &plan(fine).exits(2),
        &["only field names and types", "for want of a schema: Kite (other.example/v1)"],
    );

    let wrong =
        deployment("app", json!({"replicass": 3})) + &kite(GROUP, json!({"size": "big"})) + &config_map("a", "7");
    let expected = [
        "spec.replicass is not a field",
        "spec.size must be a whole number",
        "data.colour must be a string; put it in quotes",
    ];
    assert_mentions(&plan(wrong).exits(1), &expected);

    repository.write("crds/tabs.yaml", "kind: CustomResourceDefinition\nspec:\n\tgroup: a\n");
    let unknown = deployment("app", json!({})).replace("Deployment", "Deploymnet")
        + &kite(GROUP, json!({})).replace("/v1", "/v9");
    let expected =
        ["has no kind Deploymnet in apps/v1", "its CRD has no version", "the CRDs in crds/tabs.yaml are not used"];
    assert_mentions(&plan(unknown).exits(1), &expected);
}
