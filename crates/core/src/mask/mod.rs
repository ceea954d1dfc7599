//! The one place where secret values are taken out of text.

mod fields;
mod history;

use std::collections::{BTreeSet, HashSet};
use std::ops::{Bound, Range};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use self::fields::SecretField;
use crate::text;

pub use self::history::MaskHistory;

/// What stands in for a secret value.
pub const MASKED: &str = "***";
/// Starts the stand-in for a value that cannot be decrypted. With its hash it is valid as base64 and as a name.
pub const ENCRYPTED_STAND_IN: &str = "sops0sealed0";

/// A value shorter than this is masked only where it stands alone, or `1` would garble every number.
const SHORT: usize = 6;

/// How much more of a text is searched than is to be shown, since masking makes it shorter.
const SPARE_BYTES: usize = 8192;
/// A text that would take more bytes of searching than this is masked as a whole.
const SEARCH_BYTES: usize = 64 << 20;

type Values = BTreeSet<Box<str>>;

/// A set of secret values, and of fields that have had one. Text from the cluster or a Git server passes through one
/// before anyone sees it.
#[derive(Clone, Default, PartialEq)]
pub struct Mask {
    values: Vec<Arc<Values>>,
    fields: Vec<Arc<BTreeSet<SecretField>>>,
}

/// The sets of both lists, each once.
fn union<T>(own: &[Arc<T>], other: &[Arc<T>]) -> Vec<Arc<T>> {
    let more = other.iter().filter(|set| !own.iter().any(|own| Arc::ptr_eq(own, set)));
    own.iter().chain(more).cloned().collect()
}

/// The values that could start in the first `length` bytes of `text`, by their first few bytes.
fn candidates<'a>(values: &'a Values, text: &'a str, length: usize) -> Box<dyn Iterator<Item = &'a str> + 'a> {
    if values.len() <= 64 {
        return Box::new(values.iter().map(|value| &**value));
    }
    let beginnings = text[..length].char_indices().flat_map(|(start, _)| {
        let last = text.ceil_char_boundary(start + SHORT);
        (start + 1..=last).filter_map(move |end| text.get(start..end))
    });
    let with_beginning = |beginning: &'a str| {
        let from_there = values.range::<str, _>((Bound::Included(beginning), Bound::Unbounded));
        let fits = move |value: &&str| {
            if beginning.len() < SHORT { *value == beginning } else { value.starts_with(beginning) }
        };
        from_there.map(|value| &**value).take_while(fits)
    };
    Box::new(HashSet::<&str>::from_iter(beginnings).into_iter().flat_map(with_beginning))
}

impl Mask {
    /// The values of one Secret.
    pub fn of_secret(secret: &Value) -> Self {
        let mut mask = Self::default();
        mask.add_secret(secret);
        mask
    }

    /// Adds a value, in each spelling in which it may come back.
    pub fn add(&mut self, value: &str) {
        let mut set = self.values.pop().unwrap_or_default();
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
        self.values.push(set);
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
        Self { values: union(&self.values, &other.values), fields: union(&self.fields, &other.fields) }
    }

    fn has(&self, value: &str) -> bool {
        self.values.iter().any(|set| set.contains(value))
    }

    /// `text` without secret values, on one line of at most `limit` bytes. It is masked before it is cut.
    pub fn show(&self, text: &str, limit: usize) -> String {
        let length = text.floor_char_boundary(limit.saturating_add(SPARE_BYTES));
        let rest = if length < text.len() { "…" } else { "" };
        text::line(&(self.hide_start(text, length) + rest), limit)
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
        self.hide_start(text, text.len())
    }

    /// The first `length` bytes of `text` without secret values, also those that go on beyond.
    fn hide_start(&self, text: &str, length: usize) -> String {
        let mut places = self.places(text, length);
        places.sort_unstable_by_key(|place| place.start);
        let mut out = String::new();
        let mut done = 0;
        for Range { start, end } in places {
            if start >= done {
                out.push_str(&text[done..start]);
                out.push_str(MASKED);
            }
            done = done.max(end);
        }
        out + &text[done.min(length)..length]
    }

    /// Where secret values are that start in the first `length` bytes of `text`.
    fn places(&self, text: &str, length: usize) -> Vec<Range<usize>> {
        let mut places = Vec::new();
        let mut searched = 0;
        for value in self.values.iter().flat_map(|set| candidates(set, text, length)) {
            let part = &text[..text.ceil_char_boundary(length + value.len())];
            searched += part.len();
            if searched > SEARCH_BYTES {
                return vec![Range { start: 0, end: length }];
            }
            if value.len() > part.len() {
                continue;
            }
            let found = part.match_indices(value).map(|(start, _)| start..start + value.len());
            let counts =
                |place: &Range<usize>| value.len() >= SHORT || text::stands_alone(text, place.start, place.end);
            places.extend(found.filter(|place| place.start < length && counts(place)));
        }
        places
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

    #[test]
    fn a_large_mask_finds_what_a_small_one_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut word =
            |most: usize| String::from_iter((0..rng.usize(1..most)).map(|_| rng.choice(['a', 'é', ' ']).unwrap()));
        for _ in 0..300 {
            let mut small = Mask::default();
            (0..4).for_each(|_| small.add(&word(8)));
            let mut large = small.clone();
            (0..100).for_each(|index| large.add(&format!("other-{index}")));
            let text = word(60);
            assert_eq!(large.hide(&text), small.hide(&text), "{text}");
        }
    }

    #[test]
    fn a_value_is_masked_where_it_crosses_the_end_of_what_is_searched() {
        let (long, short) = ("L".repeat(SPARE_BYTES + 95), "second-value");
        let mut mask = Mask::default();
        mask.add(&long);
        mask.add(short);
        assert_eq!(mask.show(&format!("{long}{short} and more"), 100), "******…");
    }

    #[test]
    fn a_text_that_would_take_too_long_to_search_is_masked_as_a_whole() {
        let mut mask = Mask::default();
        (0..20_000).for_each(|index| mask.add(&format!("aaaaaaaa{index}")));
        assert_eq!(mask.show(&"a".repeat(8000), 100), MASKED);
        assert_eq!(mask.show(&"b".repeat(8000), 100), text::line(&"b".repeat(8000), 100));
    }
}
