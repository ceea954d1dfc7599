//! `spec.reportUnmanaged`: looking for objects that nothing manages, beside the task.

use std::sync::Arc;

use mooring_api::{ObjectRef, Unmanaged};
use mooring_cluster::ApiError;
use mooring_core::unmanaged;
use mooring_engine::{Agent, Survey};
use tokio_util::task::AbortOnDropHandle;

use super::Source;
use super::sync::Phase;

const LISTED: usize = 20;

#[derive(Default)]
pub(super) struct Census {
    running: Option<AbortOnDropHandle<Result<Survey<ObjectRef>, ApiError>>>,
    done: Option<Result<Survey<ObjectRef>, ApiError>>,
    /// The audit and the revision that the last count was begun at.
    basis: Option<(u64, Option<String>)>,
}

impl Census {
    pub(super) fn is_busy(&self) -> bool {
        self.running.is_some()
    }

    pub(super) async fn wait(&mut self) {
        match &mut self.running {
            Some(running) => (self.done, self.running) = (running.await.ok(), None),
            None => std::future::pending().await,
        }
    }
}

impl Source {
    /// Counts at each audit. While there are any, also after each commit, which may have taken them in.
    pub(super) fn count_unmanaged(&mut self, agent: &Arc<Agent>) {
        if !self.object.spec.report_unmanaged {
            return (self.census, self.status.unmanaged) = Default::default();
        }
        match self.census.done.take() {
            Some(Ok(survey)) => {
                let objects = survey.found.iter().take(LISTED).map(|(_, object)| object.clone()).collect();
                self.status.unmanaged =
                    Some(Unmanaged { count: survey.found.len() as u32, objects, message: survey.gap() });
            }
            Some(Err(error)) => self.status.unmanaged.get_or_insert_default().message = Some(error.show(&self.mask)),
            None => {}
        }
        let has_some = self.status.unmanaged.as_ref().is_some_and(|found| found.count > 0);
        let (audits, synced) = (self.ledger.audits, &self.status.synced_revision);
        let is_current =
            self.census.basis.as_ref().is_some_and(|basis| basis.0 == audits && (!has_some || basis.1 == *synced));
        if is_current
            || !self.holds_something()
            || matches!(self.syncer.phase, Phase::Plan)
            || self.status.applying_revision.is_some() && self.syncer.is_working()
        {
            return;
        }
        let namespaces = unmanaged::namespaces(&self.object.spec, self.ledger.manifests().map(|manifest| &manifest.id));
        self.declare();
        let agent = agent.clone();
        self.census.running =
            Some(AbortOnDropHandle::new(tokio::spawn(async move { agent.unmanaged(&namespaces).await })));
        self.census.basis = Some((audits, synced.clone()));
    }
}
