//! The task of one GitSource. It alone writes that source's objects and status, so nothing races it.
//!
//! Each turn takes in what has happened, and does one batch of work. Whatever has to wait is a state with a time
//! to wake, so a newer commit, a change of spec or fresh drift never stands behind it.

mod access;
mod apply;
mod approval;
mod correct;
mod course;
mod deletion;
mod dependencies;
mod detour;
mod diagnosis;
mod fetch;
mod history;
mod hooks;
mod ledger;
mod moves;
mod prune;
mod renewal;
mod report;
mod requests;
mod restore;
mod rollout;
mod spec;
mod status;
mod sync;
mod teardown;
mod unmanaged;
mod watching;

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use mooring_api::{GitSource, GitSourceStatus, Mode};
use mooring_core::conditions::Finding;
use mooring_core::id::SourceId;
use mooring_core::mask::Mask;
use mooring_engine::Agent;
use tokio::sync::{Notify, watch};
use tracing::Instrument;

use self::access::Access;
use self::course::Course;
use self::detour::Detour;
use self::diagnosis::Diagnosis;
use self::fetch::Fetcher;
use self::history::Trial;
use self::hooks::Vigil;
use self::ledger::Ledger;
use self::renewal::Renewal;
use self::requests::Requests;
use self::restore::Restore;
use self::status::Publisher;
use self::sync::{Phase, Syncer};
use self::teardown::Teardown;
use self::watching::Watching;
use crate::context::Context;
use crate::events::Severity;
use crate::metrics::SourceMetrics;

/// Times are by the wall clock, which may jump. No sleep is longer than this.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

const PEERS_GATHER: Duration = Duration::from_millis(20);
/// While thousands of objects are on their way to health, each look takes long and each of their changes asks for one.
/// So a turn that had nothing to do is followed by a rest this many times as long, in which changes gather.
const REST: u32 = 10;
const LONGEST_REST: Duration = Duration::from_millis(50);

struct Source {
    context: Arc<Context>,
    id: SourceId,
    /// The GitSource as last seen. Its status is stale; see `status`.
    object: Arc<GitSource>,
    /// Who acts for the source, or why its spec allows nobody to.
    agent: Result<Arc<Agent>, Finding>,
    /// The status to be. The conditions and the drift are filled in when it is published.
    status: GitSourceStatus,
    mask: Mask,
    access: Access,
    fetcher: Fetcher,
    restore: Restore,
    course: Course,
    syncer: Syncer,
    trial: Trial,
    vigil: Option<Vigil>,
    diagnosis: Diagnosis,
    teardown: Teardown,
    census: unmanaged::Census,
    ledger: Ledger,
    renewal: Renewal,
    requests: Requests,
    watching: Watching,
    publisher: Publisher,
    metrics: SourceMetrics,
    /// Rings when a GitSource that this one waits for has changed.
    nudge: Arc<Notify>,
    peers: watch::Receiver<()>,
    /// When the last turn began. It has seen to all that was due by then.
    looked_at: Timestamp,
}

/// Runs until the sender of `updates` is dropped, or the source is another shard's.
pub(crate) async fn run(context: Arc<Context>, id: SourceId, mut updates: watch::Receiver<Arc<GitSource>>) {
    let span = tracing::error_span!("source", source_namespace = &*id.namespace, source = &*id.name);
    let mut source = Box::new(Source::new(context, id, updates.borrow_and_update().clone()));
    let turns = async move {
        source.take_spec(None);
        while updates.has_changed().is_ok() {
            let latest = updates.borrow_and_update().clone();
            if !source.context.shard.may_work_on(&latest) {
                break;
            }
            source.take_update(latest);
            let begun = Instant::now();
            // Boxed, so that a source at rest does not hold the memory of one at work.
            let busy = Box::pin(source.turn()).await;
            let rest = (begun.elapsed() * REST).min(LONGEST_REST);
            source.declare();
            Box::pin(source.publish_when_due(busy)).await;
            if busy {
                tokio::task::yield_now().await;
                continue;
            }
            if rest >= Duration::from_millis(3) {
                tokio::time::sleep(rest).await;
            }
            let (context, queued) = (source.context.clone(), source.publisher.queued);
            tokio::select! {
                _ = updates.changed() => {}
                () = source.wait() => {}
                _place = context.status_writes.acquire(), if queued => { Box::pin(source.publish()).await; }
            }
        }
        let context = source.context.clone();
        let _place = context.status_writes.acquire().await;
        Box::pin(source.publish()).await;
    };
    turns.instrument(span).await;
}

