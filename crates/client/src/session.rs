//! A connection to a cluster, and finding GitSources and objects by what people call them.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{Stream, StreamExt};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use mooring_api::GitSource;
use mooring_cluster::{Cluster, Query, Resource};
use mooring_core::fields::People;
use mooring_core::id::{ObjectId, SourceId};
use mooring_core::marks::Key;
use mooring_core::observed::Detail;
use mooring_core::order::Obstacle;
use mooring_engine::{Agent, RenderPool, Settings, Shared};
use serde_json::Value;

use crate::Extras;
use crate::error::{Error, Result};

const NOT_INSTALLED: &str = "this cluster has no GitSources; check --context, or install Mooring";

/// Acts in one cluster as the caller.
pub struct Session {
    pub(crate) shared: Arc<Shared>,
    pub(crate) extras: Extras,
}

/// A GitSource's namespace and name.
pub fn id_of(source: &GitSource) -> SourceId {
    SourceId::new(source.metadata.namespace.as_deref().unwrap_or_default(), &source.name_any())
}

/// The namespace of a source's objects that name none.
pub(crate) fn default_namespace(source: &GitSource) -> Option<&str> {
    source.spec.default_namespace.as_deref().or(source.metadata.namespace.as_deref())
}

/// `KIND/NAME` or `KIND/NAMESPACE/NAME`.
pub(crate) struct Named {
    /// The kinds that go by that word, the core group's first.
    pub(crate) kinds: Vec<Arc<Resource>>,
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
}

impl Named {
    pub(crate) fn is(&self, id: &ObjectId) -> bool {
        self.kinds.iter().any(|resource| resource.kind == id.kind)
            && *self.name == *id.name
            && self.namespace.as_ref().is_none_or(|namespace| **namespace == *id.namespace)
    }
}

pub(crate) fn decode(object: Value) -> Result<GitSource> {
    Ok(serde_json::from_value(object)
        .map_err(|error| format!("a GitSource cannot be read: {error}; upgrade this program"))?)
}

impl Session {
    /// Brings the parts together. Nothing is sent yet.
    pub fn new(cluster: Cluster, workbench: RenderPool, people: People, extras: Extras) -> Self {
        let shared = Shared::new(cluster, Key::absent(), extras.operator_namespace.clone(), people, workbench);
        Self { shared: shared.into(), extras }
    }

    /// The same session, which tells nobody what is going on.
    pub fn silent(self) -> Self {
        Self { extras: Extras { progress: Arc::new(drop), ..self.extras }, ..self }
    }

    /// The source that has made this one, going by the name in its marks.
    pub fn parent(&self, source: &GitSource) -> Option<SourceId> {
        self.shared.key.verify(
            &self.shared.object_id(&id_of(source)),
            source.annotations().get(mooring_api::names::OWNER).map(String::as_str),
        )
    }

    /// What it renders with.
    pub fn tools(&self) -> (&RenderPool, &Extras) {
        (&self.shared.workbench, &self.extras)
    }

    /// The API server's host and port.
    pub fn server(&self) -> &str {
        self.shared.cluster.server()
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        self.shared.cluster.default_namespace()
    }

    pub(crate) fn tell(&self, what: String) {
        (self.extras.progress)(what);
    }

    pub(crate) async fn find(&self, id: &SourceId) -> Result<Option<GitSource>> {
        match self.shared.cluster.get(&self.shared.git_sources, &self.shared.object_id(id)).await {
            Err(error) if error.obstacle() == Obstacle::NoKind => Ok(None),
            found => found?.map(decode).transpose(),
        }
    }

    /// One GitSource. The error says where there is one of that name.
    pub async fn source(&self, id: &SourceId) -> Result<GitSource> {
        if let Some(source) = self.find(id).await? {
            return Ok(source);
        }
        let namesake = match self.sources("").await {
            Err(error) if error.0 == NOT_INSTALLED => return Err(error),
            all => all.unwrap_or_default().iter().map(id_of).find(|other| other.name == id.name),
        };
        let advice =
            namesake.map_or("`mooring status -A` lists them".to_owned(), |other| format!("try -n {}", other.namespace));
        Err(Error(format!("there is no GitSource {} in the namespace {}; {advice}", id.name, id.namespace)))
    }

    /// The GitSources in a namespace or, with the empty one, in all.
    pub async fn sources(&self, namespace: &str) -> Result<Vec<GitSource>> {
        let (mut found, query) = (Vec::new(), Query { namespace: namespace.to_owned(), ..Query::default() });
        match self
            .shared
            .cluster
            .list(&self.shared.git_sources, &query, Detail::Whole, |object| found.push(decode(object)))
            .await
        {
            Err(error) if error.obstacle() == Obstacle::NoKind => Err(Error(NOT_INSTALLED.to_owned())),
            listed => listed.map_err(Error::from).and_then(|_| found.into_iter().collect()),
        }
    }

