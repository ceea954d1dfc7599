//! What is remembered of undeclared objects from one pass to the next.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use mooring_api::DeletionGuard;
use mooring_cluster::Lookup;
use mooring_core::id::{GroupKind, ObjectId};
use mooring_core::manifest::Manifest;
use mooring_core::observed::{Fingerprint, ObservedObject};
use mooring_core::prune::Keep;
use mooring_core::record::Record;
use mooring_engine::Target;

use crate::source::drift::ObjectWatches;
use crate::source::object::Source;

/// Why an undeclared object is still there.
#[derive(Clone, PartialEq)]
pub(super) enum State {
    /// It has not been looked at, or its deletion failed.
    Undecided,
    Kept(Keep),
    /// Its deletion waits for approval. Has the version that the watch showed when that was decided.
    Waiting(Option<Fingerprint>),
    /// It has been deleted, at this time.
    Terminating(Timestamp),
    /// It turned out not to be the source's to delete, and the watch has yet to show that.
    Spared,
}

#[derive(Default)]
pub(in crate::source) struct Undeclared {
    objects: BTreeMap<ObjectId, State>,
    /// The UID and guard of objects that have passed the guards, so that a failed deletion needs no second approval.
    cleared: HashMap<ObjectId, (String, Option<DeletionGuard>)>,
    /// Declared objects whose replacement needs approval. They are pruned like the rest, and then created.
    replacing: BTreeSet<ObjectId>,
    /// Those among them that came back into Git while they were terminating. They only have to be waited for.
    put_back: BTreeSet<ObjectId>,
}

impl Undeclared {
    pub(in crate::source) fn add(&mut self, ids: Vec<ObjectId>) {
        self.objects.extend(ids.into_iter().map(|id| (id, State::Undecided)));
    }

    pub(in crate::source) fn ids(&self) -> impl Iterator<Item = &ObjectId> + Clone {
        self.objects.keys()
    }

    /// The objects that stay, and why.
    pub(in crate::source) fn kept(&self) -> impl Iterator<Item = (&ObjectId, &Keep)> {
        self.objects.iter().filter_map(|(id, state)| if let State::Kept(why) = state { Some((id, why)) } else { None })
    }

    /// The objects that stay because another source declares them.
    pub(in crate::source) fn moving_out(&self) -> impl Iterator<Item = &ObjectId> {
        self.kept().filter(|(_, why)| matches!(why, Keep::MovesTo(_))).map(|(id, _)| id)
    }

    pub(in crate::source) fn replacing(&self) -> &BTreeSet<ObjectId> {
        &self.replacing
    }

    pub(in crate::source) fn replacing_mut(&mut self) -> &mut BTreeSet<ObjectId> {
        &mut self.replacing
    }

    /// Begins a new plan, and returns the objects of `target` that cannot be written until the old ones are gone.
    /// `is_new` accepts the manifests that are not enforced yet.
    pub(in crate::source) fn plan_put_back(
        &mut self,
        target: &Target,
        watches: &ObjectWatches,
        is_new: impl Fn(&Manifest) -> bool,
    ) -> &BTreeSet<ObjectId> {
        let is_terminating = |id: &ObjectId| {
            // The watch may not have caught up with the deletion.
            let was_deleted = matches!(self.objects.get(id), Some(State::Terminating(_)));
            watches.owned_object(id).is_some_and(|seen| seen.terminating || was_deleted)
        };
        let put_back = target.manifests.values().filter(|manifest| is_new(manifest) && is_terminating(&manifest.id));
        self.put_back = put_back.map(|manifest| manifest.id.clone()).collect();
        self.replacing.clone_from(&self.put_back);
        &self.put_back
    }

    /// The declared objects that have yet to be created, because the old ones are terminating.
    pub(in crate::source) fn put_back(&self) -> &BTreeSet<ObjectId> {
        &self.put_back
    }