impl Source {
    fn new(context: Arc<Context>, id: SourceId, object: Arc<GitSource>) -> Self {
        let mut status = object.status.clone().unwrap_or_default();
        status.shard.clone_from(&context.shard.name);
        Self {
            agent: Self::agent_for(&context, &id, &object),
            mask: Mask::default(),
            access: Access::default(),
            fetcher: Fetcher::default(),
            restore: Restore::new(&status),
            syncer: Syncer::new(&status),
            course: Course::default(),
            trial: Trial::default(),
            vigil: None,
            diagnosis: Diagnosis::default(),
            teardown: Teardown::default(),
            census: Default::default(),
            nudge: Arc::default(),
            looked_at: Timestamp::now(),
            peers: context.shared.peers.subscribe(),
            ledger: Ledger::new(context.shared.object_id(&id), &status, context.audit_interval),
            renewal: Renewal::default(),
            requests: Requests::default(),
            watching: Watching::new(&context, &id),
            publisher: Publisher::new(&object),
            metrics: SourceMetrics::new(context.metrics.clone(), &id, &status),
            context,
            id,
            object,
            status,
        }
    }

    /// Does what is most urgent. Returns whether there may be more.
    async fn turn(&mut self) -> bool {
        self.looked_at = Timestamp::now();
        let waited = self.syncer.waiting.take().map(|(what, _)| what);
        self.take_fetched().await;
        self.rewatch();
        self.take_notices();
        if !self.keep_finalizer().await {
            return false;
        }
        if self.is_terminating() {
            return self.tear_down().await;
        }
        let Some(agent) = self.acting_agent() else { return false };
        self.take_requests();
        self.review_references(&agent).await;
        let fetching = self.fetch_when_due(&agent).await;
        let restored = self.hold_restored();
        let corrected = self.correct(&agent).await;
        self.renew(&agent).await;
        self.diagnose(&agent).await;
        self.judge_revision(waited.as_deref()).await;
        self.steer(&agent);
        let advanced = self.advance(&agent).await;
        self.count_unmanaged(&agent);
        self.answer_requests();
        fetching || restored || corrected || advanced || self.watching.is_stale() || self.ledger.has_suspects()
    }

    /// Sleeps until there is a reason for another turn.
    async fn wait(&mut self) {
        let active = self.acting_agent().is_some() && !self.is_terminating() && self.syncer.teardown_due.is_none();
        let now = Timestamp::now();
        let (detour, deadline) = (
            self.course.detour.as_ref().and_then(Detour::wake_at),
            self.deadline().filter(|deadline| *deadline > self.looked_at),
        );
        let work = [
            self.fetcher.wake_at(),
            self.ledger.wake_at(),
            self.syncer.wake_at(),
            self.diagnosis.wake_at(),
            detour,
            deadline,
        ]
        .map(|time| time.filter(|_| active));
        let alarm = self.syncer.waiting.as_ref().and_then(|(_, until)| *until);
        let rest = [self.publisher.wake_at(), self.syncer.teardown_wake_at(), self.source_hold().end(now), alarm];
        let minds_peers =
            self.syncer.waits_for_peer() || self.has_held_moves() || matches!(self.syncer.phase, Phase::Prune(_));
        let next = work.into_iter().chain(rest).flatten().min();
        let sleep = next.map_or(LONGEST_SLEEP, |next| Duration::try_from(next.duration_since(now)).unwrap_or_default());
        tokio::select! {
            () = tokio::time::sleep(sleep.min(LONGEST_SLEEP)) => {}
            () = self.watching.wait() => {}
            () = self.fetcher.wait() => {}
            () = self.renewal.wait(), if active => {}
            () = Detour::wait(&mut self.course.detour), if active => {}
            () = self.census.wait() => {}
            () = self.nudge.notified() => {}
            _ = self.peers.changed(), if active && minds_peers => {
                // A commit makes all the sources of a repository declare at once.
                tokio::time::sleep(PEERS_GATHER).await;
                self.peers.mark_unchanged();
                self.syncer.retry_soon();
            }
        }
    }

    /// The agent, if the source is to be worked on now.
    fn acting_agent(&self) -> Option<Arc<Agent>> {
        self.agent.clone().ok().filter(|_| !self.object.spec.suspend && self.account_exists() == Some(true))
    }

    fn observes(&self) -> bool {
        self.object.spec.mode == Mode::Observe
    }

    fn is_terminating(&self) -> bool {
        self.object.metadata.deletion_timestamp.is_some()
    }

    /// Records an Event, and logs the same.
    async fn announce(&self, severity: Severity, reason: &str, message: &str) {
        match severity {
            Severity::Normal => tracing::info!(reason, "{message}"),
            Severity::Warning => tracing::warn!(reason, "{message}"),
        }
        self.context.events.record(&self.object, severity, reason, message).await;
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        self.context.shared.peers.declare(&self.id, None);
    }
}

/// Now, to the second: status keeps no more, and has to read back equal.
fn this_second() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default()
}
