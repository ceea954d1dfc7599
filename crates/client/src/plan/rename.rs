//! Telling a rename from a deletion and a creation that have nothing to do with each other.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use mooring_core::object::Object;
use serde_json::Value;

use super::{Action, Step};

/// The share of the smaller object's values that the other has to have.
const ALIKE: f64 = 0.75;
/// With more pairs than this, nobody reads which is which.
const PAIRS: usize = 1_000_000;

/// The hashes of an object's values with their paths, less its name wherever that is the value.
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

    fn likeness(&self, other: &Self) -> f64 {
        match self.0.len().min(other.0.len()) {
            0 => f64::from(self.0 == other.0),
            size => self.0.intersection(&other.0).count() as f64 / size as f64,
        }
    }
}

pub(super) fn flag(steps: &mut [Step]) {
    let (new, old): (Vec<_>, Vec<_>) =
        (0..steps.len()).filter(|&at| steps[at].shape.is_some()).partition(|&at| steps[at].action == Action::Create);
    if new.len() * old.len() > PAIRS {
        return;
    }
    let alike = |(new, old): (usize, usize)| {
        let (one, other) =
            Some((&steps[new], &steps[old])).filter(|(one, other)| one.object.kind == other.object.kind)?;
        let likeness = one.shape.as_ref()?.likeness(other.shape.as_ref()?);
        (likeness >= ALIKE)
            .then(|| (likeness + strsim::jaro_winkler(&one.object.name, &other.object.name) / 10.0, new, old))
    };
    let mut pairs: Vec<_> =
        new.iter().flat_map(|&new| old.iter().map(move |&old| (new, old))).filter_map(alike).collect();
    pairs.sort_by(|one, other| other.0.total_cmp(&one.0));
    let mut taken = HashSet::new();
    for (_, new, old) in pairs {
        if steps[new].renamed_from.is_none() && taken.insert(old) {
            steps[new].renamed_from = Some(steps[old].object.clone());
        }
    }
}
