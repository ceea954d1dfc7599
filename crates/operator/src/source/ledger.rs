//! The objects that the cluster is held to: what is known of each, and which are to be compared next.
//!
//! An object enters with the manifest that was applied to it. During a rollout, or after one that failed, the
//! ledger is therefore a mix of revisions, and a correction never undoes what a commit has written.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mooring_api::{DriftedObject, GitSourceStatus, Reason};
use mooring_core::conditions::Finding;
use mooring_core::drift::{Drift, Streak};
use mooring_core::health::Unhealthy;
use mooring_core::id::ObjectId;
use mooring_core::manifest::Manifest;
use mooring_core::observed::{Fingerprint, ObservedObject};
use mooring_core::order::Stage;

use crate::backoff;

/// Between two batches of the routine audit.
const AUDIT_PAUSE: Duration = Duration::from_secs(1);

/// What the source's own identity has seen of an object. A shared watch only adds to that.
#[derive(Clone, Copy, PartialEq)]
enum Known {
    Nothing,
    Missing,
    Present { compared: Fingerprint, version: Option<u64> },
}

pub(super) struct Held {
    pub(super) manifest: Arc<Manifest>,
    pub(super) autoscaled: bool,
    pub(super) streak: Option<Box<Streak>>,
    known: Known,
    /// Comparisons or corrections that failed in a row.
    failures: u32,
}

/// Drift that is there now.
pub(super) struct Standing {
    pub(super) drift: Drift,
    /// Why it is left.
    pub(super) reason: Reason,
    pub(super) held_until: Option<Timestamp>,
}

#[derive(Default)]
pub(super) struct Ledger {
    held: BTreeMap<ObjectId, Held>,
    pub(super) drifted: BTreeMap<ObjectId, Standing>,
    pub(super) ailing: BTreeMap<ObjectId, Unhealthy>,
    /// Jobs and the like that have not ended well.
    pub(super) unfinished: BTreeMap<ObjectId, Unhealthy>,
    /// The GitSource itself, whose health cannot be part of its own.
    itself: Option<ObjectId>,
    /// Objects whose last comparison failed.
    pub(super) unchecked: BTreeMap<ObjectId, Finding>,
    /// Objects that the watch of marked objects does not show.
    pub(super) unmarked: BTreeSet<ObjectId>,
    /// Objects that have not been compared since they entered or the source's identity changed.
    unseen: BTreeSet<ObjectId>,
    /// Objects that have not been compared since their manifest changed.
    unaudited: BTreeSet<ObjectId>,
    suspects: BTreeSet<ObjectId>,
    audit: BTreeSet<ObjectId>,
    later: BTreeMap<ObjectId, Timestamp>,
    /// What the operator's last run reported, until each object has been compared again.
    inherited: BTreeMap<ObjectId, DriftedObject>,
    audit_interval: Duration,
    next_audit: Timestamp,
    /// The last object that the routine audit under way has taken.
    audited: Option<ObjectId>,
    /// How many audits have been begun.
    pub(super) audits: u64,
}

impl Ledger {
    pub(super) fn new(itself: ObjectId, status: &GitSourceStatus, audit_interval: Duration) -> Self {
        let reported = status.drift.iter().flat_map(|drift| &drift.objects);
        let inherited = reported.map(|object| ((&object.object).into(), object.clone())).collect();
        Self {
            itself: Some(itself),
            inherited,
            audit_interval,
            next_audit: backoff::after(backoff::spread(audit_interval)),
            ..Self::default()
        }
    }

    pub(super) fn get(&self, id: &ObjectId) -> Option<&Held> {
        self.held.get(id)
    }

    pub(super) fn get_mut(&mut self, id: &ObjectId) -> Option<&mut Held> {
        self.held.get_mut(id)
    }

    pub(super) fn manifests(&self) -> impl ExactSizeIterator<Item = &Arc<Manifest>> {
        self.held.values().map(|held| &held.manifest)
    }

