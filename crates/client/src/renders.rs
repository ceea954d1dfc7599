//! Rendering a source as the operator would, with what the caller may read of its inputs.

use mooring_api::{GitSource, Reason};
use mooring_core::text;
use mooring_engine::{Facts, Files, Reference, Referenced, Target};

use crate::error::{Error, Result};
use crate::recipe::Recipe;
use crate::{Session, WorkingTree, id_of};

impl Session {
    pub(crate) async fn recipe(&self, source: &GitSource) -> Result<Recipe> {
        let (agent, catalog, mut objects) = (self.agent(source)?, self.catalog().await?, Referenced::new());
        for reference in Reference::all(&source.spec, &id_of(source).namespace, &catalog).0 {
            match agent.read(&reference).await {
                Err(error) if error.reason() == Reason::Forbidden => {}
                object => drop(objects.insert(reference.id, object?)),
            }
        }
        Recipe::new(source, &objects, &catalog, &self.extras)
    }

    pub(crate) fn render(&self, source: &GitSource, recipe: &Recipe, files: Files) -> Result<Target> {
        if recipe.lacks_values && self.extras.supplies.values.is_empty() {
            let unread = text::list(recipe.unread.iter(), ", ", 300);
            return Err(Error(format!(
                "the chart's values are in {unread}, which you may not read; give them with --set"
            )));
        }
        self.tell(format!("Rendering {}", id_of(source).name));
        let (shared, lookup) = (&self.shared, source.spec.helm.as_ref().is_some_and(|helm| helm.lookup));
        let facts = Facts::Live { discovery: &shared.discovery, reader: shared.cluster.clone(), lookup };
        recipe.target(&shared.workbench, files, facts, |kind| shared.discovery.catalog().is_namespaced(kind))
    }

    /// Renders a commit, which is fetched unless `tree` has it.
    pub(crate) async fn render_commit(
        &self,
        source: &GitSource,
        recipe: &Recipe,
        id: &str,
        tree: Option<&WorkingTree>,
    ) -> Result<Target> {
        let commit = match tree.and_then(|tree| tree.commit(id)) {
            Some(commit) => commit,
            None => {
                self.tell(format!("Fetching {id:.7}"));
                let fetched = self.shared.workbench.git.fetch_commit(&recipe.remote, id).await;
                fetched.map_err(|error| {
                    format!("cannot fetch {id:.7}: {error}; run this in a clone that has the commit")
                })?
            }
        };
        self.render(source, recipe, Files::Commit(&commit))
    }

    /// What the cluster is held to: the synced revision, and the one that is being applied.
    pub(crate) async fn held(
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
