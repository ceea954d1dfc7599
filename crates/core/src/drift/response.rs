//! Whether to correct drift now, later or not at all.

use jiff::{SignedDuration, Timestamp};
use mooring_api::{Mode, names};

use crate::text;

/// Drift that returns within this time of a correction continues a streak.
const RELAPSE: SignedDuration = SignedDuration::from_secs(30);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(5);
/// How many corrections in a streak are made at once. Each takes up to two writes.
const FREE_CORRECTIONS: u32 = 4;
/// A person gives up sooner or later, so only a script gets this far.
const FREE_CORRECTIONS_OF_PEOPLE: u32 = 100;

/// The value of a `hold-until` annotation.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Hold {
    /// There is none.
    #[default]
    None,
    /// Leave drift until then.
    Until(Timestamp),
    /// It is no time, and holds nothing. Has the complaint.
    Unreadable(String),
}

impl Hold {
    /// Reads the annotation.
    pub fn parse(annotation: Option<&str>) -> Self {
        let Some(text) = annotation else { return Self::None };
        text.trim().parse().map(Self::Until).unwrap_or_else(|_| {
            let (name, text) = (names::HOLD_UNTIL, text::line(text, 60));
            Self::Unreadable(format!(
                "{name} is \"{text}\" and holds nothing; write a time such as 2030-01-31T18:00:00Z"
            ))
        })
    }

    /// When the hold ends, if that is after `now`.
    pub fn end(&self, now: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Until(end) if *end > now => Some(*end),
            _ => None,
        }
    }
}

/// Corrections of one object that one manager undid, each soon after it was made.
#[derive(Clone, Debug, PartialEq)]
pub struct Streak {
    manager: Option<String>,
    corrections: u32,
    latest: Timestamp,
    declared: bool,
}

impl Streak {
    /// The streak after a correction at `now` of drift that `manager` caused at `since`.
    pub fn after(earlier: Option<&Self>, manager: Option<&str>, since: Timestamp, now: Timestamp) -> Self {
        let earlier = earlier.filter(|streak| streak.continues(manager, since));
        let (before, declared) = earlier.map_or((0, false), |streak| (streak.corrections, streak.declared));
        Self { manager: manager.map(str::to_owned), corrections: before.saturating_add(1), latest: now, declared }
    }

    /// Notes that the streak has been called a fight. Returns whether this is the first time.
    pub fn declare_fight(&mut self) -> bool {
        !std::mem::replace(&mut self.declared, true)
    }

    fn continues(&self, manager: Option<&str>, since: Timestamp) -> bool {
        let same_writer = manager.is_none() || self.manager.is_none() || self.manager.as_deref() == manager;
        same_writer && since.duration_since(self.latest) <= RELAPSE
    }

    /// The earliest time for the next correction, if this is a fight.
    pub fn pause(&self, manager: Option<&str>, by_person: bool, since: Timestamp) -> Option<Timestamp> {
        let free = if by_person { FREE_CORRECTIONS_OF_PEOPLE } else { FREE_CORRECTIONS };
        let excess = self.corrections.checked_sub(free).filter(|_| self.continues(manager, since))?;
        self.latest.checked_add(SignedDuration::from_secs(2 << excess.min(16)).min(LONGEST_PAUSE)).ok()
    }
}

/// What to do about drift.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Response {
    /// Put it back now.
    Correct,
    /// Only report it.
    Report,
    /// Report it, and look again when the hold ends.
    Held(Timestamp),
    /// Report the fight, and look again after the pause.
    BackOff(Timestamp),
}

/// Decides. `rejected` is a person's request to correct once, which only `Observe` withstands.
pub fn respond(
    mode: Mode,
    rejected: bool,
    hold: Option<Timestamp>,
    pause: Option<Timestamp>,
    now: Timestamp,
) -> Response {
    match (mode, hold, pause) {
        (Mode::Observe, ..) => Response::Report,
        _ if rejected => Response::Correct,
        (Mode::Apply, ..) => Response::Report,
        (Mode::Enforce, Some(end), _) => Response::Held(end),
        (Mode::Enforce, None, Some(end)) if end > now => Response::BackOff(end),
        (Mode::Enforce, None, _) => Response::Correct,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_second(seconds).unwrap()
    }

    /// The times of the corrections against a writer that undoes each at once.
    fn fight(by_person: bool, rounds: usize) -> Vec<i64> {
        let (mut streak, mut now) = (None::<Streak>, at(0));
        let round = |_| {
            let since = now;
            now = streak.as_ref().and_then(|streak| streak.pause(Some("them"), by_person, since)).unwrap_or(now);
            streak = Some(Streak::after(streak.as_ref(), Some("them"), since, now));
            now.as_second()
        };
        (0..rounds).map(round).collect()
    }

    #[test]
    fn a_fight_slows_down_to_one_correction_in_five_minutes() {
        assert_eq!(fight(false, 14), [0, 0, 0, 0, 2, 6, 14, 30, 62, 126, 254, 510, 810, 1110]);
    }

    #[test]
    fn a_person_who_edits_again_and_again_is_corrected_at_once() {
        assert_eq!(fight(true, 100).last(), Some(&0));
    }

    #[test]
    fn a_streak_ends_with_quiet_or_another_writer() {
        let streak = Streak { manager: Some("them".into()), corrections: 9, latest: at(0), declared: false };
        assert!(streak.pause(Some("them"), false, at(30)).is_some());
        assert_eq!(streak.pause(Some("them"), false, at(31)), None);
        assert_eq!(streak.pause(Some("other"), false, at(1)), None);
    }

    #[test]
    fn a_rejection_beats_holds_and_apply_mode_but_not_observe() {
        let now = at(0);
        assert_eq!(respond(Mode::Enforce, false, Some(at(5)), None, now), Response::Held(at(5)));
        assert_eq!(respond(Mode::Enforce, true, Some(at(5)), None, now), Response::Correct);
        assert_eq!(respond(Mode::Apply, false, None, None, now), Response::Report);
        assert_eq!(respond(Mode::Apply, true, None, None, now), Response::Correct);
        assert_eq!(respond(Mode::Observe, true, None, None, now), Response::Report);
    }

    #[test]
    fn a_hold_needs_a_time_with_its_zone() {
        assert_eq!(Hold::parse(Some("1970-01-01T01:00:05+01:00")).end(at(0)), Some(at(5)));
        assert_eq!(Hold::parse(Some("1970-01-01T00:00:05Z")).end(at(5)), None);
        assert!(matches!(Hold::parse(Some("2030-01-01T10:00:00")), Hold::Unreadable(_)));
    }
}
