//! Asking the API server how a live object differs from its manifest.

use std::sync::Arc;

use mooring_api::Reason;
use mooring_cluster::{ApiError, Lookup, Query, Resource, Run};
use mooring_core::drift::{Autoscaler, Comparison, Purpose, Reach, Surplus, Terms, autoscaler_is_in_charge};
use mooring_core::fields::Difference;
use mooring_core::id::ObjectId;
use mooring_core::manifest::Manifest;
use mooring_core::mask::Mask;
use mooring_core::object::Object;
use mooring_core::observed::{Detail, ObservedObject};
use mooring_core::order::Obstacle;
use mooring_core::ownership::{Claim, claim};
use serde_json::{Value, json};

use crate::{Agent, Problem};

/// How many times an operation is tried when the object keeps changing between the read and the write.
pub(crate) const CONFLICT_ATTEMPTS: usize = 8;

/// The sizes up to which a comparison is made on the shared threads: the manifest's bytes, the live object's values,
/// and the steps of the ignore rules.
const QUICK_BYTES: usize = 128 << 10;
const QUICK_VALUES: usize = 5000;
const QUICK_STEPS: usize = 500_000;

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
}

pub(crate) struct Repair {
    /// Patches to send at other API versions, for fields that exist only in those versions.
    pub(crate) other_version_patches: Vec<(Arc<Resource>, Value)>,
    /// The `managedFields` to set first. They make Mooring the owner of the surplus fields, so the apply removes them.
    pub(crate) handover: Option<Value>,
    pub(crate) body: Value,
}

impl Assessment {
    /// True if a write would correct at least some of the differences.
    pub fn is_repairable(&self) -> bool {
        self.repair.is_some()
    }
}

fn count_values(value: &Value) -> usize {
    match value {
        Value::Object(map) => 1 + map.values().map(count_values).sum::<usize>(),
        Value::Array(items) => 1 + items.iter().map(count_values).sum::<usize>(),
        _ => 1,
    }
}

/// The JSON patch that turns `live` into `outcome`, and fails with 409 unless `live` is still the stored version.
fn patch_to(live: &Value, outcome: &Value) -> Value {
    let mut metadata = outcome["metadata"].clone();
    for kept in ["resourceVersion", "generation", "managedFields"] {
        metadata[kept] = live["metadata"][kept].clone();
    }
    let fields =
        |object: &'_ Value| object.as_object().into_iter().flatten().map(|(name, _)| name.clone()).collect::<Vec<_>>();
    let names: std::collections::BTreeSet<_> = [fields(live), fields(outcome)].concat().into_iter().collect();
    let changed =
        names.iter().filter(|name| !matches!(name.as_str(), "metadata" | "status") && live[name] != outcome[name]);
    let operation = |name: &String| {
        let path = format!("/{}", name.replace('~', "~0").replace('/', "~1"));
        outcome
            .get(name)
            .map_or(json!({"op": "remove", "path": path}), |value| json!({"op": "add", "path": path, "value": value}))
    };
    changed.map(operation).chain([json!({"op": "replace", "path": "/metadata", "value": metadata})]).collect()
}

impl Agent {
    /// Compares an object with its manifest. Nothing is written.
    pub async fn diff(&self, request: DiffRequest<'_>) -> Result<Verdict, Problem> {
        let manifest = request.manifest;
        if let Some(cause) = manifest.unsendable() {
            return Err(Problem::new(manifest, Reason::Rejected, Obstacle::Other, &cause));
        }
        match self.diff_served(request).await {
            // If the CRD has been deleted, the object is gone too.
            Err(problem) if problem.obstacle == Obstacle::NoKind => match self.destination.discovery.refresh().await {
                Ok(catalog) if matches!(catalog.lookup(&manifest.id.kind, None), Lookup::Absent) => {
                    Ok(Verdict::Missing)
                }
                _ => self.diff_served(request).await,
            },
            // No watch reports that an APIService is available again, so discovery has to be refreshed.
            Err(problem) if problem.obstacle == Obstacle::BackendDown && self.resource(manifest).is_err() => {
                self.discover(vec![manifest]).await;
                self.diff_served(request).await
            }
            verdict => verdict,
        }
    }

