//! Telling the sources of a repository that it has changed, so that they fetch at once.
//!
//! A repository is known here by its path alone, since a server often has one name inside the cluster and another in
//! its webhooks. A trigger that fires for the wrong server costs one listing of refs.

use std::collections::HashMap;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct RepoTriggers(Mutex<HashMap<String, watch::Sender<Instant>>>);

impl RepoTriggers {
    /// The receiver has the latest time at which the repository is known to have had something new.
    pub(crate) fn listen(&self, path: String) -> watch::Receiver<Instant> {
        let mut triggers = self.0.lock();
        triggers.retain(|_, trigger| trigger.receiver_count() > 0);
        triggers.entry(path).or_insert_with(|| watch::Sender::new(Instant::now())).subscribe()
    }

    pub(crate) fn paths(&self) -> Vec<String> {
        self.0.lock().keys().cloned().collect()
    }

    /// Returns how many sources listen.
    pub(crate) fn fire<'a>(&self, paths: impl IntoIterator<Item = &'a str>, time: Instant) -> usize {
        let triggers = self.0.lock();
        let fire = |trigger: &watch::Sender<Instant>| {
            trigger.send_if_modified(|latest| std::mem::replace(latest, time.max(*latest)) < time);
            trigger.receiver_count()
        };
        paths.into_iter().filter_map(|path| triggers.get(path)).map(fire).sum()
    }
}
