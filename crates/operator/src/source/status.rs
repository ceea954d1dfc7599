//! Writing status: only when it has changed, and bursts together.

use std::time::Duration;

use jiff::Timestamp;
use mooring_api::{Condition, ConditionType, GitSource, GitSourceStatus, Reason};
use serde_json::json;

use super::Source;
use crate::backoff;
use crate::events::Severity;

/// How long a change waits for others to join it.
const GATHER: Duration = Duration::from_millis(25);
/// The least time between two writes, and the same while there is other work.
const PACE: Duration = Duration::from_millis(250);
const BUSY_PACE: Duration = Duration::from_secs(1);
/// For how long after a start the stored conditions are believed while nothing can confirm them.
const TRUST: Duration = Duration::from_secs(15);

pub(super) struct Publisher {
    stored: GitSourceStatus,
    /// The latest resource version of the GitSource that the task has taken in.
    version: String,
    own_write: Option<u64>,
    /// When the earliest change that may be unpublished happened.
    changed_at: Option<Timestamp>,
    not_before: Timestamp,
    failures: u32,
    /// Whether there is a change that waits only for a place among the operator's status_writes.
    pub(super) queued: bool,
    /// Until when the conditions from before the start are believed; `None` once the spec has changed.
    trusted_until: Option<Timestamp>,
}

impl Publisher {
    pub(super) fn new(object: &GitSource) -> Self {
        Self {
            stored: object.status.clone().unwrap_or_default(),
            version: object.metadata.resource_version.clone().unwrap_or_default(),
            own_write: None,
            changed_at: None,
            not_before: Timestamp::default(),
            failures: 0,
            queued: false,
            trusted_until: Some(backoff::after(TRUST)),
        }
    }

    /// The status that the API server has.
    pub(super) fn stored(&self) -> &GitSourceStatus {
        &self.stored
    }

    /// Whether a version from the watch is one that the task has not taken in, nor left behind by its own write.
    pub(super) fn is_news(&mut self, object: &GitSource) -> bool {
        let version = object.metadata.resource_version.as_deref().unwrap_or_default();
        if version == self.version {
            return false;
        }
        version.clone_into(&mut self.version);
        // The watch will come to the own write's version. From then on order does not matter, as etcd may be restored.
        let (seen, own) = (version.parse::<u64>().ok(), self.own_write);
        self.own_write.take_if(|own| seen.is_none_or(|seen| seen >= *own));
        let is_news = own.is_none() || seen.is_none_or(|seen| Some(seen) > own);
        if is_news {
            self.stored = object.status.clone().unwrap_or_default();
        }
        is_news
    }

    /// Notes the version that one of the task's own writes made.
    pub(super) fn saw(&mut self, version: &str) {
        self.own_write = version.parse().ok().filter(|_| version != self.version);
    }

    pub(super) fn distrust_conditions(&mut self) {
        self.trusted_until = None;
    }

    /// Whether the stored conditions are about the present spec.
    pub(super) fn has_current_conditions(&self) -> bool {
        self.trusted_until.is_some()
    }

    pub(super) fn trusts_conditions(&self) -> bool {
        self.trusted_until.is_some_and(|until| until > Timestamp::now())
    }

    /// Whether `Synced` has yet to be settled for the generation in `status`.
    pub(super) fn stored_generation_differs(&self, status: &GitSourceStatus) -> bool {
        let synced = self.stored.condition(ConditionType::Synced);
        self.stored.observed_generation != status.observed_generation
            || synced.is_none_or(|c| c.reason == Reason::Progressing.to_string())
    }

    fn due(&self, busy: bool) -> Option<Timestamp> {
        Some(self.changed_at?.checked_add(if busy { BUSY_PACE } else { GATHER }).ok()?.max(self.not_before))
    }

    pub(super) fn wake_at(&self) -> Option<Timestamp> {
        self.due(false)
            .filter(|_| !self.queued)
            .into_iter()
            .chain(self.trusted_until.filter(|_| self.trusts_conditions()))
            .min()
    }
}

impl Source {
    /// Called after every turn, any of which may have changed something.
    pub(super) async fn publish_when_due(&mut self, busy: bool) {
        let now = Timestamp::now();
        self.publisher.changed_at.get_or_insert(now);
        if self.publisher.queued && !busy || self.publisher.due(busy).is_none_or(|due| due > now) {
            return;
        }
        // The task does not wait in line here, where drift would wait with it.
        match self.context.clone().status_writes.try_acquire() {
            Ok(_place) => _ = self.publish().await,
            Err(_) if self.report() == self.publisher.stored => {
                (self.publisher.changed_at, self.publisher.queued) = (None, false)
            }
            Err(_) if busy => self.publisher.changed_at = Some(now),
            Err(_) => self.publisher.queued = true,
        }
    }

    /// Writes the status if it differs from the stored one. Returns whether they are now equal.
    pub(super) async fn publish(&mut self) -> bool {
        let status = self.report();
        (self.publisher.changed_at, self.publisher.queued) = (None, false);
        if status == self.publisher.stored {
            return true;
        }
        let test = |path, value| json!({"op": "test", "path": path, "value": value});
        let is_still_mine = status.shard.as_ref().map(|shard| test("/status/shard", Some(shard)));
        let checks = [test("/metadata/uid", self.object.metadata.uid.as_ref())].into_iter().chain(is_still_mine);
        let patch = checks.chain([json!({"op": "add", "path": "/status", "value": status})]).collect();
        let shared = &self.context.shared;
        match shared.cluster.patch_status(&shared.git_sources, &self.object_id(), &patch).await {
            Ok(written) => {
                let before = std::mem::replace(&mut self.publisher.stored, status);
                (self.publisher.failures, self.publisher.not_before) = (0, backoff::after(PACE));
                self.announce_trouble(&before).await;
                let generation = self.object.metadata.generation;
                self.take_own_write(written);
                // The answer may be the first to show a change to the GitSource.
                self.publisher.changed_at = Some(Timestamp::now());
                generation == self.object.metadata.generation
            }
            Err(error) => {
                if !error.is_not_found() {
                    tracing::warn!(cause = error.show(&self.mask), "status could not be written");
                }
                self.publisher.failures = self.publisher.failures.saturating_add(1);
                self.publisher.not_before =
                    backoff::after(backoff::pause(self.publisher.failures).min(Duration::from_secs(5)));
                self.publisher.changed_at = Some(Timestamp::now());
                false
            }
        }
    }

    /// Records an Event for each condition that has newly gone wrong.
    async fn announce_trouble(&self, before: &GitSourceStatus) {
        let (stored, routine) = (
            &self.publisher.stored,
            [Reason::Progressing, Reason::DependencyNotReady].map(|reason| reason.to_string()),
        );
        for type_ in [ConditionType::Fetched, ConditionType::Synced, ConditionType::Healthy] {
            let Some(now) = stored.condition(type_).filter(|c| c.status == "False" && !routine.contains(&c.reason))
            else {
                continue;
            };
            let same_trouble = |old: &Condition| {
                old.reason == now.reason && (type_ != ConditionType::Synced || old.message == now.message)
            };
            if !before.condition(type_).is_some_and(same_trouble) {
                self.announce(Severity::Warning, &now.reason, &now.message).await;
            }
        }
    }
}
