//! Controllers, webhooks, autoscalers and other deploy tools, through commits and restarts.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use mooring_tests::{Mutator, Source, World, until};
use serde_json::{Value, json};

use crate::manifests::*;

const POD: &str = "/spec/template/spec";

fn object(api_version: &str, kind: &str, name: &str, mut content: Value) -> String {
    content["apiVersion"] = api_version.into();
    content["kind"] = kind.into();
    content["metadata"]["name"] = name.into();
    document(content)
}

/// A Deployment without Pods, whose container also has these fields.
fn app(name: &str, mut container: Value) -> String {
    container["name"] = "app".into();
    container["image"] = container["image"].as_str().unwrap_or("app:1").into();
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
    let spec = json!({"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": template});
    object("apps/v1", "Deployment", name, json!({"spec": spec}))
}

fn env(names: &[&str]) -> Value {
    json!({"env": Vec::from_iter(names.iter().map(|name| json!({"name": name, "value": "1"})))})
}

fn field(source: &Source, object: &str, path: &str) -> String {
    source.kubectl(&format!("get {object} -o jsonpath={{{path}}}"))
}

fn patch(source: &Source, object: &str, manager: &str, patch: Value) {
    let kind = if patch.is_array() { "json" } else { "merge" };
    source.kubectl(&format!("patch {object} --type={kind} --field-manager={manager} -p {patch}"));
}

/// A CRD for Kites with any spec, at these versions. The last is stored.
fn definition(group: &str, versions: &[&str], more: Value) -> String {
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}});
    let version =
        |name: &&str| json!({"name": name, "served": true, "storage": Some(name) == versions.last(), "schema": schema});
    let mut spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": "Kite", "plural": "kites"}});
    spec["versions"] = versions.iter().map(version).collect();
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("kites.{group}"), json!({"spec": spec}))
}

#[track_caller]
fn assert_quiet(source: &Source) {
    assert_eq!(source.writes_during(|| drop(source.sync())), []);
    assert_eq!(source.sync().0["drift"], json!({"count": 0}));
}

