//! The fields that differ between two renders of the same input, such as random passwords.

use serde_json::Value;

use crate::fields::{FieldPath, Scalar, Step};

/// Where the two differ.
pub(crate) fn fields(first: &Value, second: &Value) -> Vec<FieldPath> {
    let mut found = Vec::new();
    compare(first, second, &FieldPath::default(), &mut found);
    found
}

fn compare(first: &Value, second: &Value, path: &FieldPath, found: &mut Vec<FieldPath>) {
    match (first, second) {
        _ if first == second => {}
        (Value::Object(fields), Value::Object(_)) => {
            for (name, value) in fields {
                compare(value, &second[name], &path.join(Step::Field(name.clone())), found);
            }
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            for (index, (item, other)) in items.iter().zip(others).enumerate().filter(|(_, (a, b))| a != b) {
                // By name where that works, since others may add entries to the live list.
                let name = &item["name"];
                let is_key = name.is_string()
                    && *name == other["name"]
                    && items.iter().filter(|item| item["name"] == *name).count() == 1;
                let step = if is_key {
                    Step::Key([("name".to_owned(), Scalar::new(name))].into())
                } else {
                    Step::Index(index)
                };
                compare(item, other, &path.join(step), found);
            }
        }
        _ => found.push(path.clone()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn only_what_differs_is_generated() {
        let render = |random| json!({"env": [{"name": "A", "value": "a"}, {"name": "B", "value": random}], "args": ["x", random]});
        let found = super::fields(&render("1"), &render("2"));
        assert_eq!(Vec::from_iter(found.iter().map(ToString::to_string)), ["args[1]", "env[name=B].value"]);
    }
}
