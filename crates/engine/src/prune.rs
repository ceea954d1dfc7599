//! Reading the objects that a source may own and no longer declares, and deleting them. What happens to each is
//! decided in between, by [`mooring_core::prune::decide`].

use std::sync::Arc;

use jiff::Timestamp;
use mooring_cluster::{ApiError, Resource};
use mooring_core::directives::Directives;
use mooring_core::id::ObjectId;
use mooring_core::object::Object;
use mooring_core::prune::{Candidate, Trigger};

use crate::diff::CONFLICT_ATTEMPTS;
use crate::{Agent, Owners, Target};

/// An object that is no longer declared, and has not been read yet.
#[derive(Clone)]
pub struct PruneCandidate {
    /// The object.
    pub id: ObjectId,
    /// Its API resource.
    pub resource: Arc<Resource>,
}

/// The UID and resource version that were read. The deletion fails if the object has changed since.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Precondition {
    /// The object's UID.
    pub uid: String,
    pub(crate) version: String,
}

/// The result of reading a [`PruneCandidate`].
pub enum Inspection {
    /// It is gone, or the source does not own it.
    NotOwned,
    /// It is already being deleted. Contains its ordering annotations, and since when.
    Terminating(Directives, Option<Timestamp>),
    /// It exists, and the source owns it.
    Owned(Box<Candidate>, Precondition),
}

/// The inputs that are the same for all objects of one pruning pass.
#[derive(Clone, Copy)]
pub struct PruneScope<'a> {
    /// Why they are pruned.
    pub trigger: Trigger,
    /// What the source declares now; `None` if it is being deleted.
    pub target: Option<&'a Target>,
    /// The result of [`Agent::owners`].
    pub owners: &'a Owners,
}

impl Agent {
    /// Reads an object under the source's identity, and finds out what depends on it.
    pub async fn inspect(&self, object: &PruneCandidate, scope: PruneScope<'_>) -> Result<Inspection, ApiError> {
        let PruneCandidate { id, resource } = object;
        let live = self.cluster.get(resource, id).await?;
        let Some(live) = live.filter(|live| self.shared.key.owner(id, live).as_ref() == Some(&self.source)) else {
            return Ok(Inspection::NotOwned);
        };
        let mut candidate = Candidate::of(id.clone(), &live, self.guard(id, &live, scope.owners));
        if live.is_terminating() {
            return Ok(Inspection::Terminating(
                candidate.directives,
                live.text("/metadata/deletionTimestamp").parse().ok(),
            ));
        }
        candidate.wanted_by = self.destination.peers.wanted_by(&self.source, id);
        candidate.dependent = scope.owners.dependent_of(&live).cloned();
        candidate.outlives_source |= scope.owners.outlive_source(&live);
        // A source that is being deleted has no target, but its last renders still show the marks in Git.
        let last_renders = self.destination.peers.of(&self.source).filter(|_| scope.target.is_none());
        let last_renders = last_renders.map(|own| own.all).unwrap_or_default();
        for render in last_renders.iter().map(|render| &**render).chain(scope.target) {
            candidate.is_marked_to_keep |= render.skips(id);
            render.manifests.get(id).into_iter().for_each(|manifest| candidate.add_marks(&manifest.value()));
        }
        // This search takes many requests, so it is skipped for an object that is kept anyway.
        if let (Some(target), None) = (scope.target, candidate.reason_to_keep(scope.trigger)) {
            candidate.dependent = self.protected_dependent(id, &live, Some(target), |_| false).await?;
        }
        let precondition = Precondition { uid: live.uid().to_owned(), version: live.resource_version().to_owned() };
        Ok(Inspection::Owned(Box::new(candidate), precondition))
    }

    /// Reads `objects`, and returns those that applying `target` would consider for pruning. Nothing is written.
    pub async fn inspect_all(&self, objects: &[PruneCandidate], target: &Target) -> Result<Vec<Candidate>, ApiError> {
        let owners = &self.owners(objects, |id| target.declares(id)).await?;
        let scope = PruneScope { trigger: Trigger::Commit, target: Some(target), owners };
        let mut candidates = Vec::new();
        for inspection in self.in_bulk(objects.iter().map(|object| self.inspect(object, scope)).collect()).await {
            if let Inspection::Owned(candidate, _) = inspection? {
                candidates.push(*candidate);
            }
        }
        Ok(candidates)
    }

    /// Deletes an object that was inspected as `checked`. If it has changed since, it is inspected again, and deleted
    /// only if its UID and its deletion guard are the same. Returns true if it was deleted.
    pub async fn prune(
        &self,
        object: &PruneCandidate,
        (checked, precondition): (&Candidate, &Precondition),
        scope: PruneScope<'_>,
    ) -> Result<bool, ApiError> {
        let mut version = precondition.version.clone();
        // The approval of a replacement may have come days after its dry run.
        if let Some(manifest) = scope.target.and_then(|target| target.manifests.get(&object.id)) {
            let resource = self.resource(manifest).unwrap_or_else(|_| object.resource.clone());
            self.cluster.try_create(&resource, &self.marked(manifest)).await?;
        }
        for _ in 0..CONFLICT_ATTEMPTS {
            match self.cluster.delete(&object.resource, &object.id, &precondition.uid, &version).await {
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                result => return result.map(|()| true),
            }
            let Inspection::Owned(mut now, read) = self.inspect(object, scope).await? else { return Ok(false) };
            now.is_replaced = checked.is_replaced;
            if now.reason_to_keep(scope.trigger).is_some() {
                return Ok(false);
            }
            if now.guard != checked.guard || read.uid != precondition.uid {
                break;
            }
            version = read.version;
        }
        Err(ApiError::contended())
    }
}
