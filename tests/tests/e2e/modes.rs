//! Enforce, Apply and Observe; holds; and what a report says.

use jiff::{SignedDuration, Timestamp};
use mooring_tests::{World, tools};
use serde_json::{Value, json};

use crate::manifests::*;

fn from_now(seconds: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_secs(seconds)
}

#[test]
fn a_correction_is_in_status_events_log_and_metrics() {
    let source = World::shared().source("recorded").start(&deployment("app:1", json!({})), json!({}));
    source.reaches("Ready", "True");
    assert_eq!(
        ["detected", "corrected"].map(|name| source.metric(&format!("mooring_drift_{name}_total"), &[])),
        [Some(0.0); 2]
    );
    source.kubectl("set image deployment/web app=app:2");
    let mut entry = source.corrected(1).0["drift"]["corrected"][0].take();
    for time in ["/since", "/correctedAt", "/fields/0/time"] {
        entry.pointer_mut(time).unwrap().take().as_str().unwrap().parse::<Timestamp>().unwrap();
    }
    let path = "spec.template.spec.containers[name=app].image";
    let expected = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "namespace": "recorded", "name": "web", "change": "Modified",
        "since": null, "correctedAt": null,
        "fields": [{"path": path, "desired": "app:1", "live": "app:2", "manager": "kubectl-set", "time": null}],
    });
    assert_eq!(entry, expected);
    assert_mentions(&source.event("DriftDetected"), &[path, "from app:1 to app:2 by kubectl-set"]);
    assert_mentions(&source.event("DriftCorrected"), &[path, "mooring hold mooring-system/recorded"]);
    assert_eq!(
        ["detected", "corrected"].map(|name| source.metric(&format!("mooring_drift_{name}_total"), &[])),
        [Some(1.0); 2]
    );
    let lines: Vec<Value> =
        source.world.operator.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let about_it = lines.iter().filter(|line| line["span"]["source"] == "recorded" && line["manager"] == "kubectl-set");
    assert_eq!(about_it.map(|line| &line["reason"]).collect::<Vec<_>>(), ["DriftDetected", "DriftCorrected"]);
}

#[test]
fn apply_mode_leaves_drift_until_git_changes_the_object_or_someone_rejects_it() {
    let source = World::shared().source("lenient").start(&config_maps(4), json!({"mode": "Apply"}));
    source.edit("configmaps/c0", "kubectl-edit", json!({"data": {"extra": "1"}}));
    source.edit("configmaps/c1", "kubectl-edit", colour("red"));
    source.edit("configmaps/c2", "kubectl-label", json!({"metadata": {"labels": null, "annotations": null}}));
    source.kubectl("delete configmap c3");
    let status = source.wait("the drift", |status| status.0["drift"]["count"] == 4);
    assert_mentions(
        status.message("Drifted"),
        &["lenient/c1: data.colour was changed from blue to red by kubectl-edit", "c3 is missing"],
    );
    assert_eq!(source.metric("mooring_drifted_object_info", &["name=\"c1\"", "manager=\"kubectl-edit\""]), Some(1.0));

    let status = source.synced(&source.push(&config_maps(4).replacen("blue", "green", 1)));
    assert_eq!(
        (source.get("configmaps/c0")["data"].take(), &status.0["drift"]["count"]),
        (json!({"colour": "green"}), &json!(3))
    );
    // Neither the unlabelled nor the missing object is on the watch of marked objects.
    source.edit("configmaps/c2", "kubectl-edit", colour("pink"));
    source.kubectl("create configmap c3 --from-literal=colour=teal");
    source.wait("their changes", |status| {
        ["pink", "teal"].iter().all(|colour| status.message("Drifted").contains(colour))
    });

    let status = source
        .annotate("rejected", "first ConfigMap/c1")
        .wait("the rejection", |s| s.0["lastHandledRejection"] == "first");
    assert_eq!((status.names("/drift/corrected"), &status.0["drift"]["count"]), (vec!["c1"], &json!(2)));
    source.annotate("rejected", "second").corrected(3);
    assert_eq!(source.metric("mooring_drifted_object_info", &[]), None);
    source.edit("configmaps/c1", "kubectl-edit", colour("red"));
    source.reaches("Drifted", "True");
    assert!(source.sync().is("Drifted", "True"), "a rejection counts once");
}

