//! One manifest against one version of a live object.

use mooring_api::names;
use serde_json::Value;

use super::access::is_guarded;
use super::apply_body::{ApplyBody, RECORDS, apply_body, mark, replicas};
use super::spelling::is_respelled;
use super::{Autoscaler, IgnoreRules, exempt};
use crate::fields::{Difference, Entry, FieldPath, FieldSet, ManagedFields, Pattern, People, Role, Step, diff};
use crate::id::ObjectId;
use crate::object::Object;

/// Why a manifest is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It was applied before: any difference is drift.
    Hold,
    /// Another tool applies it, and nothing will be written.
    Observe,
    /// It is new in Git, for an object that the source owns.
    Commit,
    /// The source is about to take the object over.
    Adopt,
}

/// All that a comparison depends on besides the two objects.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    /// The object.
    pub id: &'a ObjectId,
    /// Why it is compared.
    pub purpose: Purpose,
    /// For a commit, the manifest that was applied before, if it is known.
    pub previous: Option<&'a Value>,
    /// The fields that keep their live value.
    pub generated: &'a [FieldPath],
    /// Which managers are people.
    pub people: &'a People,
    /// The source's `ignore` rules.
    pub ignore: &'a IgnoreRules,
    /// Whether the kind has a `scale` subresource.
    pub scalable: bool,
    /// What is known of an autoscaler.
    pub autoscaler: Autoscaler,
}

/// Parts of a live object that have to go, and that a forced apply would leave.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Surplus(pub(super) FieldSet);

impl Surplus {
    /// Whether nothing has to go.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The parts that `other` lacks.
    pub fn without(&self, other: &Self) -> Self {
        Self(self.0.iter().filter(|path| !other.0.contains(path)).cloned().collect())
    }

    /// `object` without these parts.
    pub fn removed_from(&self, object: &Value) -> Value {
        let mut object = object.clone();
        self.0.iter().for_each(|path| path.remove(&mut object));
        object
    }
}

/// A manifest fitted to a live object.
pub struct Comparison<'a> {
    manifest: Value,
    pub(super) live: &'a Value,
    pub(super) terms: Terms<'a>,
    pub(super) managed: ManagedFields,
    pub(super) apply: ApplyBody,
}

impl<'a> Comparison<'a> {
    /// Prepares to compare `manifest`, which carries its marks, with `live`.
    pub fn new(manifest: Value, live: &'a Value, terms: Terms<'a>) -> Self {
        let managed = ManagedFields::of(live, terms.people);
        let apply = apply_body(&manifest, live, &managed, &terms);
        Self { manifest, live, terms, managed, apply }
    }

    /// What to apply.
    pub fn body(&self) -> &Value {
        &self.apply.body
    }

    /// Whether an autoscaler holds the replica count.
    pub fn is_autoscaled(&self) -> bool {
        self.apply.autoscaled
    }

    /// Whether `differences` would undo a replica count that someone else set.
    pub fn would_rescale(&self, differences: &[Difference]) -> bool {
        let path = replicas();
        self.terms.scalable && differences.iter().any(|d| d.path == path) && !self.managed.moorings().contains(&path)
    }

    /// Whether Git alone is to decide about the fields of this entry.
    fn yields(&self, entry: &Entry) -> bool {
        let is_replaced = match self.terms.purpose {
            Purpose::Hold | Purpose::Observe => false,
            Purpose::Adopt => entry.role == Role::DeployTool,
            // After a restore, nothing but the manifest before could tell what Git used to declare.
            Purpose::Commit => {
                let is_unknown = self.terms.previous.is_none() && self.managed.moorings().is_empty();
                entry.role == Role::DeployTool && entry.manager == names::FIELD_MANAGER || entry.is_copy() && is_unknown
            }
        };
        entry.subresource.is_empty() && (entry.role == Role::Person || is_replaced)
    }

    /// The outermost fields that this commit takes out of Git, and in which `fields` has one that `was_declared`.
    pub(super) fn departed(&self, fields: &FieldSet, was_declared: impl Fn(&FieldPath) -> bool) -> FieldSet {
        if !self.is_deploying() {
            return FieldSet::default();
        }
        let is_gone = |path: &FieldPath| path.get(&self.manifest).is_none() && path.get(self.body()).is_none();
        let declared = fields.iter().filter(|path| !fields.has_beneath(path) && was_declared(path));
        declared.filter_map(|path| (1..=path.0.len()).map(|length| path.prefix(length)).find(is_gone)).collect()
    }

    fn is_deploying(&self) -> bool {
        matches!(self.terms.purpose, Purpose::Commit | Purpose::Adopt)
    }

    /// What `merged`, the outcome of applying the body, still has that has to go: what people have added, what
    /// grants access, and what has left Git while another manager had a share in it.
    pub fn surplus(&self, merged: &Value) -> Surplus {
        self.surplus_under(&ManagedFields::of(merged, self.terms.people), merged, FieldSet::default())
    }

