//! YAML laid out as Tanka's `manifestYamlFromJson` does it. The text ends up in ConfigMaps and their checksums, so
//! another layout would restart Pods on the way from Tanka to Mooring.

use std::sync::LazyLock;

use mooring_core::text::{escape_json, needs_escape};
use regex::Regex;
use serde_json::Value;

use crate::yaml;

const INDENT: usize = 4;

pub(super) fn write(value: &Value) -> String {
    let mut out = String::new();
    node(&mut out, value, 0, INDENT);
    out
}

/// Writes `value` from where the line stands. Its entries go at `indent`, and the lines of a text at `text_indent`.
fn node(out: &mut String, value: &Value, indent: usize, text_indent: usize) {
    let pad = |out: &mut String, width: usize| out.extend(std::iter::repeat_n(' ', width));
    match value {
        Value::Object(map) if !map.is_empty() => {
            let mut entries: Vec<_> = map.iter().collect();
            entries.sort_by_cached_key(|(key, _)| natural(key));
            for (index, (key, value)) in entries.into_iter().enumerate() {
                let deeper = (indent / INDENT + 1) * INDENT;
                let is_block = value.as_object().is_some_and(|map| !map.is_empty()) || value.get(0).is_some();
                pad(out, if index > 0 { indent } else { 0 });
                out.extend([inline(key).as_str(), if is_block { ":\n" } else { ": " }]);
                pad(out, if is_block { deeper } else { 0 });
                node(out, value, deeper, deeper);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                pad(out, if index > 0 { indent } else { 0 });
                out.push_str("- ");
                node(out, item, indent + 2, indent + 2);
            }
        }
        Value::String(text) if text.contains('\n') && fits_block(text) => {
            let chomp = if text.ends_with("\n\n") {
                "+"
            } else if text.ends_with('\n') {
                ""
            } else {
                "-"
            };
            out.extend(["|", chomp, "\n"]);
            for line in text.lines() {
                pad(out, if line.is_empty() { 0 } else { text_indent });
                out.extend([line, "\n"]);
            }
        }
        Value::String(text) => out.extend([&inline(text), "\n"]),
        Value::Number(number) => out.extend([&yaml::go_float(number.as_f64().unwrap_or_default()), "\n"]),
        other => out.extend([&other.to_string(), "\n"]),
    }
}

/// Where the indentation would have to be stated, quotes are used instead.
fn fits_block(text: &str) -> bool {
    !text.contains(" \n")
        && !text.ends_with(' ')
        && !text.starts_with([' ', '\n'])
        && !text.contains(|c| c != '\n' && c != '\t' && needs_escape(c))
}

fn inline(text: &str) -> String {
    #[allow(clippy::unwrap_used, reason = "the pattern is fixed")]
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^([-+]?\d[\d_]*(:[0-5]?\d)+(\.[\d_]*)?|\d{4}-\d\d?-\d\d?([Tt ]\d\d?:\d\d?:\d\d?.*)?)$").unwrap()
    });
    let is_marked = text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || ["- ", "? ", "---", "..."].iter().any(|start| format!("{text} ").starts_with(start))
        || text.contains(": ")
        || text.contains(" #")
        || text.ends_with([':', ' ']);
    if !yaml::is_text(text) || TIME.is_match(text) || text.contains(needs_escape) {
        escape_json(&Value::from(text).to_string())
    } else if is_marked {
        format!("'{}'", text.replace('\'', "''"))
    } else {
        text.to_owned()
    }
}

/// Other characters come before digits, which count as numbers, and those before letters.
fn natural(key: &str) -> Vec<(u8, u64)> {
    let mut parts: Vec<(u8, u64)> = Vec::new();
    for c in key.chars() {
        match (c.to_digit(10), parts.last_mut()) {
            (Some(digit), Some((1, number))) => *number = number.saturating_mul(10).saturating_add(digit.into()),
            (Some(digit), _) => parts.push((1, digit.into())),
            (None, _) => parts.push((if c.is_alphabetic() { 2 } else { 0 }, c.into())),
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn the_layout_is_tankas_and_reads_back_the_same() {
        let value =
            json!({"a10": [{"b": {"c": 1048576}, "d": "x\ny\n"}], "a9": "on", "a_": "*.log", "aB": [], "e": " x\ny"});
        let text = super::write(&value);
        let expected = "a_: '*.log'\na9: \"on\"\na10:\n    - b:\n        c: 1.048576e+06\n      d: |\n        x\n        y\naB: []\ne: \" x\\ny\"\n";
        assert_eq!(text, expected);
        assert_eq!(crate::file::documents(text.as_bytes()).unwrap(), [value]);
    }
}