    /// Holds an object to `manifest`. Unless it has just been `written`, a new manifest is compared.
    pub(super) fn hold(&mut self, manifest: Arc<Manifest>, written: Option<&ObservedObject>) {
        let id = manifest.id.clone();
        let before = self.held.get_mut(&id).map(|held| std::mem::replace(&mut held.manifest, manifest.clone()).digest);
        if before.is_none() {
            self.unseen.insert(id.clone());
        }
        if written.is_none() && before != Some(manifest.digest) {
            self.audit.insert(id.clone());
            self.unaudited.insert(id.clone());
        }
        self.held.entry(id.clone()).or_insert(Held {
            manifest,
            autoscaled: false,
            streak: None,
            known: Known::Nothing,
            failures: 0,
        });
        if let Some(sighting) = written {
            self.compared(&id, Some(sighting), true);
            self.settle(&id);
        }
    }

    /// Lets go of the objects that `keep` refuses, and returns them.
    pub(super) fn retain(&mut self, keep: impl Fn(&ObjectId) -> bool) -> Vec<ObjectId> {
        let dropped: Vec<_> = self.held.keys().filter(|id| !keep(id)).cloned().collect();
        dropped.iter().for_each(|id| self.release(id));
        self.inherited.retain(|id, _| keep(id));
        dropped
    }

    pub(super) fn release(&mut self, id: &ObjectId) {
        self.settle(id);
        self.held.remove(id);
        self.set_health(id, None, None);
        self.unchecked.remove(id);
        for set in [&mut self.unmarked, &mut self.unseen, &mut self.unaudited, &mut self.suspects, &mut self.audit] {
            set.remove(id);
        }
    }

    pub(super) fn clear(&mut self) {
        self.retain(|_| false);
    }

    /// Records the version that a comparison or a write was about, and whether it has the source's label.
    pub(super) fn compared(&mut self, id: &ObjectId, sighting: Option<&ObservedObject>, marked: bool) {
        let Some(held) = self.held.get_mut(id) else { return };
        held.known = sighting
            .map_or(Known::Missing, |seen| Known::Present { compared: seen.fingerprint, version: seen.version });
        // A Job that has run may be gone for good.
        let at_rest = sighting.is_none() && id.kind.is_job();
        let ailment = sighting.map_or_else(
            || (!at_rest).then(|| Unhealthy::progressing("is missing")),
            |s| s.ailment.as_deref().cloned(),
        );
        self.set_health(id, ailment, sighting.and_then(|seen| seen.unfinished.as_deref().cloned()));
        self.unseen.remove(id);
        self.unaudited.remove(id);
        self.unchecked.remove(id);
        if marked || at_rest {
            self.unmarked.remove(id);
        } else {
            self.unmarked.insert(id.clone());
        }
    }

    fn set_health(&mut self, id: &ObjectId, ailment: Option<Unhealthy>, unfinished: Option<Unhealthy>) {
        for (objects, ailment) in [(&mut self.ailing, ailment), (&mut self.unfinished, unfinished)] {
            match ailment.filter(|_| self.itself.as_ref() != Some(id)) {
                Some(ailment) => objects.insert(id.clone(), ailment),
                None => objects.remove(id),
            };
        }
    }

    /// The objects that are not known to be healthy and finished. Some may come twice.
    pub(super) fn lacking(&self) -> impl Iterator<Item = &ObjectId> {
        self.ailing
            .keys()
            .chain(self.unfinished.keys())
            .chain(&self.unseen)
            .chain(&self.unaudited)
            .chain(self.unchecked.keys())
    }

    /// The object conforms.
    pub(super) fn settle(&mut self, id: &ObjectId) {
        self.take_drift(id);
        self.later.remove(id);
        if let Some(held) = self.held.get_mut(id) {
            held.failures = 0;
        }
    }

    /// Takes what has been reported of the object so far, by this run of the operator or the last.
    pub(super) fn take_drift(&mut self, id: &ObjectId) -> Option<Drift> {
        let inherited = self.inherited.remove(id).map(Drift::from_status);
        self.drifted.remove(id).map(|standing| standing.drift).or(inherited)
    }

    /// The object could not be compared.
    pub(super) fn fail(&mut self, id: &ObjectId, finding: Finding) {
        if let Some(held) = self.held.get_mut(id).filter(|_| finding.reason == Reason::Forbidden) {
            held.known = Known::Nothing;
            self.set_health(id, None, None);
        }
        self.unseen.remove(id);
        self.unaudited.remove(id);
        self.unchecked.insert(id.clone(), finding);
        self.retry(id);
    }

