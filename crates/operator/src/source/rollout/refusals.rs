//! The objects on which an attempt has failed: what status says of them, and whether a new attempt is worth making.

use mooring_api::{GitSourceStatus, Reason};
use mooring_core::conditions::Finding;
use mooring_core::id::SourceId;
use mooring_core::text;
use mooring_engine::{Change, Problem};

use crate::source::env::Env;

/// How many failed objects are dry-run again before a whole revision is.
const PROBES: usize = 16;

#[derive(Default)]
pub(super) struct Refusals(Vec<(Change, Problem)>);

impl Refusals {
    pub(super) fn new(mut failed: Vec<(Change, Problem)>) -> Self {
        failed.sort_by(|(a, _), (b, _)| a.manifest.origin.cmp(&b.manifest.origin));
        Self(failed)
    }

    /// The sources that own some of the objects.
    pub(super) fn owners(&self) -> impl Iterator<Item = &SourceId> {
        self.0.iter().filter_map(|(_, problem)| problem.rival.as_ref())
    }

    /// True if every object's owner is about to render the commit, which may take the object from it.
    pub(super) fn may_be_released(&self, env: Env, status: &GitSourceStatus) -> bool {
        if self.owners().count() < self.0.len() {
            return false;
        }
        let unknown = env.unknown_neighbours(status);
        self.owners().all(|owner| unknown.iter().any(|other| other.id == *owner && other.doubt.is_pending))
    }

    pub(super) fn awaiting_release(&self) -> Finding {
        let objects = text::list(self.0.iter().map(|(change, _)| &change.manifest.id), ", ", 600);
        Finding::new(Reason::Progressing, format!("Waiting for another GitSource to let go of {objects}"))
    }

    /// All causes as one. `is_partial` says that some of the revision has been written.
    pub(super) fn finding(&self, is_partial: bool) -> Finding {
        let findings: Vec<_> = self.0.iter().map(|(_, problem)| problem.for_status()).collect();
        let failures = findings.iter().map(|finding| finding.reason).filter(|reason| *reason != Reason::Progressing);
        let is_only_waiting = failures.count() == 0;
        let mut finding = Finding::combine(findings.iter()).unwrap_or_else(|| Finding::new(Reason::Rejected, ""));
        if is_partial && !is_only_waiting {
            finding.reason = Reason::PartiallyApplied;
        }
        finding
    }

    /// Keeps only as many as are dry-run again.
    pub(super) fn into_probes(mut self) -> Self {
        self.0.truncate(PROBES);
        self
    }

    /// True if the objects still fail in the same way. Asking that first keeps a large revision with one typo from
    /// being dry-run over and over.
    pub(super) async fn still_fail(&self, env: Env<'_>) -> bool {
        let agent = env.agent;
        agent.discover(self.0.iter().map(|(change, _)| &*change.manifest).collect()).await;
        let results = agent.in_bulk(self.0.iter().map(|(change, _)| agent.check(change, env.mask())).collect()).await;
        !self.0.is_empty()
            && results.iter().zip(&self.0).all(|(result, (_, problem))| result.as_ref().err() == Some(problem))
    }
}
