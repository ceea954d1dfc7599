//! Running a revision's hooks, one step at a time. No step begins before the last is stored in status.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mooring_api::HookRun;
use mooring_core::conditions::Finding;
use mooring_core::hooks::{Step, Task, is_instance, steps};
use mooring_core::id::{ObjectId, Revision};
use mooring_core::marks::Digest;
use mooring_core::record::{HookProgress, Record};
use mooring_engine::{Change, HookState, Problem, Target};

use crate::backoff;
use crate::events::Severity;
use crate::source::drift::ObjectWatches;
use crate::source::env::Env;
use crate::source::wait::{Wait, Waiting};

/// How often a running hook is read when the watch shows nothing new, since its Pods are not watched.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct HookRunner {
    poll: Option<HookPoll>,
}

/// The last read of the hook that is being waited for.
struct HookPoll {
    digest: Digest,
    /// The resource version that the watch showed at that time, if it showed the object.
    watched: Option<Option<u64>>,
    pause: Duration,
    due: Timestamp,
    wait: Wait,
}

pub(super) fn new_run_id() -> String {
    format!("{:016x}", fastrand::u64(..))
}

/// The object that a step of this run is about.
fn instance(env: Env, run: &HookRun, step: &Step) -> Change {
    let manifest = Arc::new(step.hook.instance(&run.id, step.position.part, env.source.key()));
    Change { manifest, previous: None, exists: true, autoscaled: false }
}

/// Dry-runs the hooks among `steps` that have not been created, and returns those that fail.
pub(super) async fn check(env: Env<'_>, run: &HookRun, steps: &[Step]) -> Vec<(Change, Problem)> {
    let to_run =
        steps.iter().skip(run.started.into()).filter(|step| step.task == Task::Run && step.hook.awaits.is_none());
    let changes: Vec<_> = to_run.map(|step| instance(env, run, step)).collect();
    let agent = env.agent;
    agent.discover(changes.iter().map(|change| &*change.manifest).collect()).await;
    let results = agent.in_bulk(changes.iter().map(|change| agent.check_creation(change, env.mask())).collect()).await;
    changes.into_iter().zip(results).filter_map(|(change, result)| Some((change, result.err()?))).collect()
}

impl HookRunner {
    /// Takes a step as far as it can go now, and records that. Returns what it waits for, if anything.
    pub(super) async fn take_step(
        &mut self,
        (env, target): (Env<'_>, &Target),
        (run, step): (&HookRun, &Step),
        watches: &ObjectWatches,
        record: &mut Record,
    ) -> Result<Option<Waiting>, Finding> {
        let change = instance(env, run, step);
        let manifest = &change.manifest;
        let id = &manifest.id;
        if let Some(field) = &manifest.awaits {
            return Ok(Some(Wait::Variable { field: field.clone(), hook: id.clone() }.until_event()));
        }
        let watched = watches.owned_object(id).map(|seen| seen.version);
        self.poll.take_if(|poll| poll.digest != manifest.digest);
        if let Some(poll) = self.poll.as_ref().filter(|poll| poll.watched == watched && poll.due > env.now) {
            return Ok(Some(poll.wait.clone().until(poll.due)));
        }
        let pause = self.poll.take().map_or(FIRST_PAUSE, |poll| LONGEST_PAUSE.min(poll.pause + FIRST_PAUSE / 2));
        let state = match carry_out((env, target), (run, step), &change, watches).await {
            Ok(state) => state,
            Err(problem) if run.failure.is_none() => return Err(problem.for_status()),
            Err(problem) => HookState::Failed(problem.for_status().message),
        };
        let (progress, wait) = match state {
            HookState::Obstructed => (HookProgress::NotStarted, Some(Wait::EarlierHook(id.clone()))),
            HookState::Running(state) => (HookProgress::Started, Some(Wait::Hook(id.clone(), state))),
            HookState::Failed(cause) => {
                // Status has room only for the first failure.
                if run.failure.is_some() {
                    env.source.announce(Severity::Warning, "HookFailed", &format!("The hook {id} {cause}")).await;
                }
                (HookProgress::Failed(format!("{}: the hook {id} {cause}", manifest.origin)), None)
            }
            HookState::Succeeded => {
                if step.task == Task::Run {
                    let message = format!("Ran {id} for {}", Revision::new(&run.revision).short());
                    env.source.announce(Severity::Normal, "HookSucceeded", &message).await;
                }
                (HookProgress::Succeeded, None)
            }
        };
        record.hook_step(progress);
        let due = backoff::after(pause);
        self.poll = wait.clone().map(|wait| HookPoll { digest: manifest.digest, watched, pause, due, wait });
        Ok(wait.map(|wait| wait.until(due)))
    }
}

async fn carry_out(
    (env, target): (Env<'_>, &Target),
    (run, step): (&HookRun, &Step),
    change: &Change,
    watches: &ObjectWatches,
) -> Result<HookState, Problem> {
    if !run.started {
        let hook = &step.hook.id;
        let own = &change.manifest.id;
        // Two hooks may have the same `generateName`.
        let is_of_other_hook = |id: &ObjectId| {
            let mut others = steps(&target.hooks, run.occasion).into_iter().filter(|other| other.hook.id != *hook);
            others.any(|other| is_instance(&other.hook.id, id) && instance(env, run, &other).manifest.id == *id)
        };
        // With `generateName`, earlier runs have other names.
        let earlier = watches.owned(&hook.kind, |id| is_instance(hook, id) && id != own && !is_of_other_hook(id));
        let to_tidy: BTreeSet<_> = earlier.into_iter().chain((step.task != Task::Run).then(|| own.clone())).collect();
        let ttl = if let Task::Expire(seconds) = step.task { Some(seconds) } else { None };
        for id in &to_tidy {
            env.agent.tidy_hook(change, id, ttl, env.mask()).await?;
        }
    }
    match step.task {
        Task::Run => env.agent.run_hook(change, run.started, env.mask()).await,
        Task::Delete | Task::Expire(_) => Ok(HookState::Succeeded),
    }
}
