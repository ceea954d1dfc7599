//! Seeded random edits by people and by controllers.

use mooring_tests::{Source, World, until};
use serde_json::{Value, json};

use crate::manifests::*;

const SEEDS: [u64; 3] = [1, 2, 3];
const ROUNDS: usize = 25;
const PEOPLE: [&str; 4] = ["kubectl-edit", "kubectl-patch", "k9s", "Mozilla"];

/// Where objects can be edited: the object, and JSON pointers to maps of strings, lists with keys, and declared values.
struct Site {
    resource: &'static str,
    maps: &'static [&'static str],
    lists: &'static [&'static str],
    values: &'static [&'static str],
}

const SITES: [Site; 4] = [
    Site { resource: "configmaps/c0", maps: &["/data", "/metadata/labels"], lists: &[], values: &["/data/colour"] },
    Site {
        resource: "serviceaccounts/app",
        maps: &["/metadata/labels", "/metadata/annotations"],
        lists: &["/secrets"],
        values: &[],
    },
    Site {
        resource: "services/web",
        maps: &["/metadata/annotations"],
        lists: &[],
        values: &["/spec/selector/app", "/spec/ports/0/name"],
    },
    Site {
        resource: "deployments/web",
        maps: &["/metadata/labels", "/spec/template/metadata/labels"],
        lists: &["/spec/template/spec/containers/0/env", "/spec/template/spec/volumes"],
        values: &["/spec/template/spec/containers/0/image", "/spec/template/spec/containers/0/env/0/value"],
    },
];

fn manifests() -> String {
    let container = json!({"name": "app", "image": "app:1", "env": [{"name": "MODE", "value": "live"}]});
    let pod = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container], "volumes": [{"name": "tmp", "emptyDir": {}}]}});
    let service = json!({"selector": {"app": "web"}, "ports": [{"name": "http", "port": 80}]});
    config_maps(1)
        + &deployment("app:1", json!({"replicas": 0, "template": pod}))
        + &document(
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "app"}, "secrets": [{"name": "a"}]}),
        )
        + &document(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": service}))
}

/// An object without what changes by itself.
fn content(mut object: Value) -> Value {
    for pointer in ["/status", "/metadata/resourceVersion", "/metadata/generation", "/metadata/managedFields"] {
        object.pointer_mut(pointer).map(Value::take);
    }
    object["metadata"]["annotations"].as_object_mut().unwrap().remove("deployment.kubernetes.io/revision");
    object
}

fn addition(random: &mut fastrand::Rng, site: &Site, word: &str) -> Value {
    match random.choice(site.lists).filter(|_| random.bool()) {
        Some(list) => json!({"op": "add", "path": format!("{list}/-"), "value": {"name": word}}),
        None => json!({"op": "add", "path": format!("{}/{word}", random.choice(site.maps).unwrap()), "value": word}),
    }
}

fn patch(source: &Source, site: &Site, manager: &str, operations: &[Value]) -> Value {
    let path = format!("{}?fieldManager={manager}", source.path_of(site.resource));
    source.world.plane.api.send("PATCH", &path, "application/json-patch+json", &json!(operations)).unwrap()
}

fn run(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let source = World::shared().source(&format!("random-{seed}")).start(&manifests(), json!({"interval": "1h"}));
    let mut expected = SITES.each_ref().map(|site| content(source.get(site.resource)));
    let mut manual_changes = 0.0;
    for round in 0..ROUNDS {
        let (index, word) = (random.usize(..SITES.len()), format!("word-{round}"));
        let site = &SITES[index];
        if random.u8(..3) == 0 {
            let controller = format!("controller-{}", random.u8(..2));
            expected[index] = content(patch(&source, site, &controller, &[addition(&mut random, site, &word)]));
            continue;
        }
        let change = |pointer| json!({"op": "replace", "path": pointer, "value": word});
        let operations = match (random.u8(..3), random.choice(site.values)) {
            (0, Some(pointer)) => vec![change(pointer)],
            (1, Some(pointer)) => vec![change(pointer), addition(&mut random, site, &format!("{word}-more"))],
            _ => vec![addition(&mut random, site, &word)],
        };
        let person = random.choice(PEOPLE).unwrap();
        patch(&source, site, person, &operations);
        manual_changes += 1.0;
        let what = format!("seed {seed}, round {round}: {operations:?} by {person}");
        until(&what, || content(source.get(site.resource)), |now| *now == expected[index]);
        source.wait(&what, |status| {
            let fields = status.0["drift"]["corrected"][0]["fields"].as_array().cloned().unwrap_or_default();
            fields.len() == operations.len()
                && fields.iter().all(|field| field.to_string().contains(&word) && field["manager"] == person)
        });
    }
    assert!(source.sync().is("Drifted", "False"));
    assert_eq!(SITES.each_ref().map(|site| content(source.get(site.resource))), expected);
    assert_eq!(source.metric("mooring_drift_detected_total", &[]), Some(manual_changes));
}

#[test]
fn each_manual_change_is_reported_and_undone_and_no_controllers_addition_is() {
    std::thread::scope(|scope| SEEDS.into_iter().for_each(|seed| drop(scope.spawn(move || run(seed)))));
}
