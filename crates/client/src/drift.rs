//! Every field that differs from Git, also where status had no room for it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use mooring_api::{ConditionType, DriftedObject, GitSource, Mode};
use mooring_core::drift::{Drift, Purpose};
use mooring_core::id::ObjectId;
use mooring_core::manifest::Manifest;
use mooring_core::mask::Mask;
use mooring_engine::{Agent, Assessment, DiffRequest, Target, Verdict};
use serde::Serialize;

use crate::error::Result;
use crate::fields::fields;
use crate::{Session, WorkingTree, id_of};

/// The drift of one source.
#[derive(Clone, Debug, Serialize)]
pub struct DriftReport {
    /// The source's namespace and name.
    pub source: String,
    /// The objects that differ.
    pub objects: Vec<DriftedObject>,
    /// Why there may be more than is shown.
    pub gaps: Vec<String>,
}

/// A manifest, and what the server says of its object; `None` if that is missing.
pub(crate) type Compared = (Arc<Manifest>, Option<Box<Assessment>>);

pub(crate) fn mask_of(targets: &[Target]) -> Mask {
    targets.iter().fold(Mask::default(), |mask, target| mask.with(&target.mask))
}

/// Without the key, all that can be said of a mark is whether it is there.
pub(crate) async fn diff(agent: &Agent, question: DiffRequest<'_>) -> Result<Option<Box<Assessment>>> {
    let Verdict::Found(mut found) = agent.diff(question).await? else { return Ok(None) };
    found.differences.retain(|difference| !difference.is_mark() || difference.live.is_none());
    Ok(Some(found))
}

pub(crate) fn purpose(source: &GitSource) -> Purpose {
    if source.spec.mode == Mode::Observe { Purpose::Observe } else { Purpose::Hold }
}

impl Session {
    /// The wanted objects that differ. In mid-rollout an object is taken to be of the revision that it is closer to.
    pub(crate) async fn compare(
        &self,
        source: &GitSource,
        held: &[Target],
        wanted: impl Fn(&ObjectId) -> bool,
    ) -> Result<Vec<(ObjectId, Result<Compared>)>> {
        let (agent, mask, purpose) = (&self.agent(source)?, &mask_of(held), purpose(source));
        let mut candidates = BTreeMap::<_, Vec<_>>::new();
        for (id, manifest) in held.iter().flat_map(|target| &*target.manifests).filter(|(id, _)| wanted(id)) {
            candidates.entry(id).or_default().push(manifest);
        }
        let total = candidates.len();
        let compare = async |(index, (id, mut manifests)): (usize, (&ObjectId, Vec<&Arc<Manifest>>))| {
            self.tell(format!("Comparing {index} of {total}"));
            manifests.dedup_by_key(|manifest| manifest.digest);
            let mut results = Vec::new();
            for manifest in manifests {
                let found = match &manifest.awaits {
                    Some(what) => Err(format!("{manifest}: cannot be compared without {what}").into()),
                    None => {
                        diff(agent, DiffRequest { manifest, purpose, previous: None, autoscaled: false, mask }).await
                    }
                };
                results.push(found.map(|found| (manifest.clone(), found)));
            }
            let size = |(_, found): &Compared| {
                found.as_ref().map_or(usize::from(!id.kind.is_job()), |found| found.differences.len())
            };
            let closest = results.into_iter().min_by_key(|result| result.as_ref().map_or(usize::MAX, size))?;
            (!closest.as_ref().is_ok_and(|compared| size(compared) == 0)).then(|| (id.clone(), closest))
        };
        let work = candidates.into_iter().enumerate().map(compare).collect();
        Ok(self.shared.at_once(work).await.into_iter().flatten().collect())
    }

    /// Takes status at its word where that is whole, and compares the rest.
    pub async fn drift(&self, source: &GitSource, tree: Option<&WorkingTree>) -> DriftReport {
        let status = source.status.clone().unwrap_or_default();
        let is_known = status.condition(ConditionType::Drifted).is_some_and(|drifted| drifted.status != "Unknown");
        let drift = status.drift.unwrap_or_default();
        let lists_all = is_known && drift.count as usize == drift.objects.len();
        let mut objects: BTreeMap<ObjectId, _> =
            drift.objects.into_iter().map(|it| ((&it.object).into(), it)).collect();
        let is_whole = |object: &DriftedObject| {
            let mut texts =
                object.fields.iter().flat_map(|field| field.desired.iter().chain(&field.live).chain([&field.path]));
            is_known && object.more_fields.is_none() && !texts.any(|text| text.ends_with('…') || text.contains("\\n"))
        };
        let (open, mut gaps): (BTreeMap<_, _>, _) =
            (objects.extract_if(.., |_, object| !is_whole(object)).collect(), Vec::new());
        let whole: BTreeSet<_> = objects.keys().cloned().collect();
        let compare = async {
            let held = self.held(source, &self.recipe(source).await?, tree).await?;
            held.first().ok_or_else(|| "no revision has been synced yet".to_owned())?;
            let wanted = |id: &ObjectId| open.contains_key(id) || !lists_all && !whole.contains(id);
            Result::Ok((self.compare(source, &held, wanted).await?, mask_of(&held)))
        };
        let compared = if lists_all && open.is_empty() { Ok(Default::default()) } else { compare.await };
        let (results, mask) = compared.unwrap_or_else(|error| {
            gaps.push(format!("this is only what status has: {error}"));
            objects.extend(open.clone());
            Default::default()
        });
        for (id, result) in results {
            let listed = open.get(&id).cloned();
            let entry = result.map_err(|error| gaps.push(error.0)).map(|(manifest, found)| {
                let now = Drift::modified(&manifest, &[], &mask, Timestamp::now());
                let now = if found.is_some() { now } else { Drift::missing(&manifest, now.since()) };
                let fields = found.map(|found| fields(&id, &found.differences, &mask)).unwrap_or_default();
                let before = listed.as_ref().unwrap_or(now.entry());
                DriftedObject { change: now.entry().change, fields, more_fields: None, ..before.clone() }
            });
            objects.extend(entry.ok().or(listed).map(|entry| (id, entry)));
        }
        DriftReport { source: id_of(source).to_string(), objects: objects.into_values().collect(), gaps }
    }
}
