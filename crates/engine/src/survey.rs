//! Lists many kinds, and skips those that the caller may not list.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, stream};
use mooring_api::{ObjectRef, Reason};
use mooring_cluster::{ApiError, Cluster, Query, Resource};
use mooring_core::id::{GroupKind, ObjectId};
use mooring_core::object::Object;
use mooring_core::observed::Detail;
use mooring_core::order::Obstacle;
use mooring_core::{text, unmanaged};
use serde_json::Value;

use crate::{Agent, Destination, Shared};

const CONCURRENT_LISTS: usize = 8;

/// The combined result of several list requests.
pub struct Survey<T> {
    /// The selected objects, sorted by id.
    pub found: Vec<(ObjectId, T)>,
    /// The kinds that could not be listed.
    pub unseen: BTreeSet<GroupKind>,
}

impl<T> Survey<T> {
    /// A message that names the kinds that could not be listed, if there are any.
    pub fn gap(&self) -> Option<String> {
        (!self.unseen.is_empty()).then(|| format!("cannot list {}", text::list(self.unseen.iter(), ", ", 200)))
    }
}

/// Runs each list request, and collects what `pick` returns for each object. Forbidden and unavailable kinds are
/// recorded in [`Survey::unseen`], and are not an error.
pub async fn survey<T>(
    cluster: &Cluster,
    lists: Vec<(Arc<Resource>, Query, Detail)>,
    pick: impl Fn(&Resource, &ObjectId, Value) -> Option<T>,
) -> Result<Survey<T>, ApiError> {
    let mut work = Vec::new();
    let pick = &pick;
    for (resource, query, detail) in lists {
        work.push(async move {
            let mut found = Vec::new();
            let each = |object: Value| {
                let id = ObjectId::new(resource.kind.clone(), object.namespace(), object.name());
                found.extend(pick(&resource, &id, object).map(|picked| (id, picked)));
            };
            (cluster.list(&resource, &query, detail, each).await.map(|_| found), resource)
        });
    }
    let mut results = stream::iter(work).buffer_unordered(CONCURRENT_LISTS);
    let mut survey = Survey { found: Vec::new(), unseen: BTreeSet::new() };
    while let Some((result, resource)) = results.next().await {
        match result {
            Ok(found) => survey.found.extend(found),
            Err(error) if error.obstacle() == Obstacle::NoKind => {}
            Err(error) if error.reason() == Reason::Forbidden || error.obstacle() == Obstacle::BackendDown => {
                survey.unseen.insert(resource.kind.clone());
            }
            Err(error) => return Err(error),
        }
    }
    survey.found.sort_by(|(one, _), (other, _)| one.cmp(other));
    Ok(survey)
}

impl Agent {
    /// The objects in these namespaces that no source, controller or tool manages, among those the source may list.
    pub async fn unmanaged(&self, namespaces: &BTreeSet<String>) -> Result<Survey<ObjectRef>, ApiError> {
        self.shared.unmanaged_in(&self.destination, &self.cluster, namespaces).await
    }
}

impl Shared {
    /// The objects in these namespaces that no source, controller or tool manages, among those `reader` may list.
    pub async fn unmanaged(
        &self,
        reader: &Cluster,
        namespaces: &BTreeSet<String>,
    ) -> Result<Survey<ObjectRef>, ApiError> {
        self.unmanaged_in(self.local(), reader, namespaces).await
    }

    async fn unmanaged_in(
        &self,
        destination: &Destination,
        reader: &Cluster,
        namespaces: &BTreeSet<String>,
    ) -> Result<Survey<ObjectRef>, ApiError> {
        let catalog = destination.discovery.refresh().await?;
        let mut lists = Vec::new();
        for resource in
            catalog.watchable().filter(|resource| resource.namespaced && unmanaged::is_reported(&resource.kind))
        {
            let query = |namespace: &String| Query { namespace: namespace.clone(), ..Query::default() };
            lists.extend(namespaces.iter().map(|namespace| (resource.clone(), query(namespace), Detail::Metadata)));
        }
        let pick = |resource: &Resource, id: &ObjectId, object: Value| {
            let is_managed =
                self.key.owner(id, &object).is_some() || destination.peers.is_declared(id, &self.namespace);
            (!is_managed && unmanaged::is_unmanaged(id, &object)).then(|| id.to_ref(&resource.api_version))
        };
        survey(reader, lists, pick).await
    }
}
