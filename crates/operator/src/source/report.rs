//! Putting a source's state into words: the one outcome that all its conditions follow from.

use jiff::Timestamp;
use mooring_api::{DriftStatus, GitSourceStatus, Reason, names};
use mooring_core::conditions::{self, Answer, Finding, Outcome, SUSPENDED};
use mooring_core::drift::Hold;
use mooring_core::id::ObjectId;
use mooring_core::text;

use super::ledger::Standing;
use super::sync::Phase;
use super::{Source, this_second};

/// Drifted objects listed in status.
const LISTED: usize = 50;
/// The length of a message that lists objects.
const LIST_BYTES: usize = 2048;

fn progressing(message: impl AsRef<str>) -> Finding {
    Finding::new(Reason::Progressing, message)
}

impl Source {
    /// The status as it should be now. The metrics are set to match.
    pub(super) fn report(&mut self) -> GitSourceStatus {
        let (now, mut status) = (this_second(), self.status.clone());
        let stored = self.publisher.stored();
        status.conditions.clone_from(&stored.conditions);
        let mut standing: Vec<_> = self.ledger.drifted.values().collect();
        standing.sort_by_key(|standing| standing.drift.since());
        let outcome = self.outcome(&standing, now);

        let corrected = status.drift.take().unwrap_or_default().corrected;
        status.drift = Some(match (&outcome.drifted, &stored.drift) {
            (Answer::Unchanged, Some(stored)) => DriftStatus { corrected, ..stored.clone() },
            _ => {
                // What the last run reported stays until it has been looked at again, so that `since` is not lost.
                let objects = standing.iter().map(|standing| standing.drift.entry()).chain(self.ledger.inherited());
                DriftStatus {
                    count: objects.clone().count() as u32,
                    objects: objects.take(LISTED).cloned().collect(),
                    corrected,
                }
            }
        });
        if let Some(target) = self.syncer.held_targets().first().filter(|_| matches!(self.syncer.phase, Phase::Synced))
        {
            status.notes = target.notes.iter().cloned().chain(self.syncer.leftovers.notes()).collect();
            self.status.notes.clone_from(&status.notes);
        }
        if let Hold::Unreadable(complaint) = self.source_hold() {
            status.notes.retain(|note| *note != complaint);
            status.notes.insert(0, complaint);
        }
        conditions::derive(&mut status, outcome, now);
        conditions::fit(&mut status);

        let hold = standing.iter().filter_map(|standing| standing.held_until).chain(self.source_hold().end(now)).max();
        let drifted: Vec<_> = standing.iter().map(|standing| &standing.drift).collect();
        self.metrics.show(&self.object.spec, &status, &drifted, hold);
        status
    }

    fn outcome(&self, standing: &[&Standing], now: Timestamp) -> Outcome {
        let blind = |finding: &Finding| Answer::Unknown(finding.clone());
        if self.object.spec.suspend {
            let drifted = blind(&Finding::new(Reason::Suspended, SUSPENDED));
            let [fetched, synced, healthy] = [Answer::Unchanged, Answer::Unchanged, Answer::Unchanged];
            return Outcome { fetched, synced, healthy, drifted, suspended: true };
        }
        let teardown = self.syncer.failure.clone().filter(|_| self.syncer.teardown_due.is_some());
        if let Some(cause) = teardown.or_else(|| self.impediment()) {
            let fetched = match &self.fetcher.result {
                Some(_) => self.fetched(),
                None => blind(&cause),
            };
            return Outcome {
                fetched,
                healthy: blind(&cause),
                drifted: blind(&cause),
                synced: Answer::No(cause),
                suspended: false,
            };
        }
        Outcome {
            fetched: self.fetched(),
            synced: self.synced(),
            healthy: self.healthy(now),
            drifted: self.drifted(standing),
            suspended: false,
        }
    }

    /// Right after a start, what status says stands while the operator is on its way to the same answer.
    fn for_now(&self, answer: Answer) -> Answer {
        if self.publisher.trusts_conditions() { Answer::Unchanged } else { answer }
    }

    fn fetched(&self) -> Answer {
        if let Some((_, finding)) =
            self.syncer.broken.as_ref().filter(|(_, finding)| finding.reason == Reason::VerificationFailed)
        {
            return Answer::No(finding.clone());
        }
        match &self.fetcher.result {
            Some(Ok(description)) => Answer::Yes(Finding::new(Reason::Succeeded, description)),
            Some(Err(finding)) => Answer::No(finding.clone()),
            None => self.for_now(Answer::Unknown(progressing("Fetching"))),
        }
    }

