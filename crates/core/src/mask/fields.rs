//! The fields that have, or once had, a secret value in Git.
//!
//! After a rotation and a restart, an earlier value is not known any more. But it can only have been applied to one of
//! these fields, so whatever the cluster has there counts as secret.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::{Mask, SHORT};
use crate::id::ObjectId;
use crate::manifest::Manifest;

/// The most fields in `status.secretFields`.
const STORED: usize = 1000;

/// Hashes of an object's identity and of a path in it. A collision only masks more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SecretField {
    object: u32,
    path: u32,
}

fn hash(text: &str) -> u32 {
    let [a, b, c, d, ..] = *blake3::hash(text.as_bytes()).as_bytes();
    u32::from_be_bytes([a, b, c, d])
}

fn object_hash(id: &ObjectId) -> u32 {
    hash(&format!("{}/{}/{}", id.kind, id.namespace, id.name))
}

impl SecretField {
    fn parse(stored: &str) -> Option<Self> {
        let both = u64::from_str_radix(stored, 16).ok()?;
        Some(Self { object: (both >> 32) as u32, path: both as u32 })
    }

    fn stored(self) -> String {
        format!("{:08x}{:08x}", self.object, self.path)
    }
}

/// Calls `each` with the path and the text of every string and number that is long enough to hold a secret value. An
/// entry of a list goes by its name, or else shares its path with the others, so that no change of order matters.
fn texts(value: &Value, path: u32, each: &mut impl FnMut(u32, &str)) {
    let below = |name: &str| hash(&format!("{path:08x}{name}"));
    match value {
        Value::Object(map) => map.iter().for_each(|(name, value)| texts(value, below(name), each)),
        Value::Array(items) => {
            items.iter().for_each(|item| texts(item, below(item["name"].as_str().unwrap_or_default()), each));
        }
        Value::String(text) if text.len() >= SHORT => each(path, text),
        Value::Number(number) => texts(&number.to_string().into(), path, each),
        _ => {}
    }
}

impl Mask {
    /// A mask of the fields in `status.secretFields`.
    pub fn of_stored_fields(stored: &[String]) -> Self {
        let fields = BTreeSet::from_iter(stored.iter().filter_map(|field| SecretField::parse(field)));
        Self { values: Vec::new(), fields: Vec::from_iter((!fields.is_empty()).then(|| Arc::new(fields))) }
    }

