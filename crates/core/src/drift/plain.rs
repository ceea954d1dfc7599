//! Telling without a dry run that an object has not drifted.

use mooring_api::names;
use serde_json::Value;

use super::comparison::is_record;
use super::spelling::is_placeholder;
use super::{Comparison, Purpose};
use crate::fields::{FieldPath, FieldSet, Role, Step};
use crate::object::Object;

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
