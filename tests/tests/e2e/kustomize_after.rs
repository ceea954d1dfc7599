//! `spec.kustomize`, after any renderer.

use mooring_tests::World;
use serde_json::json;

use crate::manifests::*;

#[test]
fn a_chart_is_patched_with_its_hooks_and_keeps_its_generated_values() {
    let source = World::shared().source("patched-chart");
    let nameless =
        hook("PreSync", "migrate-", "app:1").replace("\"name\":\"migrate-\"", "\"generateName\":\"migrate-\"");
    let namesake = annotated(&config_map("word", "hook"), "helm.sh/hook", "pre-install");
    let template = workload("web", "app:1") + &config_map("word", "{{ randAlpha 9 }}") + &nameless + &namesake;
    let component =
        json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "resources": ["extra.yaml"]});
    let files = [
        ("templates/a.yaml", &*template),
        ("more/kustomization.yaml", &component.to_string()),
        ("more/extra.yaml", &config_map("extra", "${vars.HUE}")),
    ];
    let revision = commit_chart(&source, &files);
    let patch =
        json!({"target": {"kind": "Deployment"}, "patch": "- {op: add, path: /spec/minReadySeconds, value: 1}"});
    let kustomize = json!({
        "patches": [patch], "components": ["more"], "images": [{"name": "app", "newTag": "2"}],
        "namePrefix": "eu-", "labels": {"team": "shop"}, "annotations": {"note": "patched"},
    });
    source.create(json!({"kustomize": kustomize, "vars": {"HUE": "blue"}})).synced(&revision);
    let web = source.get("deployments/eu-web");
    assert_eq!((&web["spec"]["minReadySeconds"], &web["metadata"]["labels"]["team"]), (&json!(1), &json!("shop")));
    assert!(web["spec"]["selector"]["matchLabels"]["team"].is_null() && !web.to_string().contains("mooring.dev/index"));
    assert_mentions(&source.kubectl("get jobs -o wide"), &["eu-migrate-", "app:2"]);
    assert_eq!(colour_of(&source, "eu-extra"), "blue");

    let word = colour_of(&source, "eu-word");
    source.set(json!({"kustomize": {"labels": {"team": "other"}}})).synced(&revision);
    assert_eq!((word.len(), colour_of(&source, "eu-word")), (9, word.clone()));
    let lost = json!([{"patch": config_map("absent", "red")}]);
    assert_mentions(
        source.set(json!({"kustomize": {"patches": lost}})).stops_at(&revision, "RenderFailed").message("Synced"),
        &["spec.kustomize", "absent"],
    );
}

#[test]
fn plain_manifests_are_moved_and_errors_still_name_their_file() {
    let source = World::shared().source("patched-plain");
    let fields = json!({"kustomize": {"namespace": "patched-plain", "nameSuffix": "-v2"}});
    let source = source.start(&within("elsewhere", &config_map("a", "blue")), fields);
    assert_eq!(colour_of(&source, "a-v2"), "blue");
    let revision = source.repository.write("b.yaml", config_map("b", "${vars.UNKNOWN}")).commit();
    assert_mentions(source.stops_at(&revision, "RenderFailed").message("Synced"), &["b.yaml:", "UNKNOWN"]);
}
