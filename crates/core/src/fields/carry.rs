//! Carrying differences over from one version of an object to another.

use serde_json::{Value, json};

use super::between::entry_steps;
use super::{Difference, Step};

/// `manifest` with the live side of `differences`. What it lacks comes from `lean`, the live object without defaults.
pub fn accepted(manifest: &Value, differences: &[Difference], live: &Value, lean: &Value) -> Value {
    let mut accepted = manifest.clone();
    for difference @ Difference { path, .. } in in_order(differences) {
        let is_default = path.get(live).is_some() && path.get(lean).is_none();
        if !is_default || path.get(manifest).is_some() {
            carry_one(difference, if is_default { live } else { lean }, &mut accepted);
        }
    }
    accepted
}

/// Makes `into` agree with `from` in the fields of `differences`.
pub fn carry(differences: &[Difference], from: &Value, into: &mut Value) {
    in_order(differences).for_each(|difference| carry_one(difference, from, into));
}

/// A new entry finds its place only in a list that is in order.
fn in_order(differences: &[Difference]) -> impl Iterator<Item = &Difference> {
    [true, false].into_iter().flat_map(|reordered| differences.iter().filter(move |found| found.reordered == reordered))
}

fn carry_one(difference: &Difference, from: &Value, into: &mut Value) {
    let steps = &difference.path.0;
    if !difference.reordered {
        return copy(steps, Some(from), into);
    }
    let list = steps.iter().try_fold(into, |value, step| step.get_mut(value));
    let (Some(Value::Array(model)), Some(Value::Array(items))) = (difference.path.get(from), list) else { return };
    let places: Vec<_> = match entry_steps([model, items]) {
        Some([_, steps]) => steps.iter().map(|step| step.position(model)).collect(),
        None => items.iter().map(|item| model.iter().position(|other| other == item)).collect(),
    };
    let mut placed: Vec<_> = places.into_iter().zip(items.drain(..)).collect();
    placed.sort_by_key(|(place, _)| place.unwrap_or(usize::MAX));
    items.extend(placed.into_iter().map(|(_, item)| item));
}

fn size(value: &Value) -> Option<usize> {
    value.as_object().map(|map| map.len()).or(value.as_array().map(Vec::len))
}

fn copy(steps: &[Step], from: Option<&Value>, into: &mut Value) {
    let Some((step, rest)) = steps.split_first() else { return };
    // Positions mean nothing between lists of two lengths.
    if matches!(step, Step::Index(_)) && from.and_then(size) != size(into) {
        return *into = from.cloned().unwrap_or(json!([]));
    }
    let source = from.and_then(|from| step.get(from));
    match (step.get_mut(into), source) {
        (Some(inner), _) if !rest.is_empty() && size(inner).is_some() => {
            copy(rest, source, inner);
            if source.is_none() && size(inner) == Some(0) {
                remove(step, into);
            }
        }
        (_, None) => remove(step, into),
        (present, Some(source)) => {
            let mut new = source.clone();
            if !rest.is_empty() && matches!(step, Step::Field(_)) {
                new = if source.is_array() { json!([]) } else { json!({}) };
                copy(rest, Some(source), &mut new);
            }
            match present {
                Some(inner) => *inner = new,
                None => insert(step, from, into, new),
            }
        }
    }
}

fn remove(step: &Step, from: &mut Value) {
    super::FieldPath(vec![step.clone()]).remove(from);
}

/// A list entry goes behind the nearest one that is before it in `from`.
fn insert(step: &Step, from: Option<&Value>, into: &mut Value, new: Value) {
    match (step, from, into) {
        (Step::Field(name), _, Value::Object(map)) => drop(map.insert(name.clone(), new)),
        (_, Some(Value::Array(model)), Value::Array(items)) => {
            let like = |other: &Value| match step {
                Step::Key(key) => Step::Key(
                    (key.keys().filter(|name| !other[name].is_null()))
                        .map(|name| (name.clone(), super::Scalar::new(&other[name])))
                        .collect(),
                ),
                _ => Step::Member(super::Scalar::new(other)),
            };
            let mut earlier = model[..step.position(model).unwrap_or(0)].iter().rev();
            items.insert(earlier.find_map(|other| like(other).position(items)).map_or(0, |place| place + 1), new);
        }
        _ => {}
    }
}

/// The strategic merge patch that makes the desired side of `differences` true, going by their keys.
pub fn merge_patch(differences: &[Difference], desired: &Value) -> Value {
    fn put(steps: &[Step], desired: Option<&Value>, patch: &mut Value) {
        match steps.split_first() {
            Some((step @ Step::Field(name), rest)) if patch.is_null() || patch.is_object() => {
                put(rest, desired.and_then(|desired| step.get(desired)), &mut patch[name]);
            }
            Some((step @ Step::Key(key), rest)) => {
                let mut items = patch.as_array().cloned().unwrap_or_default();
                let place = step.position(&items).unwrap_or_else(|| {
                    items.push(key.iter().map(|(name, value)| (name.clone(), value.to_value())).collect());
                    items.len() - 1
                });
                match desired.and_then(|desired| step.get(desired)) {
                    None => items[place]["$patch"] = "delete".into(),
                    entry => put(rest, entry, &mut items[place]),
                }
                *patch = items.into();
            }
            _ => *patch = desired.cloned().unwrap_or_default(),
        }
    }
    let mut patch = json!({});
    differences.iter().for_each(|difference| put(&difference.path.0, Some(desired), &mut patch));
    patch
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fields::between;

    fn random(rng: &mut fastrand::Rng, depth: u8) -> Value {
        let mut names = vec!["a", "b", "c", "d"];
        rng.shuffle(&mut names);
        names.truncate(rng.usize(1..4));
        match if depth == 0 { 0 } else { rng.u8(..4) } {
            0 => rng.u8(..3).into(),
            1 => names.into_iter().map(|name| (name, random(rng, depth - 1))).collect(),
            2 => names.into_iter().map(|name| json!({"name": name, "value": random(rng, depth - 1)})).collect(),
            _ => names.into_iter().map(|_| random(rng, 0)).collect(),
        }
    }

    #[test]
    fn carrying_all_differences_gives_the_other_value_also_the_second_time() {
        for seed in 0..5000 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let [before, after] = [(); 2].map(|()| json!({"spec": random(rng, 3)}));
            let (differences, mut value) = (between(&before, &after), before.clone());
            for _ in 0..2 {
                carry(&differences, &after, &mut value);
                assert_eq!(value, after, "from {before}");
            }
        }
    }

    #[test]
    fn a_merge_patch_names_entries_by_their_keys() {
        let before =
            json!({"labels": {"a": "1"}, "containers": [{"name": "app", "image": "1", "tty": true}, {"name": "old"}]});
        let after = json!({"labels": {}, "containers": [{"name": "app", "image": "2", "tty": true}]});
        let containers = json!([{"name": "app", "image": "2"}, {"name": "old", "$patch": "delete"}]);
        assert_eq!(
            merge_patch(&between(&before, &after), &after),
            json!({"labels": {"a": null}, "containers": containers})
        );
    }
}
