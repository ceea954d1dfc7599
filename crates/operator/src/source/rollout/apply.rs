//! The apply phase: dry runs, and then waves and hooks in their order.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;
use mooring_api::{GitSourceStatus, HookRun};
use mooring_core::conditions::Finding;
use mooring_core::hooks::{Effect, Revised, Step, Task, remaining, run_for};
use mooring_core::id::ObjectId;
use mooring_core::order::Stage;
use mooring_core::record::{Record, is_autoscaled};
use mooring_core::sequence::Gate;
use mooring_core::{approval, prune, select};
use mooring_engine::{Change, Problem, Target};

use super::hooks::{self, HookRunner};
use super::moved_out::MovedOut;
use super::writes::{Next, Outcome, Writes};
use crate::source::drift::LiveObjects;
use crate::source::env::Env;
use crate::source::wait::{Wait, Waiting};

pub(super) struct Apply {
    writes: Writes,
    hooks: HookRunner,
    has_checked_hooks: bool,
    moved_out: MovedOut,
}

/// What one step has come to.
pub(super) enum ApplyStep {
    Continue,
    /// A hook has written to one of the source's objects, which therefore has to be applied again.
    Replan,
    /// Something that was just written has yet to take effect.
    PauseUntil(Timestamp),
    /// Status has to record the revision and this run of its hooks before anything more is written.
    Begin(Option<HookRun>),
    /// The approval that let the revision begin has to be removed first.
    RemoveApproval,
    Wrote(Vec<Outcome>),
    /// A hook has come further, or the next write or hook waits.
    Advanced(Option<Waiting>),
    /// These failed their dry run, and no write of this revision could change that.
    Refused(Vec<(Change, Problem)>),
    Failed(Finding),
    /// A hook has failed for this reason, and the steps that follow a failure are done.
    HookFailed(String),
    Done,
}

/// The run of hooks that `target` has in status or would get, if it changes the cluster as given.
pub(in crate::source) fn hook_run(
    (env, target): (Env, &Target),
    status: &GitSourceStatus,
    live: &LiveObjects,
    (writes, finds_existing): (bool, bool),
) -> Option<HookRun> {
    if target.hooks.is_empty() {
        return None;
    }
    let has_objects = live.tracked().manifests().any(|manifest| Stage::of(&manifest.id.kind) > Stage::Definitions);
    let effect = Effect {
        writes,
        has_only_hooks: target.manifests.is_empty(),
        finds_existing: finds_existing || has_objects,
        goes_back: env.selection.choice.goes_back(),
    };
    let next = Revised { render: target.rendered(), is_provisional: target.is_provisional(), effect };
    run_for(status, next, env.source.key(), hooks::new_run_id)
}

/// True if the API server's copy of status has all that a restarted operator would need to go on from here.
fn is_stored(env: Env, target: &Target, status: &GitSourceStatus, run: Option<&HookRun>) -> bool {
    let stored = env.source.stored_status();
    [stored, status].iter().all(|status| status.applying_revision.as_deref() == Some(target.revision.as_str()))
        && select::is_last_begun(stored, &target.digest)
        && stored.hooks.as_ref() == run
        && target.versions.iter().all(|(kind, _)| stored.kinds.contains(&kind.to_string()))
}

impl Apply {
    /// Tells the objects that Git has changed from the rest, without a request. The rest are tracked at once.
    /// Those that are `terminating` are left for later.
    pub(super) fn plan(
        target: &Target,
        terminating: &BTreeSet<ObjectId>,
        record: &mut Record,
        live: &mut LiveObjects,
    ) -> Self {
        let mut changes = Vec::new();
        for manifest in target.manifests.values().filter(|it| it.awaits.is_none() && !terminating.contains(&it.id)) {
            if live.is_applied(manifest, record.status()) {
                live.track(record, manifest.clone(), None);
            } else {
                changes.push(Change {
                    manifest: manifest.clone(),
                    previous: live.tracked().manifest(&manifest.id).cloned(),
                    exists: live.is_owned(&manifest.id),
                    autoscaled: is_autoscaled(record.status(), &manifest.id),
                });
            }
        }
        Self {
            writes: Writes::new(changes),
            hooks: HookRunner::default(),
            has_checked_hooks: false,
            moved_out: MovedOut::default(),
        }
    }

    pub(super) fn into_moved_out(self) -> MovedOut {
        self.moved_out
    }

