//! Which objects own, however indirectly, something that the garbage collector must not delete with them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use mooring_api::Reason;
use mooring_cluster::{ApiError, Query, Resource};
use mooring_core::id::{GroupKind, ObjectId};
use mooring_core::object::Object;
use mooring_core::order::Obstacle;
use mooring_core::prune::{Dependent, Protection, kinds_that_may_depend};
use serde_json::Value;

use crate::{Agent, PruneCandidate};

/// With objects in more namespaces than this, the whole cluster is searched at once.
const NAMESPACES: usize = 4;

/// The result of [`Agent::owners`]. Owners go by their UID.
#[derive(Clone, Default)]
pub struct Owners {
    /// The owners of PersistentVolumeClaims.
    pub(crate) of_claims: HashSet<String>,
    /// Those whose deletion needs approval for another dependent.
    guarded: HashSet<String>,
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

    /// What must stay and would go with `owner`, in words.
    pub(crate) fn dependent_of(&self, owner: &Value) -> Option<&String> {
        self.kept.get(owner.uid())
    }

    /// Returns false if that was known.
    fn insert(&mut self, uid: &str, demand: &Demand) -> bool {
        match demand {
            Demand::Claim => self.of_claims.insert(uid.to_owned()),
            Demand::Approval => self.guarded.insert(uid.to_owned()),
            Demand::Keep(_) if self.kept.contains_key(uid) => false,
            Demand::Keep(dependent) => self.kept.insert(uid.to_owned(), dependent.clone()).is_none(),
        }
    }
}

/// What a dependent asks of its owners.
#[derive(Clone)]
enum Demand {
    Claim,
    Approval,
    Keep(String),
}

/// One owner reference to follow.
struct Link {
    /// The dependent's namespace.
    namespace: Arc<str>,
    reference: Value,
    demand: Demand,
}

fn links(id: &ObjectId, object: &Value, demand: &Demand) -> Vec<Link> {
    let link = |reference: &Value| Link {
        namespace: id.namespace.clone(),
        reference: reference.clone(),
        demand: demand.clone(),
    };
    object.list("/metadata/ownerReferences").iter().map(link).collect()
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
        let tenants = self.destination.peers.namespaces();
        let pick = |id: ObjectId, object: &Value| {
            object.list("/metadata/ownerReferences").first()?;
            let protection = self.demand(&id, object, &is_staying, &tenants);
            let demands = protection.into_iter().chain(id.kind.is_claim().then_some(Demand::Claim));
            Some(Vec::from_iter(demands.flat_map(|demand| links(&id, object, &demand))))
        };
        let mut found = Vec::new();
        for namespace in namespaces(candidates) {
            let query = Query { namespace: namespace.to_owned(), ..Query::default() };
            let resources = self.resources_to_search(candidates, namespace).await?;
            found.extend(self.search(resources, &query, &pick).await?.into_iter().flatten());
        }
        self.follow(found).await
    }

    /// The UIDs of all direct and indirect owners of PersistentVolumeClaims in the candidates' namespaces.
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

    /// `tenants` are the namespaces that have GitSources.
    fn demand(
        &self,
        id: &ObjectId,
        object: &Value,
        is_staying: impl Fn(&ObjectId) -> bool,
        tenants: &HashSet<Arc<str>>,
    ) -> Option<Demand> {
        let peers = &self.destination.peers;
        let owner = self.shared.key.owner(id, object);
        let is_own = owner.as_ref() == Some(&self.source);
        let (is_declared, is_foreign) = match &owner {
            Some(owner) if is_own => (is_staying(id) || peers.wanted_by(owner, id).is_some(), false),
            Some(owner) => (peers.claims(owner, id) != Some(false), self.is_other_tenant(&owner.namespace)),
            None => (false, tenants.contains(&id.namespace) && self.is_other_tenant(&id.namespace)),
        };
        let dependent = Dependent { object, is_managed: owner.is_some(), is_declared, is_foreign };
        let state = match dependent.protection(&self.shared.people)? {
            Protection::Approval => return Some(Demand::Approval),
            Protection::Marked => "marked to keep",
            Protection::Declared => "declared",
        };
        // The search runs as the operator, so it may have found what the source's account cannot read.
        let name = if is_own || self.settings.account.is_none() { id.to_string() } else { "an object".to_owned() };
        Some(Demand::Keep(format!("{name} by an owner reference, and that is {state}")))
    }

    /// Follows owner references up to the objects that have none.
    async fn follow(&self, mut todo: Vec<Link>) -> Result<Owners, ApiError> {
        let mut owners = Owners::default();
        let mut catalog = self.destination.discovery.catalog();
        let mut is_fresh = false;
        while let Some(Link { namespace, reference, demand }) = todo.pop() {
            if !owners.insert(reference.text("/uid"), &demand) {
                continue;
            }
            let kind = GroupKind::of(reference.text("/apiVersion"), reference.text("/kind"));
            if catalog.versions(&kind).is_empty() && !std::mem::replace(&mut is_fresh, true) {
                catalog = self.destination.discovery.refresh().await?;
            }
            let Some(resource) = catalog.resource(&kind, None).filter(|resource| resource.watchable) else { continue };
            // The garbage collector ignores an owner in a namespace, if the dependent is in none.
            if resource.namespaced && namespace.is_empty() {
                continue;
            }
            let id = ObjectId::new(kind, if resource.namespaced { &namespace } else { "" }, reference.text("/name"));
            match self.destination.cluster.get(&resource, &id).await {
                Ok(owner) => todo.extend(owner.iter().flat_map(|owner| links(&id, owner, &demand))),
                // Anybody can write a reference that the server refuses to look up, and that must not stop all pruning.
                Err(error) if !matches!(demand, Demand::Claim) && error.reason() == Reason::Forbidden => {}
                Err(error) if error.obstacle() == Obstacle::Invalid => {}
                Err(error) => return Err(error),
            }
        }
        Ok(owners)
    }
}
