//! The objects that a source has in the cluster, and their health.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use mooring_api::{Change, GitSource, Mode, ObjectRef, names};
use mooring_cluster::{Query, Resource};
use mooring_core::graph::{Graph, Outline};
use mooring_core::health;
use mooring_core::id::{GroupKind, ObjectId};
use mooring_core::marks::source_label;
use mooring_core::mask::{Mask, MaskHistory};
use mooring_core::observed::Detail;
use mooring_engine::{Survey, survey};
use serde::Serialize;
use serde_json::Value;

use crate::error::Result;
use crate::{Session, WorkingTree, id_of};

/// The health of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Health {
    /// It will not become healthy by itself.
    Failed,
    /// It does not exist.
    Missing,
    /// It may yet become healthy.
    Progressing,
    /// It is as its spec says.
    Healthy,
}

/// One of a source's objects.
#[derive(Clone, Debug, Serialize)]
pub struct Member {
    /// The object's kind, namespace and name.
    #[serde(flatten)]
    pub object: ObjectRef,
    /// Its health.
    pub health: Health,
    /// Why it is not healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Whether status lists it as drifted.
    pub drifted: bool,
}

/// What a source has in the cluster.
#[derive(Debug)]
pub struct Inventory {
    /// Its objects.
    pub members: Vec<Member>,
    /// The dependencies among them. Its first nodes are the `members`, in the same order.
    pub graph: Graph,
    /// What could not be listed.
    pub gap: Option<String>,
}

/// The namespaces that a source is known to use without looking at its objects.
pub(crate) fn known_namespaces(source: &GitSource) -> BTreeSet<String> {
    source.spec.default_namespace.iter().chain(&source.metadata.namespace).cloned().collect()
}

impl Session {
    /// Lists the objects that belong to the source, and maps each with `pick`. A kind that the caller may not list
    /// across the cluster is listed in `namespaces` instead.
    pub(crate) async fn owned<T>(
        &self,
        source: &GitSource,
        namespaces: &BTreeSet<String>,
        detail: Detail,
        pick: impl Fn(&Resource, &ObjectId, Value) -> T,
    ) -> Result<Survey<T>> {
        let owner = id_of(source);
        let catalog = self.catalog().await?;
        let cluster = &self.shared.cluster;
        let labels = Some(format!("{}={}", names::SOURCE_LABEL, source_label(&owner)));
        let list = |resource: Arc<Resource>, namespace: &str| {
            (resource, Query { namespace: namespace.to_owned(), labels: labels.clone(), fields: Vec::new() }, detail)
        };
        let pick = |resource: &Resource, id: &ObjectId, object: Value| {
            (self.shared.key.owner(id, &object)? == owner).then(|| pick(resource, id, object))
        };
        let kinds = source
            .status
            .iter()
            .flat_map(|status| &status.kinds)
            .filter_map(|kind| catalog.resource(&GroupKind::parse(kind), None));
        let mut result = survey(cluster, kinds.map(|resource| list(resource, "")).collect(), &pick).await?;
        let denied = result
            .unseen
            .extract_if(.., |kind| catalog.is_namespaced(kind) == Some(true))
            .filter_map(|kind| catalog.resource(&kind, None));
        let lists = denied
            .flat_map(|resource| namespaces.iter().map(move |namespace| list(resource.clone(), namespace)))
            .collect();
        let Survey { found, unseen } = survey(cluster, lists, &pick).await?;
        result.found.extend(found);
        result.unseen.extend(unseen);
        Ok(result)
    }

