//! Comparing two versions of an object, field by field.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use serde_json::Value;

use super::{FieldPath, FieldSet, Step};
use crate::marks::OWN_MARKS;

/// A field that differs. Its values are not masked.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    /// The field.
    pub path: FieldPath,
    /// Its value by Git, if it should be there.
    pub desired: Option<Value>,
    /// Its value in the cluster, if it is there.
    pub live: Option<Value>,
    /// Whether only the order of a list differs. The values are then the entries' keys.
    pub reordered: bool,
    /// The tool that set the live value.
    pub manager: Option<String>,
    /// That tool's latest write.
    pub time: Option<Timestamp>,
}

impl Difference {
    /// Whether this is about one of Mooring's marks.
    pub fn is_mark(&self) -> bool {
        OWN_MARKS.into_iter().any(|(map, name)| self.path == FieldPath::of(&["metadata", map, name]))
    }
}

/// The differences between two stored forms of an object. `known` shows which lists have keys.
pub(crate) fn diff(desired: &Value, live: &Value, known: &FieldSet) -> Vec<Difference> {
    let mut walk = Walk { known, found: Vec::new() };
    walk.compare(&FieldPath::default(), Some(desired), Some(live));
    walk.found
}

struct Walk<'a> {
    known: &'a FieldSet,
    found: Vec<Difference>,
}

impl Walk<'_> {
    fn compare(&mut self, path: &FieldPath, desired: Option<&Value>, live: Option<&Value>) {
        if desired == live || is_bookkeeping(path) {
            return;
        }
        let is_filled_map = |value: &Value| value.as_object().is_some_and(|map| !map.is_empty());
        match (desired, live) {
            (Some(Value::Object(_)), Some(Value::Object(_))) => self.maps(path, desired, live),
            // A whole list entry reads better as one difference; a map's keys as one each.
            (Some(map), None) | (None, Some(map)) if is_filled_map(map) && !path.is_list_entry() => {
                self.maps(path, desired, live);
            }
            (Some(Value::Array(desired)), Some(Value::Array(live))) => {
                if !self.keyed_lists(path, desired, live) {
                    self.plain_lists(path, desired, live);
                }
            }
            (Some(Value::Array(items)), None) if !items.is_empty() && self.keyed_lists(path, items, &[]) => {}
            (None, Some(Value::Array(items))) if !items.is_empty() && self.keyed_lists(path, &[], items) => {}
            _ => self.record(path, desired.cloned(), live.cloned(), false),
        }
    }

    fn record(&mut self, path: &FieldPath, desired: Option<Value>, live: Option<Value>, reordered: bool) {
        self.found.push(Difference { path: path.clone(), desired, live, reordered, manager: None, time: None });
    }

    fn maps(&mut self, path: &FieldPath, desired: Option<&Value>, live: Option<&Value>) {
        let names = [desired, live].into_iter().flatten().filter_map(Value::as_object).flat_map(|map| map.keys());
        for name in names.collect::<BTreeSet<_>>() {
            let (desired, live) = (desired.and_then(|map| map.get(name)), live.and_then(|map| map.get(name)));
            if desired != live {
                self.compare(&path.join(Step::Field(name.clone())), desired, live);
            }
        }
    }

    /// Compares entries by their key, unless there are no keys or one occurs twice.
    fn keyed_lists(&mut self, path: &FieldPath, desired: &[Value], live: &[Value]) -> bool {
        let steps =
            |items: &[Value]| items.iter().map(|item| self.known.entry_step(path, item)).collect::<Option<Vec<_>>>();
        let (Some(desired_steps), Some(live_steps)) = (steps(desired), steps(live)) else { return false };
        let desired: BTreeMap<_, _> = desired_steps.iter().zip(desired).collect();
        let live: BTreeMap<_, _> = live_steps.iter().zip(live).collect();
        if desired.len() != desired_steps.len() || live.len() != live_steps.len() {
            return false;
        }
        for step in desired_steps.iter().chain(live_steps.iter().filter(|step| !desired.contains_key(step))) {
            self.compare(&path.join(step.clone()), desired.get(step).copied(), live.get(step).copied());
        }
        let order = |steps: &[Step]| -> Vec<String> {
            let shared = steps.iter().filter(|step| desired.contains_key(step) && live.contains_key(step));
            shared.map(|step| FieldPath(vec![step.clone()]).to_string()).collect()
        };
        let (desired_order, live_order) = (order(&desired_steps), order(&live_steps));
        if desired_order != live_order {
            self.record(path, Some(desired_order.join(" ").into()), Some(live_order.join(" ").into()), true);
        }
        true
    }

    /// Compares by position, less an equal end, so that one inserted entry is one difference.
    fn plain_lists(&mut self, path: &FieldPath, desired: &[Value], live: &[Value]) {
        let equal_end = desired.iter().rev().zip(live.iter().rev()).take_while(|(a, b)| a == b).count();
        let (desired, live) = (&desired[..desired.len() - equal_end], &live[..live.len() - equal_end]);
        for index in 0..desired.len().max(live.len()) {
            self.compare(&path.join(Step::Index(index)), desired.get(index), live.get(index));
        }
    }
}

/// What the server keeps for itself, and changes in a dry run.
fn is_bookkeeping(path: &FieldPath) -> bool {
    match &path.0[..] {
        [Step::Field(top)] => top == "status",
        [Step::Field(top), Step::Field(name)] if top == "metadata" => {
            matches!(name.as_str(), "generation" | "managedFields" | "resourceVersion")
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lines(desired: Value, live: Value) -> Vec<String> {
        let known = FieldSet::from_v1(&json!({"f:env": {r#"k:{"name":"A"}"#: {}}}));
        let show = |value: &Option<Value>| value.as_ref().map_or("-".to_owned(), Value::to_string);
        diff(&desired, &live, &known)
            .iter()
            .map(|d| format!("{} {} {}", d.path, show(&d.desired), show(&d.live)))
            .collect()
    }

    #[test]
    fn list_entries_are_named_by_their_key() {
        let desired = json!({"env": [{"name": "A", "value": "1"}]});
        let live = json!({"env": [{"name": "B"}, {"name": "A", "value": "2"}]});
        assert_eq!(lines(desired, live), [r#"env[name=A].value "1" "2""#, r#"env[name=B] - {"name":"B"}"#]);
    }

    #[test]
    fn a_changed_order_is_a_difference() {
        let (a, b) = (json!({"name": "A"}), json!({"name": "B"}));
        let found = lines(json!({"env": [a, b]}), json!({"env": [b, a]}));
        assert_eq!(found, [r#"env "[name=A] [name=B]" "[name=B] [name=A]""#]);
    }

    #[test]
    fn a_repeated_key_hides_nothing() {
        let found =
            lines(json!({"env": [{"name": "A"}]}), json!({"env": [{"name": "A"}, {"name": "A", "value": "x"}]}));
        assert_eq!(found, [r#"env[1] - {"name":"A","value":"x"}"#]);
    }

    #[test]
    fn one_entry_inserted_into_a_plain_list_is_one_difference() {
        assert_eq!(lines(json!({"args": ["a", "c"]}), json!({"args": ["a", "b", "c"]})), [r#"args[1] - "b""#]);
    }

    #[test]
    fn status_and_bookkeeping_do_not_count() {
        let live = json!({"status": {"a": 1}, "metadata": {"generation": 2, "labels": {"a": "b"}}});
        assert_eq!(lines(json!({"metadata": {}}), live), [r#"metadata.labels.a - "b""#]);
    }
}
