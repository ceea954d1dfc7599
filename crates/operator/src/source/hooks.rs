//! Running a revision's hooks one step at a time. No step begins before the last is on record in status.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mooring_api::{HookRun, Occasion, Reason, RevisionResult, names};
use mooring_core::conditions::Finding;
use mooring_core::hooks::{Step, Task, failure_steps, is_instance, steps};
use mooring_core::id::ObjectId;
use mooring_core::marks::Digest;
use mooring_core::order::Stage;
use mooring_core::text;
use mooring_engine::{Agent, Change, HookState, Problem, Target};

use super::Source;
use super::course::Way;
use super::rollout::Rollout;
use crate::backoff;
use crate::events::Severity;

/// How often a running hook is read when the watch shows nothing new, since its Pods are not watched.
const RECHECK: Duration = Duration::from_secs(5);
const LONGEST_RECHECK: Duration = Duration::from_secs(60);

/// The hook that is being waited for.
pub(super) struct Vigil {
    digest: Digest,
    /// The version that the watch showed when the hook was last read.
    shown: Option<Option<u64>>,
    pause: Duration,
    due: Timestamp,
    state: String,
}

/// The steps of a run that are still to be done.
pub(super) fn remaining(target: &Target, run: &HookRun) -> Vec<Step> {
    let mut steps = steps(&target.hooks, run.occasion).into_iter().skip(run.done as usize);
    match run.failure {
        None => steps.collect(),
        Some(_) => failure_steps(&target.hooks, run.occasion, steps.next().as_ref())
            .into_iter()
            .skip(run.aftermath as usize)
            .collect(),
    }
}

fn new_id() -> String {
    format!("{:016x}", fastrand::u64(..))
}

impl Source {
    /// The run that `target` has or is to get, once `rollout` has checked its changes.
    pub(super) fn hook_run(&self, target: &Target, rollout: &Rollout) -> Option<HookRun> {
        target.hooks.first()?;
        let (status, key, revision) = (&self.status, &self.context.shared.key, target.revision.to_string());
        let digest = (!target.is_provisional()).then(|| target.digest.clone());
        let same_commit =
            |run: &HookRun| run.revision == revision && run.digest.as_ref().is_none_or(|digest| !key.made(digest));
        if let Some(run) = status.hooks.as_ref().filter(|run| {
            run.digest.as_ref() == Some(&target.digest)
                || same_commit(run)
                || run.digest.is_none() && self.is_latest_begun(target)
        }) {
            return Some(HookRun { revision, digest, ..run.clone() });
        }
        let changes_something = match &status.synced_digest {
            Some(synced) if *synced == target.digest => {
                rollout.has_news && status.applying_revision.as_ref().is_some_and(|other| *other != revision)
            }
            Some(synced) => key.made(synced) || status.synced_revision.as_ref() != Some(&revision),
            None => rollout.has_news || status.hooks.is_some() || target.manifests.is_empty(),
        };
        let is_first = match &status.hooks {
            Some(earlier) => earlier.occasion == Occasion::Install,
            None => {
                !rollout.meets_existing
                    && self.ledger.manifests().all(|held| Stage::of(&held.id.kind) == Stage::Definitions)
            }
        };
        let occasion = match self.course.way {
            _ if is_first && status.synced_digest.is_none() => Occasion::Install,
            Way::Pinned(_) | Way::Back(_) => Occasion::Rollback,
            _ => Occasion::Upgrade,
        };
        changes_something.then(|| HookRun {
            id: new_id(),
            revision,
            digest,
            occasion,
            done: 0,
            started: false,
            failure: None,
            aftermath: 0,
        })
    }

    /// Lets a hook that has failed run again.
    pub(super) fn retry_hook(&mut self) {
        if let Some(run) = self.status.hooks.as_mut().filter(|run| run.failure.is_some()) {
            *run = HookRun { id: new_id(), started: false, failure: None, aftermath: 0, ..run.clone() };
            if let Some(latest) =
                self.status.history.first_mut().filter(|latest| latest.result == RevisionResult::Failed)
            {
                latest.result = RevisionResult::Progressing;
            }
            self.trial.restart_clock();
            self.syncer.failure = None;
            self.syncer.replan();
        }
    }

    fn instance(&self, run: &HookRun, step: &Step) -> Change {
        let manifest = Arc::new(step.hook.instance(&run.id, step.position.part, &self.context.shared.key));
        Change { manifest, previous: None, exists: true, autoscaled: false }
    }

