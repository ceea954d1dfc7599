//! The apply phase: dry runs, and then waves and hooks in their order.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use mooring_api::{HookRun, Reason};
use mooring_core::conditions::Finding;
use mooring_core::hooks::{Step, Task};
use mooring_core::id::ObjectId;
use mooring_core::order::Stage;
use mooring_core::prune::Published;
use mooring_core::sequence::Gate;
use mooring_core::text;
use mooring_engine::{Agent, Change, Problem, Target};

use super::course::Way;
use super::rollout::{Next, Outcome, Rollout};
use super::sync::{Phase, insert_sorted};
use super::{Source, hooks};
use crate::backoff;

/// How many failed objects are tried again before a whole revision is.
const PROBES: usize = 16;

impl Source {
    pub(super) async fn apply(&mut self, agent: &Agent, target: &Arc<Target>, mut rollout: Box<Rollout>) -> Phase {
        if rollout.is_checking() {
            self.check(agent, &mut rollout).await;
            return Phase::Apply(rollout);
        }
        let (run, account) = (self.hook_run(target, &rollout), agent.settings.account.as_deref());
        let steps = run.as_ref().map(|run| hooks::remaining(target, run)).unwrap_or_default();
        if let Some(run) = run.as_ref().filter(|run| run.failure.is_some()) {
            return self.after_failed_hook(agent, target, run, steps.first()).await.unwrap_or(Phase::Apply(rollout));
        }
        let to_run: Vec<_> = steps.iter().filter(|step| step.task == Task::Run).map(|step| step.hook.clone()).collect();
        if let Some(run) = run.as_ref().filter(|_| !rollout.hooks_checked) {
            let failed = self.check_hooks(agent, run, &steps).await;
            rollout.take_hooks(failed, &to_run, account);
        }
        let gate = self.gate(target, &rollout, steps.first());
        rollout.open(|id| gate.is_open(id));
        let hook = steps.first().map(|step| (step.position, &step.hook.directives().needs[..]));
        match rollout.next(&to_run, account, Timestamp::now()) {
            Next::Check => {}
            Next::Wait(until) => self.syncer.due = Some(until),
            Next::Failed(failed) => return self.fail_on(failed),
            Next::Done if run.is_none() && self.status.applying_revision.is_none() && self.is_latest_begun(target) => {
                return self.end_writes(target);
            }
            _ if !self.is_begun(target, run.as_ref()) => self.begin(agent, target, run).await,
            _ if self.has_spent_approval(target) => {
                self.syncer.due = self.spend_approval(target).await.err().map(|_| backoff::after(backoff::pause(1)));
            }
            Next::Write => {
                // Or the deletion would be taken for drift, and the old object put back.
                rollout.next_replacements().for_each(|id| self.ledger.release(id));
                let outcomes = rollout.write(agent, &self.mask).await;
                let failed = self.take_outcomes(outcomes);
                if !failed.is_empty() {
                    return self.fail_on(failed);
                }
            }
            Next::Done if hook.is_none() => return self.end_writes(target),
            Next::Done | Next::Blocked => {
                match run
                    .zip(steps.first())
                    .filter(|_| hook.is_some_and(|(position, needs)| gate.admits(position, needs)))
                {
                    Some((run, step)) => {
                        if let Err(finding) = self.take_hook_step(agent, run, step).await {
                            return self.fail(finding, Vec::new());
                        }
                    }
                    None => {
                        let blockers = gate.blockers(rollout.unwritten().map(|manifest| &manifest.id), hook);
                        self.syncer.wait_for(self.tell_awaited(blockers.into_iter()), None);
                    }
                }
                self.syncer.failure = None;
            }
        }
        Phase::Apply(rollout)
    }

    async fn check(&mut self, agent: &Agent, rollout: &mut Rollout) {
        let kept = rollout.check(agent, &self.mask).await;
        kept.into_iter().for_each(|manifest| self.hold(manifest, None));
        if !rollout.is_checking() {
            // A replacement that needs approval is left to pruning, and the object is created when that is done.
            let published = Published::new(&self.status);
            self.syncer
                .replacing
                .extend(rollout.take_replacements(|id, guard, count| guard.is_some() || published.is_mass(id, count)));
        }
    }

