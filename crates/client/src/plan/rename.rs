//! Telling a rename from a deletion and a creation that have nothing to do with each other.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use mooring_core::object::Object;
use serde_json::Value;

use super::{Action, Step};

/// The share of the smaller object's values that the other has to have.
const MIN_SIMILARITY: f64 = 0.75;
/// Every creation is compared with every deletion, so above this many pairs no rename is looked for.
const MAX_PAIRS: usize = 1_000_000;

/// A hash of each value in an object together with its path. A value that equals the object's name is left blank.
#[derive(Clone, Debug)]
pub(super) struct Shape(HashSet<u64>);

impl Shape {
    pub(super) fn of(object: &Value) -> Self {
        fn add(value: &Value, path: &str, name: &str, leaves: &mut HashSet<u64>) {
            match value {
                _ if matches!(path, "/apiVersion" | "/kind" | "/metadata/name" | "/metadata/namespace") => {}
                Value::Object(map) => {
                    map.iter().for_each(|(key, value)| add(value, &format!("{path}/{key}"), name, leaves))
                }
                Value::Array(items) => items.iter().for_each(|item| add(item, path, name, leaves)),
                leaf => {
                    let mut hasher = DefaultHasher::new();
                    (path, Some(leaf).filter(|leaf| *leaf != name)).hash(&mut hasher);
                    leaves.insert(hasher.finish());
                }
            }
        }
        let mut leaves = HashSet::new();
        add(object, "", object.name(), &mut leaves);
        Self(leaves)
    }

    fn similarity(&self, other: &Self) -> f64 {
        match self.0.len().min(other.0.len()) {
            0 => f64::from(self.0 == other.0),
            size => self.0.intersection(&other.0).count() as f64 / size as f64,
        }
    }
}

/// Sets `renamed_from` on each new object that looks like a deleted one. The most similar pairs are matched first.
pub(super) fn mark_renames(steps: &mut [Step]) {
    let (created, deleted): (Vec<_>, Vec<_>) =
        (0..steps.len()).filter(|&at| steps[at].shape.is_some()).partition(|&at| steps[at].action == Action::Create);
    if created.len() * deleted.len() > MAX_PAIRS {
        return;
    }
    let mut pairs = Vec::new();
    for &new in &created {
        pairs.extend(deleted.iter().filter_map(|&old| Some((score(&steps[new], &steps[old])?, new, old))));
    }
    pairs.sort_by(|one, other| other.0.total_cmp(&one.0));
    let mut matched = HashSet::new();
    for (_, new, old) in pairs {
        if steps[new].renamed_from.is_none() && matched.insert(old) {
            steps[new].renamed_from = Some(steps[old].object.clone());
        }
    }
}

/// How likely `new` is `old` under another name; `None` if they differ too much. Similar names break ties.
fn score(new: &Step, old: &Step) -> Option<f64> {
    if new.object.kind != old.object.kind {
        return None;
    }
    let similarity = new.shape.as_ref()?.similarity(old.shape.as_ref()?);
    (similarity >= MIN_SIMILARITY).then(|| similarity + strsim::jaro_winkler(&new.object.name, &old.object.name) / 10.0)
}