    /// Dry-runs the hooks that are yet to run, and returns those that fail.
    pub(super) async fn check_hooks(&self, agent: &Agent, run: &HookRun, steps: &[Step]) -> Vec<(Change, Problem)> {
        let to_run =
            steps.iter().skip(run.started.into()).filter(|step| step.task == Task::Run && step.hook.awaits.is_none());
        let changes: Vec<_> = to_run.map(|step| self.instance(run, step)).collect();
        agent.discover(changes.iter().map(|change| &*change.manifest).collect()).await;
        let results =
            agent.in_bulk(changes.iter().map(|change| agent.check_creation(change, &self.mask)).collect()).await;
        changes.into_iter().zip(results).filter_map(|(change, result)| Some((change, result.err()?))).collect()
    }

    /// Takes a step of the run in status as far as it can go now.
    pub(super) async fn take_hook_step(&mut self, agent: &Agent, mut run: HookRun, step: &Step) -> Result<(), Finding> {
        let change = self.instance(&run, step);
        let (manifest, shown) = (&change.manifest, self.owned_sighting(&change.manifest.id).map(|seen| seen.version));
        let vigil = self.vigil.take().filter(|vigil| vigil.digest == manifest.digest);
        if let Some(field) = &manifest.awaits {
            self.syncer.wait_for(format!("{field}, which the hook {} needs", manifest.id), None);
            return Ok(());
        }
        let pause = vigil.as_ref().map_or(RECHECK, |vigil| LONGEST_RECHECK.min(vigil.pause + RECHECK / 2));
        if let Some(vigil) = vigil.filter(|vigil| vigil.shown == shown && vigil.due > Timestamp::now()) {
            self.keep_vigil(vigil);
            return Ok(());
        }
        let state = match self.work_on_hook(agent, &run, step, &change).await {
            Ok(state) => state,
            Err(problem) if run.failure.is_none() => return Err(problem.finding),
            Err(problem) => HookState::Failed(problem.finding.message),
        };
        let (id, digest, due) = (&manifest.id, manifest.digest, backoff::after(pause));
        run.started = matches!(state, HookState::Running(_));
        match state {
            HookState::Obstructed => self.keep_vigil(Vigil {
                digest,
                shown,
                pause,
                due,
                state: format!("the last run of the hook {id} to be gone"),
            }),
            HookState::Running(state) => {
                self.keep_vigil(Vigil { digest, shown, pause, due, state: format!("the hook {id}, which {state}") })
            }
            HookState::Failed(cause) if run.failure.is_none() => {
                run.failure = Some(text::line(&format!("{}: the hook {id} {cause}", manifest.origin), 900))
            }
            HookState::Failed(cause) => {
                self.announce(Severity::Warning, "HookFailed", &format!("The hook {id} {cause}")).await;
                run.aftermath += 1;
            }
            HookState::Succeeded => {
                if step.task == Task::Run {
                    self.announce(Severity::Normal, "HookSucceeded", &format!("Ran {id} for {:.7}", run.revision))
                        .await;
                }
                *(if run.failure.is_some() { &mut run.aftermath } else { &mut run.done }) += 1;
            }
        }
        self.status.hooks = Some(run);
        Ok(())
    }

    fn keep_vigil(&mut self, vigil: Vigil) {
        self.syncer.wait_for(vigil.state.clone(), Some(vigil.due));
        self.vigil = Some(vigil);
    }

    async fn work_on_hook(
        &self,
        agent: &Agent,
        run: &HookRun,
        step: &Step,
        change: &Change,
    ) -> Result<HookState, Problem> {
        let (hook, own) = (&step.hook.id, &change.manifest.id);
        // With `generateName`, earlier runs have other names.
        let others = self.owned(&hook.kind).map(|(id, _)| id).filter(|id| is_instance(hook, id) && id != own);
        let mut objects: BTreeSet<_> = others.filter(|id| !self.is_other_hook(hook, id, run)).collect();
        objects.extend((step.task != Task::Run).then(|| own.clone()));
        let ttl = if let Task::Expire(seconds) = step.task { Some(seconds) } else { None };
        for id in objects.iter().filter(|_| !run.started) {
            agent.tidy_hook(change, id, ttl, &self.mask).await?;
        }
        if step.task == Task::Run {
            agent.run_hook(change, run.started, &self.mask).await
        } else {
            Ok(HookState::Succeeded)
        }
    }

    /// Whether this run has made `id` of another hook with the same prefix.
    fn is_other_hook(&self, hook: &ObjectId, id: &ObjectId, run: &HookRun) -> bool {
        let steps = self.syncer.target().map(|target| steps(&target.hooks, run.occasion)).unwrap_or_default();
        steps.iter().any(|step| {
            step.hook.id != *hook && is_instance(&step.hook.id, id) && self.instance(run, step).manifest.id == *id
        })
    }
}

pub(super) fn failure(run: &HookRun) -> Option<Finding> {
    let advice = format!("push a fix or, to run it again, set {}", names::SYNC_REQUESTED);
    run.failure.as_ref().map(|cause| Finding::new(Reason::HookFailed, format!("{cause}; {advice}")))
}
