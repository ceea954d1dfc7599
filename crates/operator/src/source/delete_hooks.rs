//! The hooks that run before and after a source's objects are deleted with it. None can hold that up for long: one
//! that fails, or is not done within `spec.timeout`, is reported, and the rest of its phase is left out.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use mooring_core::hooks::{DeletionPhase, Step, Task, deletion_steps};
use mooring_core::record::Record;
use mooring_core::select;
use mooring_engine::{Change, HookState, Problem, Target};

use super::env::Env;
use super::renders::LastPoll;
use super::wait::{Wait, Waiting};
use crate::backoff;
use crate::events::Severity;

/// Their kinds may not be watched, so a running hook is read this often.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct DeleteHooks {
    /// When the present phase began.
    started: Option<Timestamp>,
    /// The last read of the hook that is being waited for.
    waiting: Option<(Wait, Timestamp)>,
    /// True once the hooks are known not to run.
    is_given_up: bool,
}

/// What the deletion has to do next.
pub(super) enum Next {
    /// Store status, and ask again.
    StoreStatus,
    Wait(Waiting),
    /// Delete the objects, and then call [`DeleteHooks::objects_deleted`].
    DeleteObjects,
    Finish,
}

/// The render that was applied last. One that nobody has let in has no say in what runs.
fn applied<'a>(env: Env<'a>, record: &Record) -> Option<&'a Arc<Target>> {
    let status = record.status();
    let is_applied = |it: &&Arc<Target>| {
        select::is_last_begun(status, &it.digest) || status.synced_digest.as_ref() == Some(&it.digest)
    };
    env.renders.enforced().iter().rfind(is_applied)
}

impl DeleteHooks {
    /// Leaves out all hooks that have not run.
    pub(super) fn give_up(&mut self) {
        self.is_given_up = true;
    }

    pub(super) async fn next(&mut self, env: Env<'_>, record: &mut Record) -> Next {
        let Some(done) = record.status().deletion_steps.filter(|_| !self.is_given_up) else {
            return Next::DeleteObjects;
        };
        if env.source.stored_status().deletion_steps != Some(done) {
            return Next::StoreStatus;
        }
        let end = backoff::later(*self.started.get_or_insert(env.now), env.agent.settings.timeout);
        let Some(target) = applied(env, record) else {
            if env.renders.recovery().is_rendering()
                && !matches!(env.renders.last_poll(), LastPoll::Failed(_))
                && env.now < end
            {
                return Next::Wait(Wait::Render.until(end));
            }
            self.give_up();
            let message = "The delete hooks are not run, since the applied revision cannot be rendered";
            env.source.announce(Severity::Warning, "HookFailed", message).await;
            return Next::DeleteObjects;
        };
        let [before, after] =
            [DeletionPhase::Before, DeletionPhase::After].map(|it| deletion_steps(&target.delete_hooks, it));
        let done = done as usize;
        let (step, phase_end) = match done.checked_sub(before.len()) {
            None => (&before[done], before.len()),
            Some(0) => return Next::DeleteObjects,
            Some(since) if since <= after.len() => (&after[since - 1], before.len() + 1 + after.len()),
            Some(_) => return Next::Finish,
        };
        if let Some((wait, due)) = self.waiting.clone().filter(|(_, due)| env.now < *due) {
            return Next::Wait(wait.until(due));
        }
        // What a hook leaves behind goes with the objects.
        record.add_kinds([&step.hook.id.kind]);
        let (id, state) = take_step(env, step).await;
        let wait = match &state {
            HookState::Running(state) => Some(Wait::Hook(id.clone(), state.clone())),
            HookState::Obstructed => Some(Wait::EarlierHook(id.clone())),
            HookState::Succeeded | HookState::Failed(_) => None,
        };
        self.waiting = wait.filter(|_| env.now < end).map(|wait| (wait, backoff::after(PAUSE)));
        let cause = match (state, self.waiting.clone()) {
            (_, Some((wait, due))) => return Next::Wait(wait.until(due)),
            (HookState::Succeeded, _) => {
                if step.task == Task::Run {
                    env.source.announce(Severity::Normal, "HookSucceeded", &format!("Ran {id} for the deletion")).await;
                }
                record.deletion_steps_done(done + 1);
                return Next::StoreStatus;
            }
            (HookState::Failed(cause), _) => cause,
            _ => format!("has not ended within {}", env.source.spec().timeout),
        };
        env.source
            .announce(Severity::Warning, "HookFailed", &format!("The hook {id} {cause}; the deletion goes on"))
            .await;
        if let Some(tidying) = step.tidying(step.position, true).filter(|_| step.task == Task::Run) {
            take_step(env, &tidying).await;
        }
        record.deletion_steps_done(phase_end);
        Next::StoreStatus
    }

    /// Returns true if hooks may follow.
    pub(super) fn objects_deleted(&mut self, record: &mut Record) -> bool {
        let Some(done) = record.status().deletion_steps.filter(|_| !self.is_given_up) else { return false };
        self.started = None;
        record.deletion_steps_done(done as usize + 1);
        true
    }
}

/// Returns the hook's object, and how it stands.
async fn take_step(env: Env<'_>, step: &Step) -> (mooring_core::id::ObjectId, HookState) {
    let run = env.source.object().uid().unwrap_or_default();
    let manifest = Arc::new(step.hook.instance(&run, step.position.part, env.source.key()));
    let id = manifest.id.clone();
    if let Some(field) = &manifest.awaits {
        return (id, HookState::Failed(format!("lacks {field}")));
    }
    let change = Change { manifest, previous: None, exists: true, autoscaled: false };
    let result: Result<_, Problem> = match step.task {
        Task::Run => env.agent.run_hook(&change, false, env.mask()).await,
        Task::Delete => env.agent.tidy_hook(&change, &id, None, env.mask()).await.map(|()| HookState::Succeeded),
        Task::Expire(ttl) => {
            env.agent.tidy_hook(&change, &id, Some(ttl), env.mask()).await.map(|()| HookState::Succeeded)
        }
    };
    let state = result.unwrap_or_else(|problem| match problem.for_status() {
        finding if finding.reason.class().ends_by_itself() => HookState::Running(finding.message),
        finding => HookState::Failed(format!("cannot be run: {}", finding.message)),
    });
    (id, state)
}
