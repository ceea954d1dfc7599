//! Runs fetches and renders with limited concurrency, so that no single source or namespace can starve the others.

use std::fmt;
use std::sync::Arc;

use mooring_api::{Reason, Renderer};
use mooring_core::conditions::Finding;
use mooring_git::{Cache, Commit, GitError, Remote};
use mooring_render::{Job, RenderError, Rendered, Tree, Workshop};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::commit_tree::{CommitTree, ReadSet};
use crate::parse_cache::{ManifestsByFile, ParseCache};
use crate::permit::Permit;
use crate::render_env::{Facts, RenderEnv, RenderScope};
use crate::target::{Apis, render_reason};
use crate::tenant_limits::TenantLimits;
use crate::{Agent, Inputs, TargetError, git_finding};

/// The size of each of two pools: one for plain manifests, and one for renders that start a program such as Helm. With
/// separate pools, neither kind waits for the other.
const CONCURRENT_RENDERS: usize = 4;
const RENDERS_PER_TENANT: usize = 2;
const FETCHES_PER_TENANT: usize = 8;

const NO_REMOTE_INPUTS: &str =
    "remote inputs are for GitSources in the operator's namespace, unless the operator runs with --allow-remote-inputs";

/// The optional kinds of input that sources are allowed to use.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowances {
    /// Repositories on this machine's disk.
    pub file_urls: bool,
    /// Remote charts, bases and packages, also for sources outside the operator's namespace.
    pub remote_inputs: bool,
}

/// The Git cache and the concurrency limits that all sources fetch and render with.
pub struct RenderPool {
    /// The cache of Git clones.
    pub git: Cache,
    /// The optional kinds of input that sources are allowed to use.
    pub allowances: Allowances,
    workshop: Workshop,
    plain: Arc<Semaphore>,
    programs: Arc<Semaphore>,
    tenant_renders: TenantLimits,
    tenant_fetches: TenantLimits,
}

impl RenderPool {
    /// Creates the pools.
    pub fn new(git: Cache, workshop: Workshop, allowances: Allowances) -> Self {
        let [plain, programs] = [(); 2].map(|()| Arc::new(Semaphore::new(CONCURRENT_RENDERS)));
        Self {
            git,
            allowances,
            workshop,
            plain,
            programs,
            tenant_renders: TenantLimits::new(RENDERS_PER_TENANT),
            tenant_fetches: TenantLimits::new(FETCHES_PER_TENANT),
        }
    }

    /// Runs blocking work that starts no program, with a permit from the pool for plain manifests.
    pub(crate) async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, TargetError> {
        let permit = Permit::acquire(&self.plain).await;
        blocking(move || {
            let _permit = permit;
            work()
        })
        .await
    }

    /// Classifies a failure to read a commit. A corrupt clone is deleted, so that it is fetched again.
    pub(crate) async fn failed(&self, remote: &Remote, error: &GitError) -> TargetError {
        if matches!(error, GitError::Cache(_)) {
            self.git.discard(remote).await;
        }
        TargetError::of_git(error)
    }
}

/// Runs `work` on a blocking thread. It keeps running for a moment if the caller is cancelled, so the closure must own
/// its permits.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, TargetError> {
    let failed =
        |_| TargetError::Passing(Finding::new(Reason::RenderFailed, "the renderer stopped; see the operator's log"));
    tokio::task::spawn_blocking(work).await.map_err(failed)
}

/// The output of a render, and the API versions and files that it depended on.
pub(crate) struct Render {
    pub(crate) rendered: Rendered,
    pub(crate) apis: Apis,
    pub(crate) read_set: ReadSet,
}

impl Agent {
    /// Fetches the commit that the source's ref points to, and returns the time of the request. See [`Cache::fetch`].
    pub async fn fetch(
        &self,
        remote: &Remote,
        since: std::time::Instant,
    ) -> (Result<Commit, GitError>, std::time::Instant) {
        let pool = &self.shared.workbench;
        let _tenant_permit = self.tenant_permit(&pool.tenant_fetches).await;
        pool.git.fetch(remote, &self.settings.wanted, since).await
    }

