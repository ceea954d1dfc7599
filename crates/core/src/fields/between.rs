//! Comparing two manifests, where no server says which lists have keys.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Difference, FieldPath, FieldSet, Scalar, Step, diff};

/// The fields by which Kubernetes' own lists are keyed. A volume may be mounted twice, so its name comes second.
const KEYS: [&str; 5] = ["mountPath", "name", "containerPort", "port", "ip"];

/// How `before` differs from `after`, which has the part of what is desired.
pub fn between(before: &Value, after: &Value) -> Vec<Difference> {
    let mut known = FieldSet::default();
    guess_keys(before, after, &FieldPath::default(), &mut known);
    diff(after, before, &known)
}

/// The steps to the entries of both lists, if one field tells those of each apart.
pub(super) fn entry_steps(lists: [&[Value]; 2]) -> Option<[Vec<Step>; 2]> {
    let tells_apart = |key: &str, items: &[Value]| {
        let values = items.iter().filter(|item| !item[key].is_null()).map(|item| Scalar::new(&item[key]));
        values.collect::<BTreeSet<_>>().len() == items.len()
    };
    let key = KEYS.into_iter().find(|key| lists.iter().all(|items| tells_apart(key, items)))?;
    Some(
        lists.map(|items| {
            items.iter().map(|item| Step::Key([(key.to_owned(), Scalar::new(&item[key]))].into())).collect()
        }),
    )
}

fn guess_keys(before: &Value, after: &Value, path: &FieldPath, known: &mut FieldSet) {
    if before == after {
        return;
    }
    let lists = [before, after].map(|value| value.as_array().map_or(&[][..], Vec::as_slice));
    let keyed = entry_steps(lists).map(|steps| steps.concat());
    known.extend(keyed.iter().flatten().map(|step| path.join(step.clone())));
    let entries = keyed.unwrap_or_else(|| (0..lists[0].len().min(lists[1].len())).map(Step::Index).collect());
    let names = [before, after].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys());
    for step in names.cloned().map(Step::Field).chain(entries).collect::<BTreeSet<_>>() {
        let [before, after] = [before, after].map(|value| step.get(value).unwrap_or(&Value::Null));
        guess_keys(before, after, &path.join(step), known);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn entries_are_named_by_a_key_where_one_tells_them_apart() {
        let before =
            json!({"env": [{"name": "A", "value": "1"}], "args": ["a", "b"], "twice": [{"name": "x"}, {"name": "x"}]});
        let after = json!({"env": [{"name": "B"}, {"name": "A", "value": "2"}], "args": ["a", "c"], "twice": [{"name": "x"}, {"name": "y"}]});
        let paths: Vec<_> = between(&before, &after).iter().map(|found| found.path.to_string()).collect();
        assert_eq!(paths, ["args[1]", "env[name=B]", "env[name=A].value", "twice[1].name"]);
    }

    #[test]
    fn a_path_through_a_key_with_space_at_its_end_can_be_read_back() {
        let object = |value| json!({"list": [{"name": "a\n", "value": value}]});
        let path = between(&object(1), &object(2))[0].path.to_string();
        assert_eq!(path.parse::<crate::fields::Pattern>().unwrap().first(&object(1)), Some(&json!(1)));
    }
}
