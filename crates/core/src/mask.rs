//! The one place where secret values are taken out of text.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::text;

/// What stands in for a secret value.
pub const MASKED: &str = "***";

/// A value shorter than this is masked only where it stands alone, or `1` would garble every number.
const SHORT: usize = 6;

/// A set of secret values. Text from the cluster or a Git server passes through one before anyone sees it.
#[derive(Clone, Default, PartialEq)]
pub struct Mask(Vec<Arc<BTreeSet<Box<str>>>>);

impl Mask {
    /// The values of one Secret.
    pub fn of_secret(secret: &Value) -> Self {
        let mut mask = Self::default();
        mask.add_secret(secret);
        mask
    }

    /// Adds a value, in each spelling in which it may come back.
    pub fn add(&mut self, value: &str) {
        let mut set = self.0.pop().unwrap_or_default();
        let values = Arc::make_mut(&mut set);
        let quoted = Value::from(value).to_string();
        let escaped = &quoted[1..quoted.len() - 1];
        let go_escaped = escaped.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
        let lines = value.lines().map(str::trim).filter(|line| line.len() >= 2 * SHORT);
        for spelling in [value.trim(), escaped, &go_escaped, &STANDARD.encode(value)].into_iter().chain(lines) {
            if !spelling.trim().is_empty() {
                values.insert(spelling.into());
            }
        }
        self.0.push(set);
    }

    /// Adds the values of a Secret, wherever a misspelling may have put them.
    pub fn add_secret(&mut self, secret: &Value) {
        for (key, value) in secret.as_object().into_iter().flatten() {
            if !matches!(key.as_str(), "apiVersion" | "kind" | "metadata" | "type" | "immutable") {
                self.add_leaves(value, key == "data");
            }
        }
    }

    /// Adds every string and number in `value`.
    pub fn add_all(&mut self, value: &Value) {
        self.add_leaves(value, false);
    }

    fn add_leaves(&mut self, value: &Value, encoded: bool) {
        match value {
            Value::Object(map) => map.values().for_each(|value| self.add_leaves(value, encoded)),
            Value::Array(items) => items.iter().for_each(|value| self.add_leaves(value, encoded)),
            Value::String(text) => match decode_base64(text).filter(|_| encoded).map(String::from_utf8) {
                Some(Ok(decoded)) => self.add(&decoded),
                _ => self.add(text),
            },
            Value::Number(number) => self.add(&number.to_string()),
            Value::Bool(_) | Value::Null => {}
        }
    }

    /// The values of both masks. Nothing is copied.
    pub fn with(&self, other: &Self) -> Self {
        let more = other.0.iter().filter(|set| !self.0.iter().any(|own| Arc::ptr_eq(own, set)));
        Self(self.0.iter().chain(more).cloned().collect())
    }

    /// `text` without secret values, on one line of at most `limit` bytes. It is masked before it is cut.
    pub fn show(&self, text: &str, limit: usize) -> String {
        text::line(&self.hide(text), limit)
    }

    /// Takes the secret values out of every string in `value`. With `all`, every value is one.
    pub fn hide_in(&self, value: &mut Value, all: bool) {
        match value {
            Value::Object(map) => map.values_mut().for_each(|value| self.hide_in(value, all)),
            Value::Array(items) => items.iter_mut().for_each(|value| self.hide_in(value, all)),
            _ if all => *value = MASKED.into(),
            Value::String(text) => *text = self.hide(text),
            Value::Number(number) if self.hide(&number.to_string()) == MASKED => *value = MASKED.into(),
            _ => {}
        }
    }

    /// `text` without secret values, and otherwise as it is.
    pub fn hide(&self, text: &str) -> String {
        let mut found: Vec<(usize, usize)> = Vec::new();
        for value in self.0.iter().flat_map(|set| set.iter()).filter(|value| value.len() <= text.len()) {
            let places = text.match_indices(&**value).map(|(start, _)| (start, start + value.len()));
            found.extend(places.filter(|&(start, end)| value.len() >= SHORT || text::stands_alone(text, start, end)));
        }
        found.sort_unstable();
        let (mut out, mut done) = (String::new(), 0);
        for (start, end) in found {
            if start >= done {
                out.push_str(&text[done..start]);
                out.push_str(MASKED);
            }
            done = done.max(end);
        }
        out.push_str(&text[done..]);
        out
    }
}

/// The text of a Secret's entry.
pub fn secret_entry(secret: &Value, key: &str) -> Option<String> {
    String::from_utf8(decode_base64(secret["data"][key].as_str()?)?).ok()
}

/// Decodes a Secret's `data` entry as the API server does: line breaks and spare bits are let through.
pub fn decode_base64(text: &str) -> Option<Vec<u8>> {
    use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
    );
    LENIENT.decode(text.replace(['\r', '\n'], "")).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_masked_plain_encoded_and_quoted() {
        let mask = Mask::of_secret(&json!({"kind": "Secret", "data": {"a": STANDARD.encode("hun\"ter<2")}}));
        let text = format!(r#"Secret: hun"ter<2, "hun\"ter<2", hun\"ter\u003c2, {}"#, STANDARD.encode("hun\"ter<2"));
        assert_eq!(mask.show(&text, 200), r#"Secret: ***, "***", ***, ***"#);
    }

    #[test]
    fn mistyped_and_misplaced_values_are_masked() {
        let mask = Mask::of_secret(&json!({"stringdata": {"pin": 90210417, "nested": {"deep": ["tiger-lily"]}}}));
        assert_eq!(mask.show("got 90210417 and tiger-lily", 200), "got *** and ***");
    }

    #[test]
    fn a_short_value_is_masked_only_where_it_stands_alone() {
        let mask = Mask::of_secret(&json!({"stringData": {"a": "app"}}));
        assert_eq!(mask.show("apps: app=1", 200), "apps: ***=1");
    }

    #[test]
    fn overlapping_values_leave_nothing_of_either() {
        let mask = Mask::of_secret(&json!({"stringData": {"a": "abcdefgh", "b": "efghijkl"}}));
        assert_eq!(mask.show("<abcdefghijkl>", 200), "<***>");
    }

    #[test]
    fn cutting_does_not_leave_the_start_of_a_value() {
        let mask = Mask::of_secret(&json!({"stringData": {"a": "correct-horse-battery"}}));
        assert_eq!(mask.show("is correct-horse-battery, sadly", 12), "is ***, s…");
    }

    #[test]
    fn one_line_of_a_longer_value_is_masked() {
        let mask = Mask::of_secret(&json!({"stringData": {"key": "-----BEGIN-----\nMIIEvQIBADANBgkq\n"}}));
        assert_eq!(mask.show("bad line MIIEvQIBADANBgkq", 200), "bad line ***");
    }
}
