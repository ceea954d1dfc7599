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
const CONTEXT: usize = 200;
/// Comparing takes time by the square of this. A longer stretch between two differences counts as generated.
const COMPARED_TOKENS: usize = 5000;
/// By how much the length of a key or an escaped word may differ from one to the next.
const SLACK: usize = 16;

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
        // A random word in capitals is often valid base64 by chance.
        while layers.depth < DEEPEST_ENCODING
            && (placeholders(&layers.fixed).is_empty() || align(&layers.fixed, &layers.rendered).is_none())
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
        align(&self.fixed, &self.rendered)?;
        Some(Vec::from_iter(self.pieces().into_iter().map(|(_, real)| real))).filter(|words| !words.is_empty())
    }

    /// The generated parts, each as its place in the fixed and in the real render.
    pub(super) fn pieces(&self) -> Vec<(Range<usize>, Range<usize>)> {
        let Some(real) = align(&self.fixed, &self.rendered) else {
            return differing_tokens(&self.fixed, &self.rendered);
        };
        let places = placeholders(&self.fixed).into_iter().zip(real);
        places.filter(|(fixed, real)| self.fixed[fixed.clone()] != self.rendered[real.clone()]).collect()
    }

    /// What `live` has for each of the pieces; `None` if the text between them is not the same.
    pub(super) fn pieces_in(&self, live: &str) -> Option<Vec<Range<usize>>> {
        align_at(&self.fixed, &Vec::from_iter(self.pieces().into_iter().map(|(fixed, _)| fixed)), live, true)
    }

    /// True if there is nothing but generated text, and perhaps punctuation.
    pub(super) fn is_all_generated(&self) -> bool {
        let generated: usize = self.pieces().into_iter().map(|(at, _)| count_alphanumerics(&self.fixed[at])).sum();
        generated == count_alphanumerics(&self.fixed)
    }
}

fn count_alphanumerics(text: &str) -> usize {
    text.bytes().filter(u8::is_ascii_alphanumeric).count()
}

/// The characters of hashes, base64 and stand-ins.
fn is_in_token(c: char) -> bool {
    c.is_alphanumeric() || "+/$._-".contains(c)
}

/// Runs of such characters, and each other character by itself.
fn tokens(text: &str) -> Vec<Range<usize>> {
    let mut tokens = Vec::<Range<usize>>::new();
    let mut was_in_token = false;
    for (at, c) in text.char_indices() {
        match tokens.last_mut().filter(|_| was_in_token && is_in_token(c)) {
            Some(token) => token.end = at + c.len_utf8(),
            None => tokens.push(at..at + c.len_utf8()),
        }
        was_in_token = is_in_token(c);
    }
    tokens
}

/// Where two texts differ, in whole tokens.
fn differing_tokens(fixed: &str, rendered: &str) -> Vec<(Range<usize>, Range<usize>)> {
    let [(own, old), (other, new)] = [fixed, rendered].map(|text| {
        let tokens = tokens(text);
        let texts = Vec::from_iter(tokens.iter().map(|token| &text[token.clone()]));
        (Vec::from_iter(tokens.iter().map(|token| token.start).chain([text.len()])), texts)
    });
    let head = old.iter().zip(&new).take_while(|(one, other)| one == other).count();
    let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(one, other)| one == other).count();
    let (old_rest, new_rest) = (head..old.len() - tail, head..new.len() - tail);
    let changes = if old_rest.len().max(new_rest.len()) > COMPARED_TOKENS {
        vec![(old_rest, new_rest)]
    } else {
        let steps = similar::capture_diff(similar::Algorithm::Myers, &old, old_rest, &new, new_rest);
        let changes =
            steps.iter().map(similar::DiffOp::as_tag_tuple).filter(|(tag, ..)| *tag != similar::DiffTag::Equal);
        changes.map(|(_, old, new)| (old, new)).collect()
    };
    let mut pieces = Vec::<(Range<usize>, Range<usize>)>::new();
    for (old, new) in changes {
        // Padding belongs to the base64 before it.
        let padding = fixed[own[old.end]..]
            .bytes()
            .zip(rendered[other[new.end]..].bytes())
            .take_while(|pair| *pair == (b'=', b'='))
            .count();
        let (old, new) = (own[old.start]..own[old.end] + padding, other[new.start]..other[new.end] + padding);
        match pieces.last_mut() {
            // A value of several lines has line ends and spaces that match those around its stand-in by chance.
            Some((last, last_new))
                if last.end > old.start
                    || last_new.end > new.start
                    || (old.is_empty() || Range::is_empty(last))
                        && count_alphanumerics(&fixed[last.end..old.start]) == 0 =>
            {
                (last.end, last_new.end) = (last.end.max(old.end), last_new.end.max(new.end));
            }
            _ => pieces.push((old, new)),
        }
    }
    pieces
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
    align_at(fixed, &placeholders(fixed), text, false)
}

