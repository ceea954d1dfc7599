//! Giving a new render the generated values that are in the cluster, so that what it writes agrees with what stays.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::text::{Layers, align, encode, find_again};
use super::{SALTED, kept};
use crate::drift::Purpose;
use crate::fields::{FieldPath, Step};
use crate::manifest::Manifest;
use crate::marks::Key;

/// A shorter word could occur in a hash or a key by chance.
const UNMISTAKABLE: usize = 5;
/// The most passwords that one salted hash is tested against. Each test takes about a tenth of a second.
const GUESSES: usize = 32;
/// Searching takes time by the length of a field for each of its words.
const SEARCHED_BYTES: usize = 64 << 20;
const BCRYPT_LENGTH: usize = 60;

/// One generated field of one object.
struct Field<'a> {
    object: usize,
    path: &'a FieldPath,
    layers: Layers,
    /// Where it has random words, if nothing else in it is generated.
    words: Option<Vec<Range<usize>>>,
    live: Option<&'a Value>,
    is_kept: bool,
}

/// For each value that the render made up, the one that the cluster has in its place.
type Earlier = BTreeMap<String, String>;

/// `objects` are manifests with generated values, each with its live object. Returns the manifests with the live values:
/// in the fields that keep them, and wherever else the render has put the same value.
pub fn carry(objects: &[(&Manifest, Option<Value>)], key: &Key) -> Vec<Manifest> {
    let mut values: Vec<_> = objects.iter().map(|(manifest, _)| manifest.value()).collect();
    let mut fields = Vec::new();
    for (object, (manifest, live)) in objects.iter().enumerate() {
        let kept = live.as_ref().map(|live| kept(manifest, live, Purpose::Commit, None, key)).unwrap_or_default();
        for (path, recipe) in manifest.generated.iter().zip(manifest.recipes()) {
            let is_kept = kept.contains(path);
            if let Some(rendered) = path.get(&values[object]).and_then(Value::as_str) {
                let layers = Layers::of(recipe.fixed.as_str().unwrap_or(rendered), rendered);
                fields.push(Field { object, path, words: layers.words(), layers, live: live.as_ref(), is_kept });
            }
            if let Some(value) = live.as_ref().and_then(|live| path.get(live)).filter(|_| is_kept) {
                path.set(&mut values[object], value.clone());
            }
        }
    }
    let earlier = earlier_values(&fields);
    for field in fields.iter().filter(|field| !field.is_kept) {
        field.path.set(&mut values[field.object], encode(field.with(&earlier), field.layers.depth).into());
    }
    objects.iter().zip(values).map(|((manifest, _), value)| manifest.with_generated_values(&value)).collect()
}

fn earlier_values(fields: &[Field]) -> Earlier {
    let mut earlier = Earlier::new();
    for field in fields.iter().filter(|field| field.is_kept) {
        for (made_up, live) in field.kept_values() {
            earlier.entry(made_up).or_insert(live);
        }
    }
    let words: HashSet<&str> = fields.iter().flat_map(Field::own_words).collect();
    for field in fields {
        let lacking = Vec::from_iter(words.iter().copied().filter(|word| !earlier.contains_key(*word)));
        earlier.extend(field.search(&lacking));
    }
    earlier
}