    async fn diff_served(&self, request: DiffRequest<'_>) -> Result<Verdict, Problem> {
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
            let assessed = match dry_runs.is_quick() {
                true => Box::pin(dry_runs.assess()).await,
                false => Box::pin(self.long_work(dry_runs.assess_if_affordable())).await?,
            };
            match assessed {
                Err(error) if error.is_conflict() => {}
                Err(error) => return Err(request.problem(&error)),
                Ok((Outcome { differences, refusal, repair, stored: outcome }, autoscaled)) => {
                    let refusal = refusal.map(|e| request.problem(&e));
                    let adopting = request.purpose == Purpose::Adopt;
                    let sighting = self.observe(&resource, &live).await;
                    let assessment = Assessment {
                        live,
                        sighting,
                        differences,
                        autoscaled,
                        refusal,
                        resource,
                        adopting,
                        outcome,
                        repair,
                    };
                    return Ok(Verdict::Found(Box::new(assessment)));
                }
            }
        }
        Err(request.problem(&ApiError::contended()))
    }
}

struct Outcome {
    stored: Option<Value>,
    differences: Vec<Difference>,
    refusal: Option<ApiError>,
    repair: Option<Repair>,
}

/// The dry runs for one resource version of an object. Each fails with 409 if the object has changed since.
struct DryRuns<'a> {
    agent: &'a Agent,
    request: DiffRequest<'a>,
    resource: &'a Resource,
    live: &'a Value,
}

