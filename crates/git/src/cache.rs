//! The clones on disk, each used by one transfer at a time.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

use crate::github_app::Token;
use crate::helper::{Request, Task};
use crate::refs::{Refs, Resolved, is_commit_id};
use crate::snapshot::Summary;
use crate::{Commit, GitError, Helper, Remote, Wanted, packs};

/// Transfers at once with one server, so that a server that hangs cannot take every place.
const TRANSFERS_PER_SERVER: usize = 4;
/// Transfers at once in all. One that takes longer than `SLOW` no longer counts, so no number of servers can either.
const TRANSFERS: usize = 16;
const SLOW: Duration = Duration::from_secs(2);
/// The least time between two listings of one repository, however often pushes are announced.
const PACE: Duration = Duration::from_millis(200);
/// With more packs than this, a clone is compacted.
const PACKS: usize = 48;
/// After a restart every source looks for its commit at once, and each look takes a thread.
static READERS: Semaphore = Semaphore::const_new(4);

/// The operator's clones of repositories. Nothing is lost if the folder is. Copies of this value share them.
#[derive(Clone)]
pub struct Cache {
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub(crate) folder: PathBuf,
    helper: Helper,
    pub(crate) clones: parking_lot::Mutex<HashMap<String, Arc<Local>>>,
    servers: parking_lot::Mutex<HashMap<String, Weak<Semaphore>>>,
    transfers: Semaphore,
    pub(crate) grown: tokio::sync::Notify,
}

/// One clone.
pub(crate) struct Local {
    pub(crate) path: PathBuf,
    pub(crate) turn: tokio::sync::Mutex<Memory>,
    /// The commits that somebody holds.
    pub(crate) held: parking_lot::Mutex<Vec<Weak<str>>>,
    pub(crate) used: parking_lot::Mutex<Instant>,
    /// The branch that HEAD pointed to at the last listing. It can be read while a transfer is under way.
    default_branch: parking_lot::Mutex<Option<String>>,
}

/// What the last transfers showed.
#[derive(Default)]
pub(crate) struct Memory {
    /// With the time at which it was begun.
    listing: Option<(Instant, Result<Refs, GitError>)>,
    /// The commits of the refs that a listing leaves out and that have been asked for since, by full name.
    other_refs: HashMap<String, Result<Option<String>, GitError>>,
    /// By commit: the fetches that have failed since, and those that are not worth another try.
    failed: HashMap<String, GitError>,
    token: Option<Token>,
    /// The commit that was last found, until the next transfer. The sources that share a listing all ask for it.
    found: Option<Summary>,
    /// Whether the server has been refused without the system's bundle of CA certificates.
    needs_bundle: bool,
}

impl Local {
    pub(crate) fn at(path: PathBuf) -> Arc<Self> {
        let used = Instant::now().into();
        Arc::new(Self { path, turn: Default::default(), held: Default::default(), used, default_branch: None.into() })
    }

    async fn find(self: &Arc<Self>, id: &str) -> Option<Commit> {
        let _place = READERS.acquire().await;
        let (local, id) = (self.clone(), id.to_owned());
        tokio::task::spawn_blocking(move || Commit::find(local, &id)).await.ok()?
    }

    pub(crate) async fn remove(&self) {
        // If this fails, so will the next transfer, and it says why.
        let _ = tokio::fs::remove_dir_all(&self.path).await;
    }
}

impl Cache {
    /// A cache in `folder`.
    pub fn new(folder: PathBuf, helper: Helper) -> Self {
        let (clones, servers, grown) = Default::default();
        Self {
            shared: Arc::new(Shared { folder, helper, clones, servers, transfers: Semaphore::new(TRANSFERS), grown }),
        }
    }

    pub(crate) fn local(&self, key: String) -> Arc<Local> {
        let path = self.shared.folder.join(&key);
        self.shared.clones.lock().entry(key).or_insert_with(|| Local::at(path)).clone()
    }

    fn use_clone(&self, remote: &Remote) -> Arc<Local> {
        let local = self.local(remote.key());
        *local.used.lock() = Instant::now();
        local
    }

