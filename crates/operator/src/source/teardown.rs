//! The finalizer of `deletionPolicy: Delete`, and deleting the source's objects before it goes.

use jiff::Timestamp;
use mooring_api::{DeletionPolicy, GitSourceStatus, Reason};
use mooring_core::conditions::Finding;
use mooring_core::id::{GroupKind, ObjectId};
use mooring_core::mask::Mask;
use mooring_core::moves::Fallback;
use mooring_core::object::Object;
use mooring_core::prune::Keep;
use mooring_core::record::Record;
use mooring_core::text;

use super::delete_hooks::{DeleteHooks, Next};
use super::dependencies;
use super::drift::LiveObjects;
use super::env::Env;
use super::object::Source;
use super::prune::{Pass, PassStep, Undeclared};
use super::retry::Attempts;
use super::wait::{Wait, Waiting};
use crate::events::Severity;

#[derive(Default)]
pub(super) struct Teardown {
    started: Option<Timestamp>,
    /// Since when the source's cluster has been out of reach.
    cut_off_since: Option<Timestamp>,
    hooks: DeleteHooks,
    pass: Option<Box<Pass>>,
    attempts: Attempts,
    waiting: Option<Waiting>,
}

pub(super) enum TeardownStep {
    Worked,
    /// Status has to be stored before the next step.
    StoreStatus,
    Waiting,
    /// All that can be deleted is, unless there is a failure. Call [`Teardown::finish`] next.
    Ended(Option<Finding>),
}

impl Teardown {
    pub(super) fn failure(&self) -> Option<&Finding> {
        self.attempts.failure()
    }

    pub(super) fn wait(&self) -> Option<&Wait> {
        self.waiting.as_ref().map(|waiting| &waiting.what)
    }

    /// True during the pause after a failure, in which nothing else is done for the source.
    pub(super) fn is_paused(&self) -> bool {
        self.attempts.wake_at().is_some()
    }

    pub(super) fn wake_at(&self) -> Option<Timestamp> {
        self.attempts.wake_at().or(self.waiting.as_ref().and_then(|waiting| waiting.until))
    }

    /// The new spec may be the way out of a failure.
    pub(super) fn take_spec(&mut self) {
        self.attempts = Attempts::default();
    }

    /// Adds or removes the finalizer as the spec asks. Returns true if work can go on.
    pub(super) async fn keep_finalizer(&mut self, source: &mut Source, mask: &Mask, now: Timestamp) -> bool {
        self.waiting = None;
        if !self.attempts.may_try(now) {
            return false;
        }
        let spec = source.spec();
        // A suspended source touches nothing, not even as it goes.
        let is_wanted = spec.deletion_policy == DeletionPolicy::Delete
            && !source.observes()
            && !(source.is_terminating() && spec.suspend);
        let is_right = is_wanted == source.has_finalizer()
            || is_wanted && source.is_terminating()
            || self.set_finalizer(source, is_wanted, mask).await;
        if is_right && !source.is_terminating() {
            self.attempts = Attempts::default();
        }
        is_right
    }

    async fn set_finalizer(&mut self, source: &mut Source, present: bool, mask: &Mask) -> bool {
        let Err(error) = source.set_finalizer(present).await else { return true };
        // After a conflict, the watch is about to bring the newer version.
        if !error.is_conflict() && !error.is_not_found() {
            let message = format!("cannot set the finalizer: {}", error.show(mask));
            self.attempts.fail(Finding::new(error.reason(), message), Timestamp::now());
        }
        false
    }

    /// Lets the GitSource go without its objects if its cluster's Secret `is_gone`, or `outage` has lasted for
    /// `spec.timeout`. Returns true if so.
    pub(super) async fn gives_up_cluster(
        &mut self,
        source: &mut Source,
        outage: Option<Finding>,
        is_gone: bool,
        mask: &Mask,
    ) -> bool {
        let now = Timestamp::now();
        self.cut_off_since = outage.as_ref().map(|_| self.cut_off_since.unwrap_or(now));
        let (Some(outage), Some(since), Ok(agent)) = (outage, self.cut_off_since, source.agent()) else { return false };
        if !is_gone && now < crate::backoff::later(since, agent.settings.timeout) {
            return false;
        }
        source.announce(Severity::Warning, "Orphaned", &format!("No object was deleted: {}", outage.message)).await;
        self.set_finalizer(source, false, mask).await;
        true
    }

