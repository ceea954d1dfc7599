//! Keeping what a controller has added inside an atomic list or map, which the API server replaces as a whole.

use serde_json::Value;

use super::access::{is_guarded, later_name_overrides};
use super::spelling::{is_placeholder, is_respelled, is_zero};
use crate::fields::{FieldPath, Step};
use crate::id::GroupKind;

/// With more entries than this in an atomic list, a commit pairs them only by position.
const PAIRED_ENTRIES: usize = 1000;

/// The rules for one object.
pub(super) struct Additions<'a> {
    pub(super) kind: &'a GroupKind,
    /// The manifest that was applied.
    pub(super) manifest: &'a Value,
    /// True if the API server stores values as they are spelled, as it does for a custom resource.
    pub(super) keeps_spelling: bool,
}

impl Additions<'_> {
    /// `next` with all that `live` adds to `applied`, in which a null stands for any value. `None` if `live` does more
    /// than add to it.
    pub(super) fn carry(&self, path: &FieldPath, applied: &Value, live: &Value, next: &Value) -> Option<Value> {
        self.extends(path, applied, live).then(|| self.merge(path, applied, live, next))
    }

    fn extends(&self, path: &FieldPath, applied: &Value, live: &Value) -> bool {
        if applied == live {
            return true;
        }
        let is_open = !is_guarded(self.kind, self.manifest, path);
        match (applied, live) {
            _ if is_open && is_placeholder(path, applied) => true,
            (Value::Object(applied), Value::Object(live)) if is_open => {
                let field = |name: &String| path.join(Step::Field(name.clone()));
                let is_kept = |(name, value): (&String, &Value)| match live.get(name) {
                    Some(live) => self.extends(&field(name), value, live),
                    None => value.is_null() || is_zero(value),
                };
                let is_harmless =
                    |name| applied.contains_key(name) || !is_guarded(self.kind, self.manifest, &field(name));
                applied.iter().all(is_kept) && live.keys().all(is_harmless)
            }
            (Value::Array(applied), Value::Array(live)) if is_open => self.places(path, applied, live).is_some(),
            _ => is_respelled(applied, live),
        }
    }

    /// Where in `live` each entry of `applied` is, if all are there in their order.
    fn places(&self, path: &FieldPath, applied: &[Value], live: &[Value]) -> Option<Vec<usize>> {
        let named = |entries: &[Value], name: &Value| entries.iter().filter(|entry| entry["name"] == *name).count();
        if later_name_overrides(path) && applied.iter().any(|it| named(live, &it["name"]) > named(applied, &it["name"]))
        {
            return None;
        }
        let mut rest = live.iter().enumerate();
        let place = |(index, entry): (usize, &Value)| {
            let path = path.join(Step::Index(index));
            rest.find(|(_, live)| self.extends(&path, entry, live)).map(|(place, _)| place)
        };
        applied.iter().enumerate().map(place).collect()
    }

    fn merge(&self, path: &FieldPath, applied: &Value, live: &Value, next: &Value) -> Value {
        match (applied, live, next) {
            _ if is_placeholder(path, applied) && applied == next => live.clone(),
            // What was looked up for one name is not true of another.
            (Value::Object(before), Value::Object(live), Value::Object(after)) if !is_renamed(applied, next) => {
                let mut merged = after.clone();
                for (name, value) in after {
                    match (before.get(name), live.get(name)) {
                        (Some(before), Some(live)) => {
                            merged[name] = self.merge(&path.join(Step::Field(name.clone())), before, live, value);
                        }
                        (Some(before), None) if before == value && self.keeps_spelling => drop(merged.remove(name)),
                        _ => {}
                    }
                }
                let added = live.iter().filter(|(name, _)| !before.contains_key(*name) && !after.contains_key(*name));
                merged.extend(added.map(|(name, value)| (name.clone(), value.clone())));
                merged.into()
            }
            (Value::Array(before), Value::Array(live), Value::Array(after)) => {
                self.merge_lists(path, before, live, after).into()
            }
            _ if applied == next && self.keeps_spelling => live.clone(),
            _ => next.clone(),
        }
    }

    fn merge_lists(&self, path: &FieldPath, applied: &[Value], live: &[Value], next: &[Value]) -> Vec<Value> {
        let Some(places) = self.places(path, applied, live) else { return next.to_vec() };
        let is_same = |before: &Value, after: &Value| {
            before["name"].is_string() && before["name"] == after["name"] || self.extends(path, before, after)
        };
        let searches = applied.len().max(live.len()).max(next.len()) <= PAIRED_ENTRIES;
        // For each entry of `next`: its value, and its place in `live` if it was applied before.
        let mut merged = Vec::new();
        let mut is_taken = vec![false; applied.len()];
        for (index, entry) in next.iter().enumerate() {
            let anywhere = 0..if searches { applied.len() } else { 0 };
            let mut candidates = [index].into_iter().chain(anywhere).filter(|at| *at < applied.len());
            match candidates.find(|at| !is_taken[*at] && is_same(&applied[*at], entry)) {
                Some(at) => {
                    is_taken[at] = true;
                    let path = path.join(Step::Index(at));
                    merged.push((self.merge(&path, &applied[at], &live[places[at]], entry), Some(places[at])));
                }
                None => merged.push((entry.clone(), None)),
            }
        }
        let new: Vec<_> = merged.iter().filter(|(_, place)| searches && place.is_none()).map(|(it, _)| it).collect();
        let is_added =
            |place: &usize| places.binary_search(place).is_err() && !new.iter().any(|it| is_same(it, &live[*place]));
        let mut added = Vec::from_iter((0..live.len()).filter(is_added)).into_iter().peekable();
        // An added entry stays in front of the declared one that it was in front of.
        let mut list = Vec::new();
        for (entry, place) in merged {
            let place = place.or(places.first().copied()).unwrap_or_default();
            list.extend(std::iter::from_fn(|| added.next_if(|at| *at < place)).map(|at| live[at].clone()));
            list.push(entry);
        }
        list.extend(added.map(|at| live[at].clone()));
        list
    }
}

