//! Where commits are fetched and rendered: pools that no one source or namespace can fill.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use mooring_api::{Reason, Renderer};
use mooring_core::conditions::Finding;
use mooring_core::mask::Mask;
use mooring_git::{Cache, Commit, GitError, Remote};
use mooring_render::{Job, RenderError, Rendered, Workshop};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use crate::commit_tree::CommitTree;
use crate::surroundings::{Facts, Reach, Surroundings};
use crate::target::Apis;
use crate::{Agent, Inputs, TargetError, git_finding};

/// For plain manifests, and as many again for programs, so that neither waits for the other.
const AT_ONCE: usize = 4;
const AT_ONCE_FOR_A_TENANT: usize = 2;

const NO_REMOTE_INPUTS: &str =
    "remote inputs are for GitSources in the operator's namespace, unless the operator runs with --allow-remote-inputs";

/// What sources may name.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowances {
    /// Repositories on this machine's disk.
    pub file_urls: bool,
    /// Remote charts, bases and packages, also for sources outside the operator's namespace.
    pub remote_inputs: bool,
}

/// What all sources fetch and render with.
pub struct Workbench {
    /// The clones.
    pub git: Cache,
    /// What sources may name.
    pub allowances: Allowances,
    workshop: Workshop,
    plain: Arc<Semaphore>,
    programs: Arc<Semaphore>,
    tenants: parking_lot::Mutex<HashMap<Arc<str>, Weak<Semaphore>>>,
}

impl Workbench {
    /// Brings the parts together.
    pub fn new(git: Cache, workshop: Workshop, allowances: Allowances) -> Self {
        let [plain, programs] = [(); 2].map(|()| Arc::new(Semaphore::new(AT_ONCE)));
        Self { git, allowances, workshop, plain, programs, tenants: Default::default() }
    }

    fn share_of(&self, namespace: &Arc<str>) -> Arc<Semaphore> {
        let mut tenants = self.tenants.lock();
        tenants.retain(|_, share| share.strong_count() > 0);
        tenants.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let share = Arc::new(Semaphore::new(AT_ONCE_FOR_A_TENANT));
            tenants.insert(namespace.clone(), Arc::downgrade(&share));
            share
        })
    }

    /// Runs blocking work that starts no program.
    pub(crate) async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, TargetError> {
        blocking(vec![self.plain.clone().acquire_owned().await.ok()], work).await
    }
}

/// The places are held by the work, which runs on for a moment if its caller loses interest.
async fn blocking<T: Send + 'static>(
    places: Vec<Option<OwnedSemaphorePermit>>,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, TargetError> {
    let failed =
        |_| TargetError::Passing(Finding::new(Reason::RenderFailed, "the renderer stopped; see the operator's log"));
    tokio::task::spawn_blocking(move || (work(), places).0).await.map_err(failed)
}

fn damaged(error: GitError) -> TargetError {
    TargetError::Damaged(git_finding(&error, &Mask::default()))
}

fn failed(error: RenderError, tree: &CommitTree) -> TargetError {
    if tree.is_damaged() {
        TargetError::Damaged(Finding::new(Reason::CacheFailed, error.to_string()))
    } else {
        error.into()
    }
}

impl Agent {
    /// Renders a commit of `remote`. Also returns the APIs that a chart was told of.
    pub(crate) async fn render(
        &self,
        remote: &Remote,
        commit: &Commit,
        inputs: &Inputs,
    ) -> Result<(Rendered, Apis), TargetError> {
        let (bench, is_tenant) = (&self.shared.workbench, *self.source.namespace != self.shared.namespace);
        let mut places = Vec::new();
        if is_tenant {
            places.push(bench.share_of(&self.source.namespace).acquire_owned().await.ok());
        }
        let (own, options) = (commit.clone(), inputs.render.clone());
        let renderer = bench.compute(move || {
            let tree = CommitTree::open(&own).map_err(damaged)?;
            mooring_render::choose(&tree, &options).map_err(|error| failed(error.into(), &tree))
        });
        let pool = if renderer.await?? == Renderer::Plain { &bench.plain } else { &bench.programs };
        places.push(pool.clone().acquire_owned().await.ok());

        let abandoned = CancellationToken::new();
        let _interest = abandoned.clone().drop_guard();
        let (shared, reader, runtime) = (self.shared.clone(), self.cluster.clone(), tokio::runtime::Handle::current());
        let (remote, commit, Inputs { render: options, supplies, .. }) =
            (remote.clone(), commit.clone(), inputs.clone());
        let work = move || {
            let Workbench { git, allowances, workshop, .. } = &shared.workbench;
            let reach = Reach {
                git,
                own: Some(&remote),
                refusal: (is_tenant && !allowances.remote_inputs).then_some(NO_REMOTE_INPUTS),
                allow_local: allowances.file_urls,
                facts: Facts::Live { discovery: &shared.discovery, reader, lookup: options.helm.lookup },
                abandoned,
            };
            let (tree, outside) = (CommitTree::open(&commit).map_err(damaged)?, Surroundings::new(reach, runtime));
            let job = Job { tree: &tree, options: &options, supplies: &supplies, workshop, outside: &outside };
            match mooring_render::render(job) {
                // A file that cannot be read may have been taken for one that is not there.
                _ if outside.discard_damaged() => Err(TargetError::Passing(Finding::new(
                    Reason::CacheFailed,
                    "the clone of a remote input was damaged",
                ))),
                Ok(_) if tree.is_damaged() => Err(damaged(GitError::Cache("an object is missing".to_owned()))),
                Ok(rendered) => Ok((rendered, outside.apis())),
                Err(error) => Err(failed(error, &tree)),
            }
        };
        blocking(places, work).await?
    }
}
