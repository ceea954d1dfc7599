//! Runs one hook, and cleans up its object afterwards.

use jiff::Timestamp;
use mooring_api::{Reason, names};
use mooring_cluster::{ApiError, Resource, Run};
use mooring_core::health::is_meant_to_end;
use mooring_core::hooks::is_hook;
use mooring_core::id::ObjectId;
use mooring_core::manifest::Manifest;
use mooring_core::marks::Digest;
use mooring_core::mask::Mask;
use mooring_core::object::Object;
use mooring_core::order::Obstacle;
use mooring_core::ownership::{Claim, claim};
use mooring_core::prune::{Retention, retention};
use serde_json::{Value, json};

use crate::diff::CONFLICT_ATTEMPTS;
use crate::{Action, Agent, Change, Owners, Problem, PruneCandidate};

/// The state of a hook. Secret values are masked in the messages.
#[derive(Clone, Debug, PartialEq)]
pub enum HookState {
    /// The object from an earlier run is still being deleted.
    Obstructed,
    /// It has not finished. Contains what it is waiting for.
    Running(String),
    /// It has completed. A kind that does not run to completion succeeds as soon as it exists.
    Succeeded,
    /// It has failed, for this reason.
    Failed(String),
}

impl Agent {
    /// Creates the hook's object if necessary, and returns its state without waiting. `started` is true if status
    /// records that the object was already created.
    pub async fn run_hook(&self, change: &Change, started: bool, mask: &Mask) -> Result<HookState, Problem> {
        let request = change.request(mask);
        let manifest = &*change.manifest;
        let resource = self.resource(manifest)?;
        let id = &manifest.id;
        for _ in 0..CONFLICT_ATTEMPTS {
            let live = match self.cluster.get(&resource, id).await.map_err(|error| request.problem(&error))? {
                None if started => return Ok(HookState::Failed("was deleted before it had ended".to_owned())),
                None => {
                    self.create(request).await?;
                    continue;
                }
                Some(live) => live,
            };
            let is_this_run = live.annotation(names::DIGEST).and_then(Digest::parse) == Some(manifest.digest);
            if is_this_run && self.shared.key.owner(id, &live).as_ref() == Some(&self.source) {
                return Ok(self.hook_state(manifest, &resource, &live, mask).await);
            }
            if live.is_terminating() {
                return Ok(HookState::Obstructed);
            }
            let holder = self.holder(id, &live).await.map_err(|error| request.problem(&error))?;
            let claim = claim(holder, &live, &manifest.value(), self.settings.adopt);
            if let Some(problem) = Problem::of_claim(manifest, &claim) {
                return Err(problem);
            }
            if self.is_kept_between_runs(manifest, id, &live) {
                self.carry_out(change, Action::Update(None), mask).await?;
            } else if let Some(why) = self.why_hook_stays(change, id, &live).await.map_err(|it| request.problem(&it))? {
                let cause =
                    format!("is a hook, and the object of its last run {why}; change that, or delete the object");
                return Err(Problem::new(manifest, Reason::Rejected, Obstacle::Other, &cause));
            } else if claim == Claim::Mine || is_hook(&live) || self.settings.adopt {
                self.remove(request, &resource, &live).await?;
            } else {
                let cause = "is a hook, and would delete another object of this name; rename one, or set spec.adopt";
                return Err(Problem::new(manifest, Reason::Rejected, Obstacle::Other, cause));
            }
        }
        Err(request.problem(&ApiError::contended()))
    }

    /// True if the object is updated in place instead of being recreated for each run: it contains data or generated
    /// values, is annotated to be kept, or is one of the source's objects as well.
    fn is_kept_between_runs(&self, hook: &Manifest, id: &ObjectId, live: &Value) -> bool {
        let renders = self.destination.peers.of(&self.source).map(|own| own.all).unwrap_or_default();
        let must_be_kept = !hook.generated.is_empty()
            || renders
                .iter()
                .any(|render| render.manifests.contains_key(id) && render.hooks.iter().any(|it| it.id == *id))
            || retention(live).is_some()
            || self.guard(id, live, &Owners::default()).is_some();
        must_be_kept && !is_meant_to_end(&id.kind, live)
    }