    fn gate<'a>(&self, target: &'a Target, rollout: &Rollout, hook: Option<&Step>) -> Gate<'a> {
        let mut lacking = HashSet::<ObjectId>::new();
        if hook.is_some() || !target.sequence.is_flat() {
            lacking.extend(rollout.unwritten().chain(target.awaiting()).map(|manifest| manifest.id.clone()));
            lacking.extend(self.ledger.lacking().cloned());
            lacking.retain(|id| target.manifests.contains_key(id) && !self.syncer.replacing.contains(id));
        }
        target.sequence.gate(lacking, hook.map(|step| step.position))
    }

    /// Tidies up, and runs the hooks that are for failures. Returns the next phase once that is done.
    async fn after_failed_hook(
        &mut self,
        agent: &Agent,
        target: &Target,
        run: &HookRun,
        step: Option<&Step>,
    ) -> Option<Phase> {
        if !self.is_begun(target, Some(run)) {
            self.begin(agent, target, Some(run.clone())).await;
        } else if let Some(step) = step {
            self.take_hook_step(agent, run.clone(), step).await.ok()?;
        } else {
            let phase = self.fail(hooks::failure(run)?, Vec::new());
            self.syncer.due = Some(Timestamp::MAX);
            return Some(phase);
        }
        None
    }

    fn end_writes(&mut self, target: &Target) -> Phase {
        // A revision that was begun is finished under a broken one, though not pruned.
        if self.syncer.broken.is_some() && matches!(self.course.way, Way::Earlier(_)) {
            return Phase::Idle;
        }
        if let Some(finding) = awaited(target) {
            // The watch of the referenced object brings the next render.
            (self.syncer.failure, self.syncer.due) = (Some(finding), Some(Timestamp::MAX));
            return Phase::Failed(Vec::new());
        }
        self.record_kinds(target);
        let replacing = &self.syncer.replacing;
        let dropped = self.ledger.retain(|id| target.manifests.contains_key(id) && !replacing.contains(id));
        self.syncer.leftovers.add(dropped);
        self.syncer.failure.take_if(|failure| !matches!(failure.reason, Reason::DeletionFailed | Reason::Forbidden));
        Phase::Prune(Box::default())
    }

    fn is_begun(&self, target: &Target, run: Option<&HookRun>) -> bool {
        let stored = self.publisher.stored();
        [stored, &self.status]
            .iter()
            .all(|status| status.applying_revision.as_deref() == Some(target.revision.as_str()))
            && stored.history.first().is_some_and(|latest| latest.digest == target.digest)
            && stored.hooks.as_ref() == run
            && target.versions.iter().all(|(kind, _)| stored.kinds.contains(&kind.to_string()))
    }

    /// Stores what a successor would need to find the objects that are about to be written, and to go on from here.
    async fn begin(&mut self, agent: &Agent, target: &Target, run: Option<HookRun>) {
        self.restore.give_up();
        self.record_revision(target);
        (self.status.applying_revision, self.status.hooks) = (Some(target.revision.to_string()), run);
        self.status.rollback.take_if(|_| self.course.way == Way::Newest);
        self.record_kinds(target);
        let _place = agent.place_in_bulk().await;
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
                    self.trial.excused.remove(&change.manifest.id);
                    self.hold(change.manifest, sighting.as_ref());
                }
            }
        }
        failed
    }

    fn fail_on(&mut self, mut failed: Vec<(Change, Problem)>) -> Phase {
        failed.sort_by(|(a, _), (b, _)| a.manifest.origin.cmp(&b.manifest.origin));
        let finding = Finding::combine(Vec::from_iter(failed.iter().map(|(_, problem)| problem.for_status())).iter());
        let mut finding = finding.unwrap_or_else(|| Finding::new(Reason::Rejected, ""));
        let applying = self.status.applying_revision.as_deref();
        let is_moving = |problem: &Problem| problem.rival.as_ref().is_some_and(|rival| self.may_let_go(rival));
        if failed.iter().all(|(_, problem)| problem.finding.reason == Reason::Progressing) {
            finding.reason = Reason::Progressing;
        } else if failed.iter().all(|(_, problem)| is_moving(problem)) {
            self.ring_siblings();
            let objects = text::list(failed.iter().map(|(change, _)| &change.manifest.id), ", ", 600);
            finding =
                Finding::new(Reason::Progressing, format!("Waiting for another GitSource to let go of {objects}"));
        } else if self.syncer.partial && applying == self.syncer.target().map(|target| target.revision.as_str()) {
            finding.reason = Reason::PartiallyApplied;
        }
        failed.truncate(PROBES);
        self.fail(finding, failed)
    }

    /// Plans again, unless the objects that failed still fail in the same way. That keeps a large revision with
    /// one typo from being dry-run over and over.
    pub(super) async fn retry(&mut self, agent: &Agent, failed: Vec<(Change, Problem)>) -> Phase {
        agent.discover(failed.iter().map(|(change, _)| &*change.manifest).collect()).await;
        let checks = failed.iter().map(|(change, _)| agent.check(change, &self.mask)).collect();
        let results = agent.in_bulk(checks).await;
        let same = results.iter().zip(&failed).all(|(result, (_, problem))| result.as_ref().err() == Some(problem));
        drop(results);
        match self
            .syncer
            .failure
            .clone()
            .filter(|finding| same && !failed.is_empty() && finding.reason != Reason::Progressing)
        {
            Some(finding) => self.fail(finding, failed),
            None => Phase::Plan,
        }
    }
}

/// What the objects that cannot be applied yet are waiting for.
pub(super) fn awaited(target: &Target) -> Option<Finding> {
    let waiting =
        target.awaiting().filter_map(|manifest| Some(format!("{manifest} waits for {}", manifest.awaits.as_ref()?)));
    let waiting: Vec<_> = waiting.collect();
    (!waiting.is_empty()).then(|| Finding::new(Reason::Progressing, text::list(waiting.iter(), "; ", 2048)))
}
