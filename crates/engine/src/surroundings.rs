//! What a render may reach beyond its own files: remote repositories and files, and what charts know of the cluster.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use mooring_cluster::{ApiError, Cluster, Discovery};
use mooring_core::mask::Mask;
use mooring_git::{Cache, GitError, Remote, Wanted};
use mooring_render::{Capabilities, Outside, Tree};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::commit_tree::CommitTree;
use crate::lookup::Lookups;

/// Where charts get their idea of the cluster from.
pub enum Facts<'a> {
    /// The caller.
    Given(Capabilities),
    /// The cluster. `lookup` reads it as `reader`, if there is one.
    Live {
        /// Its kinds.
        discovery: &'a Discovery,
        /// The source's identity.
        reader: Cluster,
        /// Whether `lookup` is answered.
        lookup: bool,
    },
}

/// How far one render may reach.
pub struct Reach<'a> {
    /// Where remote repositories are kept.
    pub git: &'a Cache,
    /// The source's own repository, whose credentials count for others on its server.
    pub own: Option<&'a Remote>,
    /// Why nothing may be fetched, if that is so.
    pub refusal: Option<&'static str>,
    /// Whether `file://` repositories may be named.
    pub allow_local: bool,
    /// What charts are told.
    pub facts: Facts<'a>,
    /// Set when nobody waits for the result any more.
    pub abandoned: CancellationToken,
}

/// The [`Outside`] of one render. It blocks, on a thread that may.
pub struct Surroundings<'a> {
    reach: Reach<'a>,
    runtime: Handle,
    lookups: OnceCell<Lookups>,
    apis: OnceCell<Arc<BTreeSet<String>>>,
    opened: RefCell<Vec<(Remote, Rc<CommitTree>)>>,
}

impl<'a> Surroundings<'a> {
    /// Surroundings whose requests run on `runtime`.
    pub fn new(reach: Reach<'a>, runtime: Handle) -> Self {
        Self { reach, runtime, lookups: OnceCell::new(), apis: OnceCell::new(), opened: RefCell::default() }
    }

    /// The APIs that a chart was told of.
    pub(crate) fn apis(&self) -> Option<Arc<BTreeSet<String>>> {
        self.apis.get().cloned()
    }

    /// Throws away the clones of remote repositories that turned out to be damaged. Returns whether there were any.
    pub(crate) fn discard_damaged(&self) -> bool {
        let opened = self.opened.borrow();
        let damaged = opened.iter().filter(|(_, tree)| tree.is_damaged());
        damaged.map(|(remote, _)| self.runtime.block_on(self.reach.git.discard(remote))).count() > 0
    }
}

impl Outside for Surroundings<'_> {
    fn refusal(&self) -> Option<&str> {
        self.reach.refusal
    }

    fn repository(&self, url: &str, reference: Option<&str>) -> Result<Rc<dyn Tree>, String> {
        let Reach { git, own, allow_local, abandoned, .. } = &self.reach;
        let remote = own.map_or_else(|| Remote::new(url, None, *allow_local), |own| own.beside(url, *allow_local));
        let remote = remote.map_err(|error| error.to_string().replace("spec.url", "its URL"))?;
        let mut mask = Mask::default();
        remote.secrets().for_each(|secret| mask.add(secret));
        let explain = |error: GitError| mask.hide(&error.to_string());
        let wanted = reference.map_or(Wanted::DefaultBranch, |name| Wanted::Any(name.to_owned()));
        let fetch = async {
            // A full id can mean only one thing, so the server need not be up.
            match reference.filter(|id| id.len() == 40) {
                Some(id) if let Some(commit) = git.find(&remote, id).await => Ok(commit),
                _ => git.fetch(&remote, &wanted).await,
            }
        };
        let commit =
            self.runtime.block_on(abandoned.run_until_cancelled(fetch)).ok_or("abandoned")?.map_err(explain)?;
        let tree = Rc::new(CommitTree::open(&commit).map_err(explain)?);
        self.opened.borrow_mut().push((remote, tree.clone()));
        Ok(tree)
    }

    fn download(&self, url: &str, limit: usize) -> Result<Vec<u8>, String> {
        mooring_git::download(url, limit)
    }

    fn capabilities(&self) -> Result<Capabilities, String> {
        let (discovery, reader, lookup) = match &self.reach.facts {
            Facts::Given(capabilities) => return Ok(capabilities.clone()),
            Facts::Live { discovery, reader, lookup } => (discovery, reader, *lookup),
        };
        self.runtime.block_on(async {
            let explain = |error: ApiError| format!("discovery failed: {}", error.show(&Mask::default()));
            let (catalog, version) =
                (discovery.refresh().await.map_err(explain)?, reader.version().await.map_err(explain)?);
            if lookup {
                let started =
                    Lookups::start(reader.clone()).await.map_err(|error| format!("cannot answer lookup: {error}"))?;
                self.lookups.get_or_init(|| started);
            }
            let apis = self.apis.get_or_init(|| catalog.apis().clone()).iter().cloned().collect();
            Ok(Capabilities {
                version: Some(version),
                apis,
                lookup: self.lookups.get().map(|lookups| lookups.url.clone()),
            })
        })
    }

    fn looked_up(&self) -> Mask {
        self.lookups.get().map(Lookups::mask).unwrap_or_default()
    }

    fn is_abandoned(&self) -> bool {
        self.reach.abandoned.is_cancelled()
    }
}