    /// Looks at the object again after a pause that grows with each failure.
    pub(super) fn retry(&mut self, id: &ObjectId) {
        if let Some(held) = self.held.get_mut(id) {
            held.failures = held.failures.saturating_add(1);
            self.later.insert(id.clone(), backoff::after(backoff::pause(held.failures)));
        }
    }

    /// How often in a row the object has been retried.
    pub(super) fn failures(&self, id: &ObjectId) -> u32 {
        self.held.get(id).map_or(0, |held| held.failures)
    }

    /// Looks at the object again at `time`.
    pub(super) fn postpone(&mut self, id: &ObjectId, time: Timestamp) {
        self.later.insert(id.clone(), time);
    }

    /// Takes in what a watch shows. `version` is when that was so, unless versions before it cannot be trusted.
    /// With a health check of its own, the source has to read each version itself.
    pub(super) fn sight(
        &mut self,
        id: &ObjectId,
        sighting: Option<&ObservedObject>,
        version: Option<u64>,
        has_check: bool,
    ) {
        let Some(held) = self.held.get_mut(id) else { return };
        let changed = match (held.known, sighting) {
            (Known::Nothing, _) | (Known::Missing, None) => false,
            (Known::Present { version: Some(known), .. }, _) if version.is_some_and(|version| version <= known) => {
                false
            }
            (Known::Present { version, .. }, Some(seen)) if has_check => seen.version != version,
            (Known::Present { compared, .. }, Some(seen)) => {
                held.known = Known::Present { compared, version: seen.version };
                self.set_health(id, seen.ailment.as_deref().cloned(), seen.unfinished.as_deref().cloned());
                seen.fingerprint != compared
            }
            (Known::Present { .. }, None) | (Known::Missing, Some(_)) => true,
        };
        if !changed {
            return;
        }
        // While Mooring backs off from a fight, it also stops reading the object at every change.
        if self.drifted.get(id).is_some_and(|standing| standing.reason == Reason::Fight) {
            let soon = backoff::after(Duration::from_secs(1));
            self.later.entry(id.clone()).and_modify(|time| *time = soon.min(*time)).or_insert(soon);
        } else {
            self.suspect(id);
        }
    }

    pub(super) fn suspect(&mut self, id: &ObjectId) {
        self.suspects.extend(self.held.contains_key(id).then(|| id.clone()));
    }

    pub(super) fn suspect_drifted(&mut self, wanted: impl Fn(&Standing) -> bool) {
        self.suspects.extend(self.drifted.iter().filter(|(_, standing)| wanted(standing)).map(|(id, _)| id.clone()));
    }

    pub(super) fn audit(&mut self, id: &ObjectId) {
        self.audit.extend(self.held.contains_key(id).then(|| id.clone()));
    }

    pub(super) fn audit_all(&mut self) {
        self.audits += 1;
        self.audit.extend(self.held.keys().cloned());
        self.end_routine_audit();
    }

    fn end_routine_audit(&mut self) {
        (self.audited, self.next_audit) = (None, backoff::after(backoff::spread(self.audit_interval)));
    }

    /// Nobody waits for the routine audit, so it takes one batch at a time, and at most half of the interval.
    fn audit_next(&mut self, batch: usize) {
        self.audits += u64::from(self.audited.is_none());
        let start = self.audited.take().map_or(Bound::Unbounded, Bound::Excluded);
        let ids: Vec<_> = self.held.range((start, Bound::Unbounded)).take(batch).map(|(id, _)| id.clone()).collect();
        if ids.last() == self.held.keys().next_back() || ids.is_empty() {
            self.end_routine_audit();
        } else {
            let pause = self.audit_interval / 2 / self.held.len().div_ceil(batch) as u32;
            (self.audited, self.next_audit) = (ids.last().cloned(), backoff::after(pause.min(AUDIT_PAUSE)));
        }
        self.audit.extend(ids);
    }

    /// Forgets what was seen: it was under another identity, or before a time without watches.
    pub(super) fn distrust(&mut self) {
        self.held.values_mut().for_each(|held| held.known = Known::Nothing);
        self.unseen.extend(self.held.keys().cloned());
        self.ailing.clear();
        self.unfinished.clear();
        self.audit_all();
    }

