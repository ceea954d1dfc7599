//! Finding the values that are owned as a whole and that a controller has extended or respelled, and keeping its part.

use std::collections::BTreeSet;

use mooring_api::names;
use serde_json::Value;

use super::{Builder, record};
use crate::drift::Purpose;
use crate::drift::additions::Additions;
use crate::drift::spelling::is_placeholder;
use crate::fields::{Entry, FieldPath, FieldSet, Role};
use crate::object::Object;
use crate::prune::may_be_custom;

#[derive(Default)]
pub(super) struct Carried {
    /// The paths for the `extended` annotation.
    pub(super) extended: BTreeSet<String>,
    /// The values that leave Git with nothing of a controller's to keep.
    pub(super) withdrawn: FieldSet,
}

static NO_ENTRIES: Value = Value::Array(Vec::new());

impl Builder<'_> {
    /// True if this entry has more of what Git declares than one field, as the tool has that created the object.
    fn has_deployed(&self, entry: &Entry) -> bool {
        let is_content = |path: &&FieldPath| !path.starts_with(&FieldPath::of(&["metadata"]));
        entry.fields.iter().filter(is_content).filter(|path| path.get(&self.body).is_some()).nth(1).is_some()
    }

    /// True if what this entry has added to a declared value is to stay.
    fn may_add(&self, entry: &Entry) -> bool {
        match entry.role {
            Role::Mooring | Role::Person | Role::Untracked => false,
            _ if !entry.subresource.is_empty() || entry.manager == names::FIELD_MANAGER => false,
            // The tool that has deployed the object so far gives way to Git, whatever it is called.
            Role::DeployTool if self.terms.purpose == Purpose::Adopt => false,
            Role::Controller if self.terms.purpose == Purpose::Adopt => !self.has_deployed(entry),
            Role::DeployTool | Role::Controller => true,
        }
    }

    /// The manifest that the live values go back to, with a null for each ignored one. Without it, nothing tells an
    /// addition from what has just left Git.
    fn applied(&self) -> Option<Value> {
        let digest = self.live.annotation(names::DIGEST);
        match self.terms.purpose {
            Purpose::Commit => self.terms.previous.map(|previous| self.without_shared_values(previous)),
            Purpose::Adopt if digest.is_some() && digest != self.body.annotation(names::DIGEST) => None,
            Purpose::Adopt | Purpose::Hold | Purpose::Observe => Some(self.body.clone()),
        }
    }

    /// True if Mooring has what admission made of a value that this commit leaves as it is. A webhook that acts only
    /// on creation would not add to it again.
    fn is_admitted(&self, path: &FieldPath) -> bool {
        self.terms.purpose == Purpose::Commit
            && self.terms.previous.is_some_and(|previous| path.get(previous) == path.get(&self.body))
            && path.get(&self.body).is_some_and(|value| !is_placeholder(path, value))
            && !self.has_ceded_within(path)
    }

    pub(super) fn keep_additions(&mut self) -> Carried {
        let was_extended = record(self.live, names::EXTENDED);
        let mut recorded = FieldSet::default();
        if !was_extended.is_empty() {
            recorded.extend(self.moorings.iter().filter(|path| was_extended.contains(&path.to_string())).cloned());
        }
        let mut theirs = self.managed.fields(|entry| self.may_add(entry));
        theirs.retain(|path| !self.moorings.contains(path));
        theirs.extend(recorded.iter().cloned());
        let is_gits = |path: &FieldPath| {
            path.get(&self.body).or(self.terms.previous.and_then(|it| path.get(it))).is_some()
                || recorded.contains(path)
        };
        let candidates = theirs.iter().chain(self.moorings.iter().filter(|path| self.is_admitted(path)));
        let differs = |path: &&FieldPath| is_gits(path) && path.get(&self.body) != path.get(self.live);
        let paths: FieldSet = candidates.filter(|path| self.is_leaf(path)).filter(differs).cloned().collect();
        let mut carried = Carried::default();
        let Some(applied) = (!paths.is_empty()).then(|| self.applied()).flatten() else { return carried };

        let kind = &self.terms.id.kind;
        let additions = Additions { kind, manifest: &applied, keeps_spelling: may_be_custom(kind) };
        // The lists of the tool that created the object may be the server's defaults.
        let own_lists = self.managed.fields(|entry| self.may_add(entry) && !self.has_deployed(entry));
        for path in paths.iter().filter(|path| !path.is_ambiguous_in(self.live)) {
            let Some(live) = path.get(self.live) else { continue };
            let has_entries = live.as_array().is_some_and(|entries| entries.iter().all(Value::is_object));
            let is_all_theirs = recorded.contains(path) && live.is_array() || own_lists.contains(path) && has_entries;
            let Some(before) = path.get(&applied).or(is_all_theirs.then_some(&NO_ENTRIES)) else { continue };
            let declared = path.get(&self.body);
            // A value that Git left to a controller is still the controller's when Git stops mentioning it.
            if declared.is_none() && is_placeholder(path, before) && !recorded.contains(path) {
                continue;
            }
            let next = declared.unwrap_or(&NO_ENTRIES);
            match additions.carry(path, before, live, next) {
                Some(value) if value != *next => {
                    carried.extended.extend(theirs.contains(path).then(|| path.to_string()));
                    path.set(&mut self.body, value);
                }
                Some(_) if declared.is_none() => carried.withdrawn.insert(path.clone()),
                _ => {}
            }
        }
        carried
    }
}
