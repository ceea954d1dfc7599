//! Writing YAML that kubectl, and any other reader, takes for the same value.

use mooring_core::text::{escape_json, needs_escape};
use serde_json::Value;

use super::is_text;

/// libyaml takes no key longer than 1024 characters without a `?` before it.
const SIMPLE_KEY_BYTES: usize = 1000;
/// The keys that say what a map is.
const FIRST: [&str; 5] = ["apiVersion", "kind", "metadata", "name", "op"];

/// `value` as one YAML document in block style.
pub fn to_yaml(value: &Value) -> String {
    let mut out = String::new();
    write(&mut out, value, 0);
    out
}

/// Writes `value` from where the line stands, and its further lines at `indent`.
pub(super) fn write(out: &mut String, value: &Value, indent: usize) {
    let pad = |out: &mut String, width: usize| out.extend(std::iter::repeat_n(' ', width));
    match value {
        Value::Object(map) if !map.is_empty() => {
            let mut entries = Vec::from_iter(map);
            entries.sort_by_key(|(key, _)| FIRST.iter().position(|first| first == key).unwrap_or(FIRST.len()));
            for (index, (key, value)) in entries.into_iter().enumerate() {
                pad(out, if index > 0 { indent } else { 0 });
                let key = inline(key);
                if key.len() > SIMPLE_KEY_BYTES {
                    out.extend(["? ", &key, "\n"]);
                    pad(out, indent);
                } else {
                    out.push_str(&key);
                }
                let is_block = value.as_object().is_some_and(|map| !map.is_empty()) || value.get(0).is_some();
                out.push_str(if is_block { ":\n" } else { ": " });
                pad(out, if is_block { indent + 2 } else { 0 });
                write(out, value, indent + 2);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                pad(out, if index > 0 { indent } else { 0 });
                out.push_str("- ");
                write(out, item, indent + 2);
            }
        }
        Value::String(text) if indent > 0 && fits_block(text) => {
            out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
            for line in text.lines() {
                pad(out, if line.is_empty() { 0 } else { indent });
                out.extend([line, "\n"]);
            }
        }
        Value::String(text) => out.extend([&inline(text), "\n"]),
        other => out.extend([&other.to_string(), "\n"]),
    }
}

fn fits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && !text.contains(|c| c != '\n' && needs_escape(c))
}

/// Bare where no reader could take it for anything but this text; else in double quotes.
pub(super) fn inline(text: &str) -> String {
    let bare = text.starts_with(|c: char| c.is_alphabetic() || c == '/')
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && text.chars().all(|c| c.is_alphanumeric() || " ./:_-=@+()".contains(c))
        && is_text(text);
    if bare { text.to_owned() } else { escape_json(&Value::from(text).to_string()) }
}
