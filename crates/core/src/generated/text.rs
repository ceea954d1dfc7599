//! Finding the random words in the text of a field.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::{DIGIT, LETTER};
use crate::mask::decode_base64;

/// A shorter run of one character may be ordinary text.
const SHORTEST_WORD: usize = 3;
const DEEPEST_ENCODING: usize = 3;
/// How much text on each side of a word is compared in order to find it again.
const CONTEXT: usize = 64;

pub(super) fn decode_once(text: &str) -> Option<String> {
    String::from_utf8(decode_base64(text)?).ok().filter(|decoded| !decoded.is_empty())
}

pub(super) fn encode(text: String, depth: usize) -> String {
    (0..depth).fold(text, |text, _| STANDARD.encode(text))
}

/// One field in the fixed and in the real render, without the base64 that both have.
pub(super) struct Layers {
    pub(super) fixed: String,
    pub(super) rendered: String,
    pub(super) depth: usize,
}

impl Layers {
    pub(super) fn of(fixed: &str, rendered: &str) -> Self {
        let mut layers = Self { fixed: fixed.to_owned(), rendered: rendered.to_owned(), depth: 0 };
        while layers.depth < DEEPEST_ENCODING
            && let Some((fixed, rendered)) = decode_once(&layers.fixed).zip(decode_once(&layers.rendered))
        {
            layers = Self { fixed, rendered, depth: layers.depth + 1 };
        }
        layers
    }

    /// Another value of the field, without the same base64.
    pub(super) fn decode(&self, value: &Value) -> Option<String> {
        (0..self.depth).try_fold(value.as_str()?.to_owned(), |text, _| decode_once(&text))
    }

    /// Where the real render has random words; `None` if it differs in anything else, such as a hash or a time.
    pub(super) fn words(&self) -> Option<Vec<Range<usize>>> {
        let places = placeholders(&self.fixed).into_iter().zip(align(&self.fixed, &self.rendered)?);
        let differing = places.filter(|(fixed, real)| self.fixed[fixed.clone()] != self.rendered[real.clone()]);
        Some(Vec::from_iter(differing.map(|(_, real)| real))).filter(|words| !words.is_empty())
    }

    /// True if `value` has each line that is the same in both renders.
    pub(super) fn has_fixed_lines_in(&self, value: &Value) -> bool {
        let Some(live) = self.decode(value) else { return true };
        let [fixed, live] = [&self.fixed, &live].map(|text| std::collections::HashSet::<&str>::from_iter(text.lines()));
        self.rendered.lines().all(|line| !fixed.contains(line) || live.contains(line))
    }
}

/// The runs of the characters that stand for random ones.
fn placeholders(fixed: &str) -> Vec<Range<usize>> {
    let (mut runs, mut start) = (Vec::new(), 0);
    for run in fixed.as_bytes().chunk_by(|one, other| one == other) {
        if run.len() >= SHORTEST_WORD && [LETTER, DIGIT].contains(&char::from(run[0].to_ascii_lowercase())) {
            runs.push(start..start + run.len());
        }
        start += run.len();
    }
    runs
}

/// `fixed` with characters from `filling` in place of those that stand for random ones; `None` if it has none.
pub fn fill_placeholders(fixed: &str, filling: &str) -> Option<String> {
    let (runs, mut filling, mut filled) = (placeholders(fixed), filling.chars().cycle(), fixed.to_owned());
    for run in &runs {
        filled.replace_range(run.clone(), &String::from_iter(filling.by_ref().take(run.len())));
    }
    (!runs.is_empty()).then_some(filled)
}

/// What `text` has for each placeholder of `fixed`; `None` if the text between them is not the same.
pub(super) fn align(fixed: &str, text: &str) -> Option<Vec<Range<usize>>> {
    let runs = placeholders(fixed);
    let head = &fixed[..runs.first().map_or(fixed.len(), |run| run.start)];
    let mut at = text.starts_with(head).then_some(head.len())?;
    let mut words = Vec::new();
    for (index, run) in runs.iter().enumerate() {
        let next = runs.get(index + 1);
        let (literal, rest) = (&fixed[run.end..next.map_or(fixed.len(), |next| next.start)], &text[at..]);
        let length = match next {
            None => rest.strip_suffix(literal)?.len(),
            Some(_) if rest.get(run.len()..).is_some_and(|after| after.starts_with(literal)) => run.len(),
            Some(_) => rest.find(literal)?,
        };
        // A word may be set by hand to one of another length, but lines that were added are not part of it.
        if run.len() < fixed.len() && rest[..length].contains('\n') {
            return None;
        }
        words.push(at..at + length);
        at += length + literal.len();
    }
    (at == text.len()).then_some(words)
}

/// How many bytes two texts share beside a word, going outwards, and whether those reach over a whole neighbouring word
/// or to the end of the line.
fn shared(own: impl Iterator<Item = u8>, other: impl Iterator<Item = u8>) -> (usize, bool) {
    let (mut length, mut is_in_word, mut is_whole) = (0, false, false);
    let sides = own.chain([b'\n']).zip(other.chain([b'\n']));
    for (byte, _) in sides.take(CONTEXT).take_while(|(own, other)| own == other) {
        is_whole |= byte == b'\n' && length > 0 || is_in_word && !byte.is_ascii_alphanumeric();
        is_in_word |= byte.is_ascii_alphanumeric();
        length += 1;
        if byte == b'\n' {
            break;
        }
    }
    (length, is_whole)
}

/// Where `live`, an earlier value of the field, has the word that `rendered` has at `word`. The text around it may have
/// changed, so this takes the place of the same length with the most similar neighbours, and says how similar they are.
pub(super) fn find_again(rendered: &str, word: Range<usize>, live: &str) -> Option<(usize, Range<usize>)> {
    let (before, after) = (&rendered.as_bytes()[..word.start], &rendered.as_bytes()[word.end..]);
    let is_alphanumeric = rendered[word.clone()].bytes().all(|byte| byte.is_ascii_alphanumeric());
    let likeness = |start: usize| {
        let end = start + word.len();
        let (left, is_left_whole) =
            shared(before.iter().rev().copied(), live.as_bytes()[..start].iter().rev().copied());
        let (right, is_right_whole) = shared(after.iter().copied(), live.as_bytes()[end..].iter().copied());
        let is_alone =
            before.last().is_none_or(|byte| *byte == b'\n') && after.first().is_none_or(|byte| *byte == b'\n');
        let is_word =
            |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || !is_alphanumeric && byte != b'\n');
        (left > 0 && right > 0 && (is_left_whole || is_right_whole || is_alone) && is_word(live.get(start..end)?))
            .then_some((left + right, start..end))
    };
    (0..=live.len().checked_sub(word.len())?).rev().filter_map(likeness).max_by_key(|(score, _)| *score)
}
