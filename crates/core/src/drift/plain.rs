//! Telling without a dry run that an object has not drifted.

use mooring_api::names;
use serde_json::Value;

use super::comparison::is_record;
use super::spelling::is_placeholder;
use super::{Comparison, Purpose};
use crate::fields::{FieldPath, FieldSet, Role, Step, read_step};
use crate::object::Object;

/// True if nobody but Mooring has written more than the status of `live`, and it has all of `manifest` as that is
/// spelled. That holds for most objects, and is far quicker to tell than [`Comparison::needs_no_dry_run`].
pub fn is_untouched(manifest: &Value, live: &Value) -> bool {
    let is_moorings = |entry: &Value| entry["manager"] == names::FIELD_MANAGER && entry["operation"] == "Apply";
    let mut entries = live.list("/metadata/managedFields").iter().filter(|entry| entry["subresource"] != "status");
    entries.next().is_some_and(|entry| is_moorings(entry) && declares(manifest, &entry["fieldsV1"]))
        && entries.next().is_none()
        && has_all_of(live, manifest)
}

fn has_all_of(live: &Value, declared: &Value) -> bool {
    match (live, declared) {
        (Value::Object(live), Value::Object(declared)) => {
            declared.iter().all(|(name, value)| live.get(name).is_some_and(|live| has_all_of(live, value)))
        }
        (Value::Array(live), Value::Array(declared)) => {
            live.len() == declared.len() && live.iter().zip(declared).all(|(live, entry)| has_all_of(live, entry))
        }
        _ => live == declared,
    }
}

/// True if `declared` has each of these `FieldsV1`. The next apply would remove any other.
fn declares(declared: &Value, fields: &Value) -> bool {
    fields.as_object().into_iter().flatten().filter(|(name, _)| *name != ".").all(|(name, beneath)| {
        let value = match name.strip_prefix("f:") {
            Some(field) => declared.get(field),
            None => read_step(name).and_then(|step| step.get(declared)),
        };
        value.is_some_and(|value| declares(value, beneath))
    })
}

impl Comparison<'_> {
    /// True if a dry run could find no drift: the manifest has been applied, each declared value is there or has not
    /// been written since, lists are in order, no person has a field, and nobody has one that grants access.
    pub fn needs_no_dry_run(&self) -> bool {
        let digest = self.body().annotation(names::DIGEST);
        let moorings = self.managed.moorings();
        self.terms.purpose == Purpose::Hold
            && digest.is_some()
            && digest == self.live.annotation(names::DIGEST)
            && self.managed.0.iter().all(|entry| entry.role != Role::Person)
            && moorings.iter().all(|path| path.get(self.body()).is_some())
            && self.is_there(&FieldPath::default(), self.body(), Some(self.live), &self.managed.fields(|_| true))
            && self.surplus(self.live).is_empty()
    }

    fn is_there(&self, path: &FieldPath, declared: &Value, live: Option<&Value>, known: &FieldSet) -> bool {
        if Some(declared) == live || self.apply.unwritten.contains(path) || is_record(path) {
            return true;
        }
        match (declared, live) {
            // The API server has dropped or defaulted an empty value, and nobody has written to it since.
            _ if !known.has_beneath(path) => {
                is_placeholder(path, declared)
                    && known.contains(path)
                    && self.managed.others(path).next().is_none()
                    && live.is_none_or(|_| declared.is_null())
            }
            (Value::Object(fields), Some(live)) => fields.iter().all(|(name, value)| {
                self.is_there(&path.join(Step::Field(name.clone())), value, live.get(name), known)
            }),
            (Value::Array(entries), Some(Value::Array(live))) => {
                let steps: Vec<_> = live.iter().map(|entry| known.entry_step(path, entry)).collect();
                let mut rest = steps.iter().zip(live);
                let is_unique = steps.iter().collect::<std::collections::BTreeSet<_>>().len() == steps.len();
                is_unique
                    && entries.iter().all(|entry| {
                        let Some(step) = known.entry_step(path, entry) else { return false };
                        let found = rest.find(|(other, _)| other.as_ref() == Some(&step));
                        found.is_some_and(|(_, live)| self.is_there(&path.join(step), entry, Some(live), known))
                    })
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_is_untouched_only_with_no_other_writer_and_nothing_changed_or_left_over() {
        let manifest = json!({"spec": {"env": [{"name": "A"}, {"name": "B"}]}});
        let moorings = json!({"manager": "mooring", "operation": "Apply", "fieldsV1": {"f:spec": {"f:env": {r#"k:{"name":"A"}"#: {".": {}}}}}});
        let status = json!({"manager": "a-controller", "subresource": "status"});
        let live = json!({"metadata": {"managedFields": [moorings, status]}, "spec": {"env": [{"name": "A", "default": 1}, {"name": "B"}]}});
        assert!(is_untouched(&manifest, &live));
        for (pointer, value) in [
            ("/spec/env", json!([{"name": "B"}, {"name": "A"}])),
            ("/spec/env", json!([{"name": "A"}])),
            ("/metadata/managedFields", json!([])),
            ("/metadata/managedFields/1/subresource", json!("scale")),
            ("/metadata/managedFields/0/fieldsV1/f:spec", json!({"f:handedOver": {}})),
        ] {
            let mut changed = live.clone();
            *changed.pointer_mut(pointer).unwrap() = value;
            assert!(!is_untouched(&manifest, &changed), "{changed}");
        }
    }
}