    /// Why the object of an earlier run must not be deleted, unless Git asks for both a mark and a new run.
    async fn why_hook_stays(&self, change: &Change, id: &ObjectId, live: &Value) -> Result<Option<String>, ApiError> {
        if retention(&change.manifest.value()).is_some() {
            return Ok(None);
        }
        if retention(live) == Some(Retention::Keep) {
            return Ok(Some("is marked to keep".to_owned()));
        }
        let Ok(resource) = self.resource(&change.manifest) else { return Ok(None) };
        // Hooks may own each other.
        let renders = self.destination.peers.of(&self.source).map(|own| own.all).unwrap_or_default();
        let is_staying = |id: &ObjectId| renders.iter().any(|render| render.manifests.contains_key(id));
        let owners = self.owners(&[PruneCandidate { id: id.clone(), resource }], is_staying).await?;
        Ok(owners.dependent_of(live).map(|dependent| format!("holds {dependent}")))
    }

    async fn hook_state(&self, hook: &Manifest, resource: &Resource, live: &Value, mask: &Mask) -> HookState {
        let observed = self.observe(resource, live).await;
        let kind = &hook.id.kind;
        // Only kinds that finish by themselves are waited for. A PersistentVolumeClaim, for example, may stay unbound
        // until a later hook mounts it.
        let is_awaited = is_meant_to_end(kind, live) || kind.is_crd() || self.settings.health_checks.covers(kind);
        if !is_awaited {
            return HookState::Succeeded;
        }
        let mut problems = [observed.unfinished, observed.ailment].into_iter().flatten();
        let failure = problems.clone().find(|ailment| ailment.fails_at == Some(Timestamp::MIN));
        let Some(ailment) = failure.clone().or_else(|| problems.next()) else { return HookState::Succeeded };
        let cause =
            self.describe_failing_pod(&hook.id, live).await.map(|cause| format!(" ({cause})")).unwrap_or_default();
        let message = mask.show(&format!("{}{cause}", ailment.message), 600);
        if failure.is_some() { HookState::Failed(message) } else { HookState::Running(message) }
    }

    /// Deletes a hook's object or, with `ttl`, sets its `ttlSecondsAfterFinished`. An object of the same name that is
    /// not this source's hook is left alone.
    pub async fn tidy_hook(
        &self,
        change: &Change,
        id: &ObjectId,
        ttl: Option<i64>,
        mask: &Mask,
    ) -> Result<(), Problem> {
        let request = change.request(mask);
        let resource = self.resource(&change.manifest)?;
        for _ in 0..CONFLICT_ATTEMPTS {
            let live = self.cluster.get(&resource, id).await.map_err(|error| request.problem(&error))?;
            let is_mine =
                |live: &Value| is_hook(live) && self.shared.key.owner(id, live).as_ref() == Some(&self.source);
            let Some(live) = live.filter(|live| is_mine(live) && !live.is_terminating()) else { return Ok(()) };
            let result = match ttl {
                // A mark in Git does not outweigh the time to live that stands beside it.
                _ if retention(&live).is_some() && (ttl.is_none() || retention(&change.manifest.value()).is_none()) => {
                    Ok(())
                }
                Some(ttl) => {
                    let patch = json!([{"op": "add", "path": "/spec/ttlSecondsAfterFinished", "value": ttl}]);
                    self.cluster.patch(&resource, id, &patch, Run::Real).await.map(drop)
                }
                None if self.is_kept_between_runs(&change.manifest, id, &live) => Ok(()),
                None => match self.why_hook_stays(change, id, &live).await {
                    Ok(None) => self.cluster.delete(&resource, id, live.uid(), live.resource_version()).await,
                    result => result.map(drop),
                },
            };
            match result {
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                result => return result.map_err(|error| request.problem(&error)),
            }
        }
        Err(request.problem(&ApiError::contended()))
    }
}