    /// The secret values in `text`, but for those that are too short to tell from chance.
    fn values_in<'a>(&self, text: &'a str) -> impl Iterator<Item = &'a str> {
        self.places(text, text.len()).into_iter().map(|place| &text[place]).filter(|value| value.len() >= SHORT)
    }

    /// Notes the fields in which `manifests` have one of this mask's values. All fields of a Secret are masked anyway.
    pub fn add_fields<'a>(&mut self, manifests: impl Iterator<Item = &'a Manifest>) {
        let values = self.values.iter().flat_map(|set| set.iter());
        let beginnings: HashSet<_> = values.filter_map(|value| value.as_bytes().first_chunk::<SHORT>()).collect();
        if beginnings.is_empty() {
            return;
        }
        let may_have_one = |text: &str| text.as_bytes().array_windows().any(|window| beginnings.contains(window));
        let mut fields = BTreeSet::new();
        for manifest in manifests.filter(|manifest| !manifest.id.kind.is_secret() && may_have_one(manifest.json())) {
            let object = object_hash(&manifest.id);
            texts(&manifest.value(), 0, &mut |path, text| {
                if may_have_one(text) && self.values_in(text).next().is_some() {
                    fields.insert(SecretField { object, path });
                }
            });
        }
        self.fields.extend((!fields.is_empty()).then(|| Arc::new(fields)));
    }

    /// The values of a live object that may be secret: all of a Secret's, and those in fields that have had one. With
    /// its `manifest`, those are left out that Git has too.
    pub fn secrets_of(&self, id: &ObjectId, manifest: Option<&Manifest>, live: &Value) -> Self {
        if id.kind.is_secret() {
            return Self::of_secret(live);
        }
        let mut found = Self::default();
        if self.fields.is_empty() {
            return found;
        }
        let object = object_hash(id);
        let of_object = SecretField { object, path: 0 }..=SecretField { object, path: u32::MAX };
        let paths: BTreeSet<_> =
            self.fields.iter().flat_map(|set| set.range(of_object.clone())).map(|it| it.path).collect();
        if paths.is_empty() {
            return found;
        }
        let by_path = |object: &Value| {
            let mut by_path = BTreeMap::<_, BTreeSet<String>>::new();
            texts(object, 0, &mut |path, text| {
                if paths.contains(&path) {
                    by_path.entry(path).or_default().insert(text.to_owned());
                }
            });
            by_path
        };
        let mut in_git = manifest.map(|manifest| by_path(&manifest.value())).unwrap_or_default();
        for (path, live) in by_path(live) {
            let declared = in_git.remove(&path).unwrap_or_default();
            // If the field still has the present values, it is the rest that was changed, and that can be shown.
            let present = |texts: &BTreeSet<String>| {
                BTreeSet::from_iter(texts.iter().flat_map(|it| self.values_in(it)).map(str::to_owned))
            };
            let wanted = present(&declared);
            if wanted.is_empty() || !wanted.is_subset(&present(&live)) {
                live.difference(&declared).for_each(|text| found.add(text));
            }
        }
        found
    }

    /// What `status.secretFields` becomes: this mask's fields, and then those `stored` whose object is `declared`.
    pub fn fields_to_store<'a>(
        &self,
        stored: &[String],
        declared: Option<impl Iterator<Item = &'a ObjectId>>,
    ) -> Vec<String> {
        let present: BTreeSet<_> = self.fields.iter().flat_map(|set| set.iter().copied()).collect();
        let mut earlier: Vec<_> = stored.iter().filter_map(|field| SecretField::parse(field)).collect();
        earlier.retain(|field| !present.contains(field));
        if let Some(declared) = declared.filter(|_| !earlier.is_empty()) {
            let objects: HashSet<_> = declared.map(object_hash).collect();
            earlier.retain(|field| objects.contains(&field.object));
        }
        // The present ones can be found again from Git, so they give way.
        let room = STORED.saturating_sub(earlier.len().min(STORED / 2));
        present.into_iter().take(room).chain(earlier).take(STORED).map(SecretField::stored).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::manifest::{Document, Origin};
    use crate::marks::Key;

    fn pod(env: &[(&str, &str)]) -> Value {
        let env = Value::from_iter(env.iter().map(|(name, value)| json!({"name": name, "value": value})));
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {"containers": [{"name": "app", "env": env}]}})
    }

    /// A render of `object` with one secret value.
    fn render(object: &Value, secret: &str) -> (Manifest, Mask) {
        let document = Document::new(object, Origin { file: "a.yaml".into(), line: 1 });
        let manifest = Manifest::new(document, "shop", &Key::new(b"key"));
        let mut mask = Mask::default();
        mask.add(secret);
        mask.add_fields([&manifest].into_iter());
        (manifest, mask)
    }

    #[test]
    fn an_earlier_value_is_masked_by_its_field_and_other_fields_are_not() {
        let (manifest, mask) =
            render(&pod(&[("URL", "db://u:second-value@db"), ("MODE", "production")]), "second-value");
        let live = pod(&[("MODE", "debugging"), ("URL", "db://u:first-value@db")]);
        assert_eq!(
            mask.secrets_of(&manifest.id, Some(&manifest), &live).hide("debugging db://u:first-value@db"),
            "debugging ***"
        );
    }

    #[test]
    fn a_change_beside_the_present_value_is_shown() {
        let (manifest, mask) = render(&pod(&[("URL", "db://u:second-value@db")]), "second-value");
        let edited = "db://u:second-value@other";
        assert_eq!(
            mask.secrets_of(&manifest.id, Some(&manifest), &pod(&[("URL", edited)])).with(&mask).hide(edited),
            "db://u:***@other"
        );
    }

    #[test]
    fn a_field_that_once_had_a_secret_value_is_stored_while_its_object_is_declared() {
        let live = pod(&[("URL", "first-value")]);
        let (first, mask) = render(&live, "first-value");
        let stored = mask.fields_to_store(&[], Some([&first.id].into_iter()));
        assert_eq!(stored.len(), 1);

        let (second, mask) = render(&pod(&[("URL", "plain text")]), "unused-value");
        let stored = mask.fields_to_store(&stored, Some([&second.id].into_iter()));
        assert_eq!(
            Mask::of_stored_fields(&stored).secrets_of(&second.id, Some(&second), &live).hide("first-value"),
            "***"
        );
        assert!(mask.fields_to_store(&stored, Some([].into_iter())).is_empty());
    }

    #[test]
    fn a_number_is_a_field_too_and_the_other_entries_of_a_list_are_not() {
        let object = |user: u32, level: &str| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "user": user, "args": ["--pin=73519264", level]});
        let (manifest, mask) = render(&object(73_519_264, "--level=info"), "73519264");
        let found = mask.secrets_of(&manifest.id, Some(&manifest), &object(11_223_344, "--level=debug"));
        assert_eq!(found.hide("11223344 --level=debug"), "*** --level=debug");
    }
}
