//! Puts one list together from the live objects, the declared ones and the status.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use mooring_api::{Change, GitSourceStatus, ObjectRef};
use mooring_cluster::Resource;
use mooring_core::graph::{Graph, Outline};
use mooring_core::health::{self, Unhealthy, pod_trouble};
use mooring_core::id::{GroupKind, ObjectId};
use mooring_core::mask::Mask;
use mooring_core::object::Object;
use mooring_core::prune;
use mooring_engine::Target;
use serde::Deserialize;
use serde_json::Value;

use super::{Health, ObjectRow, ObjectState};

const MESSAGE_BYTES: usize = 900;

/// What the list needs of a live object.
pub(super) struct Live {
    api_version: String,
    unhealthy: Option<Unhealthy>,
    /// The StorageClass of a claim that may only be waiting for its first Pod.
    pub(super) unused_class: Option<String>,
    /// The selector of an unhealthy workload's Pods.
    pub(super) pods: Option<Selector>,
    outline: Outline,
}

impl Live {
    /// `custom` is the result of the source's own health check for this kind, if it has one.
    pub(super) fn of(
        resource: &Resource,
        id: &ObjectId,
        object: &Value,
        custom: Option<Result<(), Unhealthy>>,
    ) -> Self {
        let unused_class = health::class_of_unused_claim(&id.kind, object).filter(|_| custom.is_none());
        let unhealthy = custom.unwrap_or_else(|| health::assess(&id.kind, object)).err();
        let selector = || LabelSelector::deserialize(object.pointer("/spec/selector")?).ok()?.try_into().ok();
        Self {
            // The items of a list do not say it themselves.
            api_version: resource.api_version.clone(),
            unused_class: unused_class.map(str::to_owned),
            pods: if unhealthy.is_some() && id.kind.has_pods() { selector() } else { None },
            unhealthy,
            outline: Outline::of(id, object),
        }
    }
}

/// A Pod that says what is wrong with it.
pub(super) struct TroubledPod {
    created: String,
    labels: BTreeMap<String, String>,
    trouble: String,
}

impl TroubledPod {
    pub(super) fn of(pod: &Value) -> Option<Self> {
        Some(Self {
            trouble: pod_trouble(pod).filter(|_| !pod.is_terminating())?,
            created: pod.text("/metadata/creationTimestamp").to_owned(),
            labels: BTreeMap::deserialize(&pod["metadata"]["labels"]).unwrap_or_default(),
        })
    }
}

/// What the list needs of a manifest.
pub(super) struct Declared {
    api_version: Arc<str>,
    outline: Outline,
    /// True if the synced revision has it, so that it ought to exist.
    is_synced: bool,
}

impl Declared {
    /// The objects of the last of `targets`. With `has_synced`, the first is the synced revision.
    pub(super) fn all(targets: &[Target], has_synced: bool) -> BTreeMap<ObjectId, Self> {
        let synced = targets.first().filter(|_| has_synced);
        let manifests = targets.last().into_iter().flat_map(|target| &*target.manifests);
        manifests
            .map(|(id, manifest)| {
                let is_synced = synced.is_some_and(|synced| synced.manifests.contains_key(id));
                let outline = Outline::of(id, &manifest.value());
                (id.clone(), Self { api_version: manifest.api_version.clone(), outline, is_synced })
            })
            .collect()
    }
}

/// Everything that is known of a source's objects.
pub(super) struct Facts<'a> {
    pub(super) status: &'a GitSourceStatus,
    pub(super) live: &'a BTreeMap<ObjectId, Arc<Live>>,
    pub(super) pods: &'a BTreeMap<ObjectId, Arc<TroubledPod>>,
    /// Empty unless the source has been rendered.
    pub(super) declared: &'a BTreeMap<ObjectId, Declared>,
    pub(super) drifted: &'a BTreeMap<ObjectId, (ObjectRef, Change)>,
    /// The kinds that could not be listed, each with its namespace.
    pub(super) unseen: &'a BTreeSet<(GroupKind, String)>,
    /// The StorageClasses whose claims are bound only once a Pod uses them.
    pub(super) late_classes: &'a BTreeSet<String>,
    pub(super) mask: &'a Mask,
    pub(super) now: Timestamp,
}

fn row(object: ObjectRef, state: ObjectState, message: Option<&str>) -> ObjectRow {
    let health = match state {
        ObjectState::Failed => Some(Health::Failed),
        ObjectState::Missing | ObjectState::NotApplied => Some(Health::Missing),
        ObjectState::Progressing => Some(Health::Progressing),
        ObjectState::Healthy => Some(Health::Healthy),
        ObjectState::DeletionWaits | ObjectState::Unknown => None,
    };
    ObjectRow { object, state, health, message: message.map(Into::into), drifted: state == ObjectState::Missing }
}

