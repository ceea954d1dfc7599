//! Watches that all sources share, each alive while some source wants it.
//!
//! A watch keeps a [`ObservedObject`] of each object, never the object, and tells only those subscribers whom a change
//! concerns. Their notices collapse into sets, so a busy subscriber costs no memory beyond its objects.

mod follow;
mod store;
mod subscription;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

pub use follow::Listener;
use mooring_core::id::ObjectId;
#[cfg(doc)]
use mooring_core::observed::ObservedObject;
use parking_lot::Mutex;
pub use subscription::{Notices, Subscription};
use tokio::task::AbortHandle;

use self::store::Store;
use crate::{ApiError, Cluster, Resource};

/// Which objects of a kind a watch receives.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// Those with the source label. A subscriber hears of the ones with its own value.
    Marked,
    /// All of them. Only those that some subscriber names are kept.
    All,
    /// One.
    Named(ObjectId),
}

/// What is watched.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WatchKey {
    /// The kind and version.
    pub resource: Arc<Resource>,
    /// Which of its objects.
    pub scope: Scope,
}

/// Whether a watch can be trusted.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum WatchState {
    /// Its first list is under way.
    #[default]
    Starting,
    /// Every change arrives.
    Up,
    /// Changes may be missed until it is up again, and are found then.
    Down(ApiError),
}

/// The watches of one operator.
pub struct Watches {
    cluster: Cluster,
    running: Mutex<HashMap<WatchKey, Weak<Watch>>>,
}

struct Watch {
    store: Arc<Mutex<Store>>,
    task: AbortHandle,
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Watches {
    /// Watches under the identity of `cluster`.
    pub fn new(cluster: Cluster) -> Arc<Self> {
        Arc::new(Self { cluster, running: Mutex::default() })
    }

    fn join(&self, key: &WatchKey) -> Arc<Watch> {
        let mut running = self.running.lock();
        running.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let store = Arc::new(Mutex::new(Store::new(key.clone())));
            let task = tokio::spawn(follow::follow(self.cluster.clone(), key.clone(), store.clone())).abort_handle();
            let watch = Arc::new(Watch { store, task });
            running.retain(|_, watch| watch.strong_count() > 0);
            running.insert(key.clone(), Arc::downgrade(&watch));
            watch
        })
    }
}
