//! Rendering a source as the operator would, with what the caller may read of its inputs.

use mooring_api::{GitSource, Reason};
use mooring_core::text;
use mooring_engine::{Facts, Files, Reference, Referenced, Target, git_finding};
use mooring_git::Commit;

use crate::error::{Error, Result};
use crate::recipe::Recipe;
use crate::{Session, WorkingTree, id_of};

impl Session {
    /// Reads the Secrets and ConfigMaps that the source refers to, as far as the caller is allowed to.
    pub(crate) async fn recipe(&self, source: &GitSource) -> Result<Recipe> {
        let agent = self.agent(source)?;
        let catalog = self.catalog().await?;
        let mut objects = Referenced::new();
        for reference in Reference::all(&source.spec, &id_of(source).namespace, &catalog).0 {
            match agent.read(&reference).await {
                Err(error) if error.reason() == Reason::Forbidden => {}
                object => {
                    objects.insert(reference.id, object?);
                }
            }
        }
        Recipe::new(source, &objects, &catalog, &self.extras)
    }

    pub(crate) fn render(&self, source: &GitSource, recipe: &Recipe, files: Files) -> Result<Target> {
        if recipe.lacks_values && self.extras.supplies.values.is_empty() {
            let unread = text::list(recipe.unread.iter(), ", ", 300);
            let message = format!("the chart's values are in {unread}, which you may not read; give them with --set");
            return Err(Error::with_reason(Reason::Forbidden, message));
        }
        self.report_progress(format!("Rendering {}", id_of(source).name));
        let shared = &self.shared;
        let lookup = source.spec.helm.as_ref().is_some_and(|helm| helm.lookup);
        let facts = Facts::Live { discovery: &shared.discovery, reader: shared.cluster.clone(), lookup };
        recipe.target(&shared.workbench, files, facts, |kind| shared.discovery.catalog().is_namespaced(kind))
    }

    /// A commit of the source's repository. It is fetched unless the clone around `tree` has it.
    pub(crate) async fn commit(&self, recipe: &Recipe, id: &str, tree: Option<&WorkingTree>) -> Result<Commit> {
        if let Some(commit) = tree.and_then(|tree| tree.commit(id)) {
            return Ok(commit);
        }
        self.report_progress(format!("Fetching {id:.7}"));
        self.shared.workbench.git.fetch_commit(&recipe.remote, id).await.map_err(|error| {
            let message = format!("cannot fetch {id:.7}: {error}; run this in a clone that has the commit");
            Error::with_reason(git_finding(&error).reason, message)
        })
    }

    pub(crate) async fn render_commit(
        &self,
        source: &GitSource,
        recipe: &Recipe,
        id: &str,
        tree: Option<&WorkingTree>,
    ) -> Result<Target> {
        self.render(source, recipe, Files::Commit(&self.commit(recipe, id, tree).await?))
    }

    /// Renders the desired state: the synced revision and, during a rollout, the one that is being applied.
    pub(crate) async fn desired_state(
        &self,
        source: &GitSource,
        recipe: &Recipe,
        tree: Option<&WorkingTree>,
    ) -> Result<Vec<Target>> {
        let mut targets = Vec::new();
        for id in source.status.iter().flat_map(|status| status.synced_revision.iter().chain(&status.applying_revision))
        {
            targets.push(self.render_commit(source, recipe, id, tree).await?);
        }
        Ok(targets)
    }
}