#[test]
fn observe_is_quiet_on_what_other_tools_deployed_and_writes_nothing() {
    let source = World::shared().source("observed");
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"type": "NodePort", "ports": [{"port": 80}]}});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "web"}, "stringData": {"key": "observed-value"}});
    let app =
        deployment("app:1", json!({})) + &document(service) + &document(secret) + &job("web", "app:1") + &claim("web");
    let named = |name: &str| app.replace("\"name\":\"web\"", &format!("\"name\":\"{name}\""));
    let marked = |name: &str, marks: &str| {
        named(name).replace(&format!("\"name\":\"{name}\""), &format!("\"name\":\"{name}\",{marks}"))
    };
    source.kubectl_with("apply -f -", &named("client-side"));
    source.kubectl_with("apply --server-side -f -", &named("server-side"));
    source.kubectl_with("create -f -", &named("created"));
    let flux = marked(
        "flux",
        r#""labels":{"kustomize.toolkit.fluxcd.io/name":"apps","kustomize.toolkit.fluxcd.io/namespace":"flux"}"#,
    );
    source.kubectl_with("apply --server-side --field-manager=kustomize-controller -f -", &flux);
    let argo = marked(
        "argo",
        r#""labels":{"app.kubernetes.io/instance":"shop"},"annotations":{"argocd.argoproj.io/tracking-id":"shop"}"#,
    );
    source.kubectl_with("apply --field-manager=argocd-controller -f -", &argo);
    let sandbox = &source.world.plane.sandbox;
    sandbox.write("observed/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    sandbox.write("observed/templates/a.yaml", named("helm"));
    tools::output(
        source.world.plane.command("helm").args(["install", "-n", "observed", "shop"]).arg(sandbox.path("observed")),
        "",
    );

    let all = ["client-side", "server-side", "created", "flux", "argo", "helm"].map(named).concat();
    let writes = source.writes_during(|| {
        let revision = source.push(&all);
        let status = source.create(json!({"mode": "Observe", "deletionPolicy": "Delete"})).synced(&revision);
        assert!(status.is("Drifted", "False") && status.0["objects"] == 30, "{status:?}");
        source.kubectl("set env deployment/flux DEBUG=1");
        assert_eq!(source.reaches("Drifted", "True").names("/drift/objects"), ["flux"]);
        source.kubectl("set env deployment/flux DEBUG-");
        source.reaches("Drifted", "False");
        let status = source.synced(&source.push(&(all.clone() + &config_maps(1))));
        assert_eq!(status.0["drift"]["objects"][0]["change"], "Missing");
        source.kubectl_with("apply -f -", &config_maps(1));
        source.reaches("Drifted", "False");
    });
    assert_eq!(writes, []);
    assert!(source.world.plane.api.get(&source.path())["metadata"]["finalizers"].is_null());

    let detected = source.metric("mooring_drift_detected_total", &[]);
    source.set(json!({"mode": "Enforce", "adopt": true})).reaches("Synced", "True");
    assert_eq!(source.sync().0["drift"], json!({"count": 0}));
    assert!(source.set(json!({"mode": "Observe"})).sync().is("Drifted", "False"));
    assert_eq!(
        source.metric("mooring_drift_detected_total", &[]),
        detected,
        "adoption is not drift, and nor are the marks"
    );
}

#[test]
fn a_hold_on_an_object_leaves_its_drift_and_ends_by_itself() {
    let source = World::shared().source("held-object").start(&config_maps(2), json!({"interval": "1h"}));
    let end = from_now(3600);
    let hot_fix =
        json!({"metadata": {"annotations": {"mooring.dev/hold-until": end.to_string()}}, "data": {"colour": "red"}});
    source.edit("configmaps/c0", "kubectl-edit", hot_fix);
    source.edit("configmaps/c1", "kubectl-edit", colour("red"));
    let status =
        source.wait("the hold", |status| status.is("Drifted", "Held") && status.names("/drift/corrected") == ["c1"]);
    assert_mentions(status.message("Drifted"), &["held-object/c0", "held until"]);
    assert_eq!(source.metric("mooring_hold_until_timestamp_seconds", &[]), Some(end.as_second() as f64));
    let end = from_now(2);
    source.kubectl(&format!("annotate --overwrite configmap/c0 mooring.dev/hold-until={end}"));
    let corrected_at: Timestamp =
        source.corrected(2).0["drift"]["corrected"][0]["correctedAt"].as_str().unwrap().parse().unwrap();
    assert!(corrected_at.as_second() >= end.as_second(), "{corrected_at} is before {end}");
}

#[test]
fn a_hold_on_the_source_covers_deletions_and_ends_when_it_is_lifted() {
    let source = World::shared().source("held-source").start(&config_maps(1), json!({}));
    source.annotate("hold-until", &from_now(3600).to_string()).sync();
    source.kubectl("delete configmap c0");
    source.reaches("Drifted", "Held");
    source.synced(&source.push(&config_maps(2)));
    assert!(!source.has("configmaps/c0"));
    let status = source.annotate("hold-until", "tomorrow").corrected(1);
    assert_mentions(&status.0["notes"].to_string(), &["tomorrow", "holds nothing"]);
}

#[test]
fn status_stays_small_and_its_count_true_when_much_has_drifted() {
    let source = World::shared().source("much-drift").start(&config_maps(70), json!({"mode": "Apply"}));
    let data = Value::from_iter((0..30).map(|key| (format!("key{key}"), "long ".repeat(200))));
    (0..70).for_each(|index| drop(source.edit(&format!("configmaps/c{index}"), "kubectl-edit", json!({"data": data}))));
    let status = source.wait("all of it", |status| status.0["drift"]["count"] == 70);
    assert!(
        status.0.to_string().len() < 64 * 1024 && status.0["drift"]["objects"][0]["moreFields"] == 10,
        "{status:?}"
    );
    let metrics = source.world.operator.metrics();
    assert_eq!(
        metrics
            .lines()
            .filter(|line| line.starts_with("mooring_drifted_object_info") && line.contains("much-drift"))
            .count(),
        20
    );
}
