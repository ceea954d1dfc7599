//! Objects whose source is gone, and those that never had one.

use std::collections::{BTreeMap, BTreeSet};

use mooring_api::{GitSource, Mode, ObjectRef, names};
use mooring_cluster::{Query, Resource};
use mooring_core::id::ObjectId;
use mooring_core::observed::Detail;
use mooring_core::unmanaged;
use mooring_engine::{Declaration, Target, survey};
use serde::Serialize;
use serde_json::Value;

use crate::error::Result;
use crate::members::known_namespaces;
use crate::{Session, WorkingTree, id_of};

/// An object that no GitSource looks after.
#[derive(Clone, Debug, Serialize)]
pub struct Stray {
    /// Which.
    #[serde(flatten)]
    pub object: ObjectRef,
    /// The source that it belonged to or, if none, one that manages its namespace.
    pub source: String,
}

/// What a search found.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Strays {
    /// The objects whose source is gone.
    pub orphaned: Vec<Stray>,
    /// Those in managed namespaces that nothing looks after.
    pub unmanaged: Vec<Stray>,
    /// Why there may be more, or fewer.
    pub gaps: BTreeSet<String>,
}

impl Session {
    /// The strays in a namespace and of the sources there or, with the empty one, all.
    pub async fn strays(&self, namespace: &str, tree: Option<&WorkingTree>) -> Result<Strays> {
        let (sources, scope) = match self.sources("").await {
            Ok(all) => (all, ""),
            Err(_) => (self.sources(namespace).await?, namespace),
        };
        self.tell("Looking for objects with marks".to_owned());
        let query =
            Query { namespace: scope.to_owned(), labels: Some(names::SOURCE_LABEL.to_owned()), fields: Vec::new() };
        let catalog = self.catalog().await?;
        let kinds = catalog
            .watchable()
            .filter(|resource| unmanaged::is_reported(&resource.kind) || resource.kind.is_git_source());
        let lists = kinds
            .filter(|it| it.namespaced || scope.is_empty())
            .map(|it| (it.clone(), query.clone(), Detail::Metadata));
        let pick = |resource: &Resource, id: &ObjectId, object: Value| {
            Some((self.shared.key.owner(id, &object)?, id.to_ref(&resource.api_version)))
        };
        let marked = survey(&self.shared.cluster, lists.collect(), pick).await?;
        let mut strays = Strays { gaps: marked.gap().into_iter().collect(), ..Strays::default() };
        let mut by_owner = BTreeMap::<_, Vec<_>>::new();
        marked
            .found
            .into_iter()
            .for_each(|(id, (owner, object))| by_owner.entry(owner).or_default().push((id, object)));
        let is_here = |other: &str| namespace.is_empty() || namespace == other;
        let mut managed = BTreeMap::new();
        for source in &sources {
            let (id, owned) = (id_of(source), by_owner.remove(&id_of(source)).unwrap_or_default());
            let observed = self.declare_observed(source, tree).await.unwrap_or_else(|error| {
                strays.gaps.insert(format!("the objects that {id} observes count as unmanaged: {error}"));
                Vec::new()
            });
            let used = unmanaged::namespaces(&source.spec, owned.iter().map(|(id, _)| id).chain(&observed));
            managed.extend(
                used.into_iter()
                    .filter(|used| is_here(used) || is_here(&id.namespace))
                    .map(|used| (used, id.to_string())),
            );
        }
        // An owner that the caller may not look up may well be there.
        for (owner, objects) in by_owner {
            if matches!(self.find(&owner).await, Ok(None)) {
                let objects = objects.into_iter().filter(|(id, _)| is_here(&id.namespace) || is_here(&owner.namespace));
                strays.orphaned.extend(objects.map(|(_, object)| Stray { object, source: owner.to_string() }));
            }
        }
        self.tell("Looking for unmanaged objects".to_owned());
        let found = self.shared.unmanaged(&self.shared.cluster, &managed.keys().cloned().collect()).await?;
        strays.gaps.extend(found.gap());
        let stray = |(id, object): (ObjectId, _)| Some(Stray { object, source: managed.get(&*id.namespace)?.clone() });
        strays.unmanaged = found.found.into_iter().filter_map(stray).collect();
        Ok(strays)
    }

    /// The unmanaged objects in one source's namespaces.
    pub async fn unmanaged(&self, source: &GitSource, tree: Option<&WorkingTree>) -> Result<Vec<ObjectRef>> {
        let owned = self.owned(source, &known_namespaces(source), Detail::Metadata, |_, _, _| ()).await?;
        let observed = self.declare_observed(source, tree).await?;
        let namespaces = unmanaged::namespaces(&source.spec, owned.found.iter().map(|(id, ())| id).chain(&observed));
        Ok(self
            .shared
            .unmanaged(&self.shared.cluster, &namespaces)
            .await?
            .found
            .into_iter()
            .map(|(_, object)| object)
            .collect())
    }

    /// An observed object has no marks, so only a render keeps it from counting as unmanaged.
    async fn declare_observed(&self, source: &GitSource, tree: Option<&WorkingTree>) -> Result<Vec<ObjectId>> {
        if source.spec.mode != Mode::Observe {
            return Ok(Vec::new());
        }
        let all: Vec<std::sync::Arc<Target>> =
            self.held(source, &self.recipe(source).await?, tree).await?.into_iter().map(Into::into).collect();
        let ids = all.iter().flat_map(|target| target.manifests.keys()).cloned().collect();
        self.shared.peers.declare(&id_of(source), Some(Declaration { all, ..Declaration::default() }));
        Ok(ids)
    }
}