    /// Lists the source's live objects, maps each with `pick`, and also returns a mask of the known secret values. In
    /// Observe mode the objects have no owner annotation, so they are found by a render.
    pub(crate) async fn live_objects<T>(
        &self,
        source: &GitSource,
        tree: Option<&WorkingTree>,
        pick: impl Fn(&ObjectId, &Value) -> T,
    ) -> Result<(Survey<(ObjectRef, T)>, Mask)> {
        // During `status --watch`, the cluster may gain new kinds.
        self.rediscover().await?;
        let recipe = self.recipe(source).await;
        let mask =
            std::cell::RefCell::new(recipe.as_ref().map(|recipe| recipe.supplies.mask.clone()).unwrap_or_default());
        let secret_fields =
            source.status.as_ref().map(|it| Mask::of_stored_fields(&it.secret_fields)).unwrap_or_default();
        let earlier = std::cell::RefCell::new(MaskHistory::default());
        let found_mask = || mask.take().with(&earlier.borrow().mask());
        let pick = |resource: &Resource, id: &ObjectId, object: Value| {
            if id.kind.is_secret() {
                mask.borrow_mut().add_secret(&object);
            } else {
                earlier.borrow_mut().add(&secret_fields.secrets_of(id, None, &object), &Mask::default());
            }
            (id.to_ref(&resource.api_version), pick(id, &object))
        };
        if source.spec.mode != Mode::Observe {
            return Ok((self.owned(source, &known_namespaces(source), Detail::Whole, pick).await?, found_mask()));
        }
        let desired = self.desired_state(source, &recipe?, tree).await?;
        let catalog = self.shared.discovery.catalog();
        let scopes: BTreeSet<_> =
            desired.iter().flat_map(|target| target.manifests.keys()).map(|id| (&id.kind, &*id.namespace)).collect();
        let list = |(kind, namespace): (_, &str)| {
            Some((
                catalog.resource(kind, None)?,
                Query { namespace: namespace.to_owned(), ..Query::default() },
                Detail::Whole,
            ))
        };
        let declared = |resource: &Resource, id: &ObjectId, object| {
            desired.iter().any(|target| target.declares(id)).then(|| pick(resource, id, object))
        };
        let found = survey(&self.shared.cluster, scopes.into_iter().filter_map(list).collect(), declared).await?;
        Ok((found, desired.iter().fold(found_mask(), |mask, target| mask.with(&target.mask))))
    }

    /// The source's objects, the unhealthy and drifted ones first, and what could not be listed.
    pub async fn members(
        &self,
        source: &GitSource,
        tree: Option<&WorkingTree>,
    ) -> Result<(Vec<Member>, Option<String>)> {
        let Inventory { mut members, gap, .. } = self.inventory(source, tree).await?;
        members.sort_by_key(|member| (member.health, !member.drifted));
        Ok((members, gap))
    }

    /// The source's objects, and the dependencies among them.
    pub async fn inventory(&self, source: &GitSource, tree: Option<&WorkingTree>) -> Result<Inventory> {
        let agent = self.agent(source).ok();
        let checks = agent.as_ref().map(|agent| agent.settings.health_checks.clone()).unwrap_or_default();
        let assess = |id: &ObjectId, object: &Value| {
            let health = checks.assess(&id.kind, object).unwrap_or_else(|| health::assess(&id.kind, object));
            let class = health::class_of_unused_claim(&id.kind, object).filter(|_| !checks.covers(&id.kind));
            (health.err(), class.map(str::to_owned), Outline::of(id, object))
        };
        let (survey, mask) = self.live_objects(source, tree, assess).await?;
        let gap = survey.gap();
        let now = Timestamp::now();
        let mut members = BTreeMap::new();
        let mut outlines = BTreeMap::new();
        for (id, (object, (mut unhealthy, class, outline))) in survey.found {
            if let (Some(agent), Some(class)) = (&agent, class)
                && agent.binds_on_first_use(&class).await
            {
                unhealthy = None;
            }
            outlines.insert(id.clone(), outline.masked(&mask));
            let health = unhealthy
                .as_ref()
                .map_or(Health::Healthy, |it| if it.has_failed(now) { Health::Failed } else { Health::Progressing });
            members.insert(
                id,
                Member { object, health, message: unhealthy.map(|it| mask.show(&it.message, 600)), drifted: false },
            );
        }
        for drifted in source.status.iter().flat_map(|status| &status.drift).flat_map(|drift| &drift.objects) {
            let health = if drifted.change == Change::Missing { Health::Missing } else { Health::Healthy };
            let unlisted = Member { object: drifted.object.clone(), health, message: None, drifted: true };
            members.entry((&drifted.object).into()).or_insert(unlisted).drifted = true;
        }
        let graph =
            Graph::new(members.keys().map(|id| (id.clone(), outlines.remove(id).unwrap_or_default())).collect());
        Ok(Inventory { members: members.into_values().collect(), graph, gap })
    }
}
