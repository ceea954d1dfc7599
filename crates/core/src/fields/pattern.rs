//! Field paths as people write them, with wildcards.

use std::borrow::Cow;
use std::str::FromStr;

use serde_json::{Map, Value};
use wildmatch::WildMatch;

use super::path::Scalar;
use super::{FieldPath, FieldSet, Step};

/// Why text is no field path.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}; write a path such as spec.containers[name=app].image or metadata.labels[\"example.com/tier\"]")]
pub struct PatternError(&'static str);

/// A field path in which names may be globs, and a list entry is `[key=value]`, `[=value]`, `[3]` or `[*]`.
#[derive(Clone, Debug)]
pub struct Pattern(Vec<Part>);

#[derive(Clone, Debug)]
enum Part {
    Field(String),
    /// Entries whose fields match. The empty field name stands for the entry itself.
    Entries(Vec<(String, String)>),
    Index(usize),
    /// Every entry of a list or map.
    All,
}

impl FromStr for Pattern {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<Self, PatternError> {
        let text = text.trim();
        if text.starts_with('/') {
            return Err(PatternError("this is a JSON pointer"));
        }
        let mut rest = text.strip_prefix('.').unwrap_or(text);
        let mut parts = Vec::new();
        loop {
            if let Some(inside) = rest.strip_prefix('[') {
                let (part, after) = bracket(inside)?;
                parts.push(part);
                rest = after;
            } else {
                let (name, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
                if name.is_empty() || name.contains([']', '"', '\'', '\\', ' ']) {
                    return Err(PatternError("a field name is empty, or needs brackets and quotes"));
                }
                parts.push(Part::Field(name.to_owned()));
                rest = after;
            }
            match rest.strip_prefix('.') {
                Some(after) => rest = after,
                None if rest.is_empty() => return Ok(Self(parts)),
                None if rest.starts_with('[') => {}
                None => return Err(PatternError("a '.' is missing after ']'")),
            }
        }
    }
}

/// Reads what follows a `[`, up to and with its `]`.
fn bracket(text: &str) -> Result<(Part, &str), PatternError> {
    const UNCLOSED: PatternError = PatternError("a '[' is not closed");
    if text.starts_with('?') {
        return Err(PatternError("this is a JSONPath filter"));
    }
    let (first, mut rest) = word(text, &['=', ']'])?;
    if let Some(after) = rest.strip_prefix(']') {
        let part = match first.parse() {
            _ if text.starts_with(['"', '\'']) => Part::Field(first),
            Ok(index) => Part::Index(index),
            Err(_) if first == "*" || first.is_empty() => Part::All,
            Err(_) => Part::Field(first),
        };
        return Ok((part, after));
    }
    let (mut name, mut tests) = (first, Vec::new());
    loop {
        let (value, after) = word(rest.strip_prefix('=').ok_or(UNCLOSED)?, &[',', ']'])?;
        tests.push((name, value));
        match after.strip_prefix(',') {
            Some(more) => (name, rest) = word(more, &['=', ']'])?,
            None => return Ok((Part::Entries(tests), after.strip_prefix(']').ok_or(UNCLOSED)?)),
        }
    }
}

/// Reads a quoted string, or bare text up to one of `ends`.
fn word<'a>(text: &'a str, ends: &[char]) -> Result<(String, &'a str), PatternError> {
    const UNCLOSED: PatternError = PatternError("a quote is not closed");
    if text.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
        let word = strings.next().and_then(Result::ok).ok_or(UNCLOSED)?;
        Ok((word, &text[strings.byte_offset()..]))
    } else if let Some(inside) = text.strip_prefix('\'') {
        inside.split_once('\'').map(|(word, rest)| (word.to_owned(), rest)).ok_or(UNCLOSED)
    } else {
        let (word, rest) = text.split_at(text.find(ends).unwrap_or(text.len()));
        Ok((word.trim().to_owned(), rest))
    }
}

impl Pattern {
    /// The pattern for a field that an API server's error names. Its positions are in an object that nobody has
    /// seen, so they stand for any entry.
    pub(crate) fn of_cause(field: &str) -> Option<Self> {
        let Self(parts) = field.parse().ok()?;
        Some(Self(parts.into_iter().map(|part| if let Part::Index(_) = part { Part::All } else { part }).collect()))
    }

