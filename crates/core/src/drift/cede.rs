//! Leaving ignored fields to whoever has set them.

use std::collections::BTreeSet;

use serde_json::Value;

use super::comparison::{Purpose, Terms};
use crate::fields::{FieldPath, FieldSet, ManagedFields, Pairing, Step};

pub(super) struct Ceding<'a> {
    pub(super) live: &'a Value,
    pub(super) managed: &'a ManagedFields,
    pub(super) terms: &'a Terms<'a>,
    pub(super) moorings: &'a FieldSet,
    pub(super) known: &'a FieldSet,
    /// The paths in the live object's `ceded` annotation.
    pub(super) was_ceded: &'a BTreeSet<String>,
}

/// One field, by its path in the manifest, the live object and the manifest before. The paths differ where a commit
/// moves the entries of an atomic list.
struct Field {
    declared: FieldPath,
    live: FieldPath,
    /// `None` if the manifest before lacks its list entry.
    previous: Option<FieldPath>,
}

impl Field {
    fn join(&self, step: Step) -> Self {
        Self {
            declared: self.declared.join(step.clone()),
            live: self.live.join(step.clone()),
            previous: self.previous.as_ref().map(|path| path.join(step)),
        }
    }
}

impl Ceding<'_> {
    /// Leaves to others whatever they have set at or beneath the `shared` paths of `body`. `identities` is the body
    /// without its ignored values, if some lie in an atomic list. Returns the paths for the `ceded` annotation.
    pub(super) fn apply_to(&self, body: &mut Value, shared: &FieldSet, identities: Option<&Value>) -> BTreeSet<String> {
        let to_live = identities.map(|body| Pairing::new(body, self.live));
        let to_previous = identities.zip(self.terms.previous).map(|(body, previous)| Pairing::new(body, previous));
        let follow = |pairing: &Option<Pairing>, path: &FieldPath| match pairing {
            Some(pairing) => pairing.follow(path),
            None => Some(path.clone()),
        };
        let mut paths = shared.clone();
        if let Some(body) = identities {
            // A field that Git does not declare has been found by its position in the live object.
            let to_body = Pairing::new(self.live, body);
            paths.retain(|path| path.get(body).is_some());
            paths
                .extend(shared.iter().filter(|path| path.get(self.live).is_some()).filter_map(|it| to_body.follow(it)));
        }
        let mut ceded = BTreeSet::new();
        // From the back, so that removing a list entry moves none that is still to come.
        for path in paths.iter().collect::<Vec<_>>().into_iter().rev() {
            if let Some(live) = follow(&to_live, path) {
                let field = Field { declared: path.clone(), live, previous: follow(&to_previous, path) };
                self.cede(body, &field, &mut ceded);
            }
        }
        ceded
    }

    fn cede(&self, body: &mut Value, field: &Field, ceded: &mut BTreeSet<String>) {
        let path = &field.declared;
        let (declared, live) = (path.get(body), field.live.get(self.live));
        if path.is_key_field() {
            return;
        }
        if let (Some(declared), Some(_), true) = (declared, live, self.known.has_beneath(path)) {
            let steps: Vec<Step> = match declared {
                Value::Object(map) => map.keys().cloned().map(Step::Field).collect(),
                Value::Array(items) => items.iter().filter_map(|item| self.known.entry_step(path, item)).collect(),
                _ => Vec::new(),
            };
            return steps.into_iter().for_each(|step| self.cede(body, &field.join(step), ceded));
        }
        if !self.is_theirs(field, declared, live) {
            return;
        }
        let owned_apart = self.is_set_by_other(path);
        let inside_whole = self.known.touches(path) && !self.known.has_within(path);
        match live {
            Some(_) if owned_apart => path.release(body),
            None if !inside_whole => path.remove(body),
            Some(_) if declared.is_none() && !(inside_whole && path.parent().get(body).is_some()) => {}
            // Mooring is about to own this again, so only a record can tell later that it was theirs.
            _ => {
                match live {
                    Some(value) => path.set(body, value.clone()),
                    None => path.remove(body),
                }
                ceded.insert(path.to_string());
            }
        }
    }

    fn is_set_by_other(&self, path: &FieldPath) -> bool {
        self.managed.others(path).any(|entry| entry.fields.has_within(path))
    }

    fn is_theirs(&self, field: &Field, declared: Option<&Value>, live: Option<&Value>) -> bool {
        let path = &field.live;
        if self.was_ceded.contains(&path.to_string()) {
            return true;
        }
        // Having applied an empty map does not make the keys that others put into it Mooring's.
        if self.moorings.has_within(path) || self.moorings.touches(path) && !self.known.has_within(path) {
            return false;
        }
        if declared == live {
            // An equal value is theirs only if they set this very field, and not by deploying the same manifest.
            return self.terms.purpose != Purpose::Adopt && self.is_set_by_other(path);
        }
        let before = match self.terms.purpose {
            Purpose::Hold | Purpose::Observe => return true,
            Purpose::Commit | Purpose::Adopt => self.terms.previous.map(|it| field.previous.as_ref()?.get(it)),
        };
        match before {
            // A commit changes the field, and nobody else has.
            Some(before) if before == live => self.is_set_by_other(path),
            Some(_) => true,
            None => live.is_some() && self.managed.others(path).next().is_some(),
        }
    }
}
