//! Recording revisions, telling what came of the latest, and deciding to roll back.

use std::collections::HashSet;

use jiff::Timestamp;
use mooring_api::{HistoryEntry, RevisionResult, Rollback, Time};
use mooring_core::history::{self, Signs};
use mooring_core::id::ObjectId;
use mooring_core::text;
use mooring_engine::Target;

use super::sync::Phase;
use super::{Source, this_second};
use crate::events::Severity;

/// What the latest revision is judged by.
pub(super) struct Trial {
    /// Time in which nobody could work on the revision does not count against it.
    since: Timestamp,
    /// The objects that were not healthy before it, and that it has left alone.
    pub(super) excused: HashSet<ObjectId>,
}

impl Default for Trial {
    fn default() -> Self {
        Self { since: Timestamp::now(), excused: HashSet::new() }
    }
}

impl Trial {
    pub(super) fn restart_clock(&mut self) {
        self.since = Timestamp::now();
    }
}

impl Source {
    /// The author and subject of a target's commit.
    pub(super) fn credit(&self, target: &Target) -> (String, String) {
        let Some(commit) = target.commit() else { return Default::default() };

        (self.mask.hide(&commit.author), self.mask.hide(&commit.subject))
    }

    pub(super) fn record_revision(&mut self, target: &Target) {
        if self.status.applying_revision.is_none() {
            self.trial.excused = self.ledger.ailing.keys().chain(self.ledger.unfinished.keys()).cloned().collect();
        }
        if !self.is_latest_begun(target) {
            self.trial.restart_clock();
        }
        let (author, subject) = self.credit(target);
        let (revision, digest) = (target.revision.to_string(), target.digest.clone());
        let entry = HistoryEntry {
            revision,
            author,
            subject,
            time: Time(this_second()),
            result: RevisionResult::Progressing,
            digest,
        };
        history::record(&mut self.status.history, entry, &self.context.shared.key);
    }

    /// When the latest revision's time runs out, unless it has become healthy.
    pub(super) fn deadline(&self) -> Option<Timestamp> {
        let latest = self.status.history.first().filter(|_| !self.observes())?;
        let start = match latest.result {
            RevisionResult::Healthy | RevisionResult::Superseded => return None,
            RevisionResult::Progressing => latest.time.0.max(self.trial.since),
            RevisionResult::Failed | RevisionResult::RolledBack => latest.time.0,
        };
        Some(start.checked_add(self.agent.as_ref().ok()?.settings.timeout).unwrap_or(Timestamp::MAX))
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.deadline().is_some_and(|deadline| deadline <= Timestamp::now())
    }

    /// Whether the ledger shows how things stand. A revision is not blamed for what Mooring cannot see.
    fn knows_health(&self) -> bool {
        let is_restored = self.restore.wish().is_none() && !self.restore.is_pending();
        let is_compared =
            !self.ledger.has_unseen() && !self.ledger.has_unaudited() && self.ledger.blind_spot().is_none();
        is_restored && is_compared && self.watching.is_settled() && self.blind_kinds().is_empty()
    }

    /// Sets the result of the latest revision. `waiting` is what it waits for, if anything.
    pub(super) async fn judge_revision(&mut self, waiting: Option<&str>) {
        let Some(latest) = self.status.history.first().filter(|_| self.deadline().is_some()).cloned() else { return };
        if !self.knows_health()
            || self.status.rollback.as_ref().is_some_and(|rollback| rollback.digest == latest.digest)
        {
            return;
        }
        let (now, target) = (Timestamp::now(), self.syncer.target().filter(|target| target.digest == latest.digest));
        // What it has yet to write or to prune is still as an earlier revision left it.
        let is_its_doing = |id: &ObjectId| {
            let is_written =
                |target: &Target| target.manifests.get(id).is_some_and(|manifest| self.is_applied(manifest));
            !self.trial.excused.contains(id)
                && target.map_or(self.status.applying_revision.is_none(), |target| is_written(target))
        };

        let hook = self.status.hooks.as_ref().and_then(|run| run.failure.clone());
        let is_written = target.is_some() && matches!(self.syncer.phase, Phase::Prune(_) | Phase::Idle);
        let signs = Signs {
            applied: is_written || self.status.applying_revision.is_none() && self.holds_something(),
            ailing: !self.ledger.ailing.is_empty(),
            running: self.ledger.unfinished.keys().any(is_its_doing),
            // The hooks that run on failure come first.
            failed: self.ledger.ailing.iter().any(|(id, ailment)| ailment.has_failed(now) && is_its_doing(id))
                || hook.is_some() && matches!(self.syncer.phase, Phase::Failed(_)),
            overdue: self.is_overdue(),
        };
        let result = history::result(latest.result, signs);
        if result != RevisionResult::Failed || !(signs.failed || signs.overdue) {
            return self.status.history[0].result = result;
        }
        let blamed: Vec<_> = self.ledger.ailing.iter().filter(|(id, _)| is_its_doing(id)).collect();
        let stuck = self
            .syncer
            .failure
            .as_ref()
            .map(|failure| failure.message.clone())
            .or(waiting.map(|what| format!("it waits for {what}")));
        let ailments = (!blamed.is_empty()).then(|| self.tell_ailments(&blamed, 700));
        let cause = hook.or(ailments).or(stuck.filter(|_| !signs.applied));
        self.status.history[0].result = result;
        if let Some(cause) = cause {
            self.roll_back(latest, if signs.failed { cause } else { format!("{}: {cause}", self.lateness()) }).await;
        }
    }

    pub(super) fn lateness(&self) -> String {
        format!("not healthy within {}", self.object.spec.timeout)
    }

    async fn roll_back(&mut self, failed: HistoryEntry, cause: String) {
        let wanted = self.object.spec.rollback_on_failure && self.pin().is_none() && self.status.rollback.is_none();
        let Some(to) =
            history::last_healthy(&self.status.history).filter(|_| wanted).map(|entry| entry.revision.clone())
        else {
            return;
        };
        let (HistoryEntry { revision, digest, .. }, cause) = (failed, text::line(&cause, 700));
        self.announce(Severity::Warning, "RollingBack", &format!("Going back from {revision:.7} to {to:.7}: {cause}"))
            .await;
        self.status.history[0].result = RevisionResult::RolledBack;
        self.status.rollback = Some(Rollback { revision, digest, to, cause });
    }
}
