//! Caches results that take API requests. A page shows the cached result while a newer one is read in the background.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// After a read, the next one waits this many times as long as that read took, to limit the load on the API server.
const PAUSE_FACTOR: u32 = 3;

/// `None` until the first read has finished.
pub(crate) type CachedResult<T> = Option<Arc<Result<T, String>>>;

pub(crate) struct ReadCache<K, T> {
    slots: Mutex<HashMap<K, Slot<T>>>,
    /// How many results are kept.
    capacity: usize,
    /// A result is read again after this long, even if nothing is known to have changed.
    ttl: Duration,
}

struct Slot<T> {
    cached: CachedResult<T>,
    /// The version of the source when the read began. A different version makes the result stale.
    version_key: String,
    /// When the last read ended, and how long it took. `None` while a read is in progress.
    ended: Option<(Instant, Duration)>,
    begun: Instant,
    used: Instant,
}

impl<K: Clone + Eq + Hash, T> ReadCache<K, T> {
    pub(crate) fn new(capacity: usize, ttl: Duration) -> Self {
        Self { slots: Mutex::default(), capacity, ttl }
    }

    /// Returns the cached result, and true if the caller should read a new one and [`put`](Self::put) it.
    pub(crate) fn get(&self, key: &K, version_key: &str) -> (CachedResult<T>, bool) {
        let mut slots = self.slots.lock();
        let now = Instant::now();
        let Some(slot) = slots.get_mut(key) else {
            let oldest = slots.iter().filter(|(_, slot)| slot.ended.is_some()).min_by_key(|(_, slot)| slot.used);
            if slots.len() >= self.capacity
                && let Some(oldest) = oldest.map(|(id, _)| id.clone())
            {
                slots.remove(&oldest);
            }
            slots.insert(
                key.clone(),
                Slot { cached: None, version_key: version_key.to_owned(), ended: None, begun: now, used: now },
            );
            return (None, true);
        };
        slot.used = now;
        let has_failed = slot.cached.as_deref().is_some_and(Result::is_err);
        let ttl = if has_failed { self.ttl.min(Duration::from_secs(5)) } else { self.ttl };
        let is_due = |(ended, took): &mut (Instant, Duration)| {
            ended.elapsed() >= *took * PAUSE_FACTOR && (slot.version_key != version_key || ended.elapsed() >= ttl)
        };
        let is_due = slot.ended.take_if(is_due).is_some();
        if is_due {
            slot.version_key = version_key.to_owned();
            slot.begun = now;
        }
        (slot.cached.clone(), is_due)
    }

    /// The cached result for this version, without starting a read.
    pub(crate) fn peek(&self, key: &K, version_key: &str) -> CachedResult<T> {
        let slots = self.slots.lock();
        let is_fresh = |slot: &&Slot<T>| slot.version_key == version_key && slot.begun.elapsed() < self.ttl;
        slots.get(key).filter(is_fresh)?.cached.clone()
    }

    pub(crate) fn put(&self, key: &K, result: Result<T, String>) {
        if let Some(slot) = self.slots.lock().get_mut(key) {
            slot.cached = Some(Arc::new(result));
            slot.ended = Some((Instant::now(), slot.begun.elapsed()));
        }
    }

    /// Drops a result that is known to be stale.
    pub(crate) fn forget(&self, key: &K) {
        if let Some(slot) = self.slots.lock().get_mut(key) {
            slot.cached = None;
            slot.version_key = String::new();
            slot.ended = slot.ended.map(|(ended, _)| (ended, Duration::ZERO));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_read_runs_at_a_time_and_only_after_a_change() {
        let cache = ReadCache::new(12, Duration::MAX);
        let source = "a";
        assert_eq!([cache.get(&source, "1"), cache.get(&source, "2")], [(None, true), (None, false)]);
        cache.put(&source, Ok(1));
        cache.slots.lock().values_mut().for_each(|slot| slot.ended = Some((Instant::now(), Duration::ZERO)));
        let last = Some(Arc::new(Ok(1)));
        assert_eq!(
            ["1", "2", "3"].map(|version_key| cache.get(&source, version_key)),
            [false, true, false].map(|due| (last.clone(), due))
        );
    }

    #[test]
    fn only_some_results_are_kept() {
        let cache = ReadCache::new(12, Duration::MAX);
        for source in 0..36 {
            cache.get(&source, "");
            cache.put(&source, Ok(()));
        }
        assert_eq!(cache.slots.lock().len(), 12);
    }
}