    /// The pattern without its last part, and that part if it is a field's name.
    pub(crate) fn split_last(&self) -> (Self, Option<&str>) {
        match self.0.split_last() {
            Some((Part::Field(name), parents)) => (Self(parents.to_vec()), Some(name)),
            Some((_, parents)) => (Self(parents.to_vec()), None),
            None => (self.clone(), None),
        }
    }

    /// Whether the pattern matches `path` or a parent of it, where there is no object to look at.
    pub(crate) fn names(&self, path: &FieldPath) -> bool {
        let skeleton = path.0.iter().rev().fold(Value::Null, |inner, step| match step {
            Step::Field(name) => Value::from_iter([(name.as_str(), inner)]),
            Step::Key(key) => {
                let mut entry = inner.as_object().cloned().unwrap_or_default();
                entry.extend(key.iter().map(|(name, value)| (name.clone(), value.to_value())));
                vec![entry].into()
            }
            Step::Member(value) => vec![value.to_value()].into(),
            Step::Index(_) => vec![inner].into(),
        });
        !self.find(&skeleton, &FieldSet::default()).is_empty()
    }

    /// The first value in `object` that matches.
    pub fn first<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        self.find(object, &FieldSet::default()).first()?.get(object)
    }

    /// The fields of `object` that match. `known` shows which lists have keys.
    pub(crate) fn find(&self, object: &Value, known: &FieldSet) -> Vec<FieldPath> {
        let mut search = Search { known, found: Vec::new(), steps_left: usize::MAX };
        search.visit(&self.0, object, FieldPath::default());
        search.found
    }

    /// Searches `object` for at most this many steps, and returns how many are left. Zero means too few.
    pub(crate) fn steps_left_after(&self, object: &Value, steps: usize) -> usize {
        let mut search = Search { known: &FieldSet::default(), found: Vec::new(), steps_left: steps };
        search.visit(&self.0, object, FieldPath::default());
        search.steps_left
    }
}

struct Search<'a> {
    known: &'a FieldSet,
    found: Vec<FieldPath>,
    /// A step is the comparison of two characters.
    steps_left: usize,
}