    /// The commit that `wanted` points to, and when the server was asked. Any listing that was begun at `since` or
    /// later will do, so sources that follow one repository share their polls.
    pub async fn fetch(&self, remote: &Remote, wanted: &Wanted, since: Instant) -> (Result<Commit, GitError>, Instant) {
        if let Wanted::Commit(id) = wanted {
            return (self.fetch_commit(remote, id).await, Instant::now());
        }
        let local = self.use_clone(remote);
        let memory = &mut *local.turn.lock().await;
        let (begun, refs) = self.list(remote, &local, memory, since).await;
        let mut resolved = refs.and_then(|refs| refs.resolve(wanted));
        if let (Err(GitError::RefNotFound(_)), Some(name)) = (&resolved, wanted.other_ref())
            && let Some(found) = self.find_other_ref(remote, &local, memory, &name).await.transpose()
        {
            resolved = found.map(|id| Resolved::Ref(name, id));
        }
        let commit = match resolved {
            Ok(Resolved::Ref(name, id)) => self.bring(remote, &local, memory, &id, Some(name)).await,
            Ok(Resolved::Commit(id)) => self.bring(remote, &local, memory, &id, None).await,
            Err(error) => Err(error),
        };
        (commit, begun)
    }

    /// The names of the branches, and when the server was asked. `since` is as in [`Self::fetch`].
    pub async fn branches(&self, remote: &Remote, since: Instant) -> (Result<Vec<String>, GitError>, Instant) {
        let local = self.use_clone(remote);
        let memory = &mut *local.turn.lock().await;
        let (begun, refs) = self.list(remote, &local, memory, since).await;
        let empty = || GitError::RefNotFound("the repository is empty; push a commit".to_owned());
        (refs.and_then(|refs| refs.branches().ok_or_else(empty)), begun)
    }

