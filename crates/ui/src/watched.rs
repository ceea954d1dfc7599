//! The objects of the sources that are on screen. Each source's watches end soon after its page is closed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mooring_api::GitSource;
use mooring_client::{ObjectList, id_of};
use mooring_core::id::SourceId;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::app::App;
use crate::cache::CachedResult;

/// How long the watches outlast their page, so that going back to it is quick.
const LINGER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct WatchedObjects(Mutex<HashMap<SourceId, Watched>>);

struct Watched {
    versions: watch::Sender<Arc<GitSource>>,
    list: CachedResult<ObjectList>,
    shown: Instant,
}

impl WatchedObjects {
    /// Removes the source if no page has shown it lately, and returns true then.
    fn expire(&self, id: &SourceId) -> bool {
        let mut all = self.0.lock();
        let is_expired = all.get(id).is_none_or(|watched| watched.shown.elapsed() >= LINGER);
        if is_expired {
            all.remove(id);
        }
        is_expired
    }
}

impl App {
    /// The source's objects, which are watched from now on.
    pub(crate) fn objects(self: &Arc<Self>, source: &Arc<GitSource>) -> CachedResult<ObjectList> {
        let mut all = self.watched.0.lock();
        let watched = all.entry(id_of(source)).or_insert_with(|| {
            let versions = watch::Sender::new(source.clone());
            tokio::spawn(self.clone().watch(id_of(source), versions.subscribe()));
            Watched { versions, list: None, shown: Instant::now() }
        });
        watched.shown = Instant::now();
        watched.versions.send_if_modified(|known| !Arc::ptr_eq(&std::mem::replace(known, source.clone()), source));
        watched.list.clone()
    }

    async fn watch(self: Arc<Self>, id: SourceId, versions: watch::Receiver<Arc<GitSource>>) {
        let own_id = id.clone();
        let work = self.work(async move |app| {
            let show = |list: Result<ObjectList, mooring_client::Error>| {
                if let Some(watched) = app.watched.0.lock().get_mut(&id) {
                    watched.list = Some(Arc::new(list.map_err(|error| error.to_string())));
                }
                app.changes.send_replace(());
            };
            let unused = async {
                while !app.watched.expire(&id) {
                    tokio::time::sleep(LINGER / 6).await;
                }
            };
            tokio::select! {
                () = app.session.watch_objects(versions, app.tree.as_ref(), show) => {}
                () = unused => {}
            }
            Ok(())
        });
        // A list that nothing keeps current must not stay on screen.
        if work.await.is_err() {
            self.watched.0.lock().remove(&own_id);
        }
    }
}