impl Search<'_> {
    /// What it costs to go to a field, besides its name.
    const VISIT: usize = 64;

    fn spend(&mut self, steps: usize) -> bool {
        self.steps_left = self.steps_left.saturating_sub(steps);
        self.steps_left > 0
    }

    /// After a `*`, the rest of a glob may be tried at each position.
    fn spend_on_match(&mut self, glob: &str, text: &str) -> bool {
        let rest = glob.split_once('*').map_or(0, |(_, rest)| rest.len() + 1);
        self.spend(glob.len() + rest * text.len())
    }

    fn visit(&mut self, parts: &[Part], value: &Value, path: FieldPath) {
        if !self.spend(Self::VISIT * (1 + path.0.len())) {
            return;
        }
        let Some((part, rest)) = parts.split_first() else { return self.found.push(path) };
        match value {
            Value::Object(map) => {
                if let Part::All = part {
                    self.visit_fields("*", rest, map, &path);
                }
                // People write `labels.example.com/tier` without brackets, so a name may span several parts.
                let mut name = String::new();
                for (used, part) in parts.iter().enumerate() {
                    let Part::Field(piece) = part else { break };
                    name = if used == 0 { piece.clone() } else { format!("{name}.{piece}") };
                    if self.visit_fields(&name, &parts[used + 1..], map, &path) {
                        break;
                    }
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    let step = match part {
                        _ if !self.spend(1) => return,
                        Part::Entries(tests) => self.entry_by_fields(tests, item),
                        Part::Index(wanted) => (*wanted == index).then_some(Step::Index(index)),
                        Part::All => Some(Step::Index(index)),
                        Part::Field(name) => (name == "*").then_some(Step::Index(index)),
                    };
                    if let Some(step) = step {
                        self.visit(rest, item, path.join(self.known.entry_step(&path, item).unwrap_or(step)));
                    }
                }
            }
            _ => {}
        }
    }

    /// Returns true if any field's name matches `glob`.
    fn visit_fields(&mut self, glob: &str, rest: &[Part], map: &Map<String, Value>, path: &FieldPath) -> bool {
        if !self.spend(Self::VISIT + glob.len()) {
            return true;
        }
        let matcher = WildMatch::new(glob);
        let mut has_matched = false;
        for (name, child) in map {
            if !self.spend_on_match(glob, name) {
                return true;
            }
            if matcher.matches(name) {
                has_matched = true;
                self.visit(rest, child, path.join(Step::Field(name.clone())));
            }
        }
        has_matched
    }

    fn entry_by_fields(&mut self, tests: &[(String, String)], item: &Value) -> Option<Step> {
        let mut matches = |glob: &str, value: &Value| {
            let text = value.as_str().map_or_else(|| Cow::Owned(value.to_string()), Cow::Borrowed);
            !value.is_null()
                && self.spend(Self::VISIT + text.len())
                && self.spend_on_match(glob, &text)
                && WildMatch::new(glob).matches(&text)
        };
        match tests {
            [(name, glob)] if name.is_empty() => matches(glob, item).then(|| Step::Member(Scalar::new(item))),
            _ => (tests.iter().all(|(name, glob)| matches(glob, &item[name])))
                .then(|| Step::Key(tests.iter().map(|(name, _)| (name.clone(), Scalar::new(&item[name]))).collect())),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object() -> Value {
        json!({
            "labels": {"example.com/tier": "a", "example.com/zone": "b", "app": "c", "odd]\"name": "d"},
            "containers": [{"name": "app", "image": "a"}, {"name": "a,b]", "image": "b"}],
            "ports": [{"port": 80, "protocol": "TCP"}],
            "args": ["--a", "--b"],
        })
    }

    fn found(pattern: &str) -> Vec<String> {
        let known = FieldSet::from_v1(&json!({"f:containers": {r#"k:{"name":"app"}"#: {}}}));
        pattern.parse::<Pattern>().unwrap().find(&object(), &known).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn each_way_to_write_a_dotted_name_works() {
        for pattern in [
            r#"labels["example.com/tier"]"#,
            "labels['example.com/tier']",
            "labels[example.com/tier]",
            ".labels.example.com/tier",
        ] {
            assert_eq!(found(pattern), [r#"labels["example.com/tier"]"#], "{pattern}");
        }
        assert_eq!(found(r#"labels["example.com/*"]"#).len(), 2);
    }

    #[test]
    fn entries_are_chosen_by_key_position_or_wildcard() {
        assert_eq!(found("containers[name=app].image"), ["containers[name=app].image"]);
        assert_eq!(found("containers[0].image"), ["containers[name=app].image"]);
        assert_eq!(found("containers[*].image").len(), 2);
        assert_eq!(found("ports[port=80, protocol=TCP]"), ["ports[port=80,protocol=TCP]"]);
        assert_eq!(found("args[=--b]"), ["args[=--b]"]);
        assert_eq!(found("containers[name=other].image"), Vec::<String>::new());
    }

    #[test]
    fn every_printed_path_finds_itself() {
        for path in [found("labels[*]"), found("containers[*].*"), found("args[*]")].concat() {
            assert_eq!(found(&path), [path.as_str()]);
        }
    }

    #[test]
    fn other_syntaxes_and_broken_paths_are_refused() {
        for text in
            ["", "a..b", "a.", "a[b", "a[b=c", "a['b]", "a[0]b", "/spec/replicas", "a[?(@.name=='x')]", r"a.b\.c"]
        {
            assert!(text.parse::<Pattern>().is_err(), "{text}");
        }
    }

    #[test]
    fn no_text_makes_the_parser_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        let alphabet: Vec<char> = "a.[]=,*\"'\\0é ?".chars().collect();
        let texts =
            (0..20_000).map(|_| (0..random.usize(..10)).map(|_| alphabet[random.usize(..alphabet.len())]).collect());
        let patterns: Vec<Pattern> = texts.filter_map(|text: String| text.parse().ok()).collect();
        assert!(patterns.iter().any(|pattern| !pattern.find(&object(), &FieldSet::default()).is_empty()));
    }
}
