//! Random commits: what `plan` says of each is what the operator then does.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use mooring_tests::{Ran, Request, Source, World};
use serde_json::{Value, json};

use crate::manifests::{claim, deployment, document};

const ROUNDS: usize = 10;
const OBJECTS: [(&str, &str); 8] = [
    ("configmaps", "plain"),
    ("configmaps", "frozen"),
    ("configmaps", "guarded"),
    ("configmaps", "found"),
    ("secrets", "secret"),
    ("services", "front"),
    ("deployments", "web"),
    ("persistentvolumeclaims", "disk"),
];

fn manifest(name: &str, rng: &mut Rng) -> String {
    let mut some = |names: &[&'static str]| {
        Vec::from_iter(
            names.iter().map(|name| (*name, rng.u8(..4).to_string())).filter(|(_, value)| value.as_str() < "2"),
        )
    };
    let (data, extra) = (Value::from_iter(some(&["a", "b"])), some(&["c", "d"]));
    let object = |kind: &str, annotations: Value, fields: Value| {
        let mut object =
            json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "annotations": annotations}});
        object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        document(object)
    };
    match name {
        "plain" if rng.u8(..4) == 0 => object("ConfigMap", json!({}), json!({"date": data})),
        "frozen" => {
            object("ConfigMap", json!({"mooring.dev/replace": "enabled"}), json!({"data": data, "immutable": true}))
        }
        "guarded" => object(
            "ConfigMap",
            json!({"mooring.dev/prune": rng.choice(["confirm", "disabled"])}),
            json!({"data": data}),
        ),
        "secret" => object("Secret", json!({}), json!({"stringData": {"pin": format!("hunter-{}", rng.u8(..3))}})),
        "front" => {
            let ports = extra.iter().zip(80..).map(|((name, _), port)| json!({"name": name, "port": port}));
            object("Service", json!({}), json!({"spec": {"clusterIP": "None", "ports": Value::from_iter(ports)}}))
        }
        "web" => {
            let env = Value::from_iter(extra.iter().map(|(name, value)| json!({"name": name, "value": value})));
            let more =
                if rng.bool() { json!({"replicas": 0}) } else { json!({"replicas": 0, "revisionHistoryLimit": 10}) };
            deployment("shop:1", more).replace(r#""name":"app""#, &format!(r#""name":"app","env":{env}"#))
        }
        // A claim that waits for its first Pod is healthy.
        "disk" => claim(name).replace("accessModes", r#"storageClassName":"planned","accessModes"#),
        _ => object("ConfigMap", json!({}), json!({"data": data})),
    }
}

fn content(object: &Value) -> Value {
    let hidden = (object["kind"] == "Secret").then(|| json!({"pin": "***"}));
    json!([object["spec"], hidden.unwrap_or(object["data"].clone()), object["metadata"]["labels"]])
}

fn uids(source: &Source) -> BTreeMap<&'static str, Value> {
    let present = OBJECTS.iter().filter(|(kind, name)| source.has(&format!("{kind}/{name}")));
    present.map(|(kind, name)| (*name, source.uid(&format!("{kind}/{name}")))).collect()
}

/// Plans as the operator's user, whose requests are on record.
fn plan(source: &Source, format: &str) -> Ran {
    let (mut command, mut ran) = (source.command(&format!("plan --source @ -o {format}")), None);
    let requests = source.requests_during(|| {
        ran = Some(Ran::of(command.env("KUBECONFIG", source.world.plane.sandbox.path("operator.kubeconfig"))))
    });
    assert!(!requests.iter().any(Request::changes_something), "{requests:?}");
    ran.unwrap()
}

fn round(source: &Source, files: &BTreeMap<&str, String>) {
    source.repository.write("app.yaml", files.values().cloned().collect::<String>());
    let (before, written, ran, merged) =
        (uids(source), source.writes().len(), plan(source, "json"), plan(source, "yaml").out);
    assert!(!format!("{}{merged}", ran.out).contains("hunter"));
    let (plan, revision) = (ran.json(), source.repository.commit());
    let status = source.sync();
    let writes = source.writes().split_off(written);
    if ran.code == 1 {
        assert!(status.is("Synced", "Rejected") && writes.is_empty(), "{plan:#}\n{status:?}\n{writes:?}");
        return assert!(status.message("Synced").contains(plan["errors"][0].as_str().unwrap()));
    }
    let status = source.wait("the commit", |status| status.0["syncedRevision"] == revision);
    let (after, writes, held) = (uids(source), source.writes().split_off(written), status.names("/pendingDeletions"));
    let happened = |(kind, name): &(&str, &'static str)| match (before.get(name), after.get(name)) {
        _ if held.contains(name) => Some((*name, "Hold")),
        (None, None) => None,
        (None, Some(_)) => Some((*name, "Create")),
        (Some(_), None) => Some((*name, "Delete")),
        (old, new) if old != new => Some((*name, "Replace")),
        _ if writes.contains(&format!("patch {kind}/{name}")) => Some((*name, "Change")),
        _ => status.0["notes"].to_string().contains(&format!("/{name} is no longer")).then_some((*name, "Keep")),
    };
    let steps = plan["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| (step["name"].as_str().unwrap(), step["action"].as_str().unwrap()));
    let predicted: BTreeSet<_> = steps.collect();
    assert_eq!(predicted, OBJECTS.iter().filter_map(happened).collect(), "{plan:#}");
    assert_eq!(ran.code, if predicted.iter().all(|(_, action)| *action == "Keep") { 0 } else { 2 });
    let merged = source
        .mooring(&format!("render {} -o json", source.world.plane.sandbox.write(&source.name, merged).display()))
        .json();
    for (kind, name) in
        OBJECTS.iter().filter(|(_, name)| ["Create", "Change"].iter().any(|action| predicted.contains(&(name, action))))
    {
        let foreseen = merged["items"].as_array().unwrap().iter().find(|object| object["metadata"]["name"] == *name);
        assert_eq!(foreseen.map(content), Some(content(&source.get(&format!("{kind}/{name}")))), "{plan:#}");
    }
}

#[test]
fn the_operator_does_what_plan_predicts_and_plan_writes_nothing() {
    let class = json!({"metadata": {"name": "planned"}, "provisioner": "none.example", "volumeBindingMode": "WaitForFirstConsumer"});
    World::shared().plane.api.create("/apis/storage.k8s.io/v1/storageclasses", &class);
    let seeds = std::env::var("SEEDS").map_or(2, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let spec = json!({"mode": "Apply", "interval": "1h", "timeout": "1s", "allowEmpty": true});
        let (source, rng) =
            (World::shared().source(&format!("foreseen-{seed}")).start("", spec), &mut Rng::with_seed(seed));
        source.kubectl("create configmap found --from-literal=a=1 --from-literal=by=hand");
        let mut files = BTreeMap::new();
        for _ in 0..ROUNDS {
            for (_, name) in OBJECTS {
                match rng.u8(..8) {
                    0..3 => files.insert(name, manifest(name, rng)),
                    3 => files.remove(name),
                    _ => None,
                };
            }
            if rng.bool() && source.has("configmaps/plain") {
                source.edit("configmaps/plain", "kubectl-edit", json!({"data": {"a": "edited", "z": "added"}}));
            }
            round(&source, &files);
            if rng.u8(..3) == 0 && source.sync().is("Synced", "DeletionHeld") {
                source.mooring("approve @").exits(0);
                source.wait("the deletions", |status| status.names("/pendingDeletions").is_empty());
            }
        }
    }
}