    fn synced(&self) -> Answer {
        if let Some(finding) = self.syncer.broken.as_ref().map(|(_, finding)| finding).or(self.syncer.failure.as_ref())
        {
            return Answer::No(finding.clone());
        }
        let Some(target) = self.syncer.target() else {
            return match self.fetcher.result {
                // Nothing newer is known, so what was said of the last fetched revision still holds.
                Some(Err(_)) if self.publisher.has_current_conditions() => Answer::Unchanged,
                _ => self.for_now(Answer::No(progressing("Waiting for a commit to be fetched"))),
            };
        };
        let (revision, objects) = (&target.revision, text::count(target.manifests.len(), "object"));
        let same_digest = self.status.synced_digest.as_ref() == (!self.observes()).then_some(&target.digest);
        let is_synced = self.status.synced_revision.as_deref() == Some(revision.as_str())
            && same_digest
            && self.status.applying_revision.is_none();
        let (short, waiting) = (revision.short(), self.status.pending_deletion_count.unwrap_or(0) as usize);
        if self.observes() && is_synced && !self.ledger.has_unaudited() {
            return Answer::Yes(Finding::new(Reason::Succeeded, format!("Compared {objects} with {short}")));
        }
        if !is_synced || self.observes() {
            let verb = if self.observes() { "Comparing with" } else { "Applying" };
            let answer = Answer::No(progressing(format!("{verb} {short}")));
            let fetched_before = self.publisher.stored().fetched_revision == self.status.fetched_revision;
            return if fetched_before && self.status.applying_revision.is_none() {
                self.for_now(answer)
            } else {
                answer
            };
        }
        if self.syncer.is_working() && self.publisher.stored_generation_differs(&self.status) {
            return Answer::No(progressing(format!("Applying {short}")));
        }
        if waiting == 0 {
            return Answer::Yes(Finding::new(Reason::Succeeded, format!("Applied {objects} at {short}")));
        }
        let listed =
            text::list(self.status.pending_deletions.iter().map(|pending| ObjectId::from(&pending.object)), ", ", 600);
        let command = format!(
            "kubectl -n {} annotate gitsource {} {}={revision}",
            self.id.namespace,
            self.id.name,
            names::APPROVED
        );
        Answer::No(Finding::new(
            Reason::DeletionHeld,
            format!("Approval is needed for {}: {listed}. To go ahead: {command}", text::count(waiting, "deletion")),
        ))
    }

    /// What `Healthy` and `Drifted` say while there is nothing to look at, or it has not been looked at.
    fn not_yet(&self) -> Option<Answer> {
        let starting = self.fetcher.result.is_none() || self.syncer.is_working() || self.restore.is_pending();
        if self.ledger.has_unseen() && self.publisher.has_current_conditions() && self.watching.is_settled() {
            Some(Answer::Unchanged)
        } else if self.ledger.has_unseen() || (!self.holds_something() && starting) {
            Some(self.for_now(Answer::Unknown(progressing("Comparing the cluster with Git"))))
        } else {
            let nothing = Finding::new(Reason::NoRevision, "There is no applied revision to compare the cluster with");
            (!self.holds_something()).then_some(Answer::Unknown(nothing))
        }
    }

    fn healthy(&self, now: Timestamp) -> Answer {
        if let Some(answer) = self.not_yet() {
            return answer;
        }
        let failed = self.ledger.ailing.values().any(|ailment| ailment.has_failed(now));
        let worst: Vec<_> =
            self.ledger.ailing.iter().filter(|(_, ailment)| ailment.has_failed(now) == failed).collect();
        if !worst.is_empty() {
            let described = worst.iter().map(|(id, ailment)| format!("{id} {}", self.mask.show(&ailment.message, 300)));
            let reason = if failed { Reason::Failed } else { Reason::Progressing };
            return Answer::No(Finding::new(reason, text::list(described, "; ", LIST_BYTES / 2)));
        }
        let blind = self.blind_kinds().into_iter().next().map(|(_, finding)| finding);
        match blind.or_else(|| Some(Finding::new(Reason::CheckFailed, &self.ledger.blind_spot()?.message))) {
            Some(finding) => Answer::Unknown(finding),
            None => Answer::Yes(Finding::new(Reason::Succeeded, "Every object is current")),
        }
    }

    fn drifted(&self, standing: &[&Standing]) -> Answer {
        if let Some(answer) = self.not_yet() {
            return answer;
        }
        let blind = self.blind_kinds();
        let is_certain = |standing: &&&Standing| {
            let id = standing.drift.id();
            !self.ledger.unchecked.contains_key(&id) && blind.iter().all(|(kind, _)| *kind != id.kind)
        };
        let certain: Vec<_> = standing.iter().filter(is_certain).collect();
        if let Some(reason) = certain.iter().map(|standing| standing.reason).max() {
            let tell = |Standing { drift, .. }: &&&Standing| match &drift.entry().message {
                Some(why) => format!("{drift} ({why})"),
                None => drift.to_string(),
            };
            let head = if standing.len() > 1 {
                format!("{} objects differ from Git. ", standing.len())
            } else {
                String::new()
            };
            return Answer::Yes(Finding::new(
                reason,
                format!("{head}{}", text::list(certain.iter().map(tell), "; ", LIST_BYTES)),
            ));
        }
        let causes: Vec<_> = blind.iter().map(|(_, finding)| finding).chain(self.ledger.unchecked.values()).collect();
        if causes.is_empty() {
            return Answer::No(Finding::new(Reason::InSync, "Nothing differs from Git"));
        }
        let reason = if blind.is_empty() { Reason::CheckFailed } else { Reason::WatchDown };
        Answer::Unknown(Finding::new(reason, text::list(causes.iter().map(|cause| &cause.message), "; ", LIST_BYTES)))
    }
}
