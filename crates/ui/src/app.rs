//! The cached cluster state that all open browser tabs share.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use mooring_api::{GitSource, ObjectRef};
use mooring_client::{DriftReport, Error, Event, Inventory, Session, WorkingTree, id_of};
use mooring_core::id::SourceId;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::Config;
use crate::actions::PendingActions;
use crate::cache::{CachedResult, ReadCache};

const MINUTE: Duration = Duration::from_secs(60);

pub(crate) struct App {
    pub(crate) session: Session,
    pub(crate) tree: Option<WorkingTree>,
    pub(crate) read_only: bool,
    /// The namespace whose sources are shown. Empty for all namespaces.
    pub(crate) namespace: String,
    /// Notified whenever a page may need to be rendered again.
    pub(crate) changes: watch::Sender<()>,
    pub(crate) pending_actions: PendingActions,
    /// Sorted by id.
    sources: Mutex<Arc<[Arc<GitSource>]>>,
    /// The error while the watch on GitSources is down, during which `sources` may be stale.
    pub(crate) watch_error: Mutex<Option<String>>,
    inventories: ReadCache<Inventory>,
    /// Each report comes with the resource version of the GitSource that it was computed for.
    drift: ReadCache<(String, DriftReport)>,
    events: ReadCache<Vec<Event>>,
    pub(crate) unmanaged: ReadCache<Vec<ObjectRef>>,
}

fn version(source: &GitSource) -> &str {
    source.metadata.resource_version.as_deref().unwrap_or_default()
}

impl App {
    pub(crate) async fn start(Config { session, tree, namespace, read_only, .. }: Config) -> Result<Arc<Self>, Error> {
        let mut scope = namespace.clone().unwrap_or_default();
        let own = session.default_namespace();
        let sources = match session.sources(&scope).await {
            Err(error) if namespace.is_none() => {
                session.sources(own).await.map_err(|_| error).inspect(|_| own.clone_into(&mut scope))
            }
            listed => listed,
        };
        let mut sources: Vec<_> = sources?.into_iter().map(Arc::new).collect();
        sources.sort_by_cached_key(|source| id_of(source));
        let mut versions = session.follow(&scope, None);
        let app = Arc::new(Self {
            session,
            tree,
            read_only,
            namespace: scope,
            changes: watch::Sender::new(()),
            pending_actions: PendingActions::default(),
            sources: Mutex::new(sources.into()),
            watch_error: Mutex::default(),
            inventories: ReadCache::new(5 * MINUTE),
            drift: ReadCache::new(MINUTE),
            events: ReadCache::new(Duration::from_secs(5)),
            unmanaged: ReadCache::new(2 * MINUTE),
        });
        let follower = app.clone();
        tokio::spawn(async move {
            loop {
                // A watch that reconnects is silent until something changes, so after an error the sources are listed
                // again.
                let outcome = versions.next().await.transpose().map(Option::unwrap_or_default);
                *follower.watch_error.lock() = outcome
                    .map(|sources| *follower.sources.lock() = sources.into())
                    .err()
                    .map(|error| error.to_string());
                follower.changes.send_replace(());
                if follower.watch_error.lock().is_some() {
                    tokio::time::sleep(Duration::from_secs(2)).await;
                    versions = follower.session.follow(&follower.namespace, None);
                }
            }
        });
        Ok(app)
    }

    pub(crate) fn sources(&self) -> Arc<[Arc<GitSource>]> {
        self.sources.lock().clone()
    }

    pub(crate) fn source(&self, id: &SourceId) -> Option<Arc<GitSource>> {
        let sources = self.sources();
        sources.binary_search_by(|source| id_of(source).cmp(id)).ok().map(|index| sources[index].clone())
    }

    /// Runs a call to `mooring_client` on a blocking thread, since such calls may block.
    pub(crate) async fn work<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl AsyncFnOnce(&Self) -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let app = self.clone();
        let runtime = tokio::runtime::Handle::current();
        let task = tokio::task::spawn_blocking(move || runtime.block_on(work(&app)));
        task.await.unwrap_or_else(|error| Err(error.to_string()))
    }

    fn read<T: Send + Sync + 'static>(
        self: &Arc<Self>,
        cache: fn(&Self) -> &ReadCache<T>,
        (source, version_key): (&Arc<GitSource>, &str),
        read: impl AsyncFnOnce(&Self, &GitSource) -> Result<T, Error> + Send + 'static,
    ) -> CachedResult<T> {
        let app = self.clone();
        let id = id_of(source);
        let source = source.clone();
        let (cached, is_due) = cache(self).get(&id, version_key);
        if is_due {
            tokio::spawn(async move {
                let result =
                    app.work(async move |app| read(app, &source).await.map_err(|error| error.to_string())).await;
                cache(&app).put(&id, result);
                app.changes.send_replace(());
            });
        }
        cached
    }

    /// The source's objects. They are read again when its status changes, which any change in health or drift causes.
    pub(crate) fn inventory(self: &Arc<Self>, source: &Arc<GitSource>) -> CachedResult<Inventory> {
        self.read(
            |app| &app.inventories,
            (source, version(source)),
            async |app, source| app.session.inventory(source, app.tree.as_ref()).await,
        )
    }

    /// The full drift report, once it has been computed for this resource version of the source.
    pub(crate) fn full_drift(self: &Arc<Self>, source: &Arc<GitSource>) -> Option<DriftReport> {
        let read = async |app: &Self, source: &GitSource| {
            Ok((version(source).to_owned(), app.session.drift(source, app.tree.as_ref()).await))
        };
        let cached = self.read(|app| &app.drift, (source, version(source)), read)?;
        cached.as_ref().as_ref().ok().filter(|(about, _)| about == version(source)).map(|(_, report)| report.clone())
    }

    pub(crate) fn events(self: &Arc<Self>, source: &Arc<GitSource>) -> CachedResult<Vec<Event>> {
        self.read(|app| &app.events, (source, version(source)), async |app, source| app.session.events(source).await)
    }

    /// This lists every kind in every namespace of the source, so only a commit or a refresh invalidates it early.
    pub(crate) fn unmanaged_objects(self: &Arc<Self>, source: &Arc<GitSource>) -> CachedResult<Vec<ObjectRef>> {
        let version_key =
            format!("{:?}", source.status.as_ref().map(|status| (&status.synced_revision, &status.last_handled_sync)));
        self.read(
            |app| &app.unmanaged,
            (source, &version_key),
            async |app, source| {
                app.session.rediscover().await?;
                app.session.unmanaged(source, app.tree.as_ref()).await
            },
        )
    }
}
