//! Tanka's native functions, but for the two that run a program.

use regex::Regex;
use serde::Serialize;
use serde_json::Value;

use super::{go_yaml, tanka};
use crate::file;

/// The name and the parameters of each.
pub(super) const SIGNATURES: [(&str, &str); 10] = [
    ("parseJson", "json"),
    ("parseYaml", "yaml"),
    ("manifestJsonFromJson", "json indent"),
    ("manifestYamlFromJson", "json"),
    ("escapeStringRegex", "str"),
    ("regexMatch", "regex string"),
    ("regexSubst", "regex src repl"),
    ("sha256", "str"),
    ("helmTemplate", "name chart opts"),
    ("kustomizeBuild", "path opts"),
];

/// The result, unless the function is not one of these.
pub(super) fn call(function: &str, arguments: &[Value]) -> Option<Result<Value, String>> {
    let text = |index: usize| {
        arguments.get(index).and_then(Value::as_str).ok_or_else(|| format!("argument {} must be a string", index + 1))
    };
    let json = || serde_json::from_str::<Value>(text(0)?).map_err(|error| error.to_string());
    let regex = || Regex::new(text(0)?).map_err(|error| error.to_string());
    Some(match function {
        "parseJson" => json(),
        "parseYaml" => text(0).and_then(|text| {
            file::documents(text.as_bytes()).map(Value::from).map_err(|error| format!("line {}: {}", error.0, error.1))
        }),
        "manifestJsonFromJson" => json().and_then(|value| indented(&value, arguments.get(1))),
        "manifestYamlFromJson" => json().map(|value| go_yaml::write(&value).into()),
        "escapeStringRegex" => text(0).map(|text| {
            let escaped =
                text.chars().flat_map(|c| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]));
            String::from_iter(escaped).into()
        }),
        "regexMatch" => regex().and_then(|regex| Ok(regex.is_match(text(1)?).into())),
        "regexSubst" => regex().and_then(|regex| Ok(regex.replace_all(text(1)?, text(2)?).into())),
        "sha256" => text(0).map(|text| tanka::sha256(text).into()),
        _ => return None,
    })
}

fn indented(value: &Value, width: Option<&Value>) -> Result<Value, String> {
    let indent = " "
        .repeat(width.and_then(Value::as_u64).filter(|width| *width < 100).ok_or("the indent must be a small number")?
            as usize);
    let (mut out, format) = (Vec::new(), serde_json::ser::PrettyFormatter::with_indent(indent.as_bytes()));
    value
        .serialize(&mut serde_json::Serializer::with_formatter(&mut out, format))
        .map_err(|error| error.to_string())?;
    Ok(format!("{}\n", String::from_utf8_lossy(&out)).into())
}