    /// Does one batch of work. Replacements that need approval are added to `replacing`, and left to pruning.
    pub(super) async fn step(
        &mut self,
        (env, target): (Env<'_>, &Target),
        record: &mut Record,
        live: &mut LiveObjects,
        replacing: &mut BTreeSet<ObjectId>,
    ) -> ApplyStep {
        if self.writes.is_checking() {
            self.check((env, target), record, live, replacing).await;
            return ApplyStep::Continue;
        }
        let status = record.status();
        let run =
            hook_run((env, target), status, live, (self.writes.changes_something(), self.writes.finds_existing()));
        let steps = run.as_ref().map(|run| remaining(&target.hooks, run)).unwrap_or_default();
        let is_stored = is_stored(env, target, status, run.as_ref());
        if let Some(failed @ HookRun { failure: Some(cause), .. }) = &run {
            return match steps.first() {
                _ if !is_stored => ApplyStep::Begin(run),
                Some(step) => self.run_hook((env, target), (failed, step), live, record).await,
                None => ApplyStep::HookFailed(cause.clone()),
            };
        }
        let account = env.agent.settings.account.as_deref();
        let to_run: Vec<_> = steps.iter().filter(|step| step.task == Task::Run).map(|step| step.hook.clone()).collect();
        if let Some(run) = &run
            && !std::mem::replace(&mut self.has_checked_hooks, true)
        {
            self.writes.take_hooks(hooks::check(env, run, &steps).await, &to_run, account);
        }
        let gate = self.gate((env, target), live, replacing, steps.first());
        self.writes.open(|id| gate.is_open(id));
        let changes_nothing =
            run.is_none() && status.applying_revision.is_none() && select::is_last_begun(status, &target.digest);
        match self.writes.next(&to_run, account, Timestamp::now()) {
            Next::Check => ApplyStep::Continue,
            Next::Wait(until) => ApplyStep::PauseUntil(until),
            Next::Failed(failed) => ApplyStep::Refused(failed),
            Next::Done if changes_nothing => ApplyStep::Done,
            _ if !is_stored => ApplyStep::Begin(run),
            _ if approval::is_used(env.source.object(), status, target.rendered()) => ApplyStep::RemoveApproval,
            Next::Write => {
                // Or the deletion would be taken for drift, and the old object put back.
                self.writes.next_replacements().for_each(|id| live.tracked_mut().remove(id));
                ApplyStep::Wrote(self.writes.write(env.agent, env.mask()).await)
            }
            Next::Done if steps.is_empty() => ApplyStep::Done,
            Next::Done | Next::Blocked => {
                let hook = steps.first().map(|step| (step.position, &step.hook.directives().needs[..]));
                if let (Some(run), Some(step)) = (&run, steps.first())
                    && hook.is_some_and(|(position, needs)| gate.admits(position, needs))
                {
                    return self.run_hook((env, target), (run, step), live, record).await;
                }
                let blockers = gate.blockers(self.writes.unwritten().map(|manifest| &manifest.id), hook);
                ApplyStep::Advanced(Some(Wait::Objects(blockers.into_iter().cloned().collect()).until_event()))
            }
        }
    }

    async fn check(
        &mut self,
        (env, target): (Env<'_>, &Target),
        record: &mut Record,
        live: &mut LiveObjects,
        replacing: &mut BTreeSet<ObjectId>,
    ) {
        let leave = |id: &ObjectId, holder: &_| self.moved_out.leave((env, target), record.status(), id, holder);
        for manifest in self.writes.check(env.agent, env.mask(), leave).await {
            live.track(record, manifest, None);
        }
        if self.writes.is_checking() {
            return;
        }
        let replacements = self.writes.replacements();
        if !replacements.is_empty() {
            let guarded = prune::guard_replacements(replacements, record.status(), live.count_owned(target));
            replacing.extend(guarded.into_iter().map(|candidate| candidate.id));
            self.writes.leave_out(replacing);
        }
    }

    async fn run_hook(
        &mut self,
        context: (Env<'_>, &Target),
        step: (&HookRun, &Step),
        live: &mut LiveObjects,
        record: &mut Record,
    ) -> ApplyStep {
        // An object that has become a hook must not be put back to what it was.
        if live.tracked().manifest(&step.1.hook.id).is_some() {
            live.tracked_mut().remove(&step.1.hook.id);
        }
        match self.hooks.take_step(context, step, live.watches(), record).await {
            Ok(None) if context.1.manifests.contains_key(&step.1.hook.id) => ApplyStep::Replan,
            result => result.map_or_else(ApplyStep::Failed, ApplyStep::Advanced),
        }
    }

    /// What may be written now, given what is not both written and healthy yet.
    fn gate<'a>(
        &self,
        (env, target): (Env, &'a Target),
        live: &LiveObjects,
        replacing: &BTreeSet<ObjectId>,
        hook: Option<&Step>,
    ) -> Gate<'a> {
        let mut not_ready = HashSet::<ObjectId>::new();
        if hook.is_some() || !target.sequence.is_flat() {
            not_ready.extend(self.writes.unwritten().chain(target.awaiting()).map(|manifest| manifest.id.clone()));
            let is_written = not_ready.is_empty();
            if env.source.spec().wait || !is_written || !hook.is_some_and(Step::is_helm_post_hook) {
                not_ready.extend(live.tracked().not_ready().cloned());
            }
            not_ready.retain(|id| target.manifests.contains_key(id) && !replacing.contains(id));
        }
        target.sequence.gate(not_ready, hook.map(|step| step.position))
    }
}