    /// Renders a commit of `remote`.
    pub(crate) async fn render(
        &self,
        remote: &Remote,
        commit: &Commit,
        inputs: &Inputs,
        earlier: Arc<ManifestsByFile>,
    ) -> Result<Render, TargetError> {
        let pool = &self.shared.workbench;
        let is_tenant = self.is_tenant();
        let tenant_permit = self.tenant_permit(&pool.tenant_renders).await;
        let remote = remote.clone();
        let commit = commit.clone();
        let inputs = inputs.clone();
        // Errors are ignored here, since this only picks the pool. The render itself reports them.
        let own = (remote.clone(), commit.clone());
        let options = inputs.render.clone();
        let is_plain = pool.compute(move || {
            CommitTree::open(&own.0, &own.1, None)
                .is_ok_and(|tree| mooring_render::choose(&tree, &options) == Ok(Renderer::Plain))
        });
        let permit = Permit::acquire(if is_plain.await? { &pool.plain } else { &pool.programs }).await;
        let abandoned = CancellationToken::new();
        let _cancel_on_drop = abandoned.clone().drop_guard();
        let shared = self.shared.clone();
        let reader = self.cluster.clone();
        let runtime = tokio::runtime::Handle::current();
        let discovery = self.destination.discovery.clone();
        let work = move || {
            let _tenant_permit = tenant_permit;
            let RenderPool { git, allowances, workshop, .. } = &shared.workbench;
            let scope = RenderScope {
                git,
                own: Some(&remote),
                refusal: (is_tenant && !allowances.remote_inputs).then_some(NO_REMOTE_INPUTS),
                allow_local: allowances.file_urls,
                facts: Facts::Live { discovery: &discovery, reader, lookup: inputs.render.helm.lookup },
                abandoned,
                permit,
                parse_cache: ParseCache(earlier, discovery.catalog()),
            };
            render_commit((&remote, &commit), &inputs, workshop, &RenderEnv::new(scope, runtime))
        };
        tracing::debug!("rendering");
        match blocking(work).await? {
            Ok(result) => Ok(result?),
            Err(read_error) => Err(pool.failed(&read_error.0, &read_error.1).await),
        }
    }
}

/// The outer error is a failure to read a repository.
fn render_commit(
    (remote, commit): (&Remote, &Commit),
    inputs: &Inputs,
    workshop: &Workshop,
    outside: &RenderEnv,
) -> Result<Result<Render, RenderError>, Box<(Remote, GitError)>> {
    let Inputs { render: options, supplies, submodules, .. } = inputs;
    let fetch = |from: &Remote, url: &str, id: &str| outside.fetch(Some(from), url, Some(id));
    let tree = CommitTree::open(remote, commit, submodules.then_some(&fetch))
        .map_err(|error| Box::new((remote.clone(), error)))?;
    let result = mooring_render::render(Job { tree: &tree, options, supplies, workshop, outside });
    // The renderer may have treated an unreadable file as missing, so a read error overrides its result.
    if let Some(read_error) = tree.read_error.get().cloned().or_else(|| outside.read_error()) {
        return Err(Box::new(read_error));
    }
    Ok(result.map(|rendered| Render { rendered, apis: outside.apis(), read_set: tree.read_set.take() }))
}

/// The files to render for the CLI or the web UI.
#[derive(Clone, Copy)]
pub enum Files<'a> {
    /// Files outside a commit, such as a working tree.
    Tree(&'a dyn Tree),
    /// A commit.
    Commit(&'a Commit),
}

/// Why [`Files`] could not be rendered. The message has one cause on each line.
#[derive(Debug)]
#[non_exhaustive]
pub enum FilesError {
    /// The commit cannot be read.
    Unreadable(Finding),
    /// The renderer rejected the files.
    Render(RenderError),
}

impl FilesError {
    /// The reason that the operator would report in status.
    pub fn reason(&self) -> Reason {
        match self {
            Self::Unreadable(finding) => finding.reason,
            Self::Render(error) => render_reason(error),
        }
    }
}

impl fmt::Display for FilesError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreadable(finding) => f.write_str(&finding.message),
            Self::Render(error) => error.fmt(f),
        }
    }
}

impl RenderPool {
    /// Renders for the CLI or the web UI, without the concurrency limits. It blocks, and must be called on a thread of
    /// a Tokio runtime where blocking is allowed.
    pub fn render_files(
        &self,
        files: Files,
        remote: &Remote,
        inputs: &Inputs,
        facts: Facts,
    ) -> Result<Rendered, FilesError> {
        let scope = RenderScope {
            git: &self.git,
            own: Some(remote),
            refusal: None,
            allow_local: self.allowances.file_urls,
            facts,
            abandoned: CancellationToken::new(),
            permit: Permit::default(),
            parse_cache: ParseCache::default(),
        };
        let outside = &RenderEnv::new(scope, tokio::runtime::Handle::current());
        let workshop = &self.workshop;
        let rendered = match files {
            Files::Tree(tree) => mooring_render::render(Job {
                tree,
                options: &inputs.render,
                supplies: &inputs.supplies,
                workshop,
                outside,
            }),
            Files::Commit(commit) => render_commit((remote, commit), inputs, workshop, outside)
                .map_err(|read_error| FilesError::Unreadable(git_finding(&read_error.1)))?
                .map(|render| render.rendered),
        };
        rendered.map_err(FilesError::Render)
    }
}
