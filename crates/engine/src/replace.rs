//! Deleting and creating an object whose immutable field has changed.

use mooring_api::{DeletionGuard, Reason};
use mooring_cluster::{ApiError, Query, Resource};
use mooring_core::drift::Purpose;
use mooring_core::manifest::Manifest;
use mooring_core::mask::Mask;
use mooring_core::object::Object;
use mooring_core::observed::Detail;
use mooring_core::order::Obstacle;
use mooring_core::ownership::tracked_by;
use mooring_core::prune::{Retention, explain, retention};
use mooring_core::replace::{advice, allocations};
use serde_json::Value;

use crate::diff::CONFLICT_ATTEMPTS;
use crate::{Agent, Change, DiffRequest, Problem, PruneCandidate, Written};

impl Agent {
    /// Dry-runs the creation of the object, as if it did not exist yet.
    pub async fn check_creation(&self, change: &Change, mask: &Mask) -> Result<(), Problem> {
        self.try_create(change.request(mask)).await
    }

    async fn try_create(&self, request: DiffRequest<'_>) -> Result<(), Problem> {
        let manifest = request.manifest;
        if let Some(cause) = manifest.unsendable() {
            return Err(Problem::new(manifest, Reason::Rejected, Obstacle::Other, &cause));
        }
        self.cluster
            .try_create(&*self.resource(manifest)?, &self.marked(manifest))
            .await
            .map_err(|error| request.problem(&error))
    }

    /// Decides whether an update that failed with `refusal` can be done by deleting and recreating the object. If so,
    /// returns the reason why that needs approval, if there is one.
    pub(crate) async fn consider_replacing(
        &self,
        request: DiffRequest<'_>,
        refusal: Problem,
    ) -> Result<Option<DeletionGuard>, Problem> {
        let manifest = request.manifest;
        if refusal.obstacle != Obstacle::Invalid || self.try_create(request).await.is_err() {
            return Err(self.name_port_holder(manifest, refusal).await);
        }
        // The manifest is valid for a new object, but not every refusal of an update is a reason to make one.
        let update = self.dry_run(&*self.resource(manifest)?, manifest).await;
        if !update.is_err_and(|error| error.needs_new_object()) {
            return Err(refusal);
        }
        if !manifest.directives().replace {
            return Err(refusal.advise(&advice(&manifest.id.kind)));
        }
        Ok(self.replaceable(request).await?.and_then(|(_, guard)| guard))
    }

    /// If a Service is refused while another in its namespace has its node port or cluster IP, says which that is.
    pub(crate) async fn name_port_holder(&self, manifest: &Manifest, refusal: Problem) -> Problem {
        let id = &manifest.id;
        let is_service = id.kind.parts() == ("", "Service") && refusal.obstacle == Obstacle::Invalid;
        let Some(resource) = self.resource(manifest).ok().filter(|_| is_service) else { return refusal };
        let desired = manifest.value();
        let wanted: Vec<_> = allocations(&desired).collect();
        if wanted.is_empty() {
            return refusal;
        }
        let mut holder = None;
        let each = |other: Value| {
            if other.name() != &*id.name && allocations(&other).any(|held| wanted.contains(&held)) {
                holder = Some(other.name().to_owned());
            }
        };
        let query = Query { namespace: id.namespace.to_string(), ..Query::default() };
        // Without the permission to list, the refusal goes without the name.
        let _ = self.cluster.list(&resource, &query, Detail::Whole, each).await;
        match holder {
            Some(name) => refusal.advise(&format!(
                "the Service {name} has that port or address. Choose another or, for a rename, remove {name} in one \
                 commit and add this in the next"
            )),
            None => refusal,
        }
    }

    /// Checks that the object may be replaced. Returns it with its deletion guard, or `None` if it is gone.
    async fn replaceable(&self, request: DiffRequest<'_>) -> Result<Option<(Value, Option<DeletionGuard>)>, Problem> {
        let manifest = request.manifest;
        let id = &request.manifest.id;
        let candidate = PruneCandidate { id: id.clone(), resource: self.resource(manifest)? };
        let Some(live) = self.cluster.get(&candidate.resource, id).await.map_err(|error| request.problem(&error))?
        else {
            return Ok(None);
        };
        let in_git = retention(&manifest.value());
        let (reason, cause) = if live.is_terminating() {
            (Reason::Progressing, "waits until the old object is gone")
        } else if !self.may_replace(request, &live) {
            (Reason::Rejected, "has to be replaced, but is not this source's; adopt it as it is first, or delete it")
        } else if [retention(&live), in_git].contains(&Some(Retention::Keep)) {
            (Reason::Rejected, "has to be replaced, but is marked to keep; remove that mark first")
        } else {
            let owners = self.owners(&[candidate], |_| true).await.map_err(|error| request.problem(&error))?;
            let Some(dependent) = owners.dependent_of(&live) else {
                let guard = self.guard(id, &live, &owners).or(in_git.map(|_| DeletionGuard::Confirm));
                return Ok(Some((live, guard)));
            };
            let cause = format!("has to be replaced, but it holds {dependent}");
            return Err(Problem::new(manifest, Reason::Rejected, Obstacle::Other, &cause));
        };
        Err(Problem::new(manifest, reason, Obstacle::Other, cause))
    }

    /// True for the source's own object. As drift, one that somebody has made in its place counts too, unless that has
    /// an owner.
    fn may_replace(&self, request: DiffRequest<'_>, live: &Value) -> bool {
        match self.shared.key.owner(&request.manifest.id, live) {
            Some(owner) => owner == self.source,
            None => {
                request.purpose == Purpose::Hold
                    && live.list("/metadata/ownerReferences").is_empty()
                    && tracked_by(live, &request.manifest.value()).is_none()
            }
        }
    }

    /// Corrects drift by deleting and recreating the object. Nobody is asked for approval, so one with a guard stays.
    pub async fn replace_drifted(&self, request: DiffRequest<'_>) -> Result<Written, Problem> {
        if let Some((_, Some(guard))) = self.replaceable(request).await? {
            let cause = format!("has to be replaced, but {}; delete it yourself if that is meant", explain(guard));
            return Err(Problem::new(request.manifest, Reason::Rejected, Obstacle::Other, &cause));
        }
        self.replace(request).await
    }

    /// Deletes and recreates an object, unless the deletion needs approval.
    pub(crate) async fn replace(&self, request: DiffRequest<'_>) -> Result<Written, Problem> {
        let resource = self.resource(request.manifest)?;
        for _ in 0..CONFLICT_ATTEMPTS {
            match self.replaceable(request).await? {
                None => return self.create(request).await,
                Some((_, Some(_))) => break,
                Some((live, None)) => {
                    // The dry run may have been long ago, before earlier waves and hooks.
                    self.try_create(request).await?;
                    self.remove(request, &resource, &live).await?;
                }
            }
        }
        Err(request.problem(&ApiError::contended()))
    }

    /// Deletes the object, unless it has changed since it was read as `live`.
    pub(crate) async fn remove(
        &self,
        request: DiffRequest<'_>,
        resource: &Resource,
        live: &Value,
    ) -> Result<(), Problem> {
        match self.cluster.delete(resource, &request.manifest.id, live.uid(), live.resource_version()).await {
            Err(error) if !error.is_conflict() && !error.is_not_found() => Err(request.problem(&error)),
            _ => Ok(()),
        }
    }
}
