//! Retry delays: exponential backoff with jitter.

use std::time::Duration;

use jiff::Timestamp;

const FIRST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(30);

/// The delay after this many consecutive failures. It doubles each time, and has jitter so that sources do not all
/// retry together.
pub(crate) fn pause(failures: u32) -> Duration {
    spread(FIRST.saturating_mul(1 << failures.saturating_sub(1).min(16)).min(LONGEST))
}

/// Adds jitter: shortens `duration` by a random amount of up to 20%.
pub(crate) fn spread(duration: Duration) -> Duration {
    duration.mul_f64(1.0 - fastrand::f64() / 5.0)
}

/// The time `pause` after `time`.
pub(crate) fn later(time: Timestamp, pause: Duration) -> Timestamp {
    time.checked_add(pause).unwrap_or(Timestamp::MAX)
}

/// The time `pause` from now, for use after a request that may have taken long.
pub(crate) fn after(pause: Duration) -> Timestamp {
    later(Timestamp::now(), pause)
}

/// Now, to the second: status keeps no more, and has to read back equal.
pub(crate) fn this_second() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_half_a_minute() {
        for (failures, seconds) in [(1, 1.0), (2, 2.0), (5, 16.0), (6, 30.0), (u32::MAX, 30.0)] {
            assert!((0.8 * seconds..=seconds).contains(&pause(failures).as_secs_f64()), "{failures}");
        }
    }
}