/// The same for any parts of `fixed`, which may or may not stand for several lines.
fn align_at(fixed: &str, runs: &[Range<usize>], text: &str, may_have_lines: bool) -> Option<Vec<Range<usize>>> {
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
        if !may_have_lines && run.len() < fixed.len() && rest[..length].contains('\n') {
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
    let (mut length, mut is_in_word, mut is_whole, mut is_own_line) = (0, false, false, true);
    let sides = own.chain([b'\n']).zip(other.chain([b'\n']));
    for (byte, _) in sides.take(CONTEXT).take_while(|(own, other)| own == other) {
        is_whole |= is_own_line && (byte == b'\n' && length > 0 || is_in_word && !byte.is_ascii_alphanumeric());
        is_in_word |= byte.is_ascii_alphanumeric();
        is_own_line &= byte != b'\n';
        length += 1;
    }
    (length, is_whole)
}

/// Where `live`, an earlier value of the field, has what `rendered` has made up at `piece`, and how similar the text
/// around it is there. That text may have changed, so this takes the best place of the same length. If `live` `is_known`
/// to have such a piece, a slightly different length will do. A place that has only punctuation in common has no score.
pub(super) fn find_again(
    rendered: &str,
    piece: Range<usize>,
    live: &str,
    is_known: bool,
) -> Vec<(usize, Range<usize>)> {
    let (before, own, after) =
        (&rendered.as_bytes()[..piece.start], &rendered[piece.clone()], &rendered.as_bytes()[piece.end..]);
    let is_alphanumeric = count_alphanumerics(own) == own.len();
    let is_alone = before.last().is_none_or(|byte| *byte == b'\n') && after.first().is_none_or(|byte| *byte == b'\n');
    let has_lines = own.contains('\n');
    let is_like_it = |text: &str| {
        if is_alphanumeric { count_alphanumerics(text) == text.len() } else { text.contains('\n') == has_lines }
    };
    let slack = if is_known && !own.chars().all(|c| is_in_token(c) || c == '=') { SLACK.min(own.len() / 2) } else { 0 };
    let mut places = Vec::new();
    for start in 0..live.len() {
        let (left, is_left_whole) =
            shared(before.iter().rev().copied(), live.as_bytes()[..start].iter().rev().copied());
        for end in (start + own.len() - slack..=live.len().min(start + own.len() + slack)).filter(|_| left > 0) {
            let (right, is_right_whole) = shared(after.iter().copied(), live.as_bytes()[end..].iter().copied());
            let is_anchored = is_left_whole || is_right_whole || is_alone;
            if right > 0 && live.get(start..end).is_some_and(is_like_it) {
                places.push((if is_anchored { left + right } else { 0 }, start..end));
            }
        }
    }
    places.sort_by_key(|(score, place)| (std::cmp::Reverse(*score), place.len().abs_diff(own.len())));
    places.truncate(8);
    places
}
