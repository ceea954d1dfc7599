//! Asking Git and rendering, beside the task so that neither holds up a correction.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use mooring_api::Reason;
use mooring_core::conditions::Finding;
use mooring_core::id::Revision;
use mooring_core::mask::Mask;
use mooring_engine::{Agent, Target, TargetError, git_finding};
use mooring_git::{GitError, Remote};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::Source;
use super::restore::{Restored, Wish};
use crate::backoff;
use crate::context::Context;

#[derive(Default)]
pub(super) struct Fetcher {
    running: Option<AbortOnDropHandle<Done>>,
    done: Option<Done>,
    /// When to ask next; the default is long past.
    due: Timestamp,
    failures: u32,
    /// What the last poll came to: a description of the commit, or the failure.
    pub(super) result: Option<Result<String, Finding>>,
}

impl Fetcher {
    /// Abandons what is under way, and asks at once.
    pub(super) fn restart(&mut self) {
        *self = Self { result: self.result.take(), ..Self::default() };
    }

    pub(super) fn forget_result(&mut self) {
        self.result = None;
    }

    /// Asks as soon as what is under way has ended.
    pub(super) fn hurry(&mut self) {
        self.due = Timestamp::default();
    }

    fn is_idle(&self) -> bool {
        self.running.is_none() && self.done.is_none()
    }

    pub(super) fn wake_at(&self) -> Option<Timestamp> {
        self.is_idle().then_some(self.due)
    }

    pub(super) async fn wait(&mut self) {
        let Some(running) = &mut self.running else { return std::future::pending().await };
        self.done = running.await.ok();
        self.running = None;
    }
}

struct Done {
    restored: Option<Restored>,
    poll: Option<Poll>,
}

type Render = Result<Arc<Target>, TargetError>;

struct Poll {
    took: Duration,
    /// The token of the sync request that this poll was begun for.
    request: Option<String>,
    /// The commit and its render, unless that was known.
    result: Result<(Revision, Option<Render>), Finding>,
    url: String,
}

struct Job {
    context: Arc<Context>,
    agent: Arc<Agent>,
    remote: Remote,
    wish: Option<Wish>,
    /// The commit that need not be rendered again, and the targets that are at hand.
    known: Option<Revision>,
    at_hand: Vec<Arc<Target>>,
    request: Option<String>,
}

impl Job {
    async fn poll(mut self) -> Done {
        let (context, settings, begun) = (&*self.context, &self.agent.settings, Instant::now());
        let mut mask = Mask::default();
        self.remote.secrets().for_each(|secret| mask.add(secret));
        let fetched = context.git.fetch(&self.remote, &settings.wanted).await;
        let took = begun.elapsed();
        let restored = match (&self.wish, &fetched) {
            (Some(wish), Ok(_) | Err(GitError::RefNotFound(_))) => {
                wish.fulfil(context, &self.remote, &settings.inputs, true).await
            }
            _ => None,
        };
        self.at_hand.extend(restored.iter().flat_map(Restored::targets).cloned());
        let result = match fetched {
            Err(error) => Err(git_finding(&error, &mask)),
            Ok(commit) => {
                let revision = Revision::new(&commit.id());
                let at_hand =
                    self.at_hand.iter().find(|target| target.revision == revision && target.inputs == settings.inputs);
                let render = match at_hand {
                    _ if self.known.as_ref() == Some(&revision) => None,
                    Some(target) => Some(Ok(target.clone())),
                    None => Some(Target::build(&context.shared, commit, settings.inputs.clone()).await.map(Arc::new)),
                };
                if let Some(Err(TargetError::Damaged(_))) = render {
                    context.git.discard(&self.remote).await;
                }
                Ok((revision, render))
            }
        };
        Done { restored, poll: Some(Poll { took, request: self.request, result, url: self.remote.url().to_owned() }) }
    }

    /// Right after a start: gets the synced commit from the cache, so that drift is corrected even if Git hangs.
    async fn restore(self) -> Done {
        let restored = match &self.wish {
            Some(wish) => wish.fulfil(&self.context, &self.remote, &self.agent.settings.inputs, false).await,
            None => None,
        };
        Done { restored, poll: None }
    }
}

impl Source {
    /// Starts a poll if it is time for one. Returns whether anything changed.
    pub(super) async fn fetch_when_due(&mut self, agent: &Arc<Agent>) -> bool {
        if self.fetcher.wake_at().is_none_or(|due| due > Timestamp::now()) {
            return false;
        }
        let request = self.requests.sync_to_fetch();
        let remote = match self.remote().await {
            Ok(remote) => remote,
            Err(finding) => {
                self.fetcher.due = Timestamp::MAX;
                self.take_poll(Poll { took: Duration::ZERO, request, result: Err(finding), url: String::new() });
                return true;
            }
        };
        let catalog = self.context.shared.discovery.catalog();
        let afresh = request.is_some() || self.syncer.target().is_some_and(|target| target.is_outdated(&catalog));
        let job = Job {
            context: self.context.clone(),
            agent: agent.clone(),
            remote,
            wish: self.restore.wish(),
            known: self.syncer.rendered().filter(|_| !afresh),
            at_hand: if afresh { Vec::new() } else { self.syncer.held_targets().to_vec() },
            request,
        };
        let task = if self.restore.take_first_try() {
            tokio::spawn(job.restore().in_current_span())
        } else {
            // Until the poll ends, any earlier time means that somebody is in a hurry.
            self.fetcher.due = Timestamp::MAX;
            tokio::spawn(job.poll().in_current_span())
        };
        self.fetcher.running = Some(AbortOnDropHandle::new(task));
        true
    }

    /// Takes in what a finished job has brought.
    pub(super) async fn take_fetched(&mut self) {
        if self.fetcher.running.as_ref().is_some_and(|running| running.is_finished()) {
            self.fetcher.wait().await;
        }
        let Some(Done { restored, poll }) = self.fetcher.done.take() else {
            // A job that died leaves no result, and no time for the next.
            if self.fetcher.is_idle() && self.fetcher.due == Timestamp::MAX {
                self.fetcher.due = backoff::after(backoff::pause(u32::MAX));
            }
            return;
        };
        if let Some(restored) = restored {
            self.take_restored(restored);
        }
        if let Some(poll) = poll {
            self.take_poll(poll);
        }
    }

    fn take_poll(&mut self, Poll { took, request, result, url }: Poll) {
        let Ok(interval) = self.agent.as_ref().map(|agent| agent.settings.interval) else { return };
        self.metrics.fetched(took, result.is_ok());
        let passing = !matches!(result, Ok((_, None | Some(Ok(_) | Err(TargetError::Broken(_))))));
        self.fetcher.failures = if passing { self.fetcher.failures.saturating_add(1) } else { 0 };
        // Wrong credentials and missing branches do not mend within seconds, and repeated logins lock accounts.
        let lasting = result.as_ref().is_err_and(|found| {
            !matches!(found.reason, Reason::Unreachable | Reason::CacheFailed | Reason::ClusterUnavailable)
        });
        let pause = if passing && !lasting { backoff::pause(self.fetcher.failures).min(interval) } else { interval };
        self.fetcher.due = self.fetcher.due.min(backoff::after(pause));
        self.fetcher.result = Some(result.map(|(revision, render)| {
            self.status.fetched_revision = Some(revision.to_string());
            let description = format!("Fetched {} from {url}", revision.short());
            if let Some(render) = render {
                self.take_render(revision, render);
            }
            description
        }));
        if let Some(token) = request {
            self.sync_was_fetched(&token);
        }
    }
}
