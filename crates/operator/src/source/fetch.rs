//! Asking Git and rendering, beside the task so that neither holds up a correction.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use mooring_api::Reason;
use mooring_core::conditions::Finding;
use mooring_core::id::Revision;
use mooring_engine::{Agent, Inputs, Target, TargetError, git_finding};
use mooring_git::{Commit, GitError, Remote, RepositoryId};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::Source;
use super::access::Provisions;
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
    /// The next poll needs a listing that was begun at this time or later; with `None`, a new one.
    since: Option<Instant>,
    /// Rings when the repository is known to have changed.
    bell: Option<watch::Receiver<Instant>>,
    /// Whether the newest commit has been rendered with the present inputs.
    rendered: bool,
    /// What the last poll came to: a description of the commit, or the failure.
    pub(super) result: Option<Result<String, Finding>>,
}

impl Fetcher {
    /// Abandons what is under way, and asks at once.
    pub(super) fn restart(&mut self) {
        *self = Self { result: self.result.take(), bell: self.bell.take(), ..Self::default() };
    }

    pub(super) fn forget_result(&mut self) {
        self.result = None;
    }

    /// Asks as soon as what is under way has ended.
    pub(super) fn hurry(&mut self) {
        (self.due, self.since) = (Timestamp::default(), None);
    }

    pub(super) fn listen(&mut self, bell: Option<watch::Receiver<Instant>>) {
        self.bell = bell;
    }

    /// Makes the next poll due if the repository has changed since the last.
    fn hear(&mut self) {
        let rung = self.bell.as_mut().map(|bell| *bell.borrow_and_update());
        if self.is_idle() && self.since.is_some() && rung >= self.since {
            (self.due, self.since) = (Timestamp::default(), rung);
        }
    }

    fn is_idle(&self) -> bool {
        self.running.is_none() && self.done.is_none()
    }

    pub(super) fn wake_at(&self) -> Option<Timestamp> {
        self.is_idle().then_some(self.due)
    }

    pub(super) async fn wait(&mut self) {
        match (&mut self.running, &mut self.bell) {
            (Some(running), _) => (self.done, self.running) = (running.await.ok(), None),
            (None, Some(bell)) => drop(bell.changed().await),
            (None, None) => std::future::pending().await,
        }
    }
}

struct Done {
    restored: Option<Restored>,
    poll: Option<Poll>,
}

type Render = Result<Arc<Target>, TargetError>;

struct Poll {
    took: Duration,
    /// When the server was asked.
    listed: Instant,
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
    inputs: Result<Inputs, TargetError>,
    wish: Option<Wish>,
    since: Instant,
    /// The commit that need not be rendered again, and the targets that are at hand.
    known: Option<Revision>,
    at_hand: Vec<Arc<Target>>,
    request: Option<String>,
}

impl Job {
    async fn poll(mut self) -> Done {
        let begun = Instant::now();
        let (fetched, listed) = self.agent.fetch(&self.remote, self.since).await;
        let took = begun.elapsed();
        let restored = match &fetched {
            Ok(_) | Err(GitError::RefNotFound(_)) => self.restored(true).await,
            Err(_) => None,
        };
        self.at_hand.extend(restored.iter().flat_map(Restored::targets).cloned());
        let result = match fetched {
            Err(error) => Err(git_finding(&error)),
            Ok(commit) => {
                let revision = Revision::new(commit.id());
                let render =
                    if self.known.as_ref() == Some(&revision) { None } else { Some(self.render(commit).await) };

                Ok((revision, render))
            }
        };
        Done {
            restored,
            poll: Some(Poll { took, listed, request: self.request, result, url: self.remote.url().to_owned() }),
        }
    }

    async fn render(&self, commit: Commit) -> Render {
        Target::build(&self.agent, &self.remote, commit, self.inputs.clone()?, &self.at_hand).await
    }

    async fn restored(&self, online: bool) -> Option<Restored> {
        self.wish.as_ref()?.fulfil(&self.context, &self.agent, &self.remote, self.inputs.as_ref().ok()?, online).await
    }

    /// Right after a start: gets the synced commit from the cache, so that drift is corrected even if Git hangs.
    async fn restore(self) -> Done {
        let restored = self.restored(false).await;
        Done { restored, poll: None }
    }
}

impl Source {
    /// Starts a poll if it is time for one. Returns whether anything changed.
    pub(super) async fn fetch_when_due(&mut self, agent: &Arc<Agent>) -> bool {
        self.fetcher.hear();
        if self.fetcher.wake_at().is_none_or(|due| due > Timestamp::now()) {
            return false;
        }
        let request = self.requests.sync_to_fetch();
        let Provisions { remote, inputs } = self.provisions(agent).await;
        let remote = match remote {
            Ok(remote) => remote,
            Err(finding) => {
                self.fetcher.due = Timestamp::MAX;
                self.take_poll(Poll {
                    took: Duration::ZERO,
                    listed: Instant::now(),
                    request,
                    result: Err(finding),
                    url: String::new(),
                });
                return true;
            }
        };
        let catalog = self.context.shared.discovery.catalog();
        let afresh = request.is_some() || self.syncer.needs_new_render(&catalog);
        let job = Job {
            context: self.context.clone(),
            agent: agent.clone(),
            remote,
            inputs,
            wish: self.restore.wish(),
            since: self.fetcher.since.unwrap_or_else(Instant::now),
            known: self.syncer.rendered().filter(|_| !afresh && self.fetcher.rendered),
            at_hand: if afresh { Vec::new() } else { self.syncer.targets().cloned().collect() },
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

    fn take_poll(&mut self, Poll { took, listed, request, result, url }: Poll) {
        let Ok(interval) = self.agent.as_ref().map(|agent| agent.settings.interval) else { return };
        self.metrics.fetched(took, result.is_ok());
        let passing = !matches!(result, Ok((_, None | Some(Ok(_) | Err(TargetError::Broken(_))))));
        self.fetcher.failures = if passing { self.fetcher.failures.saturating_add(1) } else { 0 };
        // Wrong credentials and missing branches do not mend within seconds, and repeated logins lock accounts.
        let lasting = result.as_ref().is_err_and(|found| {
            !matches!(found.reason, Reason::Unreachable | Reason::CacheFailed | Reason::ClusterUnavailable)
        });
        let pause = if passing && !lasting { backoff::pause(self.fetcher.failures).min(interval) } else { interval };
        if self.fetcher.due == Timestamp::MAX {
            // Sources that share a listing come due together, and so share the next one too.
            let rest = if passing { pause } else { pause.saturating_sub(listed.elapsed()) };
            (self.fetcher.due, self.fetcher.since) = (backoff::after(rest), Some(listed + Duration::from_nanos(1)));
        }
        self.fetcher.result = Some(result.map(|(revision, render)| {
            if self
                .status
                .fetched_revision
                .replace(revision.to_string())
                .is_some_and(|before| before != revision.as_str())
            {
                self.context.triggers.fire(RepositoryId::of(&url).as_ref().map(|id| id.path.as_str()), listed);
            }
            let description = format!("Fetched {} from {url}", revision.short());
            if let Some(render) = render {
                self.fetcher.rendered = true;
                self.take_render(revision, render);
            }
            description
        }));
        if let Some(token) = request {
            self.sync_was_fetched(&token);
        }
    }
}
