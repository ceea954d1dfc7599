//! `spec.reportUnmanaged`: looking for objects that nothing manages, beside the reconciler.

use std::sync::Arc;

use mooring_api::{GitSourceStatus, ObjectRef, Unmanaged};
use mooring_cluster::ApiError;
use mooring_core::mask::Mask;
use mooring_core::record::Record;
use mooring_core::unmanaged;
use mooring_engine::{Agent, Survey};

use super::drift::TrackedObjects;
use super::job::Job;
use super::object::Source;

const LISTED: usize = 20;

#[derive(Default)]
pub(super) struct UnmanagedScan {
    job: Job<Result<Survey<ObjectRef>, ApiError>>,
    /// The audit and the synced revision at which the last scan began.
    basis: Option<(u64, Option<String>)>,
}

impl UnmanagedScan {
    pub(super) fn is_running(&self) -> bool {
        !self.job.is_idle()
    }

    pub(super) async fn wait(&mut self) {
        self.job.wait().await;
    }

    pub(super) fn take_result(&mut self, record: &mut Record, mask: &Mask) {
        let Some(Ok(result)) = self.job.take() else { return };
        let found = match result {
            Ok(survey) => {
                let objects = survey.found.iter().take(LISTED).map(|(_, object)| object.clone()).collect();
                Unmanaged { count: survey.found.len() as u32, objects, message: survey.gap() }
            }
            Err(error) => {
                Unmanaged { message: Some(error.show(mask)), ..record.status().unmanaged.clone().unwrap_or_default() }
            }
        };
        record.set_unmanaged(Some(found));
    }

    /// A scan is due at each audit. While it finds something, also after each commit, which may have taken that in.
    pub(super) fn is_due(&self, status: &GitSourceStatus, tracked: &TrackedObjects) -> bool {
        let has_found = status.unmanaged.as_ref().is_some_and(|found| found.count > 0);
        self.basis.as_ref().is_none_or(|(audits, synced)| {
            *audits != tracked.audits_begun() || has_found && *synced != status.synced_revision
        })
    }

    pub(super) fn start(
        &mut self,
        agent: &Arc<Agent>,
        source: &Source,
        status: &GitSourceStatus,
        tracked: &TrackedObjects,
    ) {
        let namespaces = unmanaged::namespaces(source.spec(), tracked.manifests().map(|manifest| &manifest.id));
        let agent = agent.clone();
        let nearby =
            source.context().sources.matching(|id, _| id == source.id() || namespaces.contains(&*id.namespace));
        self.job.start(async move {
            let nearby = Vec::from_iter(nearby.iter().map(|(_, source)| &**source));
            agent.unmanaged_beside(&nearby, &namespaces).await
        });
        self.basis = Some((tracked.audits_begun(), status.synced_revision.clone()));
    }
}
