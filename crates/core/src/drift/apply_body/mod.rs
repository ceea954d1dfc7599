//! Fitting a manifest to a live object, so that applying it leaves alone what rightly belongs to others.

mod extended;

use std::collections::BTreeSet;

use mooring_api::names;
use serde_json::Value;

use self::extended::Carried;
use super::access::is_guarded;
use super::cede::Ceding;
use super::comparison::{Purpose, Terms};
use super::spelling::{is_placeholder, is_zero};
use super::{Autoscaler, exempt};
use crate::fields::{Entry, FieldPath, FieldSet, ManagedFields, Role, Step};
use crate::marks::OWN_MARKS;
use crate::object::{Object, set_metadata_entry};
use crate::prune::{added_protection, may_be_custom};

pub(super) struct ApplyBody {
    /// What to apply.
    pub(super) body: Value,
    /// What must be neither removed nor reported.
    pub(super) shared: FieldSet,
    /// The declared fields that nobody has written since Mooring applied this manifest. Whatever value they have came
    /// from the API server's defaults and admission.
    pub(super) unwritten: FieldSet,
    /// The fields that leave Git, and that a controller owns only because it has extended or respelled them.
    pub(super) withdrawn: FieldSet,
    /// Whether an autoscaler holds the replica count.
    pub(super) autoscaled: bool,
}

/// The annotations in which an apply notes what `managedFields` cannot show afterwards.
pub(super) const RECORDS: [&str; 2] = [names::CEDED, names::EXTENDED];

pub(super) fn replicas() -> FieldPath {
    FieldPath::of(&["spec", "replicas"])
}

pub(super) fn mark((map, name): (&str, &str)) -> FieldPath {
    FieldPath::of(&["metadata", map, name])
}

fn record(live: &Value, name: &str) -> BTreeSet<String> {
    live.annotation(name).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

/// The fields of `objects` that are ignored or exempt. `known` shows which lists have keys.
pub(super) fn shared_paths(manifest: &Value, objects: &[&Value], known: &FieldSet, terms: &Terms) -> FieldSet {
    let mut shared = FieldSet::default();
    for object in objects {
        shared.extend(exempt::shared(&terms.id.kind, manifest, object, known));
        shared.extend(terms.ignore.patterns(terms.id).flat_map(|pattern| pattern.find(object, known)));
    }
    shared
}

pub(super) fn apply_body(manifest: &Value, live: &Value, managed: &ManagedFields, terms: &Terms) -> ApplyBody {
    let mut body = manifest.clone();
    for path in terms.generated {
        if let Some(value) = path.get(live) {
            path.set(&mut body, value.clone());
        }
    }
    let moorings = managed.moorings();
    let known = managed.fields(|_| true);
    let mut builder = Builder { body, live, managed, terms, moorings, known, was_ceded: record(live, names::CEDED) };
    let mut shared = builder.shared_paths();
    let ceded = builder.cede(&shared);
    builder.leave_filled_placeholders();
    let Carried { extended, withdrawn } = builder.keep_additions();
    builder.leave_dropped_zeros();
    let unwritten = builder.keep_admitted_values();
    let autoscaled = terms.scalable && builder.keep_scale(&mut shared);
    for (name, paths) in RECORDS.into_iter().zip([ceded, extended]).filter(|(_, paths)| !paths.is_empty()) {
        set_metadata_entry(&mut builder.body, "annotations", name, Value::from_iter(paths).to_string());
    }
    ApplyBody { body: builder.body, shared, unwritten, withdrawn, autoscaled }
}

struct Builder<'a> {
    body: Value,
    live: &'a Value,
    managed: &'a ManagedFields,
    terms: &'a Terms<'a>,
    moorings: FieldSet,
    known: FieldSet,
    /// The paths in the live object's `ceded` annotation.
    was_ceded: BTreeSet<String>,
}

