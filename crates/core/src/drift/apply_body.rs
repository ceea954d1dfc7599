//! Fitting a manifest to a live object, so that applying it leaves alone what rightly belongs to others.

use std::collections::BTreeSet;

use mooring_api::names;
use serde_json::Value;

use super::comparison::{Purpose, Terms};
use super::{Autoscaler, exempt};
use crate::fields::{FieldPath, FieldSet, ManagedFields, Role, Step};
use crate::marks::OWN_MARKS;
use crate::object::{Object, set_metadata_entry};
use crate::prune::added_protection;

pub(super) struct ApplyBody {
    /// What to apply.
    pub(super) body: Value,
    /// What must be neither removed nor reported.
    pub(super) shared: FieldSet,
    /// Whether an autoscaler holds the replica count.
    pub(super) autoscaled: bool,
}

pub(super) fn replicas() -> FieldPath {
    FieldPath::of(&["spec", "replicas"])
}

pub(super) fn apply_body(mut manifest: Value, live: &Value, managed: &ManagedFields, terms: &Terms) -> ApplyBody {
    for path in terms.generated {
        if let Some(value) = path.get(live) {
            path.set(&mut manifest, value.clone());
        }
    }
    let recorded = live.annotation(names::CEDED).and_then(|json| serde_json::from_str(json).ok());
    let mut builder = Builder {
        body: manifest,
        live,
        managed,
        terms,
        moorings: managed.moorings(),
        known: managed.fields(|_| true),
        recorded: recorded.unwrap_or_default(),
        ceded: BTreeSet::new(),
    };
    let mut shared = builder.shared_paths();
    // From the back, so that removing a list entry moves none that is still to come.
    for path in shared.iter().collect::<Vec<_>>().into_iter().rev() {
        builder.cede(path);
    }
    builder.leave_filled_blanks();
    let autoscaled = terms.scalable && builder.keep_scale(&mut shared);
    if !builder.ceded.is_empty() {
        let ceded = Value::from_iter(builder.ceded).to_string();
        set_metadata_entry(&mut builder.body, "annotations", names::CEDED, ceded);
    }
    ApplyBody { body: builder.body, shared, autoscaled }
}

struct Builder<'a> {
    body: Value,
    live: &'a Value,
    managed: &'a ManagedFields,
    terms: &'a Terms<'a>,
    moorings: FieldSet,
    known: FieldSet,
    /// The paths in the live object's `ceded` annotation, and those for the next.
    recorded: BTreeSet<String>,
    ceded: BTreeSet<String>,
}

