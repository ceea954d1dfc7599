//! For how long after the operator's start the stored conditions are believed while nothing can confirm them.

use std::time::Duration;

use jiff::Timestamp;

use crate::backoff::later;

/// The time to fetch, and the same again to compare after a slow render.
const TRUST: Duration = Duration::from_secs(15);
/// At a start all sources render at once, and hundreds of charts take minutes. That wait is no news about any of them.
const LONGEST_TRUST: Duration = Duration::from_secs(300);

/// What the conditions from before the operator's start are worth.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum StoredConditions {
    /// The operator has only just started, and is on its way to the same answers.
    Trusted,
    /// They are about the present spec.
    Current,
    /// The spec has changed since.
    Outdated,
}

pub(super) struct Trust {
    started: Timestamp,
    /// `None` once the spec has changed.
    until: Option<Timestamp>,
    /// True during a render that began while the conditions were trusted.
    is_extended: bool,
}

impl Trust {
    /// `is_current` says whether the stored status is about the present spec.
    pub(super) fn new(is_current: bool, now: Timestamp) -> Self {
        Self { started: now, until: is_current.then(|| later(now, TRUST)), is_extended: false }
    }

    pub(super) fn take_spec(&mut self) {
        self.until = None;
    }

    /// Notes whether the source is waiting for its first render.
    pub(super) fn take_rendering(&mut self, is_rendering: bool, now: Timestamp) {
        if self.is_extended || is_rendering && self.at(now) == StoredConditions::Trusted {
            self.until = self.until.map(|_| later(now, TRUST).min(later(self.started, LONGEST_TRUST)));
            self.is_extended = is_rendering;
        }
    }

    pub(super) fn at(&self, now: Timestamp) -> StoredConditions {
        match self.until {
            Some(until) if until > now => StoredConditions::Trusted,
            Some(_) => StoredConditions::Current,
            None => StoredConditions::Outdated,
        }
    }

    pub(super) fn wake_at(&self, now: Timestamp) -> Option<Timestamp> {
        self.until.filter(|until| *until > now)
    }
}

#[cfg(test)]
mod tests {
    use super::StoredConditions::*;
    use super::*;

    /// The answer after each of these reconciles, given as its second and whether a render is awaited.
    fn answers<const N: usize>(is_current: bool, reconciles: [(i64, bool); N]) -> [StoredConditions; N] {
        let mut trust = Trust::new(is_current, Timestamp::UNIX_EPOCH);
        reconciles.map(|(second, is_rendering)| {
            let now = Timestamp::from_second(second).unwrap();
            trust.take_rendering(is_rendering, now);
            trust.at(now)
        })
    }

    #[test]
    fn a_wait_for_a_renderer_extends_the_trust_and_a_slow_fetch_does_not() {
        assert_eq!(
            answers(true, [(2, true), (17, true), (60, false), (74, false), (75, false)]),
            [Trusted, Trusted, Trusted, Trusted, Current]
        );
        assert_eq!(answers(true, [(14, false), (15, false), (20, true)]), [Trusted, Current, Current]);
        assert_eq!(answers(true, [(2, true), (299, true), (300, true)]), [Trusted, Trusted, Current]);
        assert_eq!(answers(false, [(2, true)]), [Outdated]);
    }
}
