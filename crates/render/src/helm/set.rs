//! One value as `helm --set` reads it.

use serde_json::{Value, json};

/// Helm's own limits.
const HIGHEST_INDEX: usize = 65536;
const DEEPEST: usize = 30;

/// Puts `text` at a path such as `hosts[0].name` or `labels.app\.kubernetes\.io/name`. It becomes a boolean, a whole
/// number, null, or a list if it is `{a,b}`; quotes around it keep it a string. The error quotes no value.
pub fn set_value(values: &mut Value, path: &str, text: &str) -> Result<(), String> {
    let invalid = || format!("{path} is no path for --set; write one such as hosts[0].name");
    let names = split(path, '.');
    let mut place = values;
    for (depth, part) in names.iter().enumerate() {
        let (name, mut indexes) = part.split_at(part.find('[').unwrap_or(part.len()));
        if name.is_empty() || depth >= DEEPEST {
            return Err(invalid());
        }
        if !place.is_object() {
            *place = json!({});
        }
        place = &mut place[name];
        while !indexes.is_empty() {
            let (index, rest) = indexes.strip_prefix('[').and_then(|rest| rest.split_once(']')).ok_or_else(invalid)?;
            let index = index.parse::<usize>().ok().filter(|index| *index <= HIGHEST_INDEX).ok_or_else(invalid)?;
            let mut items = if let Value::Array(items) = place.take() { items } else { Vec::new() };
            items.resize(items.len().max(index + 1), Value::Null);
            *place = items.into();
            (place, indexes) = (&mut place[index], rest);
        }
    }
    let within = |start, end| text.strip_prefix(start)?.strip_suffix(end);
    *place = match (within('"', '"').or(within('\'', '\'')), within('{', '}')) {
        (Some(quoted), _) => quoted.into(),
        (None, Some(list)) => split(list, ',').iter().map(|item| typed(item)).collect(),
        (None, None) => typed(text),
    };
    Ok(())
}

/// Splits at each `separator` that has no backslash before it.
fn split(text: &str, separator: char) -> Vec<String> {
    let (mut parts, mut part, mut rest) = (Vec::new(), String::new(), text.chars());
    while let Some(next) = rest.next() {
        match next {
            '\\' => part.extend(rest.next()),
            _ if next == separator => parts.push(std::mem::take(&mut part)),
            _ => part.push(next),
        }
    }
    parts.into_iter().chain([part]).collect()
}

fn typed(text: &str) -> Value {
    match &*text.to_ascii_lowercase() {
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        _ => text.parse::<i64>().ok().filter(|_| text == "0" || !text.starts_with('0')).map_or(text.into(), Into::into),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_and_values_are_read_as_helm_reads_them() {
        let mut values = json!({"hosts": [{"name": "a"}]});
        for (path, text) in [
            ("hosts[0].tls", "TRUE"),
            ("hosts[1].port", "80"),
            (r"labels.a\.b", "007"),
            ("list", "{a,1}"),
            ("pin", "'12'"),
        ] {
            set_value(&mut values, path, text).unwrap();
        }
        let hosts = json!([{"name": "a", "tls": true}, {"port": 80}]);
        assert_eq!(values, json!({"hosts": hosts, "labels": {"a.b": "007"}, "list": ["a", 1], "pin": "12"}));
        for path in ["a..b", "a[", "a[-1]", "a[99999]", "[0]"] {
            assert!(set_value(&mut values, path, "").is_err(), "{path}");
        }
    }
}