impl Field<'_> {
    fn own_words(&self) -> impl Iterator<Item = &str> {
        self.words.iter().flatten().map(|word| &self.layers.rendered[word.clone()])
    }

    /// What the render has made up for a field that is kept, each with its live value.
    fn kept_values(&self) -> Vec<(String, String)> {
        let Layers { fixed, rendered, .. } = &self.layers;
        let Some(live) = self.live.and_then(|live| self.layers.decode(self.path.get(live)?)) else { return Vec::new() };
        match self.words.as_ref().and(align(fixed, rendered).zip(align(fixed, &live))) {
            Some((own, theirs)) => {
                own.into_iter().zip(theirs).map(|(own, theirs)| (rendered[own].into(), live[theirs].into())).collect()
            }
            None => vec![(rendered.clone(), live)],
        }
    }

    /// The earlier values of this field. An entry of a list may have had another place.
    fn live_texts(&self) -> Vec<String> {
        let Some(live) = self.live else { return Vec::new() };
        let values = match (self.path.0.last(), self.path.parent().get(live)) {
            (Some(Step::Index(_)), Some(Value::Array(items))) => items.iter().collect(),
            _ => Vec::from_iter(self.path.get(live)),
        };
        values.into_iter().filter_map(|value| self.layers.decode(value)).collect()
    }

    /// Looks for these words in the live value of a field whose other text has changed.
    fn search(&self, words: &[&str]) -> Earlier {
        let Layers { fixed, rendered, .. } = &self.layers;
        let mut places: Vec<_> = match &self.words {
            Some(own) => own.iter().filter(|word| words.contains(&&rendered[(*word).clone()])).cloned().collect(),
            None => {
                let words = words.iter().filter(|word| word.len() >= UNMISTAKABLE);
                words.filter_map(|word| rendered.find(word).map(|start| start..start + word.len())).collect()
            }
        };
        let texts = if places.is_empty() { Vec::new() } else { self.live_texts() };
        places.truncate(SEARCHED_BYTES / texts.iter().map(String::len).sum::<usize>().max(1));
        let mut found = Vec::new();
        for (live, place) in texts.iter().flat_map(|live| places.iter().map(move |place| (live, place))) {
            let again = find_again(rendered, place.clone(), live);
            found.extend(again.map(|(score, at)| (std::cmp::Reverse(score), &rendered[place.clone()], &live[at])));
        }
        found.sort();
        // Neither text from Git nor another word's value may become a password.
        let (mut taken, mut earlier) = (HashSet::new(), Earlier::new());
        for (_, made_up, live) in found {
            if !fixed.contains(live) && !earlier.contains_key(made_up) && taken.insert(live) {
                earlier.insert(made_up.to_owned(), live.to_owned());
            }
        }
        earlier
    }

    /// The rendered text with the earlier values in it.
    fn with(&self, earlier: &Earlier) -> String {
        let mut text = self.layers.rendered.clone();
        if let Some(words) = &self.words {
            for word in words.iter().rev() {
                if let Some(live) = earlier.get(&self.layers.rendered[word.clone()]) {
                    text.replace_range(word.clone(), live);
                }
            }
            return text;
        }
        if let Some(live) = earlier.get(&text) {
            return live.clone();
        }
        let spellings: [fn(&str) -> String; 3] =
            [str::to_owned, |word| STANDARD.encode(word), |word| hex::encode(Sha256::digest(word))];
        for (made_up, live) in earlier.iter().filter(|(made_up, _)| made_up.len() >= UNMISTAKABLE) {
            text = spellings.iter().fold(text, |text, spell| text.replace(&spell(made_up), &spell(live)));
        }
        if self.layers.fixed.contains(SALTED) { with_earlier_passwords(text, earlier) } else { text }
    }
}

/// Makes each bcrypt hash of a made-up password into one of the password that the cluster has.
fn with_earlier_passwords(text: String, earlier: &Earlier) -> String {
    let hashes = text.match_indices("$2a$").filter_map(|(at, _)| text.get(at..at + BCRYPT_LENGTH));
    hashes.fold(text.clone(), |text, hash| {
        let mut passwords = earlier.iter().filter(|(made_up, _)| !made_up.contains(['\n', '$'])).take(GUESSES);
        let found = passwords.find(|(made_up, _)| bcrypt::verify(made_up, hash).unwrap_or(false));
        // The old hash has a random salt, so this one does too.
        let salt = std::array::from_fn(|at| blake3::hash(hash.as_bytes()).as_bytes()[at]);
        match found.and_then(|(_, live)| bcrypt::hash_with_salt(live, hash[4..6].parse().ok()?, salt).ok()) {
            Some(new) => text.replace(hash, &new.format_for_version(bcrypt::Version::TwoA)),
            None => text,
        }
    })
}
