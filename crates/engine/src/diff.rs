//! Asking the API server how a live object differs from its manifest.

use std::sync::Arc;

use mooring_api::Reason;
use mooring_cluster::{ApiError, Lookup, Resource};
use mooring_core::directives::ApplyPolicy;
use mooring_core::drift::Purpose;
use mooring_core::fields::Difference;
use mooring_core::manifest::Manifest;
use mooring_core::mask::Mask;
use mooring_core::observed::ObservedObject;
use mooring_core::order::Obstacle;
use mooring_core::ownership::{Claim, claim};
use mooring_core::prune::retention;
use serde_json::Value;

use crate::dry_runs::{DryRuns, Outcome};
use crate::{Agent, Problem};

/// How many times an operation is tried when the object keeps changing between the read and the write.
pub(crate) const CONFLICT_ATTEMPTS: usize = 8;

/// One object to compare.
#[derive(Clone, Copy)]
pub struct DiffRequest<'a> {
    /// The desired state.
    pub manifest: &'a Manifest,
    /// Why it is compared. `Commit` is treated as `Adopt` if the source does not own the object yet.
    pub purpose: Purpose,
    /// When applying a commit, the manifest that was applied before.
    pub previous: Option<&'a Manifest>,
    /// True if an autoscaler controlled the replica count at the last comparison.
    pub autoscaled: bool,
    /// The secret values to hide in messages.
    pub mask: &'a Mask,
}

impl DiffRequest<'_> {
    pub(crate) fn problem(&self, error: &ApiError) -> Problem {
        Problem::api(self.manifest, error, self.mask)
    }
}

/// The result of a comparison.
pub enum Verdict {
    /// The object does not exist.
    Missing,
    /// The object exists.
    Found(Box<Assessment>),
}

/// How one resource version of a live object differs from its manifest, and how to correct it.
pub struct Assessment {
    /// The live object that was compared.
    pub live: Value,
    /// Its fingerprint and health, as a watch would report them.
    pub sighting: ObservedObject,
    /// The fields that differ. Empty if the object is in sync.
    pub differences: Vec<Difference>,
    /// True if an autoscaler controls its replica count.
    pub autoscaled: bool,
    /// Why some or all of the differences cannot be corrected.
    pub refusal: Option<Problem>,
    pub(crate) resource: Arc<Resource>,
    /// True if applying would adopt the object.
    pub adopting: bool,
    /// The object as the API server would store it after the write.
    pub outcome: Option<Value>,
    /// The writes that correct the object. `None` if no write would help.
    pub(crate) repair: Option<Repair>,
    /// True if only a new object could be as the manifest says.
    pub(crate) needs_new_object: bool,
}

pub(crate) enum Repair {
    /// A JSON patch.
    Patch(Value),
    Apply {
        /// Patches to send at other API versions, for fields that exist only in those versions.
        other_version_patches: Vec<(Arc<Resource>, Value)>,
        /// The `managedFields` to set first. They make Mooring the owner of the surplus fields, so the apply removes them.
        handover: Option<Value>,
        body: Value,
    },
}

impl Assessment {
    /// True if a write would correct at least some of the differences.
    pub fn is_repairable(&self) -> bool {
        self.repair.is_some()
    }

    /// True if nothing but deleting and creating the object corrects it, and `manifest` allows that. A Job would run
    /// again.
    pub fn is_replaceable(&self, manifest: &Manifest) -> bool {
        self.needs_new_object && !self.is_repairable() && manifest.directives().replace && !manifest.id.kind.is_job()
    }

    /// A label or annotation on the live object that would stop all writes if `manifest` had it too.
    pub fn never_by_hand(&self, manifest: &Manifest) -> Option<&'static str> {
        never_by_hand(&self.live, manifest)
    }
}

pub(crate) fn never_by_hand(live: &Value, manifest: &Manifest) -> Option<&'static str> {
    retention(live).and_then(|_| ApplyPolicy::never_by_hand(live, &manifest.value()))
}

impl Agent {
    /// Compares an object with its manifest. Nothing is written.
    pub async fn diff(&self, request: DiffRequest<'_>) -> Result<Verdict, Problem> {
        self.compare(request, true).await
    }

    /// The same, but without a dry run where the object plainly has not drifted.
    pub async fn audit(&self, request: DiffRequest<'_>) -> Result<Verdict, Problem> {
        self.compare(request, false).await
    }

