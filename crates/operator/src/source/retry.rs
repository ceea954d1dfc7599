//! A failure that stands, and when to try again.

use jiff::Timestamp;
use mooring_core::conditions::Finding;

use super::job::Due;
use crate::backoff;

#[derive(Default)]
pub(super) struct Attempts {
    /// It stays through the retries, so that status does not flicker.
    failure: Option<Finding>,
    failures: u32,
    due: Due,
}

impl Attempts {
    pub(super) fn failure(&self) -> Option<&Finding> {
        self.failure.as_ref()
    }

    pub(super) fn failures(&self) -> u32 {
        self.failures
    }

    /// Notes a failure. The pause before the next attempt grows with each.
    pub(super) fn fail(&mut self, finding: Finding, now: Timestamp) {
        self.failure = Some(finding);
        self.failures = self.failures.saturating_add(1);
        self.due = Due::At(backoff::later(now, backoff::pause(self.failures)));
    }

    /// Notes a failure that no retry can end.
    pub(super) fn give_up(&mut self, finding: Finding) {
        self.failure = Some(finding);
        self.due = Due::Never;
    }

    /// Forgets the failure, but not how many there have been.
    pub(super) fn clear_failure(&mut self) {
        self.failure = None;
    }

    pub(super) fn set_due(&mut self, due: Due) {
        self.due = due;
    }

    /// True if an attempt may be made now. A pause that is over is forgotten.
    pub(super) fn may_try(&mut self, now: Timestamp) -> bool {
        if self.due.has_come(now) {
            self.due = Due::Now;
        }
        self.due == Due::Now
    }

    /// The end of the pause, if there is one.
    pub(super) fn wake_at(&self) -> Option<Timestamp> {
        if self.due == Due::Now { None } else { self.due.time() }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use mooring_api::Reason;

    use super::*;

    #[test]
    fn a_failure_stands_through_its_pause_and_the_next_attempt() {
        let (mut attempts, now) = (Attempts::default(), Timestamp::UNIX_EPOCH);
        attempts.fail(Finding::new(Reason::Rejected, "no"), now);
        assert!(!attempts.may_try(now));
        assert!(attempts.may_try(now + Duration::from_secs(1)));
        assert_eq!(attempts.wake_at(), None);
        assert!(attempts.failure().is_some());
        attempts.give_up(Finding::new(Reason::HookFailed, "no"));
        assert!(!attempts.may_try(Timestamp::MAX));
        assert_eq!(attempts.wake_at(), None);
    }
}