impl Builder<'_> {
    fn shared_paths(&self) -> FieldSet {
        let mut shared = FieldSet::default();
        let mut add = |pattern: &crate::fields::Pattern| {
            shared.extend([self.live, &self.body].into_iter().flat_map(|object| pattern.find(object, &self.known)));
        };
        exempt::shared(&self.terms.id.kind, &self.body).for_each(&mut add);
        self.terms.ignore.patterns(self.terms.id).for_each(&mut add);
        let mark = |(map, name)| FieldPath::of(&["metadata", map, name]);
        shared.extend(added_protection(self.live, &self.body).into_iter().map(mark));
        if self.terms.purpose == Purpose::Observe {
            shared.extend(exempt::tracking_marks(self.live).chain(OWN_MARKS).map(mark));
            let instance = mark(("labels", exempt::INSTANCE_LABEL));
            if self.managed.others(&instance).any(|entry| entry.manager.starts_with("argocd")) {
                shared.insert(instance);
            }
        }
        shared
    }

    /// Leaves to others whatever they have set at or beneath a shared path.
    fn cede(&mut self, path: &FieldPath) {
        let (declared, live) = (path.get(&self.body), path.get(self.live));
        if path.is_key_field() {
            return;
        }
        if let (Some(declared), Some(_), true) = (declared, live, self.known.has_beneath(path)) {
            let steps: Vec<Step> = match declared {
                Value::Object(map) => map.keys().cloned().map(Step::Field).collect(),
                Value::Array(items) => items.iter().filter_map(|item| self.known.entry_step(path, item)).collect(),
                _ => Vec::new(),
            };
            return steps.into_iter().for_each(|step| self.cede(&path.join(step)));
        }
        if !self.is_theirs(path, declared, live) {
            return;
        }
        let owned_apart = self.managed.others(path).any(|entry| entry.fields.has_within(path));
        let inside_whole = self.known.touches(path) && !self.known.has_within(path);
        match live {
            Some(_) if owned_apart => path.remove(&mut self.body),
            None if !inside_whole => path.remove(&mut self.body),
            Some(_) if declared.is_none() && !(inside_whole && path.parent().get(&self.body).is_some()) => {}
            // Mooring is about to own this again, so only a record can tell later that it was theirs.
            _ => {
                match live {
                    Some(value) => path.set(&mut self.body, value.clone()),
                    None => path.remove(&mut self.body),
                }
                self.ceded.insert(path.to_string());
            }
        }
    }

    fn is_theirs(&self, path: &FieldPath, declared: Option<&Value>, live: Option<&Value>) -> bool {
        if self.recorded.contains(&path.to_string()) {
            return true;
        }
        if self.moorings.touches(path) {
            return false;
        }
        if declared == live {
            // An equal value is theirs only if they set this very field, and not by deploying the same manifest.
            let adopting = self.terms.purpose == Purpose::Adopt;
            return !adopting && self.managed.others(path).any(|entry| entry.fields.has_within(path));
        }
        let before = match self.terms.purpose {
            Purpose::Hold | Purpose::Observe => return true,
            Purpose::Commit | Purpose::Adopt => self.terms.previous.map(|previous| path.get(previous)),
        };
        match before {
            // A commit changes the field, and nobody else has.
            Some(before) if before == live => self.managed.others(path).any(|entry| entry.fields.has_within(path)),
            Some(_) => true,
            None => live.is_some() && self.managed.others(path).next().is_some(),
        }
    }

    /// A field that Git leaves empty is there for a controller to fill, and applying it again would wipe it.
    fn leave_filled_blanks(&mut self) {
        let filled = self.managed.fields(|entry| entry.role == Role::Controller);
        for path in filled.iter().filter(|path| !path.is_key_field()) {
            if path.get(&self.body).is_some_and(is_blank) && !path.is_list_entry() {
                path.remove(&mut self.body);
            }
        }
    }

    /// Sees to it that no apply resets a replica count. Returns whether an autoscaler holds it.
    fn keep_scale(&mut self, shared: &mut FieldSet) -> bool {
        let scaled = self.managed.fields(|entry| entry.subresource == "scale" && entry.role != Role::Person);
        for path in scaled.iter() {
            path.remove(&mut self.body);
            shared.insert(path.clone());
        }
        let path = replicas();
        let Some(count) = path.get(self.live).filter(|_| scaled.is_empty()) else { return !scaled.is_empty() };
        let declared = path.get(&self.body).is_some_and(|count| !count.is_null());
        let moorings = self.moorings.contains(&path);
        let by_person = self.managed.others(&path).any(|entry| entry.role == Role::Person);
        let autoscaled = match self.terms.autoscaler {
            _ if moorings && declared => false,
            Autoscaler::Confirmed => true,
            Autoscaler::Remembered => !(declared && by_person),
            Autoscaler::Unknown => false,
        };
        let deploying = matches!(self.terms.purpose, Purpose::Commit | Purpose::Adopt);
        if moorings && !declared {
            // Letting go of the field as its only owner would reset it to the default.
            path.set(&mut self.body, count.clone());
        } else if autoscaled || (deploying && !declared) {
            path.remove(&mut self.body);
            shared.insert(path);
        }
        autoscaled
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
