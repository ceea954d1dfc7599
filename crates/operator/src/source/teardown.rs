//! The finalizer of `deletionPolicy: Delete`, and what it does.

use jiff::Timestamp;
use kube::ResourceExt;
use mooring_api::{DeletionPolicy, Reason, names};
use mooring_core::conditions::Finding;
use mooring_core::id::{GroupKind, ObjectId};
use mooring_core::object::Object;
use serde_json::json;

use super::Source;
use super::prune::Pruning;
use crate::events::Severity;

#[derive(Default)]
pub(super) struct Teardown {
    begun: Option<Timestamp>,
    pruning: Option<Box<Pruning>>,
}

impl Source {
    fn has_finalizer(&self) -> bool {
        self.object.finalizers().iter().any(|name| name == names::FINALIZER)
    }

    /// Adds or removes the finalizer as the spec asks. Returns whether work can go on.
    pub(super) async fn keep_finalizer(&mut self) -> bool {
        let spec = &self.object.spec;
        // A suspended source touches nothing, not even as it goes.
        let wanted = spec.deletion_policy == DeletionPolicy::Delete
            && !self.observes()
            && !(self.is_terminating() && spec.suspend);
        if self.syncer.teardown_due.is_some_and(|due| due > Timestamp::now()) {
            return false;
        }
        self.syncer.teardown_due = None;
        wanted == self.has_finalizer() || (wanted && self.is_terminating()) || self.set_finalizer(wanted).await
    }

    async fn set_finalizer(&mut self, present: bool) -> bool {
        let others = self.object.finalizers().iter().map(String::as_str).filter(|name| *name != names::FINALIZER);
        let finalizers: Vec<_> = others.chain(present.then_some(names::FINALIZER)).collect();
        let operation = json!({"op": "add", "path": "/metadata/finalizers", "value": finalizers});
        match self.patch_metadata(operation).await {
            Ok(()) => return true,
            // The watch is about to bring the newer version.
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            Err(error) => self
                .put_off(Finding::new(error.reason(), format!("cannot set the finalizer: {}", error.show(&self.mask)))),
        }
        false
    }

    fn put_off(&mut self, finding: Finding) {
        self.syncer.teardown_due = Some(self.syncer.note_failure(finding));
    }

    /// Deletes the source's objects, and then lets it go. Returns whether there is more to do at once.
    pub(super) async fn tear_down(&mut self) -> bool {
        if !self.has_finalizer() || !self.watching.is_settled() {
            return false;
        }
        self.fetcher.restart();
        let failure = match (self.impediment(), self.acting_agent()) {
            (None, Some(agent)) if self.context.shared.discovery.catalog().is_empty() || !self.syncer.scanned => {
                match self.scan(&agent).await {
                    Ok(()) => return true,
                    Err(finding) => Some(finding),
                }
            }
            (None, Some(agent)) => {
                let begun = *self.teardown.begun.get_or_insert_with(Timestamp::now);
                let mut pruning = match self.teardown.pruning.take() {
                    Some(pruning) => pruning,
                    None if self.waits_for_dependents(begun, agent.settings.timeout) => return false,
                    None => {
                        let held = self.ledger.retain(|_| false);
                        self.syncer.leftovers.add(held);
                        let mut pruning = Box::<Pruning>::default();
                        pruning.hasty = self.namespace_is_going().await;
                        pruning
                    }
                };
                if self.prune_step(&agent, None, &mut pruning).await {
                    self.teardown.pruning = Some(pruning);
                    return self.syncer.waiting.is_none();
                }
                Finding::combine(pruning.failures.iter())
            }
            (impediment, _) => impediment,
        };
        match failure {
            Some(Finding { reason, message }) if !self.namespace_is_going().await => {
                let reason = if reason == Reason::Forbidden { reason } else { Reason::DeletionFailed };
                let advice = "to delete the GitSource and leave its objects, set spec.deletionPolicy to Orphan";
                self.put_off(Finding::new(reason, format!("{message}; {advice}")));
                return false;
            }
            Some(failure) => self.announce(Severity::Warning, "Orphaned", &failure.message).await,
            None => {}
        }
        self.set_finalizer(false).await;
        false
    }

    /// A Namespace's deletion takes the source's permissions first, and must not wait for them.
    async fn namespace_is_going(&self) -> bool {
        let (shared, kind) = (&self.context.shared, GroupKind::new("", "Namespace"));
        let Some(resource) = shared.discovery.refresh().await.ok().and_then(|catalog| catalog.resource(&kind, None))
        else {
            return false;
        };
        let namespace = shared.cluster.get(&resource, &ObjectId::new(kind, "", &self.id.namespace)).await;
        namespace.is_ok_and(|namespace| namespace.is_none_or(|namespace| namespace.is_terminating()))
    }
}
