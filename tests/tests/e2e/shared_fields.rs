//! Fields that others set by right: ignored paths and autoscaled replicas. And fights over the rest.

use mooring_tests::{Source, World, until};
use serde_json::{Value, json};

use crate::manifests::*;

fn image(source: &Source) -> Value {
    source.get("deployments/web")["spec"]["template"]["spec"]["containers"][0]["image"].take()
}

fn replicas(source: &Source) -> Value {
    source.get("deployments/web")["spec"]["replicas"].take()
}

fn autoscale(source: &Source, count: u32) {
    source.edit("deployments/web/scale", "some-autoscaler", json!({"spec": {"replicas": count}}));
    source.sync();
}

#[test]
fn an_ignored_image_follows_git_until_a_pipeline_sets_it_and_is_theirs_from_then_on() {
    let rule = json!({"kind": "Deployment", "name": "w*", "paths": ["spec.template.spec.containers[name=app].image"]});
    let source = World::shared().source("pipeline").start(&deployment("app:1", json!({})), json!({"ignore": [rule]}));
    source.synced(&source.push(&deployment("app:2", json!({}))));
    assert_eq!(image(&source), "app:2");
    source.kubectl("set image deployment/web app=app:built");
    for commit in ["app:3", "app:built", "app:4"] {
        source.synced(&source.push(&deployment(commit, json!({}))));
        assert_eq!(image(&source), "app:built", "after {commit}");
    }
    source.kubectl("set env deployment/web DEBUG=1");
    assert_eq!(source.corrected(1).0["drift"]["corrected"][0]["fields"].as_array().unwrap().len(), 1);
    assert_eq!(image(&source), "app:built");
    source.set(json!({"ignore": null})).corrected(2);
    assert_eq!(image(&source), "app:4");
}

#[test]
fn an_ignored_field_inside_a_list_without_keys_or_removed_stays_theirs_too() {
    let manifests = |path: &str, host: &str| {
        let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
        let rule = json!({"host": host, "http": {"paths": [{"path": path, "pathType": "Prefix", "backend": backend}]}});
        let ingress = json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "web"}, "spec": {"rules": [rule]}});
        document(ingress) + &config_map("a", host)
    };
    let rules = json!([{"paths": ["spec.rules[0].host", "data.colour"]}]);
    let source =
        World::shared().source("atomic-ignore").start(&manifests("/a", "git.example"), json!({"ignore": rules}));
    source.kubectl(
        r#"patch ingress web --type=json -p [{"op":"replace","path":"/spec/rules/0/host","value":"theirs.example"}]"#,
    );
    source.edit("configmaps/a", "kubectl-edit", json!({"data": {"colour": null}}));
    for (path, host) in [("/b", "git.example"), ("/c", "newer.example")] {
        source.synced(&source.push(&manifests(path, host)));
        assert_eq!(source.kubectl("get ingress web -o jsonpath={..host}{..path}"), format!("theirs.example{path}"));
        assert!(source.get("configmaps/a")["data"].is_null());
    }
    assert_eq!(source.sync().0["drift"], json!({"count": 0}));
}

#[test]
fn neither_a_commit_nor_a_correction_resets_an_autoscaled_workload() {
    let source = World::shared().source("autoscaled").start(&deployment("app:1", json!({"replicas": 2})), json!({}));
    autoscale(&source, 4);
    source.synced(&source.push(&deployment("app:2", json!({"replicas": 3}))));
    source.kubectl("set env deployment/web DEBUG=1");
    source.corrected(1);
    assert_eq!(replicas(&source), 4);
    autoscale(&source, 0);
    assert_eq!(replicas(&source), 0);
    autoscale(&source, 4);
    source.synced(&source.push(&deployment("app:2", json!({}))));
    source.kubectl("scale deployment/web --replicas=5");
    source.edit("deployments/web", "kubectl-edit", json!({"spec": {"replicas": 6, "minReadySeconds": 1}}));
    source.corrected(2);
    assert_eq!(replicas(&source), 6);
}

#[test]
fn the_commit_that_drops_replicas_keeps_the_count() {
    let source = World::shared().source("handed-over").start(&deployment("app:1", json!({"replicas": 3})), json!({}));
    for image in ["app:1", "app:2"] {
        source.synced(&source.push(&deployment(image, json!({}))));
        assert_eq!(replicas(&source), 3);
    }
    autoscale(&source, 2);
    source.synced(&source.push(&deployment("app:3", json!({}))));
    assert_eq!((replicas(&source), source.sync().0["drift"].take()), (json!(2), json!({"count": 0})));
}

#[test]
fn a_real_autoscaler_stays_in_charge_after_a_person_has_scaled() {
    let source = World::shared().source("real-hpa").start(&deployment("app:1", json!({"replicas": 1})), json!({}));
    source.kubectl("autoscale deployment web --min=3 --max=9");
    until(
        "the autoscaler",
        || source.kubectl("get hpa web -o jsonpath={.status.lastScaleTime}"),
        |time| !time.is_empty(),
    );
    source.kubectl("scale deployment/web --replicas=5");
    assert_eq!((source.sync().0["drift"].take(), replicas(&source)), (json!({"count": 0}), json!(5)));
}

#[test]
fn mooring_backs_off_from_a_controller_that_keeps_writing_back() {
    let source = World::shared().source("fight").start(&config_maps(1), json!({}));
    let writes = source.writes_during(|| {
        // Mooring's sixth correction is due six seconds into the fight, and its seventh after fourteen.
        for _ in 0..7 {
            until("a correction", || source.get("configmaps/c0"), |object| object["data"]["colour"] == "blue");
            source.edit("configmaps/c0", "painter", colour("red"));
        }
        let status = source.reaches("Drifted", "Fight");
        assert_mentions(
            status.message("Drifted"),
            &["painter keeps undoing", r#"{kind: ConfigMap, name: c0, paths: ["data.colour"]}"#],
        );
    });
    assert_eq!(writes.len(), 6);
    assert_eq!(source.events().iter().filter(|event| event.starts_with("Fight")).count(), 1);
    source
        .set(json!({"ignore": [{"kind": "ConfigMap", "name": "c0", "paths": ["data.colour"]}]}))
        .reaches("Drifted", "False");
    assert_eq!(source.get("configmaps/c0")["data"]["colour"], "red");
}