impl DryRuns<'_> {
    fn id(&self) -> &ObjectId {
        &self.request.manifest.id
    }

    /// True if the comparison computes for no more than a few milliseconds.
    fn is_quick(&self) -> bool {
        let manifest = self.request.manifest;
        let ignore = &self.agent.settings.ignore;
        manifest.size() <= QUICK_BYTES
            && count_values(self.live) <= QUICK_VALUES
            && ignore.take_at_most(QUICK_STEPS, self.id(), self.live)
            && (ignore.is_empty() || ignore.take_at_most(QUICK_STEPS, self.id(), &manifest.value()))
    }

    async fn assess_if_affordable(&self) -> Result<Result<(Outcome, bool), ApiError>, Problem> {
        let manifest = self.request.manifest;
        for object in [self.live, &manifest.value()] {
            let cost = self.agent.settings.ignore.check_cost(self.id(), object);
            // Not `Invalid`, since a new object would not help.
            cost.map_err(|cause| Problem::new(manifest, Reason::Rejected, Obstacle::Other, &cause))?;
        }
        Ok(self.assess().await)
    }

    /// Runs the comparison. Also returns whether an autoscaler controls the replica count.
    async fn assess(&self) -> Result<(Outcome, bool), ApiError> {
        let DiffRequest { manifest, purpose, previous, autoscaled, .. } = self.request;
        let desired = if purpose == Purpose::Observe {
            manifest.value()
        } else {
            let mut marked = self.agent.marked(manifest);
            self.agent.shared.key.mark_move(&mut marked, &self.agent.source, self.id(), self.live);
            marked
        };
        let previous = previous.map(Manifest::value);
        let mut terms = Terms {
            id: self.id(),
            purpose,
            previous: previous.as_ref(),
            generated: &manifest.generated,
            people: &self.agent.shared.people,
            ignore: &self.agent.settings.ignore,
            scalable: self.resource.scalable,
            autoscaler: if autoscaled { Autoscaler::Remembered } else { Autoscaler::Unknown },
        };
        let declares_replicas = !desired["spec"]["replicas"].is_null();
        let mut comparison = Comparison::new(desired.clone(), self.live, terms);
        let mut outcome = self.compare(&comparison).await?;
        if comparison.would_rescale(&outcome.differences) && self.has_autoscaler(declares_replicas).await? {
            terms.autoscaler = Autoscaler::Confirmed;
            comparison = Comparison::new(desired, self.live, terms);
            outcome = self.compare(&comparison).await?;
        }
        Ok((outcome, comparison.is_autoscaled()))
    }

    async fn has_autoscaler(&self, declares_replicas: bool) -> Result<bool, ApiError> {
        let autoscalers = Resource::well_known("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers");
        let query = Query { namespace: self.id().namespace.to_string(), ..Query::default() };
        let mut found = false;
        let each = |hpa| found |= autoscaler_is_in_charge(&hpa, self.id(), self.live, declares_replicas);
        match self.agent.cluster.list(&autoscalers, &query, Detail::Whole, each).await {
            Err(error) if error.reason() == Reason::ClusterUnavailable => Err(error),
            _ => Ok(found),
        }
    }

    async fn compare(&self, comparison: &Comparison<'_>) -> Result<Outcome, ApiError> {
        match self.agent.cluster.apply(self.resource, self.id(), comparison.body(), Run::Dry).await {
            Ok(merged) if merged.resource_version() != self.live.resource_version() => Err(ApiError::contended()),
            Ok(merged) => self.after_merge(comparison, merged).await,
            Err(refusal) if refusal.is_invalid() => self.after_refusal(comparison, refusal).await,
            Err(error) => Err(error),
        }
    }

    async fn try_outcome(&self, outcome: &Value) -> Result<Value, ApiError> {
        self.agent.cluster.patch(self.resource, self.id(), &patch_to(self.live, outcome), Run::Dry).await
    }

    /// Continues after a successful dry-run apply. Fields that people added are still in `merged`. They count as drift
    /// only if they stay away when removed, since otherwise they are defaults.
    async fn after_merge(&self, comparison: &Comparison<'_>, merged: Value) -> Result<Outcome, ApiError> {
        let all = comparison.surplus(&merged);
        let mut surplus = all.clone();
        let mut outcome = None;
        let mut refusal = None;
        while !surplus.is_empty() && outcome.is_none() {
            match self.try_outcome(&surplus.removed_from(&merged)).await {
                Ok(answer) => outcome = Some(answer),
                // Some fields cannot be unset once they are set. The others can still be removed.
                Err(error) if error.reason() == Reason::Rejected => {
                    surplus = comparison.without_refused(&surplus, error.causes());
                    refusal.get_or_insert(error);
                }
                Err(error) => return Err(error),
            }
        }
        let mut differences = comparison.differences(outcome.as_ref().unwrap_or(&merged), Some(&merged), &surplus);
        let other_version_patches = self.in_other_versions(comparison, &merged, &mut differences).await?;
        let handover = comparison.handover(&surplus, Some(&merged));
        let repair = (!differences.is_empty()).then(|| Repair {
            other_version_patches,
            handover,
            body: comparison.body().clone(),
        });
        let stuck = all.without(&surplus);
        if !stuck.is_empty() {
            differences.extend(comparison.differences_within(&stuck.removed_from(self.live), self.live, &stuck));
        }
        Ok(Outcome { differences, refusal, repair, stored: outcome.or(Some(merged)) })
    }

    async fn in_other_versions(
        &self,
        comparison: &Comparison<'_>,
        merged: &Value,
        differences: &mut Vec<Difference>,
    ) -> Result<Vec<(Arc<Resource>, Value)>, ApiError> {
        let cluster = &self.agent.cluster;
        let catalog = self.agent.destination.discovery.catalog();
        let mut patches = Vec::new();
        for (version, surplus) in comparison.surplus_in_other_versions(merged) {
            let Some(resource) = catalog.resource(&self.id().kind, Some(&version)) else { continue };
            let live = cluster.get(&resource, self.id()).await?;
            let live = live
                .filter(|live| live.resource_version() == self.live.resource_version())
                .ok_or_else(ApiError::contended)?;
            let patch = patch_to(&live, &surplus.removed_from(&live));
            let found = match cluster.patch(&resource, self.id(), &patch, Run::Dry).await {
                Ok(outcome) => comparison.differences_within(&outcome, &live, &surplus),
                // That API version requires these fields, so they are its form of what Git declares, and not drift.
                Err(error) if error.is_invalid() => continue,
                Err(error) => return Err(error),
            };
            patches.extend((!found.is_empty()).then_some((resource, patch)));
            differences.extend(found);
        }
        Ok(patches)
    }

    /// Continues after a rejected dry-run apply. Finds out whether a manual change or the manifest is the cause.
    async fn after_refusal(&self, comparison: &Comparison<'_>, refusal: ApiError) -> Result<Outcome, ApiError> {
        let mut tried = Surplus::default();
        for reach in Reach::ALL {
            let surplus = comparison.obstructions(refusal.causes(), reach);
            if surplus == tried {
                continue;
            }
            match self.try_outcome(&comparison.guess(&surplus)).await {
                Ok(outcome) => {
                    let handover = comparison.handover(&surplus, None);
                    let body = comparison.body().clone();
                    let differences = comparison.differences(&outcome, None, &surplus);
                    return Ok(Outcome {
                        differences,
                        refusal: None,
                        stored: Some(outcome),
                        repair: Some(Repair { other_version_patches: Vec::new(), handover, body }),
                    });
                }
                Err(error) if error.reason() == Reason::Rejected => tried = surplus,
                Err(error) => return Err(error),
            }
        }
        // An object that was recreated with another immutable value has drifted, though no write can correct it.
        let differences = comparison.refused_differences(refusal.causes());
        if differences.is_empty() || matches!(self.request.purpose, Purpose::Commit | Purpose::Adopt) {
            return Err(refusal);
        }
        Ok(Outcome { differences, refusal: Some(refusal), repair: None, stored: None })
    }
}
