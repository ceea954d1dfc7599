//! Taking the target through its phases: plan, apply, prune.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use mooring_api::{ConditionType, GitSourceStatus, Reason};
use mooring_cluster::Catalog;
use mooring_core::conditions::Finding;
use mooring_core::id::{GroupKind, ObjectId, Revision};
use mooring_core::manifest::Manifest;
use mooring_core::observed::ObservedObject;
use mooring_engine::{Agent, Change, Inputs, Problem, Target, TargetError};

use super::Source;
use super::apply::awaited;
use super::course::Way;
use super::prune::{Leftovers, Pruning};
use super::rollout::Rollout;
use crate::backoff;
use crate::events::Severity;

#[derive(Default)]
pub(super) enum Phase {
    /// There is no target.
    #[default]
    Idle,
    Plan,
    Apply(Box<Rollout>),
    Prune(Box<Pruning>),
    /// The target is applied and pruned, but for what waits for approval.
    Synced,
    /// The last attempt failed, on these objects among others. `Syncer::due` is the time of the next.
    Failed(Vec<(Change, Problem)>),
}

/// What one revision has done, for its Event.
#[derive(Default, PartialEq)]
pub(super) struct Tally {
    pub(super) created: usize,
    pub(super) changed: usize,
    pub(super) deleted: usize,
}

#[derive(Default)]
pub(super) struct Syncer {
    /// The render of the newest commit.
    pub(super) newest: Option<Arc<Target>>,
    /// The render that the cluster is being brought to.
    target: Option<Arc<Target>>,
    /// The renders that the ledger's manifests come from.
    held: Vec<Arc<Target>>,
    /// Why the newest commit has no render, and that commit if it is at fault.
    pub(super) broken: Option<(Option<Revision>, Finding)>,
    pub(super) phase: Phase,
    /// Why the target is not synced. It stands through the retries, so that status does not flicker.
    pub(super) failure: Option<Finding>,
    failures: u32,
    pub(super) due: Option<Timestamp>,
    /// Whether the cluster is between two revisions in more than Namespaces and CRDs.
    pub(super) partial: bool,
    /// Whether `status.kinds` can be trusted to have every kind in which the source owns objects.
    pub(super) scanned: bool,
    begun: Option<Instant>,
    pub(super) tally: Tally,
    pub(super) leftovers: Leftovers,
    pub(super) teardown_due: Option<Timestamp>,
    /// The objects whose replacement needs approval, and which are therefore pruned first.
    pub(super) replacing: BTreeSet<ObjectId>,
    /// What this turn has found the rollout to be waiting for, and when to look again if nothing happens.
    pub(super) waiting: Option<(String, Option<Timestamp>)>,
}

impl Syncer {
    pub(super) fn new(status: &GitSourceStatus) -> Self {
        let was_partial =
            status.condition(ConditionType::Synced).is_some_and(|c| c.reason == Reason::PartiallyApplied.to_string());
        Self {
            scanned: status.synced_digest.is_some() || status.applying_revision.is_some(),
            partial: was_partial,
            ..Self::default()
        }
    }

    pub(super) fn target(&self) -> Option<&Arc<Target>> {
        self.target.as_ref()
    }

    pub(super) fn held_targets(&self) -> &[Arc<Target>] {
        &self.held
    }

    /// All that the source declares.
    pub(super) fn targets(&self) -> impl Iterator<Item = &Arc<Target>> {
        let mut seen = HashSet::new();
        self.held
            .iter()
            .chain(&self.target)
            .chain(&self.newest)
            .filter(move |target| seen.insert(Arc::as_ptr(target).addr()))
    }

    /// Sets the target. Returns whether it is another.
    pub(super) fn aim(&mut self, target: Option<Arc<Target>>) -> bool {
        let is_other = self.target.as_ref().map(Arc::as_ptr) != target.as_ref().map(Arc::as_ptr);
        if is_other {
            (self.target, self.failure, self.failures) = (target, None, 0);
        }
        is_other
    }

    pub(super) fn wait_for(&mut self, what: String, until: Option<Timestamp>) {
        self.waiting = Some((what, until));
    }

