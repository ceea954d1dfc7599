//! Which objects own, however indirectly, something that the garbage collector must not delete with them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use mooring_api::DeletionGuard;
use mooring_cluster::{ApiError, Query, Resource};
use mooring_core::id::{GroupKind, ObjectId};
use mooring_core::object::Object;
use mooring_core::order::Obstacle;
use mooring_core::prune::{Dependent, Protection, kinds_that_may_depend, may_be_custom};
use serde_json::{Value, json};

use crate::{Agent, PruneCandidate};

/// With objects in more namespaces than this, the whole cluster is searched at once.
const NAMESPACES: usize = 4;

/// The result of [`Agent::owners`]. Owners go by their UID.
#[derive(Clone, Default)]
pub struct Owners {
    /// The owners of PersistentVolumeClaims, and of other objects whose deletion loses data.
    pub(crate) of_claims: HashSet<String>,
    /// Those whose deletion needs approval for another dependent.
    guarded: HashSet<String>,
    /// Those that stay when their source is deleted.
    outliving: HashSet<String>,
    /// Those that have to stay, each with the dependent that is the cause, in words.
    kept: HashMap<String, String>,
}

impl Owners {
    pub(crate) fn of_claims_only(of_claims: HashSet<String>) -> Self {
        Self { of_claims, ..Self::default() }
    }

    pub(crate) fn needs_approval(&self, owner: &Value) -> bool {
        self.guarded.contains(owner.uid())
    }

    pub(crate) fn outlive_source(&self, owner: &Value) -> bool {
        self.outliving.contains(owner.uid())
    }

    /// What must stay and would go with `owner`, in words.
    pub(crate) fn dependent_of(&self, owner: &Value) -> Option<&String> {
        self.kept.get(owner.uid())
    }

    fn insert(&mut self, uid: &str, demand: &Demand) {
        let uid = uid.to_owned();
        match demand {
            Demand::DataLoss => _ = self.of_claims.insert(uid),
            Demand::Approval => _ = self.guarded.insert(uid),
            Demand::OutliveSource => _ = self.outliving.insert(uid),
            Demand::Keep(dependent) => _ = self.kept.entry(uid).or_insert_with(|| dependent.clone()),
            Demand::Contents(_) => {}
        }
    }
}

/// What a dependent asks of its owners.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Demand {
    DataLoss,
    Approval,
    OutliveSource,
    /// Has the dependent, in words.
    Keep(String),
    /// Whatever the contents of this Namespace or CRD ask. They are searched only if a candidate owns it.
    Contents(ObjectId),
}

/// One step from a dependent to what it would be deleted with.
struct Link {
    kind: GroupKind,
    name: String,
    /// `None` for the CRD of a custom resource, which goes by its name alone.
    uid: Option<String>,
    /// The dependent's namespace.
    namespace: Arc<str>,
    demand: Demand,
}

fn links(id: &ObjectId, object: &Value, demand: &Demand) -> Vec<Link> {
    let link = |reference: &Value| Link {
        kind: GroupKind::of(reference.text("/apiVersion"), reference.text("/kind")),
        name: reference.text("/name").to_owned(),
        uid: Some(reference.text("/uid").to_owned()),
        namespace: id.namespace.clone(),
        demand: demand.clone(),
    };
    object.list("/metadata/ownerReferences").iter().map(link).collect()
}

fn link_to_definition(resource: &Resource, demand: &Demand) -> Link {
    Link {
        kind: GroupKind::new("apiextensions.k8s.io", "CustomResourceDefinition"),
        name: resource.qualified_name(),
        uid: None,
        namespace: "".into(),
        demand: demand.clone(),
    }
}

/// The namespaces in which the dependents of `candidates` can be; the empty one stands for all.
fn namespaces(candidates: &[PruneCandidate]) -> BTreeSet<&str> {
    let namespaces: BTreeSet<_> = candidates.iter().map(|candidate| &*candidate.id.namespace).collect();
    if namespaces.contains("") || namespaces.len() > NAMESPACES { BTreeSet::from([""]) } else { namespaces }
}

