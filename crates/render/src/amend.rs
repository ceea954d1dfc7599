//! Writing a change into the file that an object or a kustomization is in.

use std::ops::Range;

use mooring_core::fields::{between, carry};
use mooring_core::manifest::Manifest;
use mooring_core::object::Object;
use serde_json::Value;

use crate::error::AtLine;
use crate::{file, sops, vars, yaml};

/// The bytes of a file whose object `manifest` has been changed as `before` was to give `after`.
pub fn amend_object(bytes: &[u8], manifest: &Manifest, before: &Value, after: &Value) -> Result<Vec<u8>, String> {
    let (differences, after) = (between(before, after), literal(after));
    let is_it = |object: &Value| {
        let fits = |written: &str, real: &str| written == real || written.contains("vars.");
        object["kind"] == *manifest.id.kind.kind
            && fits(object.name(), &manifest.id.name)
            && (fits(object.namespace(), &manifest.id.namespace)
                || object.namespace().is_empty()
                || manifest.id.namespace.is_empty())
    };
    amend(bytes, manifest.origin.line, |document| {
        let object = match is_it(document) {
            true => Some(document),
            false => document
                .get_mut("items")
                .and_then(Value::as_array_mut)
                .and_then(|items| items.iter_mut().find(|item| is_it(item))),
        };
        let object = object.ok_or("the object is not written out there")?;
        let used = vars::references(object);
        carry(&differences, &after, object);
        let kept = vars::references(object);
        let count = |all: &[String], one| all.iter().filter(|other| *other == one).count();
        match used.iter().find(|one| !one.starts_with("$$") && count(&kept, *one) < count(&used, *one)) {
            Some(lost) => Err(format!("the value comes from {lost}; change that variable")),
            None => Ok(()),
        }
    })
}

/// `value` as a file has to say it, so that none of its text is taken for a variable.
pub fn literal(value: &Value) -> Value {
    match value {
        Value::Object(map) => map.iter().map(|(name, value)| (name, literal(value))).collect(),
        Value::Array(items) => items.iter().map(literal).collect(),
        Value::String(text) => vars::escape(text).into(),
        other => other.clone(),
    }
}

/// The bytes of a file after `change` to its document at `line`, or else its first. All else stays, its encoding too.
pub fn amend(
    bytes: &[u8],
    line: u32,
    change: impl FnOnce(&mut Value) -> Result<(), String>,
) -> Result<Vec<u8>, String> {
    let mut text = file::text(bytes).map_err(AtLine::describe)?.into_owned();
    if sops::is_encrypted(&text) {
        return Err("the file is encrypted; edit it with sops".to_owned());
    }
    let offset = text.split_inclusive('\n').take(line.saturating_sub(1) as usize).map(str::len).sum();
    let mut later = documents(&text).into_iter().filter(|span| span.end > offset);
    let read = |span: Range<usize>| Some((file::documents(text[span.clone()].as_bytes()).ok()?.pop()?, span));
    let (mut document, span) = later.find_map(read).ok_or("the file has no document there")?;
    change(&mut document)?;
    let edited =
        yaml::edit(&text[span.clone()], &document).ok_or("its YAML cannot be changed safely; edit it by hand")?;
    text.replace_range(span, &edited);
    Ok(encode_like(bytes, text))
}

/// The bytes of a file with one more document.
pub fn append_object(bytes: &[u8], object: &Value) -> Result<Vec<u8>, String> {
    let text = file::text(bytes).map_err(AtLine::describe)?;
    let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    let more = format!("{gap}---\n{}", yaml::to_yaml(object));
    Ok(encode_like(bytes, format!("{text}{}", more.replace('\n', if text.contains("\r\n") { "\r\n" } else { "\n" }))))
}

fn documents(text: &str) -> Vec<Range<usize>> {
    let (mut json, mut spans, mut start) =
        (serde_json::Deserializer::from_str(text).into_iter::<Value>(), Vec::new(), 0);
    while let Some(Ok(Value::Object(_))) = json.next() {
        spans.push(std::mem::replace(&mut start, json.byte_offset())..start);
    }
    if text[start..].trim().is_empty() {
        return spans;
    }
    let (mut spans, mut start, mut end) = (Vec::new(), 0, 0);
    for line in text.split_inclusive('\n') {
        if line.starts_with("---") {
            spans.push(std::mem::replace(&mut start, end + line.len())..end);
        }
        end += line.len();
    }
    spans.into_iter().chain(std::iter::once(start..end)).collect()
}

fn encode_like(original: &[u8], text: String) -> Vec<u8> {
    let text = if original.contains(&b'\r') && !original.contains(&b'\n') { text.replace('\n', "\r") } else { text };
    let wide = || ['\u{feff}' as u16].into_iter().chain(text.encode_utf16());
    match original {
        [0xff, 0xfe, ..] => wide().flat_map(u16::to_le_bytes).collect(),
        [0xfe, 0xff, ..] => wide().flat_map(u16::to_be_bytes).collect(),
        [0xef, 0xbb, 0xbf, ..] => format!("\u{feff}{text}").into(),
        _ => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_keeps_its_encoding_its_line_ends_and_its_other_documents() {
        let encodings: [fn(String) -> Vec<u8>; 5] = [
            String::into_bytes,
            |text| text.replace('\n', "\r\n").into(),
            |text| text.replace('\n', "\r").into(),
            |text| format!("\u{feff}{text}").into(),
            |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ];
        for encode in encodings {
            let file = |value| encode(format!("# é\n---\na: 1\n--- # next\na: {value} # stays\n---\na: 1"));
            let change = |document: &mut Value| {
                document["a"] = 2.into();
                Ok(())
            };
            assert_eq!(amend(&file(1), 5, change), Ok(file(2)));
        }
    }
}
