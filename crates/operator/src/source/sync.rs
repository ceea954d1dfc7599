//! Taking a rendered revision through its phases: plan, apply, prune.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use mooring_api::{ConditionType, GitSourceStatus, Reason};
use mooring_cluster::Catalog;
use mooring_core::conditions::Finding;
use mooring_core::id::{GroupKind, ObjectId, Revision};
use mooring_core::manifest::Manifest;
use mooring_core::order::Stage;
use mooring_core::sighting::Sighting;
use mooring_core::text;
use mooring_engine::{Agent, Change, Inputs, Problem, Target, TargetError};

use super::Source;
use super::prune::{Leftovers, Pruning};
use super::rollout::{Next, Outcome, Rollout};
use crate::backoff;
use crate::events::Severity;

/// How many failed objects are tried again before a whole revision is.
const PROBES: usize = 16;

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
    /// The newest render.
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
    partial: bool,
    /// Whether `status.kinds` can be trusted to have every kind in which the source owns objects.
    pub(super) scanned: bool,
    begun: Option<Instant>,
    pub(super) tally: Tally,
    pub(super) leftovers: Leftovers,
    pub(super) teardown_due: Option<Timestamp>,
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
        self.held
            .iter()
            .chain(self.target.iter().filter(|target| !self.held.iter().any(|held| Arc::ptr_eq(held, target))))
    }

    /// The newest commit, if rendering it again would give the same.
    pub(super) fn rendered(&self) -> Option<Revision> {
        self.broken
            .as_ref()
            .map_or_else(|| Some(self.target.as_ref()?.revision.clone()), |(revision, _)| revision.clone())
    }

    pub(super) fn leftovers_of(&self, kind: &GroupKind) -> impl Iterator<Item = ObjectId> {
        self.leftovers.ids().filter(move |id| id.kind == *kind).cloned()
    }

    pub(super) fn replan(&mut self) {
        (self.phase, self.due) = (if self.target.is_some() { Phase::Plan } else { Phase::Idle }, None);
    }

    /// After a change of spec: plans the target again, or drops it if it was not rendered with `inputs`.
    pub(super) fn replan_if_rendered_with(&mut self, inputs: Option<&Inputs>) {
        self.target.take_if(|target| {
            !inputs.is_some_and(|inputs| inputs.has_spec_of(&target.inputs)) || self.broken.is_some()
        });
        (self.broken, self.failure, self.failures) = (None, None, 0);
        self.replan();
    }

    /// Whether the cluster's kinds have changed in a way that the target depends on.
    pub(super) fn needs_new_render(&self, catalog: &Catalog) -> bool {
        // A chart's own CRDs change the capabilities, and a new render in mid-rollout would mix two sets of generated values.
        let is_outdated = |target: &Arc<Target>| {
            target.is_outdated(catalog) || !self.is_working() && target.has_old_capabilities(catalog)
        };
        self.broken.is_none() && self.target.as_ref().is_some_and(is_outdated)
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
        self.due.is_some() && self.failure.as_ref().is_some_and(|failure| failure.reason == Reason::OwnershipConflict)
    }

    pub(super) fn retry_soon(&mut self) {
        self.due = self.due.map(|due| due.min(backoff::after(Duration::from_secs(1))));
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
        match render {
            Ok(target) => {
                let known = syncer.targets().find(|old| Arc::ptr_eq(old, &target) || old.absorbs(&target));
                let target = known.cloned().unwrap_or(target);
                if !syncer.target.as_ref().is_some_and(|old| Arc::ptr_eq(old, &target)) {
                    (syncer.failure, syncer.failures) = (None, 0);
                }
                (syncer.target, syncer.broken) = (Some(target), None);
                syncer.replan();
            }
            Err(error) => {
                syncer.broken = Some(match error {
                    TargetError::Broken(finding) => (Some(revision), finding),
                    TargetError::Passing(finding) => (None, finding),
                });
                // A revision that was begun is finished, though not pruned.
                if !(matches!(syncer.phase, Phase::Apply(_)) && self.status.applying_revision.is_some()) {
                    syncer.target = None;
                    syncer.replan();
                }
            }
        }
        self.declare();
    }

    /// Notes that the ledger may have manifests of `target`.
    pub(super) fn hold_some_of(&mut self, target: &Arc<Target>) {
        if !self.syncer.held.iter().any(|held| Arc::ptr_eq(held, target)) {
            self.syncer.held.push(target.clone());
            self.declare();
        }
    }

    /// Lets everything that depends on the source's targets know of them.
    fn declare(&mut self) {
        let targets: Vec<_> = self.syncer.targets().cloned().collect();
        self.mask = targets.iter().fold(self.syncer.leftovers.mask.clone(), |mask, target| mask.with(&target.mask));
        self.context.shared.peers.declare(&self.id, targets);
        self.watching.invalidate();
    }

    pub(super) fn hold(&mut self, manifest: Arc<Manifest>, written: Option<&Sighting>) {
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
            Phase::Synced if !self.has_approval() => {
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
        true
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
        let jobs: BTreeSet<_> = self.status.jobs.iter().cloned().collect();
        let mut changes = Vec::new();
        for manifest in target.manifests.values().filter(|manifest| manifest.awaits.is_none()) {
            // The ledger knows better than the watch, which may not have caught up with the last write.
            let held = self.ledger.get(&manifest.id);
            let has_run = manifest.id.kind.is_job() && jobs.contains(&manifest.digest.short());
            if held.map_or_else(
                || has_run || self.shows_digest_of(manifest),
                |held| held.manifest.digest == manifest.digest,
            ) {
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
        let holds = |manifest: &Arc<Manifest>| {
            self.ledger.get(&manifest.id).is_some_and(|held| Arc::ptr_eq(&held.manifest, manifest))
        };
        self.syncer.held.retain(|held| held.manifests.values().any(holds));
        self.hold_some_of(target);
        if self.status.synced_digest.is_none() && self.status.applying_revision.is_none() {
            // The guard against mass deletions needs the size that the source had before.
            let owned = self.status.kinds.iter().map(|kind| self.owned(&GroupKind::parse(kind)).count());
            self.status.objects = Some(owned.sum::<usize>() as u32);
        }
        Phase::Apply(Box::new(Rollout::new(changes)))
    }

    async fn apply(&mut self, agent: &Agent, target: &Arc<Target>, mut rollout: Box<Rollout>) -> Phase {
        let (shared, mask) = (self.context.shared.clone(), self.mask.clone());
        match rollout.next(agent.settings.account.as_deref(), Timestamp::now()) {
            Next::Check => {
                rollout.check(&shared, agent, &mask).await.into_iter().for_each(|kept| self.hold(kept, None))
            }
            Next::Wait(until) => self.syncer.due = Some(until),
            Next::Write if !self.is_begun(target) => self.begin(target).await,
            Next::Write => {
                let failed = self.take_outcomes(rollout.write(&shared, agent, &mask).await);
                if !failed.is_empty() {
                    return self.fail_on(failed);
                }
            }
            Next::Failed(failed) => return self.fail_on(failed),
            Next::Done if self.syncer.broken.is_some() => {
                self.syncer.target = None;
                return Phase::Idle;
            }
            Next::Done if let Some(finding) = awaited(target) => {
                // The watch of the referenced object brings the next render.
                (self.syncer.failure, self.syncer.due) = (Some(finding), Some(Timestamp::MAX));
                return Phase::Failed(Vec::new());
            }
            Next::Done => {
                self.record_kinds(target);
                let dropped = self.ledger.retain(|id| target.manifests.contains_key(id));
                self.syncer.leftovers.add(dropped);
                return Phase::Prune(Box::default());
            }
        }
        Phase::Apply(rollout)
    }

    fn is_begun(&self, target: &Target) -> bool {
        let stored = self.publisher.stored();
        stored.applying_revision.as_deref() == Some(target.revision.as_str())
            && target.versions.iter().all(|(kind, _)| stored.kinds.contains(&kind.to_string()))
    }

    /// Stores what a successor would need to find the objects that are about to be written.
    async fn begin(&mut self, target: &Target) {
        self.restore.give_up();
        self.status.applying_revision = Some(target.revision.to_string());
        self.record_kinds(target);
        self.syncer.due = (!self.publish().await).then(|| self.publisher.wake_at()).flatten();
    }

    fn record_kinds(&mut self, target: &Target) {
        target.versions.iter().for_each(|(kind, _)| insert_sorted(&mut self.status.kinds, kind.to_string()));
    }

    /// Holds what was written, and returns what was not.
    fn take_outcomes(&mut self, outcomes: Vec<Outcome>) -> Vec<(Change, Problem)> {
        let mut failed = Vec::new();
        for Outcome { change, created, result } in outcomes {
            match result {
                Err(problem) => failed.push((change, problem)),
                Ok(sighting) => {
                    tracing::debug!(object = %change.manifest.id, created, "applied");
                    *(if created { &mut self.syncer.tally.created } else { &mut self.syncer.tally.changed }) += 1;
                    self.syncer.partial |= Stage::of(&change.manifest.id.kind) > Stage::Bindings;
                    self.hold(change.manifest, sighting.as_ref());
                }
            }
        }
        failed
    }

    fn fail_on(&mut self, mut failed: Vec<(Change, Problem)>) -> Phase {
        failed.sort_by(|(a, _), (b, _)| a.manifest.origin.cmp(&b.manifest.origin));
        let finding = Finding::combine(failed.iter().map(|(_, problem)| &problem.finding));
        let mut finding = finding.unwrap_or_else(|| Finding::new(Reason::Rejected, ""));
        let applying = self.status.applying_revision.as_deref();
        if self.syncer.partial && applying == self.syncer.target.as_ref().map(|target| target.revision.as_str()) {
            finding.reason = Reason::PartiallyApplied;
        }
        failed.truncate(PROBES);
        self.fail(finding, failed)
    }

    pub(super) fn fail(&mut self, finding: Finding, failed: Vec<(Change, Problem)>) -> Phase {
        self.record_duration(false);
        self.syncer.due = Some(self.syncer.note_failure(finding));
        Phase::Failed(failed)
    }

    /// Plans again, unless the objects that failed still fail in the same way. That keeps a large revision with
    /// one typo from being dry-run over and over.
    async fn retry(&mut self, agent: &Agent, failed: Vec<(Change, Problem)>) -> Phase {
        agent.discover(failed.iter().map(|(change, _)| &*change.manifest).collect()).await;
        let checks = failed.iter().map(|(change, _)| agent.check(change, &self.mask)).collect();
        let results = self.context.shared.in_bulk(checks).await;
        let same = results.iter().zip(&failed).all(|(result, (_, problem))| result.as_ref().err() == Some(problem));
        drop(results);
        match self.syncer.failure.clone().filter(|_| same && !failed.is_empty()) {
            Some(finding) => self.fail(finding, failed),
            None => Phase::Plan,
        }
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
        self.status.applying_revision = None;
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
        self.declare();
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

/// What the objects that cannot be applied yet are waiting for.
fn awaited(target: &Target) -> Option<Finding> {
    let waiting = target
        .manifests
        .values()
        .filter_map(|manifest| Some(format!("{manifest} waits for {}", manifest.awaits.as_ref()?)));
    let waiting: Vec<_> = waiting.collect();
    (!waiting.is_empty()).then(|| Finding::new(Reason::Progressing, text::list(waiting.iter(), "; ", 2048)))
}

fn insert_sorted(list: &mut Vec<String>, item: String) {
    if !list.contains(&item) {
        list.insert(list.partition_point(|other| *other < item), item);
    }
}
