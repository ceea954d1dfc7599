//! Getting the render of a commit other than the newest. It runs apart from the polls, so a rollback does not wait
//! for a Git server that hangs.

use std::sync::Arc;

use futures::FutureExt;
use jiff::Timestamp;
use mooring_api::Reason;
use mooring_core::conditions::Finding;
use mooring_engine::{Agent, Target, TargetError, git_finding};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::Source;
use super::access::Provisions;
use crate::backoff;

type Render = Result<Arc<Target>, TargetError>;

#[derive(Default)]
pub(super) struct Detour {
    commit: String,
    running: Option<AbortOnDropHandle<Render>>,
    /// The last result, which stands through a retry.
    result: Option<Result<Arc<Target>, Finding>>,
    /// When to try next; the default is long past.
    due: Timestamp,
    failures: u32,
}

impl Detour {
    pub(super) fn failure(&self) -> Option<&Finding> {
        self.result.as_ref()?.as_ref().err()
    }

    pub(super) fn is_busy(&self) -> bool {
        self.running.is_some()
    }

    pub(super) fn wake_at(&self) -> Option<Timestamp> {
        self.failure().filter(|_| !self.is_busy()).map(|_| self.due)
    }

    /// Waits until the render of `detour` ends, if there is one.
    pub(super) async fn wait(detour: &mut Option<Self>) {
        let Some(detour) = detour else { return std::future::pending().await };
        let Some(running) = &mut detour.running else { return std::future::pending().await };
        let stopped = |_| {
            Err(TargetError::Passing(Finding::new(
                Reason::RenderFailed,
                "the renderer stopped; see the operator's log",
            )))
        };
        let render = running.await.unwrap_or_else(stopped);
        detour.running = None;
        detour.take(render);
    }

    fn take(&mut self, render: Render) {
        self.failures = self.failures.saturating_add(1);
        self.due = match render {
            Err(TargetError::Passing(_)) => backoff::after(backoff::pause(self.failures)),
            _ => Timestamp::MAX,
        };
        self.result = Some(render.map_err(|(TargetError::Passing(finding) | TargetError::Broken(finding))| finding));
    }
}

impl Source {
    /// The render of `commit`, once there is one.
    pub(super) fn detour(&mut self, agent: &Arc<Agent>, commit: &str) -> Option<Arc<Target>> {
        let catalog = self.context.shared.discovery.catalog();
        let is_stale = |detour: &mut Detour| {
            detour.commit != commit || matches!(&detour.result, Some(Ok(target)) if target.is_outdated(&catalog))
        };
        self.course.detour.take_if(is_stale);
        Detour::wait(&mut self.course.detour).now_or_never();
        let detour =
            self.course.detour.get_or_insert_with(|| Detour { commit: commit.to_owned(), ..Detour::default() });
        // What the cluster is held to comes first, so that drift is not taken for a change.
        let is_restored = self.restore.wish().is_none() || self.fetcher.result.is_some();
        if let Some(Provisions { remote, inputs }) =
            self.access.provisions().filter(|_| is_restored && !detour.is_busy() && detour.due <= Timestamp::now())
        {
            let at_hand: Vec<_> =
                self.syncer.targets().filter(|target| !target.is_outdated(&catalog)).cloned().collect();
            match remote.clone().map_err(TargetError::Broken).and_then(|remote| Ok((remote, inputs.clone()?))) {
                Err(error) => detour.take(Err(error)),
                Ok((remote, inputs)) => match at_hand
                    .iter()
                    .find(|t| t.revision.is_called(commit) && t.inputs == inputs && t.remote() == Some(&remote))
                {
                    Some(known) => detour.take(Ok(known.clone())),
                    None => {
                        let (shared, agent, commit) = (self.context.shared.clone(), agent.clone(), commit.to_owned());
                        let render = async move {
                            let fetched = shared.workbench.git.fetch_commit(&remote, &commit).await;
                            let commit = fetched.map_err(|error| match git_finding(&error) {
                                finding if matches!(finding.reason, Reason::Unreachable | Reason::CacheFailed) => {
                                    TargetError::Passing(finding)
                                }
                                finding => TargetError::Broken(finding),
                            })?;
                            Target::build(&agent, &remote, commit, inputs, &at_hand).await
                        };
                        detour.running = Some(AbortOnDropHandle::new(tokio::spawn(render.in_current_span())));
                    }
                },
            }
        }
        detour.result.clone()?.ok()
    }
}