    /// The same, with `dropped` going too.
    pub(super) fn surplus_under(&self, managed: &ManagedFields, object: &Value, dropped: FieldSet) -> Surplus {
        let (shared, moorings_before) = (&self.apply.shared, self.managed.moorings());
        let in_previous = |path: &FieldPath| self.terms.previous.is_some_and(|previous| path.get(previous).is_some());
        let was_declared = |path: &FieldPath| moorings_before.contains(path) || in_previous(path);
        // `firm` is what not even the removal of a list entry may take along.
        let (mut loose, mut kept, mut firm) = (dropped.clone(), FieldSet::default(), shared.clone());
        for entry in &managed.0 {
            let is_other = entry.role != Role::Mooring && entry.subresource.is_empty();
            let is_copy = entry.is_copy();
            let departed =
                self.departed(&entry.fields, |path| moorings_before.contains(path) || is_copy && in_previous(path));
            let has_departed = |path| departed.encloses(path) && (!entry.is_applied() || was_declared(path));
            let yields_all = self.yields(entry);
            for path in entry.fields.iter() {
                let yields = yields_all
                    || entry.role == Role::Untracked && was_declared(path)
                    || is_other && entry.role != Role::Untracked && has_departed(path)
                    || is_other && self.apply.withdrawn.contains(path)
                    || is_other && is_guarded(&self.terms.id.kind, self.body(), path);
                if entry.role == Role::Mooring && dropped.contains(path) {
                    continue;
                } else if yields && !shared.encloses(path) {
                    loose.insert(path.clone());
                } else {
                    kept.insert(path.clone());
                    if entry.role == Role::Mooring {
                        firm.insert(path.clone());
                    }
                }
            }
        }
        // As the server does when it prunes: a field goes with all its parents in which nobody else has anything.
        let root = |path: &FieldPath| {
            (1..=path.0.len()).map(|length| path.prefix(length)).find(|root| {
                let own_entry = root.is_list_entry() && loose.contains(root) && !kept.contains(root);
                (own_entry || !kept.has_within(root))
                    && !firm.has_within(root)
                    && !root.is_key_field()
                    && *root != FieldPath::of(&["metadata"])
            })
        };
        let mut roots: FieldSet = loose.iter().filter_map(root).collect();
        if self.terms.purpose == Purpose::Adopt {
            let marks = exempt::tracking_marks(self.live).map(|(map, name)| FieldPath::of(&["metadata", map, name]));
            roots.extend(marks.filter(|path| path.get(self.body()).is_none()));
        }
        roots.retain(|path| path.get(object).is_some() && !path.starts_with(&FieldPath::of(&["status"])));
        Surplus(roots)
    }

    /// For each other API version in which a person set fields that this version lacks: those fields.
    pub fn surplus_in_other_versions(&self, merged: &Value) -> Vec<(String, Surplus)> {
        let managed = ManagedFields::of(merged, self.terms.people);
        let elsewhere = managed.0.iter().filter(|e| self.yields(e) && e.api_version != merged.text("/apiVersion"));
        let ignored: Vec<&Pattern> = self.terms.ignore.patterns(self.terms.id).collect();
        let surplus = |entry: &Entry| {
            let kept = managed.fields(|other| !self.yields(other));
            let lacking = entry.fields.iter().filter(|path| path.get(merged).is_none() && !kept.has_within(path));
            let lacking = lacking.filter(|path| !ignored.iter().any(|pattern| pattern.names(path)));
            (entry.api_version.clone(), Surplus(lacking.cloned().collect()))
        };
        elsewhere.map(surplus).filter(|(_, surplus)| !surplus.is_empty()).collect()
    }

    /// `surplus` less the parts that the server's `causes` forbid to remove; nothing, if they name none of it.
    pub fn without_refused(&self, surplus: &Surplus, causes: &[String]) -> Surplus {
        let refused = self.fields_named(causes, self.live);
        let free = surplus.0.iter().filter(|root| !refused.iter().any(|path| path.overlaps(root)));
        Some(Surplus(free.cloned().collect())).filter(|free| free != surplus).unwrap_or_default()
    }

    pub(super) fn fields_named(&self, causes: &[String], object: &Value) -> Vec<FieldPath> {
        let known = self.managed.fields(|_| true);
        causes.iter().filter_map(|field| Pattern::of_cause(field)).flat_map(|p| p.find(object, &known)).collect()
    }

