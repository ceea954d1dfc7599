//! Telling the sources of a repository that it has changed.
//!
//! A repository is known here by its path alone, since a server often has one name inside the cluster and another in
//! its webhooks. A bell that rings for the wrong server costs one listing.

use std::collections::HashMap;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Bells(Mutex<HashMap<String, watch::Sender<Instant>>>);

impl Bells {
    /// Has the latest time at which the repository is known to have had something new.
    pub(crate) fn listen(&self, path: String) -> watch::Receiver<Instant> {
        let mut bells = self.0.lock();
        bells.retain(|_, bell| bell.receiver_count() > 0);
        bells.entry(path).or_insert_with(|| watch::Sender::new(Instant::now())).subscribe()
    }

    pub(crate) fn paths(&self) -> Vec<String> {
        self.0.lock().keys().cloned().collect()
    }

    /// Returns how many sources listen.
    pub(crate) fn ring<'a>(&self, paths: impl IntoIterator<Item = &'a str>, time: Instant) -> usize {
        let bells = self.0.lock();
        let ring = |bell: &watch::Sender<Instant>| {
            bell.send_if_modified(|latest| std::mem::replace(latest, time.max(*latest)) < time);
            bell.receiver_count()
        };
        paths.into_iter().filter_map(|path| bells.get(path)).map(ring).sum()
    }
}