    /// Up to `limit` objects to compare now, and whether they are suspects. An audit gives way to those.
    pub(super) fn take_due(&mut self, now: Timestamp, limit: usize, may_audit: bool) -> (Vec<ObjectId>, bool) {
        if self.next_audit <= now {
            self.audit_next(limit);
        }
        self.suspects.extend(self.later.extract_if(.., |_, time| *time <= now).map(|(id, _)| id));
        let urgent = !self.suspects.is_empty();
        let mut due: Vec<_> = if urgent {
            // A Namespace has to be back before what was in it.
            let first = self.suspects.iter().map(|id| Stage::of(&id.kind)).min();
            self.suspects.extract_if(.., |id| Some(Stage::of(&id.kind)) == first).take(limit).collect()
        } else {
            self.audit.extract_if(.., |_| may_audit).take(limit).collect()
        };
        due.retain(|id| self.held.contains_key(id));
        due.iter().for_each(|id| _ = self.audit.remove(id));
        (due, urgent)
    }

    pub(super) fn wake_at(&self) -> Option<Timestamp> {
        let now = Timestamp::now();
        let failing = self.ailing.values().filter_map(|ailment| ailment.fails_at).filter(|time| *time > now);
        self.later.values().copied().chain(failing).chain([self.next_audit]).min()
    }

    pub(super) fn has_suspects(&self) -> bool {
        !self.suspects.is_empty()
    }

    /// Whether nothing waits to be compared right now.
    pub(super) fn is_idle(&self) -> bool {
        self.suspects.is_empty() && self.audit.is_empty()
    }

    /// Whether some object has not been compared even once.
    pub(super) fn has_unseen(&self) -> bool {
        !self.unseen.is_empty()
    }

    /// Whether some object has not been compared with its present manifest.
    pub(super) fn has_unaudited(&self) -> bool {
        !self.unaudited.is_empty()
    }

    /// The drift that the operator's last run reported, and that has not been looked at again.
    pub(super) fn inherited(&self) -> impl Iterator<Item = &DriftedObject> + Clone {
        self.inherited.values()
    }

    /// Why the health of some object is not known, if a failed comparison is the cause.
    pub(super) fn blind_spot(&self) -> Option<&Finding> {
        self.unchecked
            .iter()
            .find(|(id, _)| self.held.get(id).is_some_and(|held| held.known == Known::Nothing))
            .map(|(_, why)| why)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use mooring_core::id::GroupKind;
    use mooring_core::manifest::{Document, Origin};
    use mooring_core::marks::Key;

    fn ledger(objects: usize, interval: Duration) -> Ledger {
        let mut ledger =
            Ledger::new(ObjectId::new(GroupKind::new("", "Source"), "", "s"), &GitSourceStatus::default(), interval);
        for index in 0..objects {
            let object =
                serde_json::json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": index.to_string()}});
            let manifest =
                Manifest::new(Document::new(&object, Origin { file: "a".into(), line: 1 }), "n", &Key::absent());
            let sighting = ObservedObject::of(&manifest.id.kind, &object, mooring_core::observed::Detail::Metadata);
            ledger.hold(manifest.into(), Some(&sighting));
        }
        ledger
    }

    #[test]
    fn the_routine_audit_takes_each_object_once_with_a_pause_after_each_batch() {
        let (mut ledger, mut audited) = (ledger(70, Duration::from_secs(3600)), Vec::new());
        for (size, pause) in [(32, 1..=1), (32, 1..=1), (6, 2880..=3600)] {
            let before = Timestamp::now();
            assert_eq!(ledger.take_due(ledger.next_audit - Duration::from_millis(1), 32, true).0, []);
            let (due, urgent) = ledger.take_due(ledger.next_audit, 32, true);
            assert_eq!((due.len(), urgent, ledger.audits), (size, false, 1));
            assert!(ledger.next_audit >= before + Duration::from_secs(*pause.start()));
            assert!(ledger.next_audit <= Timestamp::now() + Duration::from_secs(*pause.end()));
            audited.extend(due);
        }
        assert!(audited.iter().eq(ledger.held.keys()));
    }

    #[test]
    fn drift_comes_before_an_audit() {
        let mut ledger = ledger(70, Duration::from_secs(3600));
        let last = ledger.held.keys().next_back().unwrap().clone();
        ledger.audit_all();
        ledger.suspect(&last);
        assert_eq!(ledger.take_due(Timestamp::now(), 32, true), (vec![last], true));
    }
}
