//! Finding the same entry in two versions of a list that has no keys.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde_json::Value;

use super::{FieldPath, Step};

/// Two lists with more pairs of entries than this are paired by position.
const PAIRS: usize = 100_000;

/// Leads from the paths of one version of an object to those of another.
pub(crate) struct Pairing<'a> {
    from: &'a Value,
    to: &'a Value,
    lists: RefCell<BTreeMap<FieldPath, Vec<Option<usize>>>>,
}

impl<'a> Pairing<'a> {
    /// A null in either version says nothing of an entry's identity.
    pub(crate) fn new(from: &'a Value, to: &'a Value) -> Self {
        Self { from, to, lists: RefCell::default() }
    }

    /// The same field in the other version. `None` if that lacks a list entry on the way to it.
    pub(crate) fn follow(&self, path: &FieldPath) -> Option<FieldPath> {
        let mut found = FieldPath::default();
        for (depth, step) in path.0.iter().enumerate() {
            let step = match step {
                // An entry that is meant as a whole has nothing left to be recognised by.
                Step::Index(index) if depth + 1 < path.0.len() => {
                    let list = path.prefix(depth);
                    let (from, to) = (list.get(self.from)?.as_array()?, found.get(self.to)?.as_array()?);
                    Step::Index((*self.lists.borrow_mut().entry(list).or_insert_with(|| pair(from, to)).get(*index)?)?)
                }
                other => other.clone(),
            };
            found.0.push(step);
        }
        Some(found)
    }
}

/// For each entry of `from`, its place in `to`: by name, else by what they have in common, else by position.
fn pair(from: &[Value], to: &[Value]) -> Vec<Option<usize>> {
    if from.len() * to.len() > PAIRS {
        return (0..from.len()).map(|index| (index < to.len()).then_some(index)).collect();
    }
    let mut candidates = Vec::new();
    for (index, one) in from.iter().enumerate() {
        for (place, other) in to.iter().enumerate() {
            let same_name = one["name"].as_str().zip(other["name"].as_str()).map(|(one, other)| one == other);
            let common = common_values(one, other);
            if same_name != Some(false) && (common > 0 || index == place) {
                candidates.push((std::cmp::Reverse((same_name, common)), index.abs_diff(place), index, place));
            }
        }
    }
    candidates.sort_unstable();
    let mut places = vec![None; from.len()];
    let mut is_taken = vec![false; to.len()];
    for (_, _, index, place) in candidates {
        if places[index].is_none() && !is_taken[place] {
            places[index] = Some(place);
            is_taken[place] = true;
        }
    }
    places
}

fn common_values(one: &Value, other: &Value) -> usize {
    match (one, other) {
        (Value::Object(map), _) => map.iter().map(|(name, value)| common_values(value, &other[name])).sum(),
        (Value::Array(one), Value::Array(other)) => one.iter().zip(other).map(|(a, b)| common_values(a, b)).sum(),
        _ => usize::from(!one.is_null() && one == other),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn places(from: Value, to: Value) -> Vec<Option<usize>> {
        pair(from.as_array().unwrap(), to.as_array().unwrap())
    }

    #[test]
    fn entries_are_paired_by_name_then_by_content_then_by_position() {
        assert_eq!(places(json!([{"name": "new"}, {"name": "a"}]), json!([{"name": "a"}])), [None, Some(0)]);
        let route = |subset| json!({"to": {"host": "shop", "subset": subset}, "weight": null});
        let found = places(json!([route("new"), route("b"), route("a")]), json!([route("a"), route("b")]));
        assert_eq!(found, [None, Some(1), Some(0)]);
        assert_eq!(places(json!([{"a": 1}, {"a": 2}]), json!([{"a": 3}])), [Some(0), None]);
    }
}
