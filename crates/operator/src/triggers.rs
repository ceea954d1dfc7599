//! Notifies the sources of a repository that it has changed, so that they fetch immediately.
//!
//! A repository is identified by its path alone, since a server often has one host name inside the cluster and another
//! in its webhooks. A trigger for the same path on another server costs only one listing of refs.

use std::collections::HashMap;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct RepoTriggers(Mutex<HashMap<String, watch::Sender<Instant>>>);

impl RepoTriggers {
    /// Subscribes to a repository. The channel's value is the last time at which it is known to have changed.
    pub(crate) fn listen(&self, path: String) -> watch::Receiver<Instant> {
        let mut triggers = self.0.lock();
        triggers.retain(|_, trigger| trigger.receiver_count() > 0);
        triggers.entry(path).or_insert_with(|| watch::Sender::new(Instant::now())).subscribe()
    }

    pub(crate) fn paths(&self) -> Vec<String> {
        self.0.lock().keys().cloned().collect()
    }

    /// Triggers a fetch of these repositories. Returns how many sources are subscribed to them.
    pub(crate) fn fire<'a>(&self, paths: impl IntoIterator<Item = &'a str>, time: Instant) -> usize {
        let triggers = self.0.lock();
        let fire = |trigger: &watch::Sender<Instant>| {
            trigger.send_if_modified(|latest| std::mem::replace(latest, time.max(*latest)) < time);
            trigger.receiver_count()
        };
        paths.into_iter().filter_map(|path| triggers.get(path)).map(fire).sum()
    }
}
