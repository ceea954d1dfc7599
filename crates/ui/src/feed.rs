//! Caches results that take API requests. A page shows the cached result while a newer one is read in the background.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mooring_core::id::SourceId;
use parking_lot::Mutex;

/// How many sources have their results cached.
const KEPT: usize = 12;
/// After a read, the next one waits this many times as long as that read took, to limit the load on the API server.
const REST: u32 = 3;

/// `None` until the first read has finished.
pub(crate) type Reading<T> = Option<Arc<Result<T, String>>>;

pub(crate) struct Feed<T> {
    slots: Mutex<HashMap<SourceId, Slot<T>>>,
    /// A result is read again after this long, even if nothing is known to have changed.
    life: Duration,
}

struct Slot<T> {
    reading: Reading<T>,
    /// The version of the source when the read began. A different version makes the result stale.
    basis: String,
    /// When the last read ended, and how long it took. `None` while a read is in progress.
    ended: Option<(Instant, Duration)>,
    begun: Instant,
    used: Instant,
}

impl<T> Feed<T> {
    pub(crate) fn new(life: Duration) -> Self {
        Self { slots: Mutex::default(), life }
    }

    /// Returns the cached result, and true if the caller should read a new one and [`put`](Self::put) it.
    pub(crate) fn get(&self, source: &SourceId, basis: &str) -> (Reading<T>, bool) {
        let (mut slots, now) = (self.slots.lock(), Instant::now());
        let Some(slot) = slots.get_mut(source) else {
            let oldest = slots.iter().filter(|(_, slot)| slot.ended.is_some()).min_by_key(|(_, slot)| slot.used);
            oldest
                .filter(|_| slots.len() >= KEPT)
                .map(|(oldest, _)| oldest.clone())
                .map(|oldest| slots.remove(&oldest));
            slots.insert(
                source.clone(),
                Slot { reading: None, basis: basis.to_owned(), ended: None, begun: now, used: now },
            );
            return (None, true);
        };
        slot.used = now;
        let has_failed = slot.reading.as_deref().is_some_and(Result::is_err);
        let life = if has_failed { self.life.min(Duration::from_secs(5)) } else { self.life };
        let is_due = |(ended, took): &mut (Instant, Duration)| {
            ended.elapsed() >= *took * REST && (slot.basis != basis || ended.elapsed() >= life)
        };
        let is_due = slot.ended.take_if(is_due).is_some();
        if is_due {
            (slot.basis, slot.begun) = (basis.to_owned(), now);
        }
        (slot.reading.clone(), is_due)
    }

    pub(crate) fn put(&self, source: &SourceId, result: Result<T, String>) {
        if let Some(slot) = self.slots.lock().get_mut(source) {
            (slot.reading, slot.ended) = (Some(Arc::new(result)), Some((Instant::now(), slot.begun.elapsed())));
        }
    }

    /// Drops a result that is known to be stale.
    pub(crate) fn forget(&self, source: &SourceId) {
        if let Some(slot) = self.slots.lock().get_mut(source) {
            (slot.reading, slot.basis) = (None, String::new());
            slot.ended = slot.ended.map(|(ended, _)| (ended, Duration::ZERO));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_reading_is_taken_at_a_time_and_only_after_a_change() {
        let (feed, source) = (Feed::new(Duration::MAX), SourceId::new("n", "a"));
        assert_eq!([feed.get(&source, "1"), feed.get(&source, "2")], [(None, true), (None, false)]);
        feed.put(&source, Ok(1));
        feed.slots.lock().values_mut().for_each(|slot| slot.ended = Some((Instant::now(), Duration::ZERO)));
        let last = Some(Arc::new(Ok(1)));
        assert_eq!(
            ["1", "2", "3"].map(|basis| feed.get(&source, basis)),
            [false, true, false].map(|due| (last.clone(), due))
        );
    }

    #[test]
    fn only_some_sources_are_kept() {
        let feed = Feed::new(Duration::MAX);
        for source in (0..3 * KEPT).map(|index| SourceId::new("n", &index.to_string())) {
            feed.get(&source, "");
            feed.put(&source, Ok(()));
        }
        assert_eq!(feed.slots.lock().len(), KEPT);
    }
}
