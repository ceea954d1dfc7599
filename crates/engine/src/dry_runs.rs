//! The dry runs that show how one version of a live object differs from its manifest.

use std::sync::Arc;

use mooring_api::{Reason, names};
use mooring_cluster::{ApiError, Resource, Run};
use mooring_core::directives::ApplyPolicy;
use mooring_core::drift::{
    Autoscaler, Comparison, Purpose, Reach, Surplus, Terms, autoscaler_is_in_charge, is_untouched, with_marks_of,
};
use mooring_core::fields::{Difference, FieldPath, People};
use mooring_core::generated;
use mooring_core::id::ObjectId;
use mooring_core::manifest::Manifest;
use mooring_core::object::{Object, set_metadata_entry};
use mooring_core::order::Obstacle;
use serde_json::{Value, json};

use crate::diff::Repair;
use crate::{Agent, DiffRequest, Problem};

/// The sizes up to which a comparison is made on the shared threads: the manifest's bytes, the live object's values,
/// and the steps of the ignore rules.
const QUICK_BYTES: usize = 128 << 10;
const QUICK_VALUES: usize = 5000;
const QUICK_STEPS: usize = 500_000;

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

#[derive(Default)]
pub(crate) struct Outcome {
    pub(crate) stored: Option<Value>,
    pub(crate) differences: Vec<Difference>,
    pub(crate) refusal: Option<ApiError>,
    pub(crate) repair: Option<Repair>,
}

/// The dry runs for one resource version of an object. Each fails with 409 if the object has changed since.
pub(crate) struct DryRuns<'a> {
    pub(crate) agent: &'a Agent,
    pub(crate) request: DiffRequest<'a>,
    pub(crate) resource: &'a Resource,
    pub(crate) live: &'a Value,
}