impl Agent {
    /// Finds the owners of all that must not be deleted along with `candidates`. `is_staying` says which of the
    /// source's own objects it still declares.
    pub async fn owners(
        &self,
        candidates: &[PruneCandidate],
        is_staying: impl Fn(&ObjectId) -> bool,
    ) -> Result<Owners, ApiError> {
        let trusted = self.trusted_namespaces(candidates);
        let pick = |id: ObjectId, object: &Value| {
            object.list("/metadata/ownerReferences").first()?;
            let demands = self.demands(&id, object, &is_staying, &trusted);
            Some(Vec::from_iter(demands.iter().flat_map(|demand| links(&id, object, demand))))
        };
        let mut found = Vec::new();
        for namespace in namespaces(candidates) {
            let query = Query { namespace: namespace.to_owned(), ..Query::default() };
            let resources = self.resources_to_search(candidates, namespace).await?;
            found.extend(self.search(resources, &query, &pick).await?.into_iter().flatten());
        }
        self.follow(found, candidates, &is_staying).await
    }

    /// The UIDs of all direct and indirect owners of objects that hold data, in the candidates' namespaces.
    pub async fn claim_owners(&self, candidates: &[PruneCandidate]) -> Result<HashSet<String>, ApiError> {
        Ok(self.owners(candidates, |_| false).await?.of_claims)
    }

    async fn resources_to_search(
        &self,
        candidates: &[PruneCandidate],
        namespace: &str,
    ) -> Result<Vec<Arc<Resource>>, ApiError> {
        let is_inside = |other: &str| namespace.is_empty() || other == namespace;
        let owner_kinds: BTreeSet<_> =
            candidates.iter().map(|it| &it.id).filter(|id| is_inside(&id.namespace)).map(|id| &id.kind).collect();
        let kinds: Option<Vec<_>> = owner_kinds.into_iter().map(kinds_that_may_depend).collect();
        let discovery = &self.destination.discovery;
        let mut resources: Vec<_> = match kinds {
            Some(kinds) => {
                let catalog =
                    if discovery.catalog().is_empty() { discovery.refresh().await? } else { discovery.catalog() };
                let mut all = self.destination.peers.kinds_in(is_inside);
                all.extend(kinds.into_iter().flatten());
                all.iter().filter_map(|kind| catalog.resource(kind, None)).collect()
            }
            None => discovery.refresh().await?.watchable().filter(|it| &*it.kind.kind != "Event").cloned().collect(),
        };
        resources.retain(|resource| resource.watchable && (resource.namespaced || namespace.is_empty()));
        Ok(resources)
    }

    /// The namespaces in which a mark on an object that no source owns may keep a candidate: those in which this
    /// source works, unless another tenant lives there. The empty one is for cluster-scoped objects.
    fn trusted_namespaces(&self, candidates: &[PruneCandidate]) -> HashSet<Arc<str>> {
        let peers = &self.destination.peers;
        let renders = peers.of(&self.source).map(|own| own.all).unwrap_or_default();
        let ids = renders.iter().flat_map(|render| render.manifests.keys()).chain(candidates.iter().map(|it| &it.id));
        let mut namespaces: HashSet<_> = ids.map(|id| id.namespace.clone()).collect();
        let always = ["", &self.source.namespace, &self.shared.namespace, &self.settings.inputs.render.namespace];
        namespaces.extend(always.map(Arc::from));
        for tenant in peers.namespaces().iter().filter(|namespace| self.is_other_tenant(namespace)) {
            namespaces.remove(tenant);
        }
        namespaces
    }

    fn demands(
        &self,
        id: &ObjectId,
        object: &Value,
        is_staying: impl Fn(&ObjectId) -> bool,
        trusted: &HashSet<Arc<str>>,
    ) -> Vec<Demand> {
        let peers = &self.destination.peers;
        let owner = self.shared.key.owner(id, object);
        let is_own = owner.as_ref() == Some(&self.source);
        let (is_declared, is_foreign) = match &owner {
            Some(owner) if is_own => (is_staying(id) || peers.wanted_by(owner, id).is_some(), false),
            Some(owner) => (peers.claims(owner, id) != Some(false), self.is_other_tenant(&owner.namespace)),
            None => (false, !trusted.contains(&id.namespace)),
        };
        let dependent = Dependent { object, is_managed: owner.is_some(), is_declared, is_foreign };
        let keep = |state: &str| {
            // The search runs as the operator, so it may have found what the source's account cannot read.
            let name = if is_own || self.settings.account.is_none() { id.to_string() } else { "an object".to_owned() };
            Demand::Keep(format!("{name} by an owner reference, and that is {state}"))
        };
        let people = &self.shared.people;
        let protection = dependent.protection(people).map(|protection| match protection {
            Protection::Approval => Demand::Approval,
            Protection::Marked => keep("marked to keep"),
            Protection::Declared => keep("declared"),
        });
        let guard = dependent.guard(id, &self.shared.namespace).map(|guard| match guard {
            DeletionGuard::DataLoss => Demand::DataLoss,
            _ => Demand::Approval,
        });
        let outlive = dependent.outlives_source(people).then_some(Demand::OutliveSource);
        let contents = (id.kind.is_namespace() || id.kind.is_crd()).then(|| Demand::Contents(id.clone()));
        [protection, guard, outlive, contents].into_iter().flatten().collect()
    }