    /// Does one batch of the deletions.
    pub(super) async fn step(
        &mut self,
        env: Env<'_>,
        record: &mut Record,
        live: &mut LiveObjects,
        undeclared: &mut Undeclared,
    ) -> TeardownStep {
        if env.source.destination().discovery().catalog().is_empty() || !live.knows_kinds() {
            return match live.find_kinds(env.agent, record, env.mask()).await {
                Ok(()) => TeardownStep::Worked,
                Err(finding) => TeardownStep::Ended(Some(finding)),
            };
        }
        let pass = match &mut self.pass {
            Some(pass) => pass,
            None => {
                let limit = (*self.started.get_or_insert(env.now), env.agent.settings.timeout);
                if let Some(end) = dependencies::dependents_awaited_until(env.source, env.neighbours, limit, env.now) {
                    self.waiting = Some(Wait::Dependents.until(end));
                    return TeardownStep::Waiting;
                }
                let is_namespace_going = is_namespace_terminating(env.source).await;
                if is_namespace_going {
                    self.hooks.give_up();
                }
                match self.hooks.next(env, record).await {
                    Next::StoreStatus => return TeardownStep::StoreStatus,
                    Next::Wait(waiting) => {
                        self.waiting = Some(waiting);
                        return TeardownStep::Waiting;
                    }
                    Next::Finish => return TeardownStep::Ended(delete_namespace(env, undeclared).await),
                    Next::DeleteObjects => {}
                }
                undeclared.add(live.tracked_mut().retain(|_| false));
                self.pass.insert(Box::new(Pass::skipping_waits(is_namespace_going)))
            }
        };
        match pass.step((env, None), record, (undeclared, live.watches()), Vec::new).await {
            PassStep::Waiting(waiting) => {
                self.waiting = Some(waiting);
                TeardownStep::Waiting
            }
            PassStep::Done(summary) => {
                self.pass = None;
                announce_orphans(env, record.status(), undeclared).await;
                match Finding::combine(summary.failures.iter()) {
                    None if self.hooks.objects_deleted(record) => TeardownStep::StoreStatus,
                    None => TeardownStep::Ended(delete_namespace(env, undeclared).await),
                    failure => TeardownStep::Ended(failure),
                }
            }
            PassStep::Continue | PassStep::Deleted(_) | PassStep::RemoveApproval => TeardownStep::Worked,
        }
    }

    /// Lets the GitSource go, unless `failure` is worth another try.
    pub(super) async fn finish(&mut self, source: &mut Source, failure: Option<Finding>, mask: &Mask) {
        if let Some(Finding { reason, message }) = failure {
            if !is_namespace_terminating(source).await {
                let reason = if reason == Reason::Forbidden { reason } else { Reason::DeletionFailed };
                let advice = "to delete the GitSource and leave its objects, set spec.deletionPolicy to Orphan";
                return self.attempts.fail(Finding::new(reason, format!("{message}; {advice}")), Timestamp::now());
            }
            source.announce(Severity::Warning, "Orphaned", &message).await;
        }
        self.set_finalizer(source, false, mask).await;
    }
}

/// The last step under `spec.deleteNamespace`. Returns why it has failed, if it has.
async fn delete_namespace(env: Env<'_>, undeclared: &Undeclared) -> Option<Finding> {
    let creator = env.source.namespace_creator()?;
    let is_moving = |why: &Keep| matches!(why, Keep::MovesTo(_) | Keep::MayMove);
    let is_staying = |id: &ObjectId| undeclared.kept().any(|(kept, why)| kept == id && is_moving(why));
    match Box::pin(env.agent.delete_namespace(creator, is_staying)).await {
        Ok(None) => {}
        Ok(Some(kept)) => env.source.announce(Severity::Normal, "Orphaned", &format!("Not deleted: {kept}")).await,
        Err(error) => {
            return Some(Finding::new(
                error.reason(),
                format!("cannot delete the Namespace: {}", error.show(env.mask())),
            ));
        }
    }
    None
}

/// With the GitSource goes its status, so an Event says what stays and why.
async fn announce_orphans(env: Env<'_>, status: &GitSourceStatus, undeclared: &Undeclared) {
    let source = env.source;
    // With `deleteNamespace`, what holds data may yet go.
    let is_news = |why: &Keep| match why {
        Keep::MovesTo(_) => false,
        Keep::OutlivesSource => !source.spec().delete_namespace,
        _ => true,
    };
    let left: Vec<_> = undeclared.kept().filter(|(_, why)| is_news(why)).collect();
    if left.is_empty() {
        return;
    }
    let is_unasked = left.iter().any(|(_, why)| **why == Keep::MayMove);
    let mut unknown = if is_unasked { env.unknown_neighbours(status) } else { Vec::new() };
    unknown.retain(|other| other.doubt.otherwise != Fallback::Delete);
    let advice = match &unknown[..] {
        [] => String::new(),
        _ => format!(". Not rendered: {}", text::list(unknown.iter().map(|other| &other.id), ", ", 300)),
    };
    let objects = text::list(left.iter().map(|(id, why)| format!("{id}, because {why}")), "; ", 900 - advice.len());
    let severity = if is_unasked { Severity::Warning } else { Severity::Normal };
    source.announce(severity, "Orphaned", &format!("Not deleted: {objects}{advice}")).await;
}

/// A Namespace's deletion takes the source's permissions first, and must not wait for them.
async fn is_namespace_terminating(source: &Source) -> bool {
    let shared = &source.context().shared;
    let kind = GroupKind::new("", "Namespace");
    let catalog = shared.discovery.refresh().await.ok();
    let Some(resource) = catalog.and_then(|catalog| catalog.resource(&kind, None)) else { return false };
    let namespace = shared.cluster.get(&resource, &ObjectId::new(kind, "", &source.id().namespace)).await;
    namespace.is_ok_and(|namespace| namespace.is_none_or(|namespace| namespace.is_terminating()))
}