    /// The newest commit, if rendering it again would give the same.
    pub(super) fn rendered(&self) -> Option<Revision> {
        self.broken
            .as_ref()
            .map_or_else(|| Some(self.newest.as_ref()?.revision.clone()), |(revision, _)| revision.clone())
    }

    pub(super) fn leftovers_of(&self, kind: &GroupKind) -> impl Iterator<Item = ObjectId> {
        self.leftovers.ids().filter(move |id| id.kind == *kind).cloned()
    }

    pub(super) fn replan(&mut self) {
        (self.phase, self.due) = (if self.target.is_some() { Phase::Plan } else { Phase::Idle }, None);
    }

    /// After a change of spec: plans the target again, or drops it if it was not rendered with `inputs`.
    pub(super) fn replan_if_rendered_with(&mut self, inputs: Option<&Inputs>) {
        for render in [&mut self.newest, &mut self.target] {
            render.take_if(|target| !inputs.is_some_and(|inputs| inputs.has_spec_of(&target.inputs)));
        }
        (self.broken, self.failure, self.failures) = (None, None, 0);
        self.replan();
    }

    /// Whether the cluster's kinds have changed in a way that the target depends on.
    pub(super) fn needs_new_render(&self, catalog: &Catalog) -> bool {
        // A chart's own CRDs change the capabilities, and a new render in mid-rollout would mix two sets of generated values.
        let is_outdated = |target: &Arc<Target>| {
            target.is_outdated(catalog) || !self.is_working() && target.has_old_capabilities(catalog)
        };
        self.newest.as_ref().is_some_and(is_outdated)
    }

    pub(super) fn is_working(&self) -> bool {
        matches!(self.phase, Phase::Plan | Phase::Apply(_) | Phase::Prune(_))
    }

    pub(super) fn wake_at(&self) -> Option<Timestamp> {
        self.due
    }

    pub(super) fn teardown_wake_at(&self) -> Option<Timestamp> {
        self.teardown_due
    }

    pub(super) fn waits_for_peer(&self) -> bool {
        matches!(&self.phase, Phase::Failed(failed) if failed.iter().any(|(_, problem)| problem.rival.is_some()))
    }

    pub(super) fn retry_soon(&mut self) {
        let pause = Duration::from_millis(if self.failures > 3 { 1000 } else { 100 });
        self.due = self.due.map(|due| if self.waits_for_peer() { due.min(backoff::after(pause)) } else { due });
    }

    /// Counts a failure, and returns the time for the next attempt.
    pub(super) fn note_failure(&mut self, finding: Finding) -> Timestamp {
        (self.failure, self.failures) = (Some(finding), self.failures.saturating_add(1));
        backoff::after(backoff::pause(self.failures))
    }
}

impl Source {
    /// Takes the render of the newest commit.
    pub(super) fn take_render(&mut self, revision: Revision, render: Result<Arc<Target>, TargetError>) {
        let syncer = &mut self.syncer;
        (syncer.newest, syncer.broken) = match render {
            Ok(target) => {
                let known = syncer.targets().find(|old| Arc::ptr_eq(old, &target) || old.absorbs(&target));
                (Some(known.cloned().unwrap_or(target)), None)
            }
            Err(TargetError::Broken(finding)) => (None, Some((Some(revision), finding))),
            Err(TargetError::Passing(finding)) => (None, Some((None, finding))),
        };
        self.course.fresh = true;
        self.take_targets();
    }

    /// Notes that the ledger may have manifests of `target`.
    pub(super) fn hold_some_of(&mut self, target: &Arc<Target>) {
        if !self.syncer.held.iter().any(|held| Arc::ptr_eq(held, target)) {
            self.syncer.held.push(target.clone());
            self.take_targets();
        }
    }

    /// Lets everything that depends on the source's targets know of them.
    pub(super) fn take_targets(&mut self) {
        self.mask =
            self.syncer.targets().fold(self.syncer.leftovers.mask.clone(), |mask, target| mask.with(&target.mask));
        self.watching.invalidate();
    }

    /// Whether this very manifest has been applied, as far as that is known without a request.
    pub(super) fn is_applied(&self, manifest: &Manifest) -> bool {
        let has_run = || manifest.id.kind.is_job() && self.status.jobs.contains(&manifest.digest.short());
        // The ledger knows better than the watch, which may not have caught up with the last write.
        let held = self.ledger.get(&manifest.id);
        held.map_or_else(|| has_run() || self.shows_digest_of(manifest), |held| held.manifest.digest == manifest.digest)
    }

