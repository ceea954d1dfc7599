//! Released names that have been replaced. They keep working.
#![allow(deprecated)]

use std::collections::HashSet;

use mooring_api::DeletionGuard;
use mooring_cluster::{ApiError, Cluster, Resource};
use mooring_core::directives::Directives;
use mooring_core::id::ObjectId;
use mooring_core::prune::{Candidate, Trigger};
use mooring_git::Remote;
use mooring_render::Rendered;
use serde_json::Value;

use crate::{
    Agent, DiffRequest, Facts, Files, Inputs, Inspection, Origin, Owners, Precondition, Problem, PruneCandidate,
    PruneScope, RenderPool, Target, Verdict, strip_defaults,
};

/// The earlier name of [`RenderPool`].
#[deprecated = "use `RenderPool`"]
pub type Workbench = RenderPool;

/// The earlier name of [`DiffRequest`].
#[deprecated = "use `DiffRequest`"]
pub type Question<'a> = DiffRequest<'a>;

/// The earlier name of [`PruneCandidate`].
#[deprecated = "use `PruneCandidate`"]
pub type Leftover = PruneCandidate;

/// The earlier name of [`strip_defaults`].
#[deprecated = "use `strip_defaults`"]
pub async fn lean(cluster: &Cluster, resource: &Resource, id: &ObjectId, live: &Value) -> Result<Value, ApiError> {
    strip_defaults(cluster, resource, id, live).await
}

/// The decision about one undeclared object, before the guards that depend on the total number of deletions.
#[deprecated = "use `Inspection`, and `mooring_core::prune::decide`"]
#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    /// It is gone, or the source does not own it.
    Settled,
    /// It is already being deleted. Contains its ordering annotations.
    Going(Directives),
    /// It is kept, for this reason.
    Kept(String),
    /// It may be deleted.
    Doomed {
        /// The reason why the deletion needs approval, if there is one.
        guard: Option<DeletionGuard>,
        /// The UID that was checked.
        uid: String,
        /// The resource version that was checked.
        version: String,
        /// Its ordering annotations.
        directives: Directives,
    },
}

impl Fate {
    /// The object's ordering annotations.
    pub fn directives(&self) -> &Directives {
        match self {
            Self::Going(directives) | Self::Doomed { directives, .. } => directives,
            Self::Settled | Self::Kept(_) => Directives::none(),
        }
    }
}

fn scope<'a>(target: Option<&'a Target>, owners: &'a Owners) -> PruneScope<'a> {
    PruneScope { trigger: target.map_or(Trigger::SourceDeleted, |_| Trigger::Commit), target, owners }
}

impl Agent {
    /// The earlier name of [`Self::diff`].
    #[deprecated = "use `diff`"]
    pub async fn judge(&self, request: DiffRequest<'_>) -> Result<Verdict, Problem> {
        self.diff(request).await
    }

    /// Reads an undeclared object. `target` is what the source declares now, or `None` if it is being deleted.
    #[deprecated = "use `inspect`"]
    pub async fn fate(
        &self,
        object: &PruneCandidate,
        target: Option<&Target>,
        claim_owners: &HashSet<String>,
    ) -> Result<Fate, ApiError> {
        let owners = Owners::of_claims_only(claim_owners.clone());
        let scope = scope(target, &owners);
        Ok(match self.inspect(object, scope).await? {
            Inspection::NotOwned => Fate::Settled,
            Inspection::Terminating(directives, _) => Fate::Going(directives),
            Inspection::Owned(candidate, Precondition { uid, version }) => {
                match candidate.reason_to_keep(scope.trigger) {
                    Some(why) => Fate::Kept(why.to_string()),
                    None => Fate::Doomed { guard: candidate.guard, uid, version, directives: candidate.directives },
                }
            }
        })
    }

    /// Deletes an object whose fate is [`Fate::Doomed`]. Returns true if it was deleted.
    #[deprecated = "use `prune`"]
    pub async fn delete(
        &self,
        object: &PruneCandidate,
        fate: Fate,
        target: Option<&Target>,
        claim_owners: &HashSet<String>,
    ) -> Result<bool, ApiError> {
        let Fate::Doomed { guard, uid, version, .. } = fate else { return Ok(false) };
        let checked = Candidate::of(object.id.clone(), &Value::Null, guard);
        let owners = Owners::of_claims_only(claim_owners.clone());
        self.prune(object, (&checked, &Precondition { uid, version }), scope(target, &owners)).await
    }
}

impl RenderPool {
    /// Like [`Self::render_files`], with the error as text.
    #[deprecated = "use `render_files`, whose error has a reason"]
    pub fn render_here(
        &self,
        files: Files,
        remote: &Remote,
        inputs: &Inputs,
        facts: Facts,
    ) -> Result<Rendered, String> {
        self.render_files(files, remote, inputs, facts).map_err(|error| error.to_string())
    }
}

impl Target {
    /// True if one of `paths` differs from what it was at the commit `since`, or may.
    #[deprecated = "use `Origin::paths_differ`"]
    pub async fn touches(&self, agent: &Agent, since: &str, paths: Vec<String>) -> bool {
        let Some(remote) = self.remote() else { return true };
        Origin::from(remote.clone()).paths_differ(agent, [since, self.revision.as_str()], paths).await
    }
}