#[test]
fn applying_gits_own_manifest_by_hand_is_no_drift_and_a_changed_one_is_corrected() {
    let source = World::shared().source("co-owned").start(&(app("web", env(&["A"])) + &config_maps(1)), json!({}));
    source.kubectl_with("apply --server-side -f -", &(app("web", env(&["A"])) + &config_maps(1)));
    assert_quiet(&source);
    let changed = app("web", env(&["A", "EXTRA"])).replacen(r#""value":"1""#, r#""value":"2""#, 1);
    source.kubectl_with("apply --server-side --force-conflicts -f -", &changed);
    assert_eq!(source.corrected(1).names("/drift/corrected"), ["web"]);
    assert_eq!(field(&source, "deployment/web", "..env[*].value"), "1");
}

#[test]
fn an_ignored_key_that_is_alone_in_its_map_stays_theirs_through_any_number_of_commits() {
    let manifest = |note: u32| annotated(&config_map("a", "seed"), "note", &note.to_string());
    let source =
        World::shared().source("only-key").start(&manifest(0), json!({"ignore": [{"paths": ["data.colour"]}]}));
    source.edit("configmaps/a", "an-operator", colour("real"));
    for note in 1..4 {
        source.synced(&source.push(&manifest(note)));
        assert_eq!(source.get("configmaps/a")["data"]["colour"], "real", "after commit {note}");
    }
}

#[test]
fn ignored_values_in_an_atomic_list_follow_their_entries() {
    let group = "weights.example";
    let manifests = |subsets: &[&str]| {
        let routes =
            Vec::from_iter(subsets.iter().map(|it| json!({"to": {"host": "shop", "subset": it}, "weight": 0})));
        definition(group, &["v1"], json!({})) + &kite(group, json!({"routes": routes}))
    };
    let ignore = json!([{"kind": "Kite", "paths": ["spec.routes[*].weight"]}]);
    let source = World::shared().source("weights").start(&manifests(&["stable", "canary"]), json!({"ignore": ignore}));
    let weigh =
        |index, weight| json!({"op": "replace", "path": format!("/spec/routes/{index}/weight"), "value": weight});
    patch(&source, &format!("kites.{group}/red"), "canary", json!([weigh(0, 70), weigh(1, 30)]));
    for (subsets, weights) in [(["new", "canary", "stable"], "0 30 70"), (["stable", "new", "canary"], "70 0 30")] {
        source.synced(&source.push(&manifests(&subsets)));
        assert_eq!(field(&source, &format!("kites.{group}/red"), "..weight"), weights);
        assert_quiet(&source);
    }
}

#[test]
fn a_controllers_addition_to_an_atomic_map_outlasts_commits_and_corrections_and_is_listed() {
    let service = |selector: Value| {
        object("v1", "Service", "web", json!({"spec": {"selector": selector, "ports": [{"port": 80}]}}))
    };
    let source = World::shared().source("canary-hash").start(&service(json!({"app": "web"})), json!({}));
    source.edit("services/web", "rollouts-controller", json!({"spec": {"selector": {"hash": "abc"}}}));
    let listed = source.mooring("drift @ --all").exits(0);
    assert_mentions(&listed, &["spec.selector.hash", "abc", "by rollouts-controller"]);
    let json = source.mooring("drift @ --all -o json").json();
    assert_eq!(json["items"][0]["tolerated"][0]["fields"].as_array().unwrap().len(), 1, "{json}");
    for mut selector in [json!({"app": "web", "tier": "front"}), json!({"app": "shop"})] {
        source.repository.write("app.yaml", service(selector.clone()));
        let plan = source.mooring("plan --source @").exits(2);
        assert!(!plan.contains("selector.hash"), "{plan}");
        source.synced(&source.repository.commit());
        selector["hash"] = "abc".into();
        assert_eq!(source.get("services/web")["spec"]["selector"], selector);
        assert_quiet(&source);
    }
    source.kubectl("label service/web added=1");
    source.corrected(1);
    assert_eq!(source.get("services/web")["spec"]["selector"]["hash"], "abc");
    source.edit("services/web", "kubectl-edit", json!({"spec": {"selector": {"mine": "1"}}}));
    source.corrected(2);
    assert_eq!(source.get("services/web")["spec"]["selector"]["mine"], Value::Null);
}

#[test]
fn a_field_that_leaves_git_leaves_the_cluster_after_adoption_from_any_tool() {
    let source = World::shared().source("any-tool");
    let tools = [
        ("kubectl", "apply"),
        ("terraform", "apply --server-side --field-manager=Terraform"),
        ("fleet", "create --field-manager=fleetagent"),
    ];
    let mut before = env(&["A", "B"]);
    before["livenessProbe"] = json!({"httpGet": {"port": 80}});
    tools
        .iter()
        .for_each(|(name, verb)| drop(source.kubectl_with(&format!("{verb} -f -"), &app(name, before.clone()))));
    let manifests = |container: &Value| String::from_iter(tools.map(|(name, _)| app(name, container.clone())));
    let source = source.start(&manifests(&before), json!({"adopt": true}));
    let added = json!([{"op": "add", "path": format!("{POD}/containers/0/env/-"), "value": {"name": "THEIRS"}}]);
    tools.iter().for_each(|(name, _)| patch(&source, &format!("deployment/{name}"), "reloader", added.clone()));
    source.synced(&source.push(&manifests(&env(&["A"]))));
    for (name, _) in tools {
        assert_eq!(field(&source, &format!("deployment/{name}"), "..env[*].name"), "A THEIRS", "{name}");
        assert_eq!(field(&source, &format!("deployment/{name}"), "..livenessProbe"), "", "{name}");
    }
    assert_quiet(&source);
}

#[test]
fn a_field_that_leaves_git_leaves_the_cluster_after_a_restore() {
    let source = World::shared().source("restored").start(&app("web", env(&["A", "B"])), json!({"mode": "Apply"}));
    let mut backup = source.get("deployments/web");
    backup["metadata"]
        .as_object_mut()
        .unwrap()
        .retain(|name, _| ["name", "labels", "annotations"].contains(&name.as_str()));
    source.kubectl("delete deployment/web");
    source.kubectl_with("create --field-manager=velero-server -f -", &backup.to_string());
    assert!(source.sync().is("Drifted", "False"));
    source.synced(&source.push(&app("web", env(&["A"]))));
    assert_eq!(field(&source, "deployment/web", "..env[*].name"), "A");
}

#[test]
fn what_another_deploy_tool_adds_after_adoption_outlasts_commits() {
    let source = World::shared().source("second-tool").start(&config_map("a", "blue"), json!({}));
    source.edit("configmaps/a", "helm", json!({"data": {"theirs": "1"}}));
    source.synced(&source.push(&config_map("a", "green")));
    assert_eq!(source.get("configmaps/a")["data"], json!({"colour": "green", "theirs": "1"}));
}

#[test]
fn replicas_are_gits_again_when_a_commit_removes_the_autoscaler() {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"scaleTargetRef": target, "minReplicas": 3, "maxReplicas": 5});
    let autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "web", json!({"spec": spec}));
    let workload = |replicas| deployment("app:1", json!({"replicas": replicas}));
    let source = World::shared().source("unscaled").start(&(workload(1) + &autoscaler), json!({"mode": "Apply"}));
    let has =
        |count: &str| drop(until("the count", || field(&source, "deployment/web", ".spec.replicas"), |it| it == count));
    has("3");
    source.push(&workload(1));
    has("1");
    source.synced(&source.push(&workload(2)));
    has("2");
    let status = source.sync();
    assert_eq!([&status.0["autoscaled"], &status.0["scaleTargets"]], [&Value::Null; 2]);
    assert_eq!(source.metric("mooring_drift_detected_total", &[]), Some(0.0));
}