    pub(super) fn hold(&mut self, manifest: Arc<Manifest>, written: Option<&ObservedObject>) {
        if manifest.id.kind.is_job() && !self.observes() {
            insert_sorted(&mut self.status.jobs, manifest.digest.short());
        }
        self.ledger.hold(manifest, written);
    }

    /// Whether there is a revision to hold the cluster to, even an empty one.
    pub(super) fn holds_something(&self) -> bool {
        self.ledger.manifests().len() > 0 || matches!(self.syncer.phase, Phase::Synced | Phase::Prune(_))
    }

    /// Takes the target one step further. Returns whether it did.
    pub(super) async fn advance(&mut self, agent: &Agent) -> bool {
        self.rewatch();
        let Some(target) = self.syncer.target.clone() else { return false };
        if self.syncer.due.is_some_and(|due| due > Timestamp::now()) && !self.has_approval() {
            return false;
        }
        self.syncer.due = None;
        if !self.watching.is_settled() || self.restore.is_pending() {
            return false;
        }
        let generation = self.object.metadata.generation;
        let phase = match std::mem::take(&mut self.syncer.phase) {
            Phase::Idle => return false,
            Phase::Synced if self.has_replaced() => Phase::Plan,
            Phase::Synced if !(self.has_approval() || self.has_held_moves() && self.unknown_siblings().is_empty()) => {
                self.syncer.phase = Phase::Synced;
                return false;
            }
            Phase::Plan if self.observes() => self.observe(&target).await,
            Phase::Plan if !self.syncer.scanned => {
                self.scan(agent).await.map_or_else(|found| self.fail(found, Vec::new()), |()| Phase::Plan)
            }
            Phase::Plan => match agent.provide_namespace().await {
                Ok(()) => self.plan(&target),
                Err(finding) => self.fail(finding, Vec::new()),
            },
            Phase::Apply(rollout) => self.apply(agent, &target, rollout).await,
            Phase::Synced => Phase::Prune(Box::default()),
            Phase::Prune(pruning) => self.prune(agent, &target, pruning).await,
            Phase::Failed(failed) => self.retry(agent, failed).await,
        };
        // A write to the GitSource may have shown a newer spec, which has set the phase itself.
        if generation == self.object.metadata.generation {
            self.syncer.phase = phase;
        }
        self.syncer.waiting.is_none()
    }

    /// Whether an object that had to be deleted for its replacement is gone.
    fn has_replaced(&self) -> bool {
        self.syncer.replacing.iter().any(|id| !self.syncer.leftovers.has(id))
    }

    pub(super) async fn scan(&mut self, agent: &Agent) -> Result<(), Finding> {
        let failed = |e: mooring_cluster::ApiError| {
            Finding::new(e.reason(), format!("cannot look for the source's objects: {}", e.show(&self.mask)))
        };
        let kinds = agent.scan().await.map_err(failed)?;
        kinds.iter().for_each(|kind| insert_sorted(&mut self.status.kinds, kind.to_string()));
        self.syncer.scanned = true;
        self.watching.invalidate();
        Ok(())
    }

    /// In Observe mode a revision is synced as soon as it is the one compared with.
    async fn observe(&mut self, target: &Arc<Target>) -> Phase {
        self.restore.give_up();
        self.ledger.retain(|id| target.manifests.get(id).is_some_and(|manifest| manifest.awaits.is_none()));
        let complete = target.manifests.values().filter(|manifest| manifest.awaits.is_none());
        complete.for_each(|manifest| self.hold(manifest.clone(), None));
        self.syncer.leftovers = Leftovers::default();
        (self.status.pending_deletions, self.status.pending_deletion_count) = (Vec::new(), None);
        self.finish(target, None).await;
        self.syncer.failure = awaited(target);
        Phase::Synced
    }

