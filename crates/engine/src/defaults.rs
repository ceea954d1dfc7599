//! Asking the API server which of an object's values are defaults.

use mooring_api::Reason;
use mooring_cluster::{ApiError, Cluster, Resource, Run};
use mooring_core::export::is_never_default;
use mooring_core::id::ObjectId;
use serde_json::{Value, json};

/// The maximum number of dry runs for one object. Fields that are untested after that are kept.
const MAX_DRY_RUNS: usize = 1000;

/// Returns `live` without the fields that the API server fills in again when they are removed.
pub async fn strip_defaults(
    cluster: &Cluster,
    resource: &Resource,
    id: &ObjectId,
    live: &Value,
) -> Result<Value, ApiError> {
    let mut stripped = live.clone();
    let mut removals = Vec::new();
    let mut todo = Vec::new();
    fields_beneath(live, "", &mut todo);
    for _ in 0..MAX_DRY_RUNS {
        let Some((parent, name, value)) = todo.pop() else { break };
        let pointer = format!("{parent}/{}", name.replace('~', "~0").replace('/', "~1"));
        removals.push(json!({"op": "remove", "path": pointer}));
        let is_default = match cluster.patch(resource, id, &json!(removals), Run::Dry).await {
            Ok(outcome) => content(&outcome).eq(content(live)) && !has_explicit_field(value),
            Err(error) if error.reason() == Reason::Rejected => false,
            Err(error) => return Err(error),
        };
        if is_default {
            stripped.pointer_mut(&parent).and_then(Value::as_object_mut).and_then(|fields| fields.remove(name));
        } else {
            removals.pop();
            fields_beneath(value, &pointer, &mut todo);
        }
    }
    Ok(stripped)
}

fn content(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten().filter(|(name, _)| !matches!(name.as_str(), "metadata" | "status"))
}

fn has_explicit_field(value: &Value) -> bool {
    value.as_object().is_some_and(|map| map.keys().any(|name| is_never_default(name)))
}

/// Pushes the fields of `value` onto the stack `found` in reverse order, so that the deprecated `serviceAccount` is
/// tested before `serviceAccountName`.
fn fields_beneath<'a>(value: &'a Value, pointer: &str, found: &mut Vec<(String, &'a str, &'a Value)>) {
    for (name, value) in value.as_object().into_iter().flatten().rev().filter(|(name, _)| !is_never_default(name)) {
        found.push((pointer.to_owned(), name, value));
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        fields_beneath(item, &format!("{pointer}/{index}"), found);
    }
}
