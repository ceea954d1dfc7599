//! A cache of all GitSources, for sources that depend on each other.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use mooring_api::GitSource;
use mooring_core::id::SourceId;

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct SourceStore {
    sources: RwLock<BTreeMap<SourceId, Arc<GitSource>>>,
    /// Who is waiting for each source to change. A follower is notified once, and then removed.
    followers: Mutex<HashMap<SourceId, Vec<Weak<Notify>>>>,
}

impl SourceStore {
    pub(crate) fn put(&self, id: &SourceId, object: Option<Arc<GitSource>>) {
        match object {
            Some(object) => self.sources.write().insert(id.clone(), object),
            None => self.sources.write().remove(id),
        };
        let followers = self.followers.lock().remove(id).unwrap_or_default();
        followers.iter().filter_map(Weak::upgrade).for_each(|follower| follower.notify_one());
    }

    pub(crate) fn get(&self, id: &SourceId) -> Option<Arc<GitSource>> {
        self.sources.read().get(id).cloned()
    }

    /// Like [`Self::get`], and also notifies `follower` the next time that the source changes.
    pub(crate) fn follow(&self, id: &SourceId, follower: &Arc<Notify>) -> Option<Arc<GitSource>> {
        let mut all = self.followers.lock();
        let followers = all.entry(id.clone()).or_default();
        followers.retain(|other| other.strong_count() > 0 && other.as_ptr() != Arc::as_ptr(follower));
        followers.push(Arc::downgrade(follower));
        self.get(id)
    }

    pub(crate) fn matching(&self, wanted: impl Fn(&SourceId, &GitSource) -> bool) -> Vec<(SourceId, Arc<GitSource>)> {
        let sources = self.sources.read();
        sources
            .iter()
            .filter(|(id, object)| wanted(id, object))
            .map(|(id, object)| (id.clone(), object.clone()))
            .collect()
    }
}