    /// Tells the objects that Git has changed from the rest, without a request.
    fn plan(&mut self, target: &Arc<Target>) -> Phase {
        self.syncer.begun = Some(Instant::now());
        self.syncer.replacing.clear();
        let mut changes = Vec::new();
        for manifest in target.manifests.values().filter(|manifest| manifest.awaits.is_none()) {
            let held = self.ledger.get(&manifest.id);
            if self.is_applied(manifest) {
                self.hold(manifest.clone(), None);
            } else {
                changes.push(Change {
                    manifest: manifest.clone(),
                    previous: held.map(|held| held.manifest.clone()),
                    exists: held.is_some() || self.owned_sighting(&manifest.id).is_some(),
                    autoscaled: held.is_some_and(|held| held.autoscaled),
                });
            }
        }
        // Renders of which nothing is held any more would pile up behind a run of rejected commits.
        let is_in = |target: &Target, manifest: &Arc<Manifest>| {
            target.manifests.get(&manifest.id).is_some_and(|own| Arc::ptr_eq(own, manifest))
        };
        let mut rest: Vec<&Arc<Manifest>> =
            self.ledger.manifests().filter(|manifest| !is_in(target, manifest)).collect();
        self.syncer.held.retain(|held| rest.extract_if(.., |manifest| is_in(held, manifest)).count() > 0);
        self.hold_some_of(target);
        if self.status.synced_digest.is_none() && self.status.applying_revision.is_none() {
            // The guard against mass deletions needs the size that the source had before.
            let owned = self.status.kinds.iter().map(|kind| self.owned(&GroupKind::parse(kind)).count());
            self.status.objects = Some(owned.sum::<usize>() as u32);
        }
        Phase::Apply(Box::new(Rollout::new(changes)))
    }

    pub(super) fn fail(&mut self, finding: Finding, failed: Vec<(Change, Problem)>) -> Phase {
        self.record_duration(false);
        self.syncer.due = Some(self.syncer.note_failure(finding));
        Phase::Failed(failed)
    }

    fn record_duration(&mut self, success: bool) {
        if let Some(begun) = self.syncer.begun.take() {
            self.metrics.synced(begun.elapsed(), success);
        }
    }

    /// Makes `target` the synced revision. `failure` is about deletions, which do not hold that up.
    pub(super) async fn finish(&mut self, target: &Arc<Target>, failure: Option<Finding>) {
        let (revision, observes) = (&target.revision, self.observes());
        let is_new = self.status.synced_revision.replace(revision.to_string()).as_deref() != Some(revision.as_str());
        self.status.short_revision = Some(revision.short().to_owned());
        self.status.synced_digest = (!observes).then(|| target.digest.clone());
        (self.status.applying_revision, self.status.hooks) = (None, None);
        self.status.rollback.take_if(|_| self.course.way == Way::Newest);
        self.status.renderer = Some(target.renderer);
        self.status.objects = Some(target.manifests.len() as u32);
        self.status.notes.clone_from(&target.notes);
        if !observes {
            let jobs = target.manifests.values().filter(|manifest| manifest.id.kind.is_job());
            self.status.jobs = Vec::from_iter(jobs.map(|job| job.digest.short()).collect::<BTreeSet<_>>());
        }
        self.restore.give_up();
        self.record_duration(failure.is_none());
        let syncer = &mut self.syncer;
        // A value that has just left Git may still be in the cluster.
        if let Some(earlier) = syncer.held.iter().rfind(|held| !Arc::ptr_eq(held, target)) {
            syncer.leftovers.mask = earlier.mask.clone();
        }
        (syncer.held, syncer.partial) = (vec![target.clone()], false);
        match failure {
            Some(finding) => syncer.due = Some(syncer.note_failure(finding)),
            None => (syncer.failure, syncer.failures) = (None, 0),
        }
        let tally = std::mem::take(&mut syncer.tally);
        self.take_targets();
        if observes && is_new {
            self.announce(Severity::Normal, "Synced", &format!("Comparing with {}", revision.short())).await;
        } else if tally != Tally::default() {
            let Tally { created, changed, deleted } = tally;
            let message =
                format!("Synced {}: {created} created, {changed} changed, {deleted} deleted", revision.short());
            self.announce(Severity::Normal, "Synced", &message).await;
        }
    }
}

pub(super) fn insert_sorted(list: &mut Vec<String>, item: String) {
    if !list.contains(&item) {
        list.insert(list.partition_point(|other| *other < item), item);
    }
}
