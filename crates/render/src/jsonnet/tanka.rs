//! Finding the objects in nested output, and what a Tanka environment adds to them.

use mooring_core::object::{Object, set_metadata_entry};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::error::Diagnostic;
use crate::file;
use crate::run::Run;
use crate::tree::{EntryKind, find, join, parent};

pub(super) fn sha256(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The environment in the `spec.json` beside `main`, named as Tanka names it.
pub(super) fn environment(run: &Run, main: &str, project: Option<&str>) -> Result<Option<Value>, Diagnostic> {
    let Some(location) = find(run.job.tree, &join(parent(main), "spec.json"), EntryKind::File) else { return Ok(None) };
    let bytes = run.read(run.job.tree, &location).map_err(|failure| failure.at(&location, 0))?;
    let mut environment = file::settings(&bytes).map_err(|error| error.of(&location))?;
    if ["metadata", "spec"].iter().any(|part| !environment[part].is_object() && !environment[part].is_null()) {
        return Err(Diagnostic::at(&location, 0, "metadata and spec must be maps"));
    }
    let main = main.strip_prefix(project.unwrap_or_default()).unwrap_or(main).trim_start_matches('/');
    environment["metadata"]["name"] = Some(parent(main)).filter(|name| !name.is_empty()).unwrap_or(".").into();
    environment["metadata"]["namespace"] = main.into();
    if environment["spec"]["namespace"].is_null() {
        environment["spec"]["namespace"] = run.job.options.namespace.as_str().into();
    }
    Ok(Some(environment))
}

/// The objects in `output`, however deep they lie in maps and lists.
pub(super) fn objects(output: Value, environment: Option<&Value>) -> Result<Vec<Value>, String> {
    let mut found = Vec::new();
    flatten(output, "", &mut found)?;
    let is_inline =
        |object: &mut Value| object.text("/apiVersion").starts_with("tanka.dev/") && object["kind"] == "Environment";
    let mut inline: Vec<_> = found.extract_if(.., is_inline).collect();
    if inline.len() > 1 {
        let names = mooring_core::text::list(inline.iter().map(|environment| environment.name()), ", ", 300);
        return Err(format!("there are several environments ({names}); return one, chosen by spec.jsonnet.tlas"));
    }
    if let Some(environment) = inline.first_mut() {
        flatten(environment["data"].take(), ".data", &mut found)?;
    }
    if let Some(environment) = inline.first().or(environment) {
        found.iter_mut().for_each(|object| complete(object, environment));
    }
    Ok(found)
}

fn flatten(mut value: Value, path: &str, found: &mut Vec<Value>) -> Result<(), String> {
    let is_object = ["apiVersion", "kind"].iter().all(|field| value[field].is_string());
    if is_object && value.text("/kind").ends_with("List") && value["items"].is_array() {
        let (version, kind) = (value["apiVersion"].clone(), value.text("/kind").trim_end_matches("List").to_owned());
        let items = value["items"].as_array_mut().into_iter().flatten();
        for item in items.filter(|item| item.is_object() && item["kind"].is_null() && !kind.is_empty()) {
            (item["apiVersion"], item["kind"]) = (version.clone(), kind.as_str().into());
        }
        return flatten(value["items"].take(), &format!("{path}.items"), found);
    }
    match value {
        _ if is_object => found.push(value),
        Value::Null => {}
        Value::Object(map) => {
            // ksonnet's libraries leave this in their objects.
            for (name, value) in map.into_iter().filter(|(name, _)| name != "__ksonnet") {
                flatten(value, &format!("{path}.{name}"), found)?;
            }
        }
        Value::Array(items) => {
            items
                .into_iter()
                .enumerate()
                .try_for_each(|(index, item)| flatten(item, &format!("{path}[{index}]"), found))?;
        }
        // Skipping it would prune the object that it was meant to be part of.
        _ => return Err(format!("the output{path} is in no object; is an apiVersion or kind missing beside it?")),
    }
    Ok(())
}

fn complete(object: &mut Value, environment: &Value) {
    let spec = &environment["spec"];
    let lacks_namespace =
        object.namespace().is_empty() && object.annotation("tanka.dev/namespaced").is_none_or(|text| text == "true");
    if lacks_namespace && spec["namespace"].is_string() && object["metadata"].is_object() {
        object["metadata"]["namespace"] = spec["namespace"].clone();
    }
    if spec["injectLabels"] == true {
        let default = json!([".metadata.name", ".metadata.namespace"]);
        let fields = spec["tankaEnvLabelFromFields"].as_array().or(default.as_array()).into_iter().flatten();
        let parts: Vec<_> =
            fields.filter_map(Value::as_str).map(|field| environment.text(&field.replace('.', "/"))).collect();
        set_metadata_entry(object, "labels", "tanka.dev/environment", sha256(&parts.join(":"))[..48].to_owned());
    }
    for map in ["labels", "annotations"] {
        for (name, value) in spec["resourceDefaults"][map].as_object().into_iter().flatten() {
            if let (Value::Null, Some(value)) = (&object["metadata"][map][name], value.as_str()) {
                set_metadata_entry(object, map, name, value.to_owned());
            }
        }
    }
}