    /// What `found` has beside or in place of its manifest's values without that being drift, and who wrote it.
    pub fn tolerated(&self, request: DiffRequest<'_>, found: &Assessment) -> Vec<Difference> {
        let dry_runs = DryRuns { agent: self, request, resource: &found.resource, live: &found.live };
        dry_runs.without_request(|comparison| comparison.tolerated(&found.differences))
    }

    /// Whether an autoscaler controls the replica count, if `live` is the source's and plainly has not drifted.
    pub(crate) fn without_dry_run(&self, request: DiffRequest<'_>, resource: &Resource, live: &Value) -> Option<bool> {
        let is_mine = self.shared.key.owner(&request.manifest.id, live).as_ref() == Some(&self.source);
        if is_mine { DryRuns { agent: self, request, resource, live }.settle() } else { None }
    }

    async fn assessment(
        &self,
        request: DiffRequest<'_>,
        resource: Arc<Resource>,
        live: Value,
        (Outcome { differences, refusal, repair, stored }, autoscaled): (Outcome, bool),
    ) -> Box<Assessment> {
        Box::new(Assessment {
            sighting: self.observe(&resource, &live).await,
            live,
            differences,
            autoscaled,
            needs_new_object: refusal.as_ref().is_some_and(ApiError::needs_new_object),
            refusal: refusal.map(|error| request.problem(&error)),
            resource,
            adopting: request.purpose == Purpose::Adopt,
            outcome: stored,
            repair,
        })
    }

    async fn compare(&self, request: DiffRequest<'_>, always_dry_run: bool) -> Result<Verdict, Problem> {
        let manifest = request.manifest;
        if let Some(cause) = manifest.unsendable() {
            return Err(Problem::new(manifest, Reason::Rejected, Obstacle::Other, &cause));
        }
        match self.diff_served(request, always_dry_run).await {
            // If the CRD has been deleted, the object is gone too.
            Err(problem) if problem.obstacle == Obstacle::NoKind => match self.destination.discovery.refresh().await {
                Ok(catalog) if matches!(catalog.lookup(&manifest.id.kind, None), Lookup::Absent) => {
                    Ok(Verdict::Missing)
                }
                _ => self.diff_served(request, always_dry_run).await,
            },
            // No watch reports that an APIService is available again, so discovery has to be refreshed.
            Err(problem) if problem.obstacle == Obstacle::BackendDown && self.resource(manifest).is_err() => {
                self.discover(vec![manifest]).await;
                self.diff_served(request, always_dry_run).await
            }
            verdict => verdict,
        }
    }

    async fn diff_served(&self, request: DiffRequest<'_>, always_dry_run: bool) -> Result<Verdict, Problem> {
        let manifest = request.manifest;
        let resource = self.resource(request.manifest)?;
        for _ in 0..CONFLICT_ATTEMPTS {
            let Some(live) = self.cluster.get(&resource, &manifest.id).await.map_err(|e| request.problem(&e))? else {
                return Ok(Verdict::Missing);
            };
            let mask = self.learn_secrets(manifest, &live, request.mask);
            let mut request = DiffRequest { mask: &mask, ..request };
            if request.purpose != Purpose::Observe {
                let holder = self.holder(&manifest.id, &live).await.map_err(|error| request.problem(&error))?;
                let claim = claim(holder, &live, &manifest.value(), self.settings.adopt);
                if let Some(problem) = Problem::of_claim(manifest, &claim) {
                    return Err(problem);
                }
                if (request.purpose, claim) == (Purpose::Commit, Claim::Adopt) {
                    request.purpose = Purpose::Adopt;
                }
            }
            let dry_runs = DryRuns { agent: self, request, resource: &resource, live: &live };
            let settled = if always_dry_run { None } else { self.without_dry_run(request, &resource, &live) };
            let assessed = match settled {
                Some(autoscaled) => Ok((Outcome::default(), autoscaled)),
                None if dry_runs.is_quick() => Box::pin(dry_runs.assess()).await,
                None => Box::pin(self.long_work(dry_runs.assess_if_affordable())).await?,
            };
            match assessed {
                Err(error) if error.is_conflict() => {}
                Err(error) => return Err(request.problem(&error)),
                Ok(outcome) => return Ok(Verdict::Found(self.assessment(request, resource, live, outcome).await)),
            }
        }
        Err(request.problem(&ApiError::contended()))
    }
}