fn is_renamed(applied: &Value, next: &Value) -> bool {
    !applied["name"].is_null() && applied["name"] != next["name"]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn carry(applied: Value, live: Value, next: Value) -> Option<Value> {
        let (kind, manifest) = (GroupKind::parse("Kite.example.com"), json!({"spec": applied}));
        let additions = Additions { kind: &kind, manifest: &manifest, keeps_spelling: true };
        additions.carry(&FieldPath::of(&["spec"]), &applied, &live, &next)
    }

    #[test]
    fn with_the_same_manifest_an_extended_value_stays_as_it_is() {
        for (applied, live) in [
            (json!({"app": "shop"}), json!({"app": "shop", "hash": "a"})),
            (json!(["a", "b"]), json!(["x", "a", "y", "b", "z"])),
            (json!([{"ref": "a", "on": false, "every": "1h"}]), json!([{"ref": "a", "id": 1, "every": "1h0m0s"}])),
            (json!([{"id": ""}]), json!([{"id": "filled"}])),
        ] {
            assert_eq!(carry(applied.clone(), live.clone(), applied), Some(live));
        }
    }

    #[test]
    fn a_change_a_removal_a_new_order_or_an_override_is_no_addition() {
        let container = |more: Value| json!({"containers": [more]});
        for (applied, live) in [
            (json!({"app": "shop"}), json!({"app": "other", "hash": "a"})),
            (json!(["a", "b"]), json!(["a", "c"])),
            (json!(["a", "b"]), json!(["b", "a"])),
            (json!([{"selfSigned": {}}]), json!([{"ca": {}}])),
            (container(json!({"args": ["a"]})), container(json!({"args": ["a", "b"]}))),
            (container(json!({"name": "a"})), container(json!({"name": "a", "command": ["sh"]}))),
            (json!({"env": [{"name": "A"}]}), json!({"env": [{"name": "A"}, {"name": "A", "value": "x"}]})),
        ] {
            assert_eq!(carry(applied.clone(), live, applied.clone()), None, "{applied}");
        }
    }

    #[test]
    fn a_commit_keeps_the_additions_and_removes_what_left_git() {
        let list = carry(json!(["a", "b"]), json!(["x", "a", "b", "z"]), json!(["new", "b", "c"]));
        assert_eq!(list, Some(json!(["x", "new", "b", "c", "z"])));
        let map = carry(json!({"a": 1, "b": 1}), json!({"a": 1, "b": 1, "hash": 1}), json!({"a": 2}));
        assert_eq!(map, Some(json!({"a": 2, "hash": 1})));
        assert_eq!(carry(json!(["a"]), json!(["a", "x"]), json!(["x", "a"])), Some(json!(["x", "a"])));
    }

    #[test]
    fn what_was_added_to_an_entry_follows_its_identity() {
        let live = json!([{"ref": "east", "id": 1}, {"name": "a", "size": 1, "id": 2}]);
        let applied = json!([{"ref": "east"}, {"name": "a", "size": 1}]);
        let next = json!([{"name": "a", "size": 2}, {"ref": "west"}]);
        assert_eq!(carry(applied, live, next), Some(json!([{"name": "a", "size": 2, "id": 2}, {"ref": "west"}])));
    }
}
