//! Following the GitSources, and keeping one task for each.
//!
//! This uses kube's `watcher` and not its `Controller`. A task has to learn that its GitSource is gone, and a
//! `Controller` tells that only through a finalizer, which most GitSources must not have.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use kube::core::DeserializeGuard;
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use mooring_api::GitSource;
use mooring_core::id::SourceId;
use mooring_core::text;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::context::Context;
use crate::{backoff, source};

const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Runs until `stopping`. Returns the tasks, which are then on their way to end.
pub(crate) async fn follow(context: Arc<Context>, ready: &AtomicBool, stopping: &CancellationToken) -> TaskTracker {
    let api = Api::<DeserializeGuard<GitSource>>::all(context.shared.cluster.operator_client());
    let mut events = watcher::watcher(api, watcher::Config::default().page_size(100)).boxed();
    let mut tasks = Tasks { context, running: HashMap::new(), ending: HashMap::new(), tracker: TaskTracker::new() };
    let (mut listed, mut failures) = (HashMap::new(), 0);
    while let Some(Some(event)) = stopping.run_until_cancelled(events.next()).await {
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(object)) => listed.extend(tasks.enter(object)),
            // Tasks start only now, so that none takes a source that it depends on for missing.
            Ok(Event::InitDone) => {
                let gone = tasks.context.directory.matching(|id, _| !listed.contains_key(id));
                gone.iter().for_each(|(id, _)| tasks.forget(id));
                listed.drain().for_each(|(id, object)| tasks.apply(id, object));
                failures = 0;
                ready.store(true, Ordering::Relaxed);
            }
            Ok(Event::Apply(object)) => {
                tasks.enter(object).into_iter().for_each(|(id, object)| tasks.apply(id, object))
            }
            Ok(Event::Delete(object)) => tasks.forget(&id_of(&object)),
            Err(error) => {
                tracing::warn!(
                    cause = text::line(&error.to_string(), 300),
                    "cannot watch GitSources; is the CRD installed?"
                );
                failures += 1;
                stopping.run_until_cancelled(tokio::time::sleep(backoff::pause(failures).min(LONGEST_PAUSE))).await;
            }
        }
    }
    tasks.tracker.close();
    tasks.tracker
}

fn id_of(object: &impl ResourceExt) -> SourceId {
    SourceId::new(&object.namespace().unwrap_or_default(), &object.name_any())
}

/// A task ends when its sender is dropped.
struct Task {
    updates: watch::Sender<Arc<GitSource>>,
    handle: JoinHandle<()>,
}

struct Tasks {
    context: Arc<Context>,
    running: HashMap<SourceId, Task>,
    ending: HashMap<SourceId, JoinHandle<()>>,
    tracker: TaskTracker,
}

impl Tasks {
    /// Puts the object in the directory, unless it cannot be read.
    fn enter(&mut self, object: DeserializeGuard<GitSource>) -> Option<(SourceId, Arc<GitSource>)> {
        let id = id_of(&object);
        let mut object = match object.0 {
            Ok(object) => object,
            Err(invalid) => {
                tracing::error!(source = %id, cause = text::line(&invalid.error, 300), "the GitSource cannot be read; upgrade the CRD");
                self.forget(&id);
                return None;
            }
        };
        object.metadata.managed_fields = None;
        let object = Arc::new(object);
        self.context.directory.put(&id, Some(object.clone()));
        Some((id, object))
    }

    fn forget(&mut self, id: &SourceId) {
        self.context.directory.put(id, None);
        self.end(id);
    }

    /// Hands the object to its task.
    fn apply(&mut self, id: SourceId, object: Arc<GitSource>) {
        match self.running.get(&id).filter(|task| task.updates.borrow().metadata.uid == object.metadata.uid) {
            Some(task) => drop(task.updates.send_replace(object)),
            None => self.start(id, object),
        }
    }

    fn start(&mut self, id: SourceId, object: Arc<GitSource>) {
        self.end(&id);
        let (updates, receiver) = watch::channel(object);
        let (context, predecessor, source) = (self.context.clone(), self.ending.remove(&id), id.clone());
        let handle = self.tracker.spawn(async move {
            // One writer for each name, also when a GitSource is deleted and made again at once.
            if let Some(predecessor) = predecessor {
                let _ = predecessor.await;
            }
            let run =
                || AssertUnwindSafe(source::run(context.clone(), source.clone(), receiver.clone())).catch_unwind();
            while run().await.is_err() {
                tracing::error!(%source, "the source's task failed, which is a bug; it starts again");
                tokio::time::sleep(LONGEST_PAUSE).await;
            }
        });
        self.running.insert(id, Task { updates, handle });
    }

    fn end(&mut self, id: &SourceId) {
        self.ending.retain(|_, handle| !handle.is_finished());
        self.ending.extend(self.running.remove(id).map(|task| (id.clone(), task.handle)));
    }
}
