//! What to try when the server refuses to merge a manifest with the live object.
//!
//! The merged object is then invalid, which is the manifest's fault or that of a field that someone else left there.
//! A guess at the outcome without that field, sent as a dry-run patch, shows which.

use serde_json::Value;

use super::{Comparison, Surplus};
use crate::fields::{Difference, FieldPath, FieldSet, Pattern, Step};

/// How much around the fields that the server objects to is removed, whoever set it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Those fields, and list entries that repeat a declared entry's value in them.
    Named,
    /// Also the undeclared fields beside them.
    Beside,
    /// Also the undeclared entries of their lists, and what others have set within the fields that leave Git.
    Entries,
}

impl Reach {
    /// The mildest first.
    pub const ALL: [Self; 3] = [Self::Named, Self::Beside, Self::Entries];
}

impl Comparison<'_> {
    /// What stands in the way of the body, at a guess: what people added, and what lies within `reach` of `causes`.
    pub fn obstructions(&self, causes: &[String], reach: Reach) -> Surplus {
        let known = self.managed.fields(|_| true);
        let Surplus(mut found) = self.surplus_under(&self.managed, self.live, FieldSet::default());
        for cause in causes.iter().filter_map(|field| Pattern::of_cause(field)) {
            let (parent, field) = cause.split_last();
            for node in parent.find(self.live, &known) {
                found.extend(self.obstructions_at(&node, field, reach, &known));
            }
        }
        if reach == Reach::Entries {
            found.extend(self.departed(&self.managed.moorings(), |_| true).iter().cloned());
        }
        found.retain(|path| !self.apply.shared.encloses(path) && !self.apply.shared.has_within(path));
        Surplus(found)
    }

    fn obstructions_at(&self, node: &FieldPath, field: Option<&str>, reach: Reach, known: &FieldSet) -> Vec<FieldPath> {
        let undeclared = |path: &FieldPath| path.get(self.body()).is_none_or(Value::is_null);
        let is_identity = node.0.is_empty() || *node == FieldPath::of(&["metadata"]);
        match node.get(self.live) {
            Some(entry) if undeclared(node) => {
                let declared = node.parent().get(self.body()).and_then(Value::as_array);
                let repeats =
                    |other: &Value| field.is_some_and(|field| !entry[field].is_null() && other[field] == entry[field]);
                let in_the_way = declared.is_some_and(|entries| reach == Reach::Entries || entries.iter().any(repeats));
                Vec::from_iter((in_the_way && !matches!(node.0.last(), Some(Step::Index(_)))).then(|| node.clone()))
            }
            Some(Value::Object(map)) if !is_identity => {
                let names = map.keys().filter(|name| reach > Reach::Named || Some(name.as_str()) == field);
                let paths = names.map(|name| node.join(Step::Field(name.clone())));
                paths.filter(|path| undeclared(path) && !path.is_key_field() && !in_plain_list(path)).collect()
            }
            Some(Value::Array(items)) if reach == Reach::Entries => {
                let entries = items.iter().filter_map(|item| known.entry_step(node, item));
                entries.map(|step| node.join(step)).filter(undeclared).collect()
            }
            _ => Vec::new(),
        }
    }

    /// A guess at the outcome of applying the body once `surplus` is gone. Only the server can confirm it.
    pub fn guess(&self, surplus: &Surplus) -> Value {
        let mut dropped = self.managed.moorings();
        dropped.retain(|path| path.get(self.body()).is_none());
        let dropped = self.surplus_under(&self.managed, self.live, dropped);
        let mut object = dropped.removed_from(&surplus.removed_from(self.live));
        overlay(&mut object, self.body(), &FieldPath::default(), &self.managed.fields(|_| true));
        object
    }

    /// How the live object differs from the manifest in the fields that the server refuses to change.
    pub fn refused_differences(&self, causes: &[String]) -> Vec<Difference> {
        let guess = self.guess(&Surplus::default());
        let refused = [self.fields_named(causes, self.live), self.fields_named(causes, &guess)].concat();
        let mut found = self.compare(&guess, self.live, &FieldSet::default());
        found.retain(|d| refused.iter().any(|path| path.overlaps(&d.path)) && d.path.get(self.body()).is_some());
        found
    }
}

/// A list without keys is replaced whole, so nothing in it can be in the way.
fn in_plain_list(path: &FieldPath) -> bool {
    path.0.iter().any(|step| matches!(step, Step::Index(_)))
}

/// Merges as server-side apply does, as far as `known` shows the schema.
fn overlay(base: &mut Value, declared: &Value, path: &FieldPath, known: &FieldSet) {
    let is_whole = known.contains(path) && !known.has_beneath(path);
    match (&mut *base, declared) {
        (Value::Object(fields), Value::Object(declared)) if !is_whole || declared.is_empty() => {
            for (name, value) in declared.iter().filter(|(_, value)| !value.is_null()) {
                overlay(fields.entry(name).or_insert(Value::Null), value, &path.join(Step::Field(name.clone())), known);
            }
        }
        (Value::Array(items), Value::Array(declared)) if known.has_beneath(path) => {
            let steps: Vec<_> = items.iter().map(|item| known.entry_step(path, item)).collect();
            let mut slots = Vec::new();
            let mut merged = Vec::new();
            for entry in declared {
                let step = known.entry_step(path, entry);
                let slot =
                    steps.iter().position(|other| step.is_some() && *other == step).filter(|at| !slots.contains(at));
                let mut item = slot.map_or(Value::Null, |slot| items[slot].clone());
                overlay(&mut item, entry, &step.map_or_else(|| path.clone(), |step| path.join(step)), known);
                slots.extend(slot);
                merged.push(item);
            }
            // Declared entries take Git's order, in the places that they had among the others.
            slots.sort_unstable();
            let mut merged = merged.into_iter();
            slots.into_iter().zip(&mut merged).for_each(|(slot, item)| items[slot] = item);
            items.extend(merged);
        }
        _ => *base = declared.clone(),
    }
}

/// `manifest` without the nulls that the API server names in `causes`, if it names any. A custom resource's schema
/// refuses them in an apply, where it drops them in any other write.
pub fn without_refused_nulls(manifest: &Value, causes: &[String]) -> Option<Value> {
    let patterns = causes.iter().filter_map(|field| Pattern::of_cause(field));
    let mut nulls: FieldSet = patterns.flat_map(|pattern| pattern.find(manifest, &FieldSet::default())).collect();
    nulls.retain(|path| !path.is_list_entry() && path.get(manifest).is_some_and(Value::is_null));
    (!nulls.is_empty()).then(|| Surplus(nulls).removed_from(manifest))
}