#[test]
fn a_workload_that_its_autoscaler_has_paused_at_zero_stays_there_through_a_restart_and_a_commit() {
    let world = World::start("");
    let source = world.source("paused").start(&deployment("app:1", json!({"replicas": 2})), json!({}));
    for count in [4, 0] {
        source.edit("deployments/web/scale", "keda", json!({"spec": {"replicas": count}}));
        source.sync();
    }
    world.operator.stop("KILL");
    world.operator.start();
    assert_quiet(&source);
    source.mooring("drift @ --all").exits(0);
    source.synced(&source.push(&deployment("app:2", json!({"replicas": 2}))));
    assert_eq!(source.get("deployments/web")["spec"]["replicas"], 0);

    // One that goes from Git's count straight to zero leaves no trace but its own object.
    let scalers = definition("keda.sh", &["v1alpha1"], json!({}))
        .replace("Kite", "ScaledObject")
        .replace("kites", "scaledobjects");
    let scaler =
        object("keda.sh/v1alpha1", "ScaledObject", "web", json!({"spec": {"scaleTargetRef": {"name": "web"}}}));
    let source =
        world.source("idle").start(&(deployment("app:1", json!({"replicas": 2})) + &scalers + &scaler), json!({}));
    source.edit("deployments/web/scale", "keda", json!({"spec": {"replicas": 0}}));
    assert_quiet(&source);
    source.push(&(deployment("app:1", json!({"replicas": 2})) + &scalers));
    until("Git's count", || source.get("deployments/web"), |it| it["spec"]["replicas"] == 2);
}

#[test]
fn an_object_is_applied_although_its_managed_fields_name_a_removed_version() {
    let group = "dropped.example";
    let manifests = |versions: &[&str], version: &str, size| {
        definition(group, versions, json!({}))
            + &kite(group, json!({"size": size})).replace("/v1", &format!("/{version}"))
    };
    let source = World::shared().source("removed-version").start(&manifests(&["v1", "v2"], "v1", 1), json!({}));
    patch(&source, &format!("kites.v1.{group}/red"), "an-operator", json!({"metadata": {"labels": {"seen": "1"}}}));
    for (versions, size) in [(&["v1", "v2"][..], 2), (&["v2"], 2), (&["v2"], 3)] {
        source.synced(&source.push(&manifests(versions, "v2", size)));
        source.sync();
    }
    assert_eq!(source.kubectl(&format!("get kites.v2.{group}/red -o jsonpath={{.spec.size}}{{..labels.seen}}")), "31");
    assert_quiet(&source);
}

#[test]
fn a_conversion_webhook_leaves_git_although_a_controller_has_filled_in_its_certificate() {
    let group = "converted.example";
    let client = json!({"service": {"namespace": "converted", "name": "absent"}});
    let conversion =
        json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
    let source = World::shared()
        .source("converted")
        .start(&definition(group, &["v1"], json!({"conversion": conversion})), json!({}));
    let certificate = std::fs::read(source.world.plane.sandbox.path("certs/apiserver.crt")).unwrap();
    let bundle = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, certificate);
    let crd = format!("crd/kites.{group}");
    patch(
        &source,
        &crd,
        "cainjector",
        json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": bundle}}}}}),
    );
    source.synced(&source.push(&definition(group, &["v1"], json!({}))));
    assert_eq!(field(&source, &crd, ".spec.conversion.strategy"), "None");
}

