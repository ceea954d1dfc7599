//! Rendering a revision other than the latest. It runs apart from the polls, so a rollback does not wait for a server
//! that hangs.

use std::sync::Arc;

use jiff::Timestamp;
use mooring_api::Reason;
use mooring_cluster::Catalog;
use mooring_core::conditions::Finding;
use mooring_core::release::{Past, has_same_charts, is_called};
use mooring_engine::{Agent, Retry, Target, TargetError};

use super::Render;
use crate::backoff;
use crate::source::job::{Due, Job, Panicked};
use crate::source::references::ResolvedRefs;

pub(super) struct RenderJob {
    name: String,
    job: Job<Render>,
    /// The last result, which stands through a retry.
    result: Option<Render>,
    due: Due,
    failures: u32,
}

impl RenderJob {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.to_owned(), job: Job::Idle, result: None, due: Due::Now, failures: 0 }
    }

    /// True if this is about the revision `name`, and its render fits the cluster's kinds.
    pub(super) fn is_for(&self, name: &str, catalog: &Catalog) -> bool {
        self.name == name && !self.target().is_some_and(|target| target.is_outdated(catalog))
    }

    pub(super) fn target(&self) -> Option<&Arc<Target>> {
        self.result.as_ref()?.as_ref().ok()
    }

    pub(super) fn error(&self) -> Option<&Finding> {
        self.result.as_ref()?.as_ref().err().map(TargetError::finding)
    }

    pub(super) fn is_running(&self) -> bool {
        !self.job.is_idle()
    }

    pub(super) fn is_due(&self, now: Timestamp) -> bool {
        self.job.is_idle() && self.due.has_come(now)
    }

    pub(super) fn wake_at(&self) -> Option<Timestamp> {
        if self.error().is_some() && self.job.is_idle() { self.due.time() } else { None }
    }

    pub(super) async fn wait(&mut self) {
        self.job.wait().await;
    }

    /// Uses one of the `earlier` renders if it is of this revision, and starts a render otherwise.
    pub(super) fn start(
        &mut self,
        agent: &Arc<Agent>,
        refs: &ResolvedRefs,
        (earlier, past): (Vec<Arc<Target>>, Past),
        now: Timestamp,
    ) {
        let (origin, inputs) = match refs.clone() {
            ResolvedRefs { origin: Ok(origin), inputs: Ok(inputs) } => (origin, inputs),
            ResolvedRefs { origin: Err(error), .. } | ResolvedRefs { inputs: Err(error), .. } => {
                return self.set_result(Err(error), agent, now);
            }
        };
        let recorded = past.find(&self.name);
        let is_it = |target: &&Arc<Target>| {
            let is_named = match recorded {
                Some(it) => {
                    it.revision == target.revision && has_same_charts(it.release.as_ref(), target.release.as_ref())
                }
                None => is_called(&self.name, target.rendered()),
            };
            is_named && target.inputs == inputs && origin.has_made(target) && past.admits(target.rendered())
        };
        if let Some(known) = earlier.iter().find(is_it) {
            return self.set_result(Ok(known.clone()), agent, now);
        }
        let agent = agent.clone();
        let name = self.name.clone();
        self.job.start(async move {
            origin.render(&agent, origin.fetch(&agent, &name, &past).await?, inputs, (&earlier, &past)).await
        });
    }

    pub(super) fn take_result(&mut self, agent: &Agent, now: Timestamp) {
        let stopped = |Panicked| {
            let message = "the renderer stopped; see the operator's log";
            Err(TargetError::Passing(Finding::new(Reason::RenderFailed, message)))
        };
        if let Some(result) = self.job.take() {
            self.set_result(result.unwrap_or_else(stopped), agent, now);
        }
    }

    fn set_result(&mut self, render: Render, agent: &Agent, now: Timestamp) {
        self.failures = self.failures.saturating_add(1);
        self.due = match render.as_ref().map_err(TargetError::retry) {
            Err(Retry::Soon) => Due::At(backoff::later(now, backoff::pause(self.failures))),
            Err(Retry::AtInterval) => Due::At(backoff::later(now, agent.settings.interval)),
            Err(Retry::Never) | Ok(_) => Due::Never,
        };
        self.result = Some(render);
    }
}
