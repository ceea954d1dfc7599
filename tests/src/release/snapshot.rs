//! Saves GitSources with their objects and repositories, and restores them in another cluster.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::{Api, Source, World, tools, until};

/// The resources that are saved from each source's namespace.
const RESOURCES: [&str; 5] = ["configmaps", "secrets", "persistentvolumeclaims", "deployments", "jobs"];
/// Stands for the address of a source's Git server, which is different in every run.
const GIT_SERVER: &str = "$GIT_SERVER";

/// A GitSource that was restored from a recording.
pub struct Restored<'a> {
    /// The source, with its repository.
    pub source: Source<'a>,
    /// The status that the release wrote.
    pub status: Value,
}

fn secrets_path() -> String {
    format!("/api/v1/namespaces/{}/secrets", World::NAMESPACE)
}

pub(super) fn save(world: &World, sources: &[Source], folder: &Path) {
    let api = &world.plane.api;
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join("key.json"), portable(api.get(&format!("{}/mooring-key", secrets_path())))).unwrap();
    for source in sources {
        let mut lines = portable(api.get(&source.path()));
        for resource in RESOURCES {
            for item in api.list(&format!("{}?labelSelector=mooring.dev/source", source.path_of(resource))) {
                // The items of a list lack their kind.
                lines += &portable(source.get(&format!("{resource}/{}", name(&item))));
            }
        }
        let path = folder.join(&source.name);
        fs::write(path.with_extension("jsonl"), lines.replace(&source.repository.address(), GIT_SERVER)).unwrap();
        let history = tools::output(source.repository.command().args(["fast-export", "main"]), "");
        fs::write(path.with_extension("fast-export"), history).unwrap();
    }
}

/// An object as one line, without the fields that only its own API server can set.
fn portable(mut object: Value) -> String {
    let mut remove = |parent: &str, keys: &[&str]| {
        if let Some(Value::Object(fields)) = object.pointer_mut(parent) {
            fields.retain(|key, _| !keys.contains(&key.as_str()));
        }
    };
    remove("/metadata", &["uid", "resourceVersion", "creationTimestamp"]);
    remove("/spec/template/metadata/labels", &["controller-uid", "batch.kubernetes.io/controller-uid"]);
    if object["kind"] == "Job" {
        object["spec"].as_object_mut().unwrap().remove("selector");
    }
    format!("{object}\n")
}

/// Puts the recording in `folder` into a world whose operator is stopped.
pub fn restore<'a>(world: &'a World, folder: &Path) -> Vec<Restored<'a>> {
    let api = &world.plane.api;
    let key = serde_json::from_slice(&fs::read(folder.join("key.json")).unwrap()).unwrap();
    api.delete(&format!("{}/mooring-key", secrets_path()));
    api.create(&secrets_path(), &key);
    let mut created = vec![(format!("{}/mooring-key", secrets_path()), key)];

    let mut restored = Vec::new();
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "jsonl")) {
        let source = world.source(file.file_stem().unwrap().to_str().unwrap());
        let history = fs::read_to_string(file.with_extension("fast-export")).unwrap();
        tools::output(source.repository.command().arg("fast-import"), &history);
        source.repository.git("reset --hard");

        let lines = fs::read_to_string(&file).unwrap().replace(GIT_SERVER, &source.repository.address());
        let objects = Vec::from_iter(lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
        let status = objects[0]["status"].clone();
        for object in objects {
            let path = match object["kind"].as_str().unwrap() {
                "GitSource" => source.path(),
                kind => source.path_of(&format!("{}s/{}", kind.to_lowercase(), name(&object))),
            };
            api.create(path.rsplit_once('/').unwrap().0, &object);
            created.push((path, object));
        }
        api.merge(&format!("{}/status", source.path()), "mooring", &json!({"status": status})).unwrap();
        restored.push(Restored { source, status });
    }
    for (path, recorded) in &created {
        finish_restoring(api, path, recorded);
    }
    restored
}

/// Waits until the cluster's controllers have brought a new object to its recorded conditions. Then puts back its
/// `managedFields`, since creating it made the creator the manager of every field.
fn finish_restoring(api: &Api, path: &str, recorded: &Value) {
    until(&format!("the conditions of {path}"), || conditions(&api.get(path)), |live| *live == conditions(recorded));
    until(
        &format!("the Pods of {path}"),
        || api.get(path),
        |live| live["status"]["active"] == recorded["status"]["active"],
    );
    // The server ignores a change to nothing but their times, so they are cleared first.
    api.merge(path, "restore", &json!({"metadata": {"managedFields": [{}]}})).unwrap();
    let managed_fields = &recorded["metadata"]["managedFields"];
    let live = api.merge(path, "restore", &json!({"metadata": {"managedFields": managed_fields}})).unwrap();
    assert_eq!(live["metadata"]["managedFields"], *managed_fields, "{path}");
}

fn conditions(object: &Value) -> Vec<String> {
    let all = object["status"]["conditions"].as_array().into_iter().flatten();
    let mut all = Vec::from_iter(all.map(|it| format!("{} {} {}", it["type"], it["status"], it["reason"])));
    all.sort();
    all
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}
