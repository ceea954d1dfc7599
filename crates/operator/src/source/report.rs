//! Putting a source's state into words: the one outcome that all its conditions follow from.

use jiff::Timestamp;
use mooring_api::{DriftStatus, GitSourceStatus, Reason, RevisionResult, Rollback, names};
use mooring_core::conditions::{self, Answer, Finding, Outcome, SUSPENDED};
use mooring_core::drift::Hold;
use mooring_core::id::ObjectId;
use mooring_core::text;

use super::course::{Holdup, Way};
use super::detour::Detour;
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
        self.metrics.show((&self.object.spec, self.pin().is_some()), &status, &drifted, hold);
        status
    }

    fn outcome(&self, standing: &[&Standing], now: Timestamp) -> Outcome {
        let blind = |finding: &Finding| Answer::Unknown(finding.clone());
        if self.object.spec.suspend {
            let drifted = blind(&Finding::new(Reason::Suspended, SUSPENDED));
            let [fetched, synced, healthy] = [Answer::Unchanged, Answer::Unchanged, Answer::Unchanged];
            return Outcome { fetched, synced, healthy, drifted, suspended: true };
        }
        let leaving = self
            .syncer
            .waiting
            .as_ref()
            .filter(|_| self.is_terminating())
            .map(|(what, _)| progressing(format!("Waiting for {what}")));
        let teardown = leaving.or(self
            .syncer
            .failure
            .clone()
            .filter(|_| self.syncer.teardown_due.is_some() || self.is_terminating()));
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
        let (progress, way) = (self.progress(), &self.course.way);
        let broken =
            self.syncer.broken.as_ref().filter(|_| !matches!(way, Way::Pinned(_))).map(|(_, finding)| finding.clone());
        let holdup = self.course.holdup.as_ref().map(|holdup| match holdup {
            Holdup::Approval => self.awaiting_approval(),
            Holdup::Dependency(finding) => finding.clone(),
        });
        let (trouble, settled) = match &progress {
            Answer::No(finding) if self.syncer.target().is_some() => {
                (Some(finding), finding.reason == Reason::DeletionHeld)
            }
            answer => (None, matches!(answer, Answer::Yes(_))),
        };
        let (head, aside) =
            match (broken.or(holdup), self.elsewhere(), self.course.detour.as_ref().and_then(Detour::failure)) {
                (Some(finding), ..) => (
                    finding,
                    trouble.filter(|_| settled || self.syncer.waiting.is_some() || self.syncer.failure.is_some()),
                ),
                (None, Some(_), Some(failure)) => {
                    let what = if self.pin().is_some() { names::PINNED } else { "the commit to roll back to" };
                    (Finding::new(failure.reason, format!("{what} cannot be used: {}", failure.message)), None)
                }
                (None, Some(finding), None) if settled => (finding, trouble),
                _ => return progress,
            };
        Answer::No(aside.map_or(head.clone(), |aside| {
            Finding::new(head.reason, format!("{}. Meanwhile: {}", head.message, aside.message))
        }))
    }

    /// Why the cluster is held to another commit than the newest, for as long as nobody acts.
    fn elsewhere(&self) -> Option<Finding> {
        match (&self.course.way, &self.status.rollback) {
            (Way::Pinned(commit), _) => Some(Finding::new(
                Reason::Pinned,
                format!("Pinned to {commit:.7}; remove the annotation {} to follow the ref again", names::PINNED),
            )),
            (Way::Back(_), Some(Rollback { revision, to, cause, .. })) => Some(Finding::new(
                Reason::RolledBack,
                format!(
                    "Rolled back from {revision:.7} to {to:.7}: {cause}. Push a fix or a revert; this commit is not tried again"
                ),
            )),
            _ => None,
        }
    }

    /// How far the target has come.
    fn progress(&self) -> Answer {
        if let Some(finding) = &self.syncer.failure {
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
        if let Some((what, _)) = &self.syncer.waiting {
            return Answer::No(progressing(format!("{short} waits for {what}")));
        }
        if self.observes() && is_synced && !self.ledger.has_unaudited() {
            return Answer::Yes(Finding::new(Reason::Succeeded, format!("Compared {objects} with {short}")));
        }
        if !is_synced || self.observes() {
            let going_back = matches!(self.course.way, Way::Back(_));
            let verb = if self.observes() {
                "Comparing with"
            } else if going_back {
                "Rolling back to"
            } else {
                "Applying"
            };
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
        if let Some(id) = self.syncer.replacing.first().filter(|_| waiting == 0) {
            return Answer::No(progressing(format!("Replacing {id}")));
        }
        if waiting == 0 {
            return Answer::Yes(Finding::new(Reason::Succeeded, format!("Applied {objects} at {short}")));
        }
        let listed =
            text::list(self.status.pending_deletions.iter().map(|pending| ObjectId::from(&pending.object)), ", ", 600);
        let command = self.approval_command(revision.as_str());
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
        // A first hook can run out of time before anything is held.
        if let Some(answer) =
            self.not_yet().filter(|_| self.holds_something() || !self.is_overdue() || self.syncer.waiting.is_none())
        {
            return answer;
        }
        let failed = self.ledger.ailing.values().any(|ailment| ailment.has_failed(now));
        let worst: Vec<_> =
            self.ledger.ailing.iter().filter(|(_, ailment)| ailment.has_failed(now) == failed).collect();
        let has_failed = self.status.history.first().is_some_and(|latest| latest.result != RevisionResult::Progressing);
        let lateness = (!failed && has_failed && self.is_overdue()).then(|| self.lateness());
        let ailments = (!worst.is_empty()).then(|| self.tell_ailments(&worst, LIST_BYTES / 2));
        let waiting = self
            .syncer
            .waiting
            .as_ref()
            .filter(|_| matches!(self.syncer.phase, Phase::Apply(_)))
            .map(|(what, _)| format!("it waits for {what}"));
        match (lateness, ailments) {
            (Some(lateness), ailments) if let Some(cause) = ailments.clone().or(waiting) => {
                return Answer::No(Finding::new(Reason::Failed, format!("The revision is {lateness}: {cause}")));
            }
            (_, Some(ailments)) => {
                return Answer::No(Finding::new(if failed { Reason::Failed } else { Reason::Progressing }, ailments));
            }
            (_, None) => {}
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