impl Builder<'_> {
    fn shared_paths(&self) -> FieldSet {
        let mut shared = shared_paths(&self.body, &[self.live, &self.body], &self.known, self.terms);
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

    /// `object` with a null in each ignored or exempt field.
    fn without_shared_values(&self, object: &Value) -> Value {
        let mut blanked = object.clone();
        let shared = shared_paths(&self.body, &[object], &self.known, self.terms);
        shared.iter().filter(|path| !path.is_key_field()).for_each(|path| path.set(&mut blanked, Value::Null));
        blanked
    }

    /// Returns the paths for the `ceded` annotation.
    fn cede(&mut self, shared: &FieldSet) -> BTreeSet<String> {
        let is_inside_entry = |path: &FieldPath| path.0.iter().any(|step| matches!(step, Step::Index(_)));
        let identities = shared.iter().any(is_inside_entry).then(|| self.without_shared_values(&self.body));
        let Self { body, live, managed, terms, moorings, known, was_ceded } = self;
        Ceding { live, managed, terms, moorings, known, was_ceded }.apply_to(body, shared, identities.as_ref())
    }

    fn is_guarded(&self, path: &FieldPath) -> bool {
        is_guarded(&self.terms.id.kind, &self.body, path)
    }

    /// True for a field that is owned as a whole: a single value, or an atomic list or map.
    fn is_leaf(&self, path: &FieldPath) -> bool {
        !self.known.has_beneath(path) && !path.is_list_entry() && !path.is_key_field()
    }

    /// True if Mooring owns an ignored value at or within `path` on behalf of its writer.
    fn has_ceded_within(&self, path: &FieldPath) -> bool {
        let text = if self.was_ceded.is_empty() { return false } else { path.to_string() };
        self.was_ceded
            .iter()
            .filter_map(|it| it.strip_prefix(&text))
            .any(|it| it.is_empty() || it.starts_with(['.', '[']))
    }

    /// A field that Git leaves empty is there for a controller to fill, and applying it again would wipe it.
    fn leave_filled_placeholders(&mut self) {
        let filled = self.managed.fields(|entry| entry.role == Role::Controller);
        for path in filled.iter().filter(|path| !path.is_key_field() && !path.is_list_entry()) {
            let is_empty_in = |manifest| path.get(manifest).map(|value| is_placeholder(path, value));
            let is_being_emptied = self.terms.previous.and_then(is_empty_in) == Some(false);
            if is_empty_in(&self.body) == Some(true) && !is_being_emptied && !self.is_guarded(path) {
                path.release(&mut self.body);
            }
        }
    }

    /// A controller that stores its typed copy of a custom resource drops the zero values that Git spells out.
    fn leave_dropped_zeros(&mut self) {
        let has_written = |entry: &Entry| entry.role == Role::Controller && entry.subresource.is_empty();
        if !may_be_custom(&self.terms.id.kind) || !self.managed.0.iter().any(has_written) {
            return;
        }
        let mut dropped = Vec::new();
        self.find_dropped_zeros(&FieldPath::default(), &self.body, &mut dropped);
        dropped.retain(|path| match self.terms.purpose {
            Purpose::Hold | Purpose::Observe => true,
            Purpose::Commit | Purpose::Adopt => {
                self.terms.previous.is_some_and(|it| path.get(it) == path.get(&self.body))
            }
        });
        for path in dropped {
            path.remove(&mut self.body);
            let mut emptied = path.parent();
            while emptied.get(self.live).is_none()
                && emptied.get(&self.body).is_some_and(|it| is_placeholder(&emptied, it))
            {
                emptied.remove(&mut self.body);
                emptied = emptied.parent();
            }
        }
    }

    fn find_dropped_zeros(&self, path: &FieldPath, declared: &Value, found: &mut Vec<FieldPath>) {
        let is_whole = self.known.contains(path) && !self.known.has_beneath(path);
        match declared {
            _ if is_whole || *path == FieldPath::of(&["metadata"]) || self.is_guarded(path) => {}
            _ if is_zero(declared) => found.extend(path.get(self.live).is_none().then(|| path.clone())),
            Value::Object(map) => {
                for (name, value) in map {
                    self.find_dropped_zeros(&path.join(Step::Field(name.clone())), value, found);
                }
            }
            Value::Array(items) => {
                for item in items {
                    let entry = self.known.entry_step(path, item).map(|step| path.join(step));
                    if let Some(entry) = entry.filter(|entry| entry.get(self.live).is_some()) {
                        self.find_dropped_zeros(&entry, item, found);
                    }
                }
            }
            _ => {}
        }
    }

    /// Keeps the values that admission gave to the manifest when it was applied, since it may give others now.
    /// Returns the fields that nobody has written since.
    fn keep_admitted_values(&mut self) -> FieldSet {
        let digest = self.body.annotation(names::DIGEST);
        if self.terms.purpose != Purpose::Hold || digest.is_none() || digest != self.live.annotation(names::DIGEST) {
            return FieldSet::default();
        }
        let excluded: FieldSet = OWN_MARKS.into_iter().map(mark).chain(self.terms.scalable.then(replicas)).collect();
        let mut unwritten = self.moorings.clone();
        unwritten.retain(|path| {
            self.is_leaf(path)
                && path.get(&self.body).is_some_and(|value| !is_placeholder(path, value))
                && !excluded.contains(path)
                && !self.has_ceded_within(path)
                && !path.is_ambiguous_in(self.live)
        });
        for path in unwritten.iter() {
            if let Some(live) = path.get(self.live).filter(|live| Some(*live) != path.get(&self.body)) {
                path.set(&mut self.body, live.clone());
            }
        }
        unwritten
    }

    /// Sees to it that no apply resets a replica count. Returns whether an autoscaler holds it.
    fn keep_scale(&mut self, shared: &mut FieldSet) -> bool {
        let scaled = self.managed.fields(Entry::is_autoscaler);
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
