//! Local copies of what some watches show, each object reduced to a summary.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use mooring_api::Reason;
use mooring_cluster::{ApiError, Cluster, Listener, Query, Resource, WatchState};
use mooring_core::id::{GroupKind, ObjectId};
use mooring_core::object::Object;
use mooring_core::observed::Detail;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;

/// Sums up an object, or returns `None` if it is of no interest.
pub(super) type Summarise<'a, T> = &'a (dyn Fn(&Resource, &ObjectId, &Value) -> Option<T> + Sync);

/// How far one watch has come.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Progress {
    Listing,
    Live,
    /// The caller may not list these objects. It is not tried again.
    Denied,
    /// It has failed, and is tried again. The flag is true if the objects have been listed before.
    Down(ApiError, bool),
}

/// One kind, in one namespace or in all.
struct Mirror<'a, T> {
    resource: Arc<Resource>,
    summarise: Summarise<'a, T>,
    changed: &'a Notify,
    denied: Notify,
    objects: Mutex<BTreeMap<ObjectId, Arc<T>>>,
    progress: Mutex<Progress>,
}

impl<T> Mirror<'_, T> {
    fn id(&self, object: &Value) -> ObjectId {
        ObjectId::new(self.resource.kind.clone(), object.namespace(), object.name())
    }

    fn advance(&self, next: impl FnOnce(&Progress) -> Progress) {
        let mut progress = self.progress.lock();
        *progress = next(&progress);
        self.changed.notify_one();
    }
}

impl<T: Send + Sync> Listener for Mirror<'_, T> {
    fn put(&self, object: &Value) -> Option<ObjectId> {
        let id = self.id(object);
        let Some(summary) = (self.summarise)(&self.resource, &id, object) else {
            self.remove(object);
            return None;
        };
        self.objects.lock().insert(id.clone(), summary.into());
        if *self.progress.lock() != Progress::Listing {
            self.changed.notify_one();
        }
        Some(id)
    }

    fn remove(&self, object: &Value) {
        if self.objects.lock().remove(&self.id(object)).is_some() {
            self.changed.notify_one();
        }
    }

    fn retain(&self, listed: &HashSet<ObjectId>) {
        self.objects.lock().retain(|id, _| listed.contains(id));
        self.advance(|_| Progress::Live);
    }

    fn set_state(&self, state: WatchState) -> bool {
        self.advance(|before| {
            let was_listed = matches!(before, Progress::Live | Progress::Down(_, true));
            match state {
                WatchState::Down(error) if error.reason() == Reason::Forbidden && !was_listed => {
                    self.denied.notify_one();
                    Progress::Denied
                }
                WatchState::Down(error) => Progress::Down(error, was_listed),
                _ => Progress::Live,
            }
        });
        false
    }
}

/// A growing set of watches.
pub(super) struct Mirrors<'a, T> {
    cluster: &'a Cluster,
    summarise: Summarise<'a, T>,
    changed: &'a Notify,
    all: BTreeMap<(GroupKind, String), Arc<Mirror<'a, T>>>,
    running: FuturesUnordered<LocalBoxFuture<'a, ()>>,
}

impl<'a, T: Send + Sync> Mirrors<'a, T> {
    /// `changed` is notified whenever one of the watches has news.
    pub(super) fn new(cluster: &'a Cluster, summarise: Summarise<'a, T>, changed: &'a Notify) -> Self {
        Self { cluster, summarise, changed, all: BTreeMap::new(), running: FuturesUnordered::new() }
    }

    /// Starts to watch a kind in `namespace`, which is empty for all, unless that is done already.
    pub(super) fn watch(&mut self, resource: &Arc<Resource>, namespace: &str, labels: Option<&str>) -> Progress {
        let start = || {
            let mirror = Arc::new(Mirror {
                resource: resource.clone(),
                summarise: self.summarise,
                changed: self.changed,
                denied: Notify::new(),
                objects: Mutex::default(),
                progress: Mutex::new(Progress::Listing),
            });
            let query = Query { namespace: namespace.to_owned(), labels: labels.map(Into::into), fields: Vec::new() };
            let (cluster, resource, listener) = (self.cluster, resource.clone(), mirror.clone());
            let follow = async move {
                tokio::select! {
                    () = cluster.follow(&resource, &query, Detail::Whole, &*listener) => {}
                    () = listener.denied.notified() => {}
                }
            };
            self.running.push(follow.boxed_local());
            mirror
        };
        self.all.entry((resource.kind.clone(), namespace.to_owned())).or_insert_with(start).progress.lock().clone()
    }

    /// All that the watches have shown.
    pub(super) fn objects(&self) -> BTreeMap<ObjectId, Arc<T>> {
        self.all.values().flat_map(|mirror| mirror.objects.lock().clone()).collect()
    }

    /// Keeps the watches going. It never returns.
    pub(super) async fn run(&mut self) {
        while self.running.next().await.is_some() {}
        std::future::pending().await
    }
}
