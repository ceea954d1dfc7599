//! Values that a chart makes up anew at each render, such as passwords, certificates and times.
//!
//! A chart is rendered as it is, and again with its random and clock functions replaced by fixed ones. Where the two
//! differ, a value is generated. The fixed render changes exactly when something that the value is made from does, so
//! it stands for the value in digests, and decides whether a live value stays.

mod carry;
mod certificates;
mod difference;
mod text;

use std::collections::{BTreeSet, HashSet};

use mooring_api::names;
use serde_json::Value;

pub use carry::carry;
pub use certificates::tie_certificates;
pub(crate) use difference::fields;
pub use text::fill_placeholders;

use self::text::Layers;
use crate::drift::Purpose;
use crate::fields::FieldPath;
use crate::hooks::is_hook;
use crate::manifest::Manifest;
use crate::marks::Key;
use crate::object::Object;

/// What the fixed render has for each character of a random word.
pub const LETTER: char = 'q';
/// What it has for each digit of a random number.
pub const DIGIT: char = '7';
/// What it has for a salted hash, before a hash of the password.
pub const SALTED: &str = "mooring-salted-";
/// What it has for a certificate or its key, before 16 digits for the authority, a dash and 16 for itself.
pub const CERTIFICATE: &str = "mooring-certificate-";

/// The most hashes in one annotation, which has to stay small.
const RECORDED: usize = 2000;

/// What one generated field is made from.
#[derive(Clone, PartialEq)]
pub(crate) struct Recipe {
    /// The field in the fixed render; null if it varies even there.
    fixed: Value,
    /// A keyed hash of that and the field's path.
    hash: String,
    /// The same for each generated piece of a longer text.
    pieces: Vec<String>,
}

fn piece_hash(path: &FieldPath, fixed: &str, key: &Key) -> String {
    key.manifest_digest(format!("{path} has {fixed}").as_bytes()).short()
}

/// The hashes in the annotation of a live object, if it has one that can be compared.
fn recorded<'a>(live: &'a Value, key: &Key) -> Option<HashSet<&'a str>> {
    Some(live.annotation(names::GENERATED).filter(|record| !key.is_absent() && key.made(record))?.split(' ').collect())
}

impl Recipe {
    pub(crate) fn new(path: &FieldPath, [object, fixed_object]: [&Value; 2], key: &Key) -> Self {
        let fixed = path.get(fixed_object).cloned().unwrap_or_default();
        let layers =
            fixed.as_str().zip(path.get(object).and_then(Value::as_str)).map(|(fixed, real)| Layers::of(fixed, real));
        let pieces = layers
            .iter()
            .flat_map(|layers| layers.pieces().into_iter().map(|(at, _)| piece_hash(path, &layers.fixed[at], key)));
        let pieces = Vec::from_iter(pieces.collect::<BTreeSet<_>>());
        Self { hash: key.manifest_digest(format!("{path} {fixed}").as_bytes()).short(), fixed, pieces }
    }

    /// Whether `live` has the text that surrounds the random words of `rendered`; `None` if there is no such text, or
    /// if more than words is generated.
    fn surrounds(&self, rendered: &Value, live: &Value) -> Option<bool> {
        let layers = Layers::of(self.fixed.as_str()?, rendered.as_str()?);
        layers.words().filter(|_| !layers.is_all_generated())?;
        Some(layers.decode(live).is_some_and(|live| text::align(&layers.fixed, &live).is_some()))
    }

    /// Whether a live value may stay, when nothing records what it was made from.
    fn may_have_made(&self, path: &FieldPath, rendered: &Value, value: &Value, live: &Value) -> bool {
        if let Some(surrounds) = self.surrounds(rendered, value) {
            return surrounds;
        }
        let (Some(fixed), Some(rendered)) = (self.fixed.as_str(), rendered.as_str()) else { return true };
        let layers = Layers::of(fixed, rendered);
        // A new checksum or salt does no harm. An object that is being adopted is left as it is, all the same.
        let is_derived = layers.words().is_none()
            && (layers.fixed.contains(SALTED) || path.to_string().contains("template.metadata.annotations"));
        !(is_derived && live.annotation(names::DIGEST).is_some())
            && (layers.is_all_generated() || layers.decode(value).is_some_and(|live| layers.pieces_in(&live).is_some()))
    }
}

/// The annotation that records what the generated values of `manifest` are made from.
pub fn record(manifest: &Manifest, key: &Key) -> Option<String> {
    let pieces = manifest.recipes().iter().flat_map(|recipe| &recipe.pieces);
    let hashes = manifest.recipes().iter().map(|recipe| &recipe.hash).chain(pieces).take(RECORDED).cloned();
    (!manifest.recipes().is_empty()).then(|| Vec::from_iter([key.name()].into_iter().chain(hashes)).join(" "))
}

/// The generated fields of `manifest` that keep the value which they have in `live`. `previous` is the manifest that was
/// applied before, if that is known.
pub fn kept(
    manifest: &Manifest,
    live: &Value,
    purpose: Purpose,
    previous: Option<&Manifest>,
    key: &Key,
) -> Vec<FieldPath> {
    if manifest.recipes().is_empty() {
        return manifest.generated.to_vec();
    }
    let rendered = manifest.value();
    let recorded = recorded(live, key);
    let stays = |path: &FieldPath, recipe: &Recipe| {
        let (Some(own), Some(value)) = (path.get(&rendered), path.get(live)) else { return false };
        if matches!(purpose, Purpose::Hold | Purpose::Observe) {
            return recipe.surrounds(own, value) != Some(false);
        }
        let before =
            previous.and_then(|previous| previous.generated.iter().zip(previous.recipes()).find(|it| it.0 == path));
        let is_same = recorded.as_ref().map(|hashes| hashes.contains(&*recipe.hash));
        match is_same.or(before.map(|(_, before)| before.fixed == recipe.fixed)) {
            _ if recipe.fixed.is_null() => true,
            Some(is_same) => is_same && recipe.surrounds(own, value) != Some(false),
            // The value is that of a hook with the object's name, or the other way round.
            None if live.annotation(names::DIGEST).is_some() && is_hook(live) != is_hook(&rendered) => false,
            None => recipe.may_have_made(path, own, value, live),
        }
    };
    let fields = manifest.generated.iter().zip(manifest.recipes());
    fields.filter(|(path, recipe)| stays(path, recipe)).map(|(path, _)| path.clone()).collect()
}

#[cfg(test)]
mod tests;
