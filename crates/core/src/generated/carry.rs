//! Giving a new render the generated values that are in the cluster, so that what it writes agrees with what stays.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::text::{Layers, align, encode, find_again};
use super::{SALTED, kept, piece_hash, recorded};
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
    pieces: Vec<Piece>,
    live: Option<&'a Value>,
    is_kept: bool,
}

/// A generated part of a field's text.
struct Piece {
    at: Range<usize>,
    /// It may be in base64 by itself.
    layers: Layers,
    /// Where it has random words, if nothing else in it is generated.
    words: Option<Vec<Range<usize>>>,
    /// Whether the live field has a piece that was made from the same.
    is_recorded: bool,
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
        let recorded = live.as_ref().and_then(|live| recorded(live, key)).unwrap_or_default();
        for (path, recipe) in manifest.generated.iter().zip(manifest.recipes()) {
            let is_kept = kept.contains(path);
            if let Some(rendered) = path.get(&values[object]).and_then(Value::as_str) {
                let layers = Layers::of(recipe.fixed.as_str().unwrap_or(rendered), rendered);
                let piece = |(fixed, at): (Range<usize>, Range<usize>)| {
                    let is_recorded = recorded.contains(&*piece_hash(path, &layers.fixed[fixed.clone()], key));
                    let layers = Layers::of(&layers.fixed[fixed], &layers.rendered[at.clone()]);
                    Piece { at, words: layers.words(), layers, is_recorded }
                };
                let pieces = layers.pieces().into_iter().map(piece).collect();
                fields.push(Field { object, path, pieces, layers, live: live.as_ref(), is_kept });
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
    for (made_up, live) in fields.iter().filter(|field| field.is_kept).flat_map(Field::kept_values) {
        earlier.entry(made_up).or_insert(live);
    }
    for field in fields {
        field.search(&mut earlier);
    }
    earlier
}

impl Field<'_> {
    /// What the render has made up for a field that is kept, each with its live value.
    fn kept_values(&self) -> Vec<(String, String)> {
        let Some(live) = self.live.and_then(|live| self.layers.decode(self.path.get(live)?)) else { return Vec::new() };
        let pieces = self.pieces.iter().zip(self.layers.pieces_in(&live).unwrap_or_default());
        let values = pieces.flat_map(|(piece, at)| piece.values_in(&live[at]));
        values.chain([(self.layers.rendered.clone(), live.clone())]).collect()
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

    /// Looks for the pieces that `earlier` lacks in the live value of a field whose other text has changed. A hash or a
    /// key is taken over only if it is on record as made from the same.
    fn search(&self, earlier: &mut Earlier) {
        let Layers { fixed, rendered, .. } = &self.layers;
        let is_wanted = |piece: &&Piece| {
            (piece.words.is_some() || piece.is_recorded)
                && piece.made_up().any(|text| !text.is_empty() && !earlier.contains_key(text))
        };
        let mut pieces = Vec::from_iter(self.pieces.iter().filter(is_wanted));
        let texts = if pieces.is_empty() { Vec::new() } else { self.live_texts() };
        pieces.truncate(SEARCHED_BYTES / texts.iter().map(String::len).sum::<usize>().max(1));
        let mut found = Vec::new();
        for (live, piece) in texts.iter().flat_map(|live| pieces.iter().map(move |piece| (live, *piece))) {
            let places = find_again(rendered, piece.at.clone(), live, piece.is_recorded);
            found.extend(places.into_iter().map(|(score, at)| (score, piece, &live[at])));
        }
        found.retain(|(_, _, live)| !fixed.contains(live));
        // Without similar text around it, a place counts only if there is no doubt that it is the piece's.
        let is_certain =
            found.len() == 1 && self.pieces.len() == 1 && self.pieces.iter().all(|piece| piece.is_recorded);
        found.retain(|(score, ..)| *score > 0 || is_certain);
        found.sort_by_key(|(score, ..)| std::cmp::Reverse(*score));
        // Neither text from Git nor another piece's value may become a password.
        let (mut taken, mut settled) = (HashSet::new(), HashSet::new());
        for (_, piece, live) in found {
            let values = piece.values_in(live);
            if !values.is_empty() && !taken.contains(live) && settled.insert(piece.at.start) {
                taken.insert(live);
                values.into_iter().for_each(|(made_up, live)| _ = earlier.entry(made_up).or_insert(live));
            }
        }
    }

    /// The rendered text with the earlier values in it.
    fn with(&self, earlier: &Earlier) -> String {
        let mut text = self.layers.rendered.clone();
        if let Some(live) = earlier.get(&text) {
            return live.clone();
        }
        for piece in self.pieces.iter().rev() {
            let new = piece.with(earlier);
            if new != piece.layers.rendered {
                text.replace_range(piece.at.clone(), &encode(new, piece.layers.depth));
            }
        }
        text
    }
}

impl Piece {
    /// Its words, or else all of it.
    fn made_up(&self) -> impl Iterator<Item = &str> {
        let text = &self.layers.rendered;
        self.words.iter().flatten().map(|word| &text[word.clone()]).chain(self.words.is_none().then_some(&**text))
    }

    /// What it has made up, each with what `live`, an earlier value of it, has for that.
    fn values_in(&self, live: &str) -> Vec<(String, String)> {
        let Layers { fixed, rendered, .. } = &self.layers;
        let Some(live) = self.layers.decode(&live.into()) else { return Vec::new() };
        if self.words.is_none() {
            return vec![(rendered.clone(), live)];
        }
        let pairs = align(fixed, rendered)
            .zip(align(fixed, &live))
            .into_iter()
            .flat_map(|(own, theirs)| own.into_iter().zip(theirs));
        pairs.map(|(own, theirs)| (rendered[own].into(), live[theirs].into())).collect()
    }

    /// Its text, without its base64, with the earlier values in it.
    fn with(&self, earlier: &Earlier) -> String {
        let mut text = self.layers.rendered.clone();
        let replacement = |made_up: &str| {
            let spellings: [fn(&str) -> String; 2] = [str::to_uppercase, str::to_lowercase];
            let respelled =
                |spell: fn(&str) -> String| Some(spell(earlier.iter().find(|(other, _)| spell(other) == made_up)?.1));
            earlier
                .get(made_up)
                .cloned()
                .or_else(|| spellings.into_iter().filter(|_| made_up.len() >= UNMISTAKABLE).find_map(respelled))
        };
        if let Some(words) = &self.words {
            for word in words.iter().rev() {
                replacement(&self.layers.rendered[word.clone()]).inspect(|live| text.replace_range(word.clone(), live));
            }
            return text;
        }
        if let Some(live) = earlier.get(&text).filter(|_| !text.is_empty()) {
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