impl DryRuns<'_> {
    fn id(&self) -> &ObjectId {
        &self.request.manifest.id
    }

    /// True if the comparison computes for no more than a few milliseconds.
    pub(crate) fn is_quick(&self) -> bool {
        let manifest = self.request.manifest;
        let ignore = &self.agent.settings.ignore;
        manifest.size() <= QUICK_BYTES
            && count_values(self.live) <= QUICK_VALUES
            && ignore.take_at_most(QUICK_STEPS, self.id(), self.live)
            && (ignore.is_empty() || ignore.take_at_most(QUICK_STEPS, self.id(), &manifest.value()))
    }

    pub(crate) async fn assess_if_affordable(&self) -> Result<Result<(Outcome, bool), ApiError>, Problem> {
        let manifest = self.request.manifest;
        for object in [self.live, &manifest.value()] {
            let cost = self.agent.settings.ignore.check_cost(self.id(), object);
            // Not `Invalid`, since a new object would not help.
            cost.map_err(|cause| Problem::new(manifest, Reason::Rejected, Obstacle::Other, &cause))?;
        }
        Ok(self.assess().await)
    }

    /// The manifest as it is applied.
    fn desired(&self) -> Value {
        let Agent { shared, source, .. } = self.agent;
        if self.request.purpose == Purpose::Observe {
            return self.request.manifest.value();
        }
        let mut marked = self.agent.marked(self.request.manifest);
        shared.key.mark_move(&mut marked, source, self.id(), self.live);
        // Without the key no digest can be checked, so status is believed that this manifest is the applied one.
        if self.request.purpose == Purpose::Hold
            && shared.key.is_absent()
            && let Some(digest) = self.live.annotation(names::DIGEST)
        {
            set_metadata_entry(&mut marked, "annotations", names::DIGEST, digest.to_owned());
        }
        marked
    }

    /// The generated fields that keep their live value.
    fn kept(&self) -> Vec<FieldPath> {
        let DiffRequest { manifest, purpose, previous, .. } = self.request;
        generated::kept(manifest, self.live, purpose, previous, &self.agent.shared.key)
    }

    fn terms<'a>(&'a self, people: &'a People, kept: &'a [FieldPath], previous: Option<&'a Value>) -> Terms<'a> {
        Terms {
            id: self.id(),
            purpose: self.request.purpose,
            previous,
            generated: kept,
            people,
            ignore: &self.agent.settings.ignore,
            scalable: self.resource.scalable,
            autoscaler: if self.request.autoscaled { Autoscaler::Remembered } else { Autoscaler::Unknown },
        }
    }

    /// True if an autoscaler had the replica count, and something that leaves no trace has set it to zero.
    fn is_remembered_at_zero(&self) -> bool {
        self.request.autoscaled && self.live["spec"]["replicas"] == 0
    }

    /// Whether an autoscaler controls the replica count, if the object plainly has not drifted.
    pub(crate) fn settle(&self) -> Option<bool> {
        if !self.is_quick() || self.is_remembered_at_zero() {
            return None;
        }
        if self.request.purpose == Purpose::Hold && !self.request.autoscaled && is_untouched(&self.desired(), self.live)
        {
            return Some(false);
        }
        self.without_request(|comparison| comparison.needs_no_dry_run().then(|| comparison.is_autoscaled()))
    }

    /// Looks at the object and its manifest without a request.
    pub(crate) fn without_request<T>(&self, look: impl FnOnce(Comparison) -> T) -> T {
        look(Comparison::new(self.desired(), self.live, self.terms(&self.agent.people(self.id()), &self.kept(), None)))
    }

    /// Runs the comparison. Also returns whether an autoscaler controls the replica count.
    pub(crate) async fn assess(&self) -> Result<(Outcome, bool), ApiError> {
        let desired = self.desired();
        if ApplyPolicy::of(&desired) == Ok(ApplyPolicy::Once) {
            return Ok((self.compare_marks(&desired).await?, false));
        }
        // What was marked to be applied once says nothing of the live content.
        let previous =
            self.request.previous.map(Manifest::value).filter(|it| ApplyPolicy::of(it) != Ok(ApplyPolicy::Once));
        let people = self.agent.people(self.id());
        let kept = self.kept();
        let mut terms = self.terms(&people, &kept, previous.as_ref());
        let declares_replicas = !desired["spec"]["replicas"].is_null();
        if self.is_remembered_at_zero() {
            let autoscalers = self.agent.autoscalers_of(self.id()).await?;
            let is_in_charge = |it| autoscaler_is_in_charge(it, self.id(), self.live, declares_replicas);
            if !autoscalers.is_empty() && !autoscalers.iter().any(is_in_charge) {
                terms.autoscaler = Autoscaler::Unknown;
            }
        }
        let mut comparison = Comparison::new(desired.clone(), self.live, terms);
        let mut outcome = self.compare(&comparison).await?;
        if comparison.would_rescale(&outcome.differences) {
            let autoscalers = self.agent.autoscalers_of(self.id()).await?;
            if autoscalers.iter().any(|it| autoscaler_is_in_charge(it, self.id(), self.live, declares_replicas)) {
                terms.autoscaler = Autoscaler::Confirmed;
                comparison = Comparison::new(desired, self.live, terms);
                outcome = self.compare(&comparison).await?;
            }
        }
        Ok((outcome, comparison.is_autoscaled()))
    }

    /// For an object whose content is left alone. It is patched, since an apply would drop the fields that it omits.
    async fn compare_marks(&self, desired: &Value) -> Result<Outcome, ApiError> {
        let (marked, differences) = with_marks_of(desired, self.live);
        if self.request.purpose == Purpose::Observe || differences.is_empty() {
            return Ok(Outcome::default());
        }
        let stored = Some(self.try_outcome(&marked).await?);
        Ok(Outcome { stored, differences, refusal: None, repair: Some(Repair::Patch(patch_to(self.live, &marked))) })
    }

    async fn compare(&self, comparison: &Comparison<'_>) -> Result<Outcome, ApiError> {
        match self.agent.cluster.apply(self.resource, self.id(), comparison.body(), Run::Dry).await {
            Ok(merged) if merged.resource_version() != self.live.resource_version() => Err(ApiError::contended()),
            Ok(merged) => self.after_merge(comparison, merged).await,
            Err(refusal) if refusal.is_invalid() => self.after_refusal(comparison, refusal).await,
            Err(error) if error.is_about_removed_version() => Box::pin(self.with_removed_version(comparison)).await,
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
        let repair = (!differences.is_empty()).then(|| Repair::Apply {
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

    /// No apply works until the entries of `managedFields` name versions that exist, so the outcome is tried as a patch.
    async fn with_removed_version(&self, comparison: &Comparison<'_>) -> Result<Outcome, ApiError> {
        let catalog = self.agent.destination.discovery.refresh().await?;
        let surplus = comparison.obstructions(&[], Reach::Named);
        let outcome = self.try_outcome(&comparison.guess(&surplus)).await?;
        let mut entries = comparison.handover(&surplus, None).unwrap_or(self.live["metadata"]["managedFields"].clone());
        for entry in entries.as_array_mut().into_iter().flatten() {
            if catalog.resource(&self.id().kind, Some(entry.text("/apiVersion"))).is_none() {
                entry["apiVersion"] = self.resource.api_version.as_str().into();
            }
        }
        let body = comparison.body().clone();
        Ok(Outcome {
            differences: comparison.differences(&outcome, None, &surplus),
            refusal: None,
            stored: Some(outcome),
            repair: Some(Repair::Apply { other_version_patches: Vec::new(), handover: Some(entries), body }),
        })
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
                        repair: Some(Repair::Apply { other_version_patches: Vec::new(), handover, body }),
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