    /// How the live object differs from `outcome`, which is the body applied and `surplus` removed.
    pub fn differences(&self, outcome: &Value, merged: Option<&Value>, surplus: &Surplus) -> Vec<Difference> {
        let after = merged.map(|merged| ManagedFields::of(merged, self.terms.people).moorings()).unwrap_or_default();
        let before = self.managed.moorings();
        let mut found = self.compare(outcome, self.live, &after);
        // The entries of a list with keys go by position only if a key occurs twice.
        let is_repeated = |path: &FieldPath| {
            let position = path.0.iter().position(|step| matches!(step, Step::Index(_)));
            position.is_some_and(|depth| after.has_beneath(&path.prefix(depth)))
        };
        // The rest follows from these, or comes from a webhook that writes something new each time.
        found.retain(|Difference { path, .. }| {
            path.get(self.body()).is_some()
                || is_repeated(path)
                || after.touches(path)
                || before.touches(path)
                || surplus.0.encloses(path)
                || surplus.0.has_within(path)
        });
        found
    }

    /// How `live`, the live object in any version, differs from `outcome` within `surplus`.
    pub fn differences_within(&self, outcome: &Value, live: &Value, surplus: &Surplus) -> Vec<Difference> {
        let mut found = self.compare(outcome, live, &FieldSet::default());
        found.retain(|Difference { path, .. }| surplus.0.encloses(path) || surplus.0.has_within(path));
        found
    }

    pub(super) fn compare(&self, outcome: &Value, live: &Value, more_keys: &FieldSet) -> Vec<Difference> {
        let mut known = self.managed.fields(|_| true);
        known.extend(more_keys.iter().cloned());
        let mut found = diff(outcome, live, &known);
        // An ignored field is never drift, but a commit does change it while nobody else has set it.
        let is_ignored = |path: &FieldPath| !self.is_deploying() && self.apply.shared.encloses(path);
        found.retain(|Difference { path, .. }| {
            !is_ignored(path) && !is_record(path) && !self.apply.unwritten.encloses(path)
        });
        self.name_managers(&mut found);
        found
    }

    /// What `live` has beside or in place of the manifest's values, less the `drift` among it and the server's defaults.
    pub fn tolerated(&self, drift: &[Difference]) -> Vec<Difference> {
        let written = self
            .managed
            .fields(|entry| !matches!(entry.role, Role::Mooring | Role::Untracked) && entry.subresource != "status");
        let drift: FieldSet = drift.iter().map(|difference| difference.path.clone()).collect();
        let mut found = diff(&self.manifest, self.live, &self.managed.fields(|_| true));
        found.retain(|difference| {
            let Difference { path, desired, live, .. } = difference;
            let is_admitted = self.apply.unwritten.encloses(path)
                && match (desired, live) {
                    (Some(desired), Some(live)) => !is_respelled(desired, live),
                    _ => path.is_list_entry(),
                };
            let is_left_out = desired.is_some() && path.get(self.body()).is_none();
            (written.touches(path) || is_admitted || is_left_out)
                && !(drift.encloses(path) || drift.has_within(path) || difference.is_mark() || is_record(path))
                // It has a copy of every value, also of a Secret's.
                && *path != mark(("annotations", "kubectl.kubernetes.io/last-applied-configuration"))
        });
        self.name_managers(&mut found);
        found
    }

    fn name_managers(&self, found: &mut [Difference]) {
        for difference in found.iter_mut().filter(|difference| !difference.reordered) {
            let writers = self.managed.others(&difference.path).filter(|entry| entry.role != Role::Untracked);
            if let Some(entry) = writers.max_by_key(|entry| (entry.role == Role::Person, entry.time)) {
                (difference.manager, difference.time) = (Some(entry.manager.clone()), entry.time);
            }
        }
    }

    /// The `managedFields` under which applying the body removes `surplus`, unless they are that already.
    /// On adoption they also end the earlier tool's share in what Git declares, by what `merged` shows that to be.
    pub fn handover(&self, surplus: &Surplus, merged: Option<&Value>) -> Option<Value> {
        // A declared field is taken by the apply itself. Were it Mooring's before, its value would pass for admitted.
        let is_surplus =
            |path: &FieldPath| surplus.0.encloses(path) && path.get(self.body()).is_none_or(Value::is_null);
        let mut roots: FieldSet = surplus.0.iter().filter(|path| is_surplus(path)).cloned().collect();
        if let (Purpose::Adopt, Some(merged)) = (self.terms.purpose, merged) {
            let declared = ManagedFields::of(merged, self.terms.people).moorings();
            let stays = self.managed.fields(|entry| !self.yields(entry) && entry.role != Role::Untracked);
            let co_owned = self.managed.fields(|entry| self.yields(entry) || entry.role == Role::Untracked);
            roots.extend(declared.iter().filter(|path| co_owned.contains(path) && !stays.contains(path)).cloned());
        }
        let mut managed = self.managed.clone();
        managed.hand_to_mooring(&roots, is_surplus, self.body().text("/apiVersion"));
        (managed.moorings() != self.managed.moorings() || !roots.is_empty()).then(|| managed.to_value())
    }
}

pub(super) fn is_record(path: &FieldPath) -> bool {
    RECORDS.iter().chain(&[names::GENERATED]).any(|name| *path == mark(("annotations", name)))
}