    /// Follows the links up to the objects that nothing owns.
    async fn follow(
        &self,
        mut todo: Vec<Link>,
        candidates: &[PruneCandidate],
        is_staying: &impl Fn(&ObjectId) -> bool,
    ) -> Result<Owners, ApiError> {
        let candidates: HashSet<_> = candidates.iter().map(|candidate| &candidate.id).collect();
        let may_take_crds = candidates.iter().any(|id| id.namespace.is_empty());
        let mut catalog = self.destination.discovery.catalog();
        if todo.iter().any(|link| catalog.versions(&link.kind).is_empty()) {
            catalog = self.destination.discovery.refresh().await?;
        }
        let mut owners = Owners::default();
        let mut followed = HashSet::new();
        let mut read = HashMap::new();
        while let Some(Link { kind, name, uid, namespace, demand }) = todo.pop() {
            // The garbage collector ignores an owner in a namespace, if the dependent is in none.
            let can_own =
                |resource: &Arc<Resource>| resource.watchable && !(resource.namespaced && namespace.is_empty());
            let Some(resource) = catalog.resource(&kind, None).filter(can_own) else { continue };
            let id = ObjectId::new(kind, if resource.namespaced { &namespace } else { "" }, &name);
            if let Some(uid) = &uid {
                owners.insert(uid, &demand);
            }
            // One reason to keep an object is enough.
            let sort = if matches!(demand, Demand::Keep(_)) { None } else { Some(demand.clone()) };
            if !followed.insert((id.clone(), uid.clone(), sort)) {
                continue;
            }
            if !read.contains_key(&id) {
                read.insert(id.clone(), self.read_owner(&resource, &id).await?);
            }
            let Some(owner) = read[&id].as_ref().filter(|it| uid.as_ref().is_none_or(|uid| uid == it.uid())) else {
                continue;
            };
            owners.insert(owner.uid(), &demand);
            if let (Demand::Contents(container), true) = (&demand, candidates.contains(&id))
                && let Some(contents) = self.protected_contents(container, is_staying).await?
            {
                owners.insert(
                    owner.uid(),
                    &Demand::Keep(format!("{container} by an owner reference, and that holds {contents}")),
                );
            }
            todo.extend(links(&id, owner, &demand));
            todo.extend((may_take_crds && may_be_custom(&id.kind)).then(|| link_to_definition(&resource, &demand)));
        }
        Ok(owners)
    }

    /// The UID and the owner references of an object, if it exists.
    async fn read_owner(&self, resource: &Resource, id: &ObjectId) -> Result<Option<Value>, ApiError> {
        let summary = |object: Value| {
            let references = &object["metadata"]["ownerReferences"];
            json!({"metadata": {"uid": object.uid(), "ownerReferences": references}})
        };
        match self.destination.cluster.get(resource, id).await {
            Ok(object) => Ok(object.map(summary)),
            // Anybody can write a reference that the server refuses to look up, and that must not stop all pruning.
            Err(error) if error.obstacle() == Obstacle::Invalid => Ok(None),
            // An operator that is limited to some namespaces can read no CRD, and deletes none either.
            Err(error) if error.obstacle() == Obstacle::Denied && id.namespace.is_empty() => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn protected_contents(
        &self,
        container: &ObjectId,
        is_staying: &impl Fn(&ObjectId) -> bool,
    ) -> Result<Option<String>, ApiError> {
        let Some(resource) = self.destination.discovery.catalog().resource(&container.kind, None) else {
            return Ok(None);
        };
        let Some(live) = self.destination.cluster.get(&resource, container).await? else { return Ok(None) };
        self.protected_dependent(container, &live, None, is_staying).await
    }
}
