//! What a render may reach beyond its own files: remote repositories and files, and what charts know of the cluster.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use mooring_cluster::{ApiError, Cluster, Discovery};
use mooring_core::manifest::Manifest;
use mooring_core::mask::Mask;
use mooring_git::{Cache, Commit, GitError, Remote, Wanted};
use mooring_render::{Aside, Capabilities, FileHash, Outside, Tree};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::commit_tree::CommitTree;
use crate::lookup::Lookups;
use crate::place::Place;
use crate::recall::Recall;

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
pub(crate) struct Reach<'a> {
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
    /// The render's place in its pool.
    pub place: Place,
    /// What need not be parsed again.
    pub recall: Recall,
}

/// The [`Outside`] of one render. It blocks, on a thread that may.
pub(crate) struct RenderEnv<'a> {
    reach: Reach<'a>,
    runtime: Handle,
    lookups: OnceCell<Lookups>,
    apis: OnceCell<Arc<BTreeSet<String>>>,
    opened: RefCell<Vec<Rc<CommitTree<'static>>>>,
}

impl<'a> RenderEnv<'a> {
    /// RenderEnv whose requests run on `runtime`.
    pub fn new(reach: Reach<'a>, runtime: Handle) -> Self {
        Self { reach, runtime, lookups: OnceCell::new(), apis: OnceCell::new(), opened: RefCell::default() }
    }

    /// The APIs that a chart was told of.
    pub(crate) fn apis(&self) -> Option<Arc<BTreeSet<String>>> {
        self.apis.get().cloned()
    }

    /// The first failure to read a remote repository that was opened.
    pub(crate) fn trouble(&self) -> Option<(Remote, GitError)> {
        self.opened.borrow().iter().find_map(|tree| tree.trouble.get().cloned())
    }

    /// Fetches the repository that `from` names as `url`.
    pub(crate) fn fetch(
        &self,
        from: Option<&Remote>,
        url: &str,
        reference: Option<&str>,
    ) -> Result<(Remote, Commit), GitError> {
        let Reach { git, allow_local, abandoned, place, .. } = &self.reach;
        let remote = from
            .map_or_else(|| Remote::new(url, Default::default(), *allow_local), |from| from.beside(url, *allow_local));
        let remote = remote.map_err(|error| GitError::InvalidUrl(error.to_string().replace("spec.url", "its URL")))?;
        let wanted = match reference {
            // A full id can mean only one thing, so the server need not be up.
            Some(id) if id.len() == 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                Wanted::Commit(id.to_owned())
            }
            Some(name) => Wanted::Any(name.to_owned()),
            None => Wanted::DefaultBranch,
        };
        let _away = place.leave();
        let fetched = self.runtime.block_on(abandoned.run_until_cancelled(git.fetch(
            &remote,
            &wanted,
            std::time::Instant::now(),
        )));
        let (commit, _) = fetched.ok_or_else(|| GitError::Unreachable("the render was abandoned".to_owned()))?;
        Ok((remote, commit?))
    }
}

impl Outside for RenderEnv<'_> {
    fn refusal(&self) -> Option<&str> {
        self.reach.refusal
    }

    fn repository(&self, url: &str, reference: Option<&str>) -> Result<Rc<dyn Tree>, String> {
        let opened = self
            .fetch(self.reach.own, url, reference)
            .and_then(|(remote, commit)| CommitTree::open(&remote, &commit, None));
        let tree = Rc::new(opened.map_err(|error| error.to_string())?);
        self.opened.borrow_mut().push(tree.clone());
        Ok(tree)
    }

    fn step_aside(&self) -> Box<dyn Aside + '_> {
        Box::new(self.reach.place.leave())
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

    fn known(&self, file: &str, content: FileHash) -> Option<&[Arc<Manifest>]> {
        self.reach.recall.get(file, content)
    }

    fn is_abandoned(&self) -> bool {
        self.reach.abandoned.is_cancelled()
    }
}