    async fn list<'a>(
        &self,
        remote: &Remote,
        local: &Local,
        memory: &'a mut Memory,
        since: Instant,
    ) -> (Instant, Result<&'a Refs, GitError>) {
        let (begun, refs) = match memory.listing.take() {
            Some((begun, refs)) if begun >= since => (begun, refs),
            earlier => {
                tokio::time::sleep(earlier.map_or(Duration::ZERO, |(begun, _)| PACE.saturating_sub(begun.elapsed())))
                    .await;
                memory.failed.retain(|_, error| matches!(error, GitError::TooLarge(_)));
                memory.other_refs.clear();
                (Instant::now(), self.transfer(remote, local, memory, Task::List(None)).await)
            }
        };
        if let Ok(refs) = &refs {
            *local.default_branch.lock() = refs.default_branch().map(str::to_owned);
        }
        (begun, memory.listing.insert((begun, refs)).1.as_ref().map_err(Clone::clone))
    }

    /// The commit of a ref that is neither a branch nor a tag. The server is asked once for each shared listing.
    async fn find_other_ref(
        &self,
        remote: &Remote,
        local: &Local,
        memory: &mut Memory,
        name: &str,
    ) -> Result<Option<String>, GitError> {
        if let Some(known) = memory.other_refs.get(name) {
            return known.clone();
        }
        let refs = self.transfer(remote, local, memory, Task::List(Some(name.to_owned()))).await;
        let found = refs.map(|refs| refs.commit_of(name).map(str::to_owned));
        memory.other_refs.insert(name.to_owned(), found.clone());
        found
    }

    /// The repository's default branch, if a listing has shown it.
    pub fn default_branch(&self, remote: &Remote) -> Option<String> {
        self.local(remote.key()).default_branch.lock().clone()
    }

    /// The commit with this id, or this start of an id. The server is asked only if it is not in the cache.
    pub async fn fetch_commit(&self, remote: &Remote, id: &str) -> Result<Commit, GitError> {
        if !is_commit_id(id) {
            return Err(GitError::RefNotFound(format!("{id} is no commit id; give 7 to 40 of its digits")));
        }
        let (local, id) = (self.use_clone(remote), id.to_ascii_lowercase());
        if let Some(commit) = local.find(&id).await {
            return Ok(commit);
        }
        let memory = &mut *local.turn.lock().await;
        memory.failed.retain(|other, error| *other != id || matches!(error, GitError::TooLarge(_)));
        self.bring(remote, &local, memory, &id, None).await
    }

    /// Fetches a commit, as the tip of the ref `name` if there is one, unless the clone has it.
    async fn bring(
        &self,
        remote: &Remote,
        local: &Arc<Local>,
        memory: &mut Memory,
        id: &str,
        name: Option<String>,
    ) -> Result<Commit, GitError> {
        if let Some(found) = memory.found.as_ref().filter(|found| found.id == id && local.path.exists()) {
            return Ok(Commit::held(local.clone(), found));
        }
        if let Some(commit) = local.find(id).await {
            memory.found = Some(commit.summary());
            return Ok(commit);
        }
        memory.failed.get(id).cloned().map_or(Ok(()), Err)?;
        if packs::count(&local.path) > PACKS && !remote.is_local() {
            let held = local.held.lock().iter().filter_map(Weak::upgrade).map(|id| id.to_string()).collect();
            self.transfer(remote, local, memory, Task::Compact(held)).await?;
        }
        let task = name.clone().map_or_else(|| Task::FetchCommit(id.to_owned()), Task::FetchRef);
        let fetched = self.transfer(remote, local, memory, task).await;
        self.shared.grown.notify_one();
        let refs = fetched.inspect_err(|error| drop(memory.failed.insert(id.to_owned(), error.clone())))?;
        let Some(name) = name else {
            return local
                .find(id)
                .await
                .ok_or_else(|| GitError::RefNotFound(format!("{} has no commit {id}", remote.url())));
        };
        // The ref may have moved or gone since it was listed, and libgit2 fetches a missing one without complaint.
        let resolved = refs.resolve(&Wanted::Any(name));
        memory.listing = memory.listing.take().map(|(begun, _)| (begun, Ok(refs)));
        let (Resolved::Ref(_, id) | Resolved::Commit(id)) = resolved?;
        let Some(commit) = local.find(&id).await else {
            local.remove().await;
            return Err(GitError::Cache(format!("commit {id} was fetched and cannot be read")));
        };
        Ok(commit)
    }

    /// Throws away a clone that turned out to be damaged.
    pub async fn discard(&self, remote: &Remote) {
        let local = self.use_clone(remote);
        let _turn = local.turn.lock().await;
        local.remove().await;
    }

    /// The commit with this id, if it is in the cache.
    pub async fn find(&self, remote: &Remote, id: &str) -> Option<Commit> {
        self.use_clone(remote).find(id).await
    }

    fn places_at(&self, server: &str) -> Arc<Semaphore> {
        let mut servers = self.shared.servers.lock();
        servers.retain(|_, places| places.strong_count() > 0);
        let places = servers
            .get(server)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| Arc::new(Semaphore::new(TRANSFERS_PER_SERVER)));
        servers.insert(server.to_owned(), Arc::downgrade(&places));
        places
    }

    async fn transfer(
        &self,
        remote: &Remote,
        local: &Local,
        memory: &mut Memory,
        task: Task,
    ) -> Result<Refs, GitError> {
        memory.found = None;
        let server = self.places_at(remote.server());
        let (_at_server, place) = (server.acquire().await, self.shared.transfers.acquire().await);
        let token = memory.token.clone().filter(Token::is_fresh);
        let mut request = Request {
            remote: remote.clone(),
            clone: local.path.clone(),
            task,
            token,
            fetch_size: self.shared.helper.fetch_size,
            bundle: memory.needs_bundle,
        };
        let mut work = std::pin::pin!(async {
            // Each of these remedies is tried once, and one transfer may need all of them.
            let mut is_rebuilt = false;
            loop {
                match self.shared.helper.run(&request).await {
                    (Err(GitError::Cache(_)), _) if !is_rebuilt => {
                        local.remove().await;
                        is_rebuilt = true;
                    }
                    // A token can be revoked before its time.
                    (Err(GitError::Authentication(_)), _) if request.token.is_some() => request.token = None,
                    (Err(GitError::Untrusted(_)), _) if !request.bundle => {
                        request.bundle = true;
                        memory.needs_bundle = true;
                    }
                    answer => return answer,
                }
            }
        });
        let quick = tokio::time::timeout(SLOW, &mut work).await;
        drop(place);
        let (result, token) = if let Ok(answer) = quick { answer } else { work.await };
        memory.token = token.or(memory.token.take());
        result
    }
}