#[test]
fn what_a_webhook_adds_only_on_creation_is_no_drift_and_outlasts_commits() {
    let source = World::shared().source("on-create");
    let toleration = json!([{"op": "add", "path": format!("{POD}/tolerations/-"), "value": {"key": "platform", "operator": "Exists"}}]);
    let _webhook = Mutator::start(&source, &["CREATE"], move |_| toleration.clone());
    let manifests = |image: &str| {
        (app("web", json!({"image": image})) + &job("once", "app:1"))
            .replace(r#""containers""#, r#""tolerations":[{"key":"ours","operator":"Exists"}],"containers""#)
    };
    let source = source.start(&manifests("app:1"), json!({}));
    assert_quiet(&source);
    source.synced(&source.push(&manifests("app:2")));
    assert_eq!(field(&source, "deployment/web", "..tolerations[*].key"), "ours platform");
    assert_quiet(&source);
}

#[test]
fn neither_an_audit_nor_a_correction_redeploys_when_a_pinned_tag_moves() {
    let source = World::shared().source("moved-tag");
    let tag = Arc::new(AtomicU32::new(1));
    let resolved = tag.clone();
    let _webhook = Mutator::start(&source, &["CREATE", "UPDATE"], move |object| {
        let path = format!("{POD}/containers/0/image");
        let image = object.pointer(&path).unwrap().as_str().unwrap();
        let pinned =
            if image.contains('@') { image.to_owned() } else { format!("{image}@{}", resolved.load(Ordering::SeqCst)) };
        json!([{"op": "replace", "path": path, "value": pinned}])
    });
    let source = source.start(&app("web", json!({})), json!({}));
    tag.store(2, Ordering::SeqCst);
    assert_quiet(&source);
    assert_mentions(&source.mooring("drift @ --all").exits(0), &["app:1@1"]);
    source.kubectl("label deployment/web added=1");
    source.corrected(1);
    assert_eq!(field(&source, "deployment/web", "..image"), "app:1@1");
    source.kubectl("set image deployment/web app=app:other");
    source.corrected(2);
    assert_eq!(field(&source, "deployment/web", "..image"), "app:1@2");
}

#[test]
fn an_object_marked_once_is_created_marked_and_pruned_but_its_content_is_left() {
    let manifests = |colour: &str| annotated(&config_map("a", colour), "mooring.dev/apply", "once") + &config_maps(1);
    let source = World::shared().source("once").start(&manifests("seed"), json!({}));
    source.edit("configmaps/a", "kubectl-edit", colour("real"));
    assert_quiet(&source);
    source.synced(&source.push(&manifests("newer")));
    assert_eq!(source.get("configmaps/a")["data"]["colour"], "real");
    assert_quiet(&source);
    source.kubectl("delete configmap/a");
    source.corrected(1);
    assert_eq!(source.get("configmaps/a")["data"]["colour"], "newer");
    source.synced(&source.push(&(config_map("a", "enforced") + &config_maps(1))));
    assert_eq!(source.get("configmaps/a")["data"]["colour"], "enforced");
    source.synced(&source.push(&manifests("seed")));
    source.synced(&source.push(&config_maps(1)));
    assert!(!source.has("configmaps/a"));
}

#[test]
fn an_object_marked_never_is_neither_written_nor_pruned_and_by_hand_that_mark_only_keeps_it() {
    let source = World::shared().source("never").start(&config_maps(3), json!({}));
    let marks = [
        ("mooring.dev/apply", "never"),
        ("kustomize.toolkit.fluxcd.io/ssa", "Ignore"),
        ("kustomize.toolkit.fluxcd.io/reconcile", "disabled"),
    ];
    for (name, value) in marks {
        let marked = ["c1", "absent"].map(|object| annotated(&config_map(object, "red"), name, value)).concat();
        source.synced(&source.push(&(marked + &config_map("c0", "blue") + &config_map("c2", "blue"))));
        assert_eq!(source.get("configmaps/c1")["data"]["colour"], "blue", "{name}");
        assert!(!source.has("configmaps/absent"), "{name}");
    }
    source.kubectl("annotate configmap/c2 mooring.dev/apply=never");
    source
        .wait("a note", |status| status.0["notes"].to_string().contains("never/c2 has mooring.dev/apply set by hand"));
    source.edit("configmaps/c2", "kubectl-edit", colour("red"));
    source.corrected(1);
    source.synced(&source.push(&config_maps(2)));
    assert_eq!(source.get("configmaps/c2")["data"]["colour"], "blue");
}

#[test]
fn drift_never_replaces_an_object_that_holds_data() {
    let manifest =
        annotated(&config_maps(1), "note", "1") + &marked(&claim("data"), json!({"mooring.dev/replace": "enabled"}));
    let source = World::shared().source("remade-claim").start(&manifest, json!({"mode": "Apply"}));
    source.kubectl("delete pvc/data");
    source.kubectl_with("create -f -", &claim("data").replace("ReadWriteOnce", "ReadWriteMany"));
    let uid = source.uid("persistentvolumeclaims/data");
    let status = source.set(json!({"mode": "Enforce"})).reaches("Drifted", "CorrectionFailed");
    assert_mentions(&status.0["drift"].to_string(), &["data goes with it"]);
    assert_eq!(source.uid("persistentvolumeclaims/data"), uid);
}

#[test]
fn gits_part_of_an_extended_list_comes_and_goes_and_the_controllers_part_stays() {
    let manifest = |keys: Option<&[&str]>| {
        let entries =
            keys.map(|keys| Value::from_iter(keys.iter().map(|key| json!({"key": key, "operator": "Exists"}))));
        let field = entries.map(|entries| format!(r#""tolerations":{entries},"#)).unwrap_or_default();
        app("web", json!({})).replace(r#""containers""#, &format!(r#"{field}"containers""#))
    };
    let theirs = json!({"key": "theirs", "operator": "Exists"});
    let histories: [&[Option<&[&str]>]; 3] =
        [&[None, Some(&["a"]), None, Some(&["b"])], &[Some(&["a"]), None], &[Some(&["a"]), Some(&[]), Some(&["b"])]];
    for (index, history) in histories.into_iter().enumerate() {
        let source = World::shared().source(&format!("extended-{index}")).start(&manifest(history[0]), json!({}));
        let (path, value) = if history[0].is_some() { ("/-", theirs.clone()) } else { ("", json!([theirs])) };
        patch(
            &source,
            "deployment/web",
            "platform",
            json!([{"op": "add", "path": format!("{POD}/tolerations{path}"), "value": value}]),
        );
        for keys in &history[1..] {
            source.synced(&source.push(&manifest(*keys)));
            let expected = [keys.unwrap_or_default(), &["theirs"]].concat().join(" ");
            assert_eq!(field(&source, "deployment/web", "..tolerations[*].key"), expected, "{history:?}");
            assert_quiet(&source);
        }
    }
}

#[test]
fn a_value_that_git_removes_or_empties_goes_although_a_controller_has_a_share_in_it() {
    let service = |spec| object("v1", "Service", "web", json!({"spec": spec}));
    let map = |data| object("v1", "ConfigMap", "a", json!({"data": data}));
    let before = service(json!({"selector": {"app": "web"}, "ports": [{"port": 80}]})) + &map(json!({"emptied": "on"}));
    let source = World::shared().source("gits-share").start(&(before + &config_map("b", "blue")), json!({}));
    source.edit("services/web", "rollouts-controller", json!({"spec": {"selector": {"hash": "abc"}}}));
    let shared = map(json!({"emptied": "on"})) + &config_map("b", "blue") + "  theirs: stays\n";
    source.kubectl_with("apply --server-side --field-manager=an-operator -f -", &shared);
    let after = service(json!({"ports": [{"port": 80}]})) + &map(json!({"emptied": ""}));
    source.synced(&source.push(&(after + &object("v1", "ConfigMap", "b", json!({})))));
    assert_eq!(source.get("services/web")["spec"]["selector"], Value::Null);
    assert_eq!(source.get("configmaps/a")["data"], json!({"emptied": ""}));
    assert_eq!(source.get("configmaps/b")["data"], json!({"theirs": "stays"}));
    assert_quiet(&source);
}

#[test]
fn what_left_git_while_an_object_was_applied_once_goes_with_that_mark() {
    let service =
        |selector| object("v1", "Service", "web", json!({"spec": {"selector": selector, "ports": [{"port": 80}]}}));
    let once = |manifest: String| marked(&manifest, json!({"mooring.dev/apply": "once"}));
    let source = World::shared().source("once-lifted").start(&once(service(json!({"a": "1", "b": "1"}))), json!({}));
    source.synced(&source.push(&once(service(json!({"a": "1"})))));
    source.synced(&source.push(&service(json!({"a": "1"}))));
    assert_eq!(source.get("services/web")["spec"]["selector"], json!({"a": "1"}));
}

#[test]
fn scaling_to_zero_is_drift_under_an_autoscaler_that_never_does_that() {
    let source = World::shared().source("stopped").start(&deployment("app:1", json!({"replicas": 1})), json!({}));
    source.kubectl("autoscale deployment web --min=3 --max=9");
    source.wait("the autoscaler", |status| status.0["autoscaled"].is_array());
    source.kubectl("scale deployment/web --replicas=0");
    assert_eq!(source.corrected(1).0["drift"]["corrected"][0]["fields"][0]["live"], "0");
}