impl Facts<'_> {
    /// The rows, and the graph whose first nodes they are.
    pub(super) fn list(&self) -> (Vec<ObjectRow>, Graph) {
        let mut rows = BTreeMap::from_iter(self.live.iter().map(|(id, live)| (id.clone(), self.live_row(id, live))));
        for (id, declared) in self.declared {
            rows.entry(id.clone()).or_insert_with(|| self.absent_row(id, declared));
        }
        for (id, (object, change)) in self.drifted {
            let state = if *change == Change::Missing { ObjectState::Missing } else { ObjectState::Unknown };
            let listed = rows.entry(id.clone()).or_insert_with(|| row(object.clone(), state, None));
            if listed.state == ObjectState::Unknown {
                *listed =
                    row(object.clone(), state, listed.message.as_deref().filter(|_| state == ObjectState::Unknown));
            }
            listed.drifted = true;
        }
        for deletion in &self.status.pending_deletions {
            let waiting = || row(deletion.object.clone(), ObjectState::DeletionWaits, None);
            let listed = rows.entry((&deletion.object).into()).or_insert_with(waiting);
            listed.state = ObjectState::DeletionWaits;
            listed.message = Some(format!("its deletion needs approval: {}", prune::explain(deletion.reason)));
        }
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_key(|(_, row)| row.health.is_none());
        let outline = |id: &ObjectId| {
            let outline = self.live.get(id).map(|it| &it.outline).or(self.declared.get(id).map(|it| &it.outline));
            outline.cloned().unwrap_or_default().masked(self.mask)
        };
        let graph = Graph::new(rows.iter().map(|(id, _)| (id.clone(), outline(id))).collect());
        (rows.into_iter().map(|(_, row)| row).collect(), graph)
    }

    fn live_row(&self, id: &ObjectId, live: &Live) -> ObjectRow {
        let object = id.to_ref(&live.api_version);
        let awaits_first_pod = live.unused_class.as_ref().is_some_and(|class| self.late_classes.contains(class));
        let Some(unhealthy) = live.unhealthy.as_ref().filter(|_| !awaits_first_pod) else {
            return row(object, ObjectState::Healthy, None);
        };
        let is_own = |(pod_id, pod): &(&ObjectId, &Arc<TroubledPod>)| match &live.pods {
            Some(selector) => pod_id.namespace == id.namespace && selector.matches(&pod.labels),
            None => false,
        };
        // Older Pods may belong to the previous revision.
        let message = match self.pods.iter().filter(is_own).max_by_key(|(_, pod)| &pod.created) {
            Some((_, pod)) => format!("{}: {}", unhealthy.message, pod.trouble),
            None => unhealthy.message.clone(),
        };
        let state = if unhealthy.has_failed(self.now) { ObjectState::Failed } else { ObjectState::Progressing };
        row(object, state, Some(&self.mask.show(&message, MESSAGE_BYTES)))
    }

    fn absent_row(&self, id: &ObjectId, declared: &Declared) -> ObjectRow {
        let object = id.to_ref(&declared.api_version);
        let is_unseen = |namespace: &str| self.unseen.contains(&(id.kind.clone(), namespace.to_owned()));
        if is_unseen("") || is_unseen(&id.namespace) {
            row(object, ObjectState::Unknown, Some("you cannot list this kind here"))
        } else if !declared.is_synced {
            row(object, ObjectState::NotApplied, None)
        } else if id.kind.is_job() && !self.drifted.contains_key(id) {
            row(object, ObjectState::Healthy, Some("it has been removed, and is not run again"))
        } else {
            row(object, ObjectState::Missing, None)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_that_is_not_in_the_cluster_says_why() {
        let id = |kind, name| ObjectId::new(GroupKind::parse(kind), "shop", name);
        let declared = [
            ("ConfigMap", "deleted", true),
            ("ConfigMap", "later", false),
            ("Job.batch", "done", true),
            ("Secret", "hidden", true),
        ]
        .map(|(kind, name, is_synced)| {
            (id(kind, name), Declared { api_version: "v1".into(), outline: Outline::default(), is_synced })
        });
        let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": "shop", "name": "data", "reason": "DataLoss"});
        let facts = Facts {
            status: &serde_json::from_value(json!({"pendingDeletions": [claim]})).unwrap(),
            live: &BTreeMap::new(),
            pods: &BTreeMap::new(),
            declared: &declared.into(),
            drifted: &BTreeMap::new(),
            unseen: &[(GroupKind::parse("Secret"), "shop".to_owned())].into(),
            late_classes: &BTreeSet::new(),
            mask: &Mask::default(),
            now: Timestamp::UNIX_EPOCH,
        };
        let (rows, _) = facts.list();
        let states = BTreeMap::from_iter(rows.iter().map(|row| (&*row.object.name, row.state)));
        use ObjectState::*;
        let expected = [
            ("data", DeletionWaits),
            ("deleted", Missing),
            ("done", Healthy),
            ("hidden", Unknown),
            ("later", NotApplied),
        ];
        assert_eq!(states, expected.into());
    }
}