    /// The objects that have been deleted and are still there, and since when.
    pub(in crate::source) fn terminating(&self) -> impl Iterator<Item = (&ObjectId, Timestamp)> {
        self.objects
            .iter()
            .filter_map(|(id, state)| if let State::Terminating(since) = state { Some((id, *since)) } else { None })
    }

    /// True if an object that had to be deleted for its replacement is gone.
    pub(in crate::source) fn has_replaced(&self) -> bool {
        self.replacing.iter().any(|id| !self.objects.contains_key(id))
    }

    pub(super) fn state(&self, id: &ObjectId) -> Option<&State> {
        self.objects.get(id)
    }

    pub(super) fn set_state(&mut self, id: ObjectId, state: State) {
        self.objects.insert(id, state);
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&ObjectId) -> bool) {
        self.objects.retain(|id, _| keep(id));
        self.cleared.retain(|id, _| keep(id));
    }

    /// Notes objects that a watch shows, and keeps what is known of them.
    pub(super) fn found(&mut self, ids: Vec<ObjectId>) {
        for id in ids {
            self.objects.entry(id).or_insert(State::Undecided);
        }
    }

    pub(super) fn is_cleared(&self, id: &ObjectId, uid: &str, guard: Option<DeletionGuard>) -> bool {
        self.cleared.get(id).is_some_and(|cleared| cleared.0 == uid && cleared.1 == guard)
    }

    pub(super) fn clear_for_deletion(&mut self, id: &ObjectId, uid: &str, guard: Option<DeletionGuard>) {
        self.cleared.insert(id.clone(), (uid.to_owned(), guard));
        self.objects.insert(id.clone(), State::Undecided);
    }

    /// Notes that an object was `deleted` at some time, or else is not the source's to delete. It is remembered while
    /// the watch still shows it.
    pub(super) fn gone(&mut self, id: ObjectId, deleted: Option<Timestamp>, watches: &ObjectWatches) {
        self.forget(&id);
        if watches.owned_object(&id).is_some() {
            self.objects.insert(id, deleted.map_or(State::Spared, State::Terminating));
        }
    }

    pub(super) fn forget(&mut self, id: &ObjectId) {
        self.cleared.remove(id);
        self.objects.remove(id);
    }

    /// Takes in what the watch shows of an undeclared object. Returns true if that calls for another pass.
    /// `is_up_to_date` says that the target is known to be what Git wants now.
    pub(in crate::source) fn notice(
        &mut self,
        id: &ObjectId,
        seen: Option<&ObservedObject>,
        is_up_to_date: bool,
    ) -> bool {
        match (seen, self.objects.get(id)) {
            (None, Some(State::Terminating(_) | State::Spared | State::Kept(_))) => {
                self.objects.remove(id);
                false
            }
            // Somebody may have deleted it, or marked it to keep.
            (seen, Some(State::Waiting(decided))) => {
                seen.is_none_or(|seen| seen.terminating || Some(seen.fingerprint) != *decided)
            }
            // It has turned up since, say from a backup.
            (Some(seen), None) => !seen.terminating && is_up_to_date,
            _ => false,
        }
    }

    /// Drops the kinds from status in which a complete list shows nothing of the source's.
    pub(in crate::source) fn forget_empty_kinds(
        &self,
        source: &Source,
        target: &Target,
        watches: &ObjectWatches,
        record: &mut Record,
    ) {
        let catalog = source.destination().discovery().catalog();
        let declared = target.versions.iter().map(|(kind, _)| kind);
        let in_use: BTreeSet<_> = declared.chain(self.ids().map(|id| &id.kind)).collect();
        let is_empty = |kind: &GroupKind| match watches.is_up(kind) {
            true => watches.owned(kind, |_| true).is_empty(),
            false => matches!(catalog.lookup(kind, None), Lookup::Absent),
        };
        record.retain_kinds(|kind| in_use.contains(kind) || !is_empty(kind));
    }
}
