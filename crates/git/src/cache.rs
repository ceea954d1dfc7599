//! The clones on disk, each used by one transfer at a time.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::helper::{Request, Task};
use crate::refs::{Refs, Resolved, is_commit_id};
use crate::{Commit, GitError, Helper, Remote, Wanted};

/// Transfers at once with one server, so that a server that hangs cannot take every place.
const TRANSFERS_PER_SERVER: usize = 4;
const TRANSFERS: usize = 32;

/// A listing of a remote's refs, and when it was begun.
type Listing = Option<(Instant, Result<Arc<Refs>, GitError>)>;

/// The operator's clones. Nothing is lost if the folder is.
pub struct Cache {
    folder: PathBuf,
    helper: Helper,
    clones: Shared<tokio::sync::Mutex<Listing>>,
    servers: Shared<Semaphore>,
    transfers: Semaphore,
}

/// Values by name, each alive while someone uses it.
struct Shared<T>(parking_lot::Mutex<HashMap<String, Weak<T>>>);

impl<T> Shared<T> {
    fn get(&self, name: &str, make: impl FnOnce() -> T) -> Arc<T> {
        let mut values = self.0.lock();
        values.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let value = Arc::new(make());
            values.retain(|_, value| value.strong_count() > 0);
            values.insert(name.to_owned(), Arc::downgrade(&value));
            value
        })
    }
}

impl Cache {
    /// A cache in `folder`.
    pub fn new(folder: PathBuf, helper: Helper) -> Self {
        let (clones, servers) = (Shared(Default::default()), Shared(Default::default()));
        Self { folder, helper, clones, servers, transfers: Semaphore::new(TRANSFERS) }
    }

    /// The commit that `wanted` points to now. If it is in the cache already, the server is only asked for its refs.
    pub async fn fetch(&self, remote: &Remote, wanted: &Wanted) -> Result<Commit, GitError> {
        let asked = Instant::now();
        let clone = self.clones.get(&remote.key(), Default::default);
        let mut listing = clone.lock().await;
        // Sources that queue for one clone share a listing, if it is no older than their question.
        let refs = match &*listing {
            Some((begun, refs)) if *begun >= asked => refs.clone(),
            _ => listing.insert((Instant::now(), self.transfer(remote, Task::List).await.map(Arc::new))).1.clone(),
        };
        let (name, id) = match refs?.resolve(wanted)? {
            Resolved::Ref(name, id) => (name, id),
            Resolved::Commit(id) => {
                drop(listing);
                return self.fetch_commit(remote, &id).await;
            }
        };
        if let Some(commit) = self.find(remote, &id).await {
            return Ok(commit);
        }
        // The ref may have moved or gone since it was listed, and libgit2 fetches a missing one without complaint.
        let (Resolved::Ref(_, id) | Resolved::Commit(id)) =
            self.transfer(remote, Task::FetchRef(name.clone())).await?.resolve(&Wanted::Any(name))?;
        self.find(remote, &id)
            .await
            .ok_or_else(|| GitError::Unreachable(format!("{} did not send commit {id}", remote.url())))
    }

    /// Fetches the commit with this full id.
    pub async fn fetch_commit(&self, remote: &Remote, id: &str) -> Result<Commit, GitError> {
        let missing = || GitError::RefNotFound(format!("{} has no commit {id}", remote.url()));
        let id = Some(id.to_ascii_lowercase()).filter(|id| is_commit_id(id)).ok_or_else(missing)?;
        let clone = self.clones.get(&remote.key(), Default::default);
        let _turn = clone.lock().await;
        if self.find(remote, &id).await.is_none() {
            self.transfer(remote, Task::FetchCommit(id.clone())).await?;
        }
        self.find(remote, &id).await.ok_or_else(missing)
    }

    /// Throws away a clone that turned out to be damaged.
    pub async fn discard(&self, remote: &Remote) {
        let clone = self.clones.get(&remote.key(), Default::default);
        let _turn = clone.lock().await;
        self.remove(remote).await;
    }

    async fn remove(&self, remote: &Remote) {
        // If this fails, so will the next transfer, and it says why.
        let _ = tokio::fs::remove_dir_all(self.path(remote)).await;
    }

    fn path(&self, remote: &Remote) -> PathBuf {
        self.folder.join(remote.key())
    }

    /// The commit with this full id, if it is in the cache.
    pub async fn find(&self, remote: &Remote, id: &str) -> Option<Commit> {
        let (clone, id) = (self.path(remote), id.to_owned());
        tokio::task::spawn_blocking(move || Commit::find(&clone, &id)).await.ok()?
    }

    /// The caller holds the clone's lock.
    async fn transfer(&self, remote: &Remote, task: Task) -> Result<Refs, GitError> {
        let server = self.servers.get(remote.server(), || Semaphore::new(TRANSFERS_PER_SERVER));
        let _places = (server.acquire().await, self.transfers.acquire().await);
        let request = Request { remote: remote.clone(), clone: self.path(remote), task };
        match self.helper.run(&request).await {
            Err(GitError::Cache(_)) => {
                self.remove(remote).await;
                self.helper.run(&request).await
            }
            result => result,
        }
    }
}