    /// The same, or the one called `name`, now and after each burst of changes. It goes on after an error.
    pub fn follow(
        &self,
        namespace: &str,
        name: Option<&str>,
    ) -> impl Stream<Item = Result<Vec<Arc<GitSource>>>> + Send + Unpin + use<> {
        let client = self.shared.cluster.operator_client();
        let api = if namespace.is_empty() { Api::<GitSource>::all(client) } else { Api::namespaced(client, namespace) };
        let config =
            watcher::Config { field_selector: name.map(|name| format!("metadata.name={name}")), ..Default::default() };
        let (mut known, mut is_listing) = (BTreeMap::new(), false);
        let take = move |events: Vec<watcher::Result<Event<GitSource>>>| {
            let mut failure = None;
            for event in events {
                failure = event.as_ref().err().map(|error| Error(format!("cannot watch GitSources: {error}")));
                match event {
                    Ok(Event::Init) => (known, is_listing) = (BTreeMap::new(), true),
                    Ok(Event::InitDone) => is_listing = false,
                    Ok(Event::InitApply(source) | Event::Apply(source)) => {
                        drop(known.insert(id_of(&source), Arc::new(source)))
                    }
                    Ok(Event::Delete(source)) => drop(known.remove(&id_of(&source))),
                    Err(_) => {}
                }
            }
            std::future::ready(
                failure.map(Err).or_else(|| (!is_listing).then(|| Ok(known.values().cloned().collect()))),
            )
        };
        watcher::watcher(api, config).default_backoff().ready_chunks(1024).filter_map(take).boxed()
    }

    /// Acts as the caller, by the settings of `source`.
    pub(crate) fn agent(&self, source: &GitSource) -> Result<Agent> {
        let settings = Settings::new(&id_of(source), &source.spec, &self.shared.namespace)?;
        Ok(Agent::new(self.shared.clone(), id_of(source), settings.for_the_caller()))
    }

    /// Reads the cluster's kinds again. A command does so only once by itself.
    pub async fn rediscover(&self) -> Result<()> {
        Ok(self.shared.discovery.refresh().await.map(drop)?)
    }

    /// The cluster's kinds, which are read once for a command.
    pub(crate) async fn catalog(&self) -> Result<Arc<mooring_cluster::Catalog>> {
        let known = self.shared.discovery.catalog();
        Ok(if known.is_empty() { self.shared.discovery.refresh().await? } else { known })
    }

    pub(crate) async fn named(&self, text: &str) -> Result<Named> {
        let (kind, namespace, name) = match text.split('/').collect::<Vec<_>>()[..] {
            [kind, name] if !name.is_empty() => (kind, None, name),
            [kind, namespace, name] if !name.is_empty() => (kind, Some(namespace.to_owned()), name),
            _ => {
                return Err(Error(format!(
                    "{text} names no object; write KIND/NAME or KIND/NAMESPACE/NAME, such as deploy/web"
                )));
            }
        };
        let mut kinds: Vec<_> =
            self.catalog().await?.watchable().filter(|resource| resource.is_called(kind)).cloned().collect();
        kinds.sort_by_key(|resource| (resource.kind.group.contains('.'), resource.kind.group.clone()));
        kinds.first().ok_or_else(|| format!("the cluster has no kind {kind}; `kubectl api-resources` lists them"))?;
        Ok(Named { kinds, namespace, name: name.to_owned() })
    }

    /// The live object that `named` means. Without a namespace it is looked for in the source's default one.
    pub(crate) async fn locate(&self, source: &GitSource, named: &Named) -> Result<(Arc<Resource>, ObjectId, Value)> {
        let namespace = named.namespace.as_deref().or(default_namespace(source));
        for resource in &named.kinds {
            let id = ObjectId::new(
                resource.kind.clone(),
                namespace.filter(|_| resource.namespaced).unwrap_or_default(),
                &named.name,
            );
            if let Some(live) = self.shared.cluster.get(resource, &id).await? {
                return Ok((resource.clone(), id, live));
            }
        }
        Err(Error(format!(
            "there is no such object in {}; for another namespace, write KIND/NAMESPACE/NAME",
            namespace.unwrap_or_default()
        )))
    }

    /// The source that a live object belongs to, unless that is gone.
    pub(crate) async fn living_owner(&self, id: &ObjectId, live: &Value) -> Result<Option<SourceId>> {
        let Some(owner) = self.shared.key.owner(id, live) else { return Ok(None) };
        Ok(self.find(&owner).await?.map(|_| owner))
    }
}
