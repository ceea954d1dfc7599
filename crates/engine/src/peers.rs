//! What the sources of one operator declare, so that none takes or deletes what another wants.

use std::collections::HashMap;
use std::sync::Arc;

use mooring_core::id::{ObjectId, SourceId};
use mooring_core::moves::Reading;
use tokio::sync::watch;

use crate::Target;

/// What one source tells the others.
#[derive(Clone, Default)]
pub struct Declaration {
    /// The generation of the GitSource that this is about.
    pub generation: Option<i64>,
    /// How far it has come.
    pub reading: Reading,
    /// The renders whose objects no other source may take, if it knows them.
    pub claims: Option<Vec<Arc<Target>>>,
    /// The renders whose objects it would take if their owner let go.
    pub wants: Vec<Arc<Target>>,
    /// Every render that it holds, or may come to.
    pub all: Vec<Arc<Target>>,
}

impl PartialEq for Declaration {
    fn eq(&self, other: &Self) -> bool {
        let addresses = |targets: &Vec<Arc<Target>>| Vec::from_iter(targets.iter().map(Arc::as_ptr));
        let key = |one: &Self| {
            (
                one.generation,
                one.reading.clone(),
                one.claims.as_ref().map(addresses),
                [&one.wants, &one.all].map(addresses),
            )
        };
        key(self) == key(other)
    }
}

/// The declarations of the running sources. Clones share them.
#[derive(Clone, Default)]
pub struct Peers {
    sources: Arc<parking_lot::RwLock<HashMap<SourceId, Declaration>>>,
    changes: watch::Sender<()>,
}

impl Peers {
    /// Says what a source declares or, with `None`, that it has ended.
    pub fn declare(&self, source: &SourceId, declaration: Option<Declaration>) {
        if self.sources.read().get(source) == declaration.as_ref() {
            return;
        }
        match declaration {
            Some(declaration) => self.sources.write().insert(source.clone(), declaration),
            None => self.sources.write().remove(source),
        };
        self.changes.send_replace(());
    }

    /// Tells when any source next declares something else, or ends.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// What `source` has declared.
    pub fn of(&self, source: &SourceId) -> Option<Declaration> {
        self.sources.read().get(source).cloned()
    }

    /// Whether `source` holds on to `id`, if that is known.
    pub(crate) fn claims(&self, source: &SourceId, id: &ObjectId) -> Option<bool> {
        Some(self.sources.read().get(source)?.claims.as_ref()?.iter().any(|target| target.declares(id)))
    }

    /// Whether a source declares `id`. A tenant's word counts only for its own namespace.
    pub(crate) fn is_declared(&self, id: &ObjectId, operator_namespace: &str) -> bool {
        let sources = self.sources.read();
        let trusted = sources
            .iter()
            .filter(|(source, _)| source.namespace == id.namespace || *source.namespace == *operator_namespace);
        trusted.flat_map(|(_, declared)| &declared.all).any(|target| target.declares(id))
    }

    /// A source in the namespace of `owner` that would take `id` from it.
    pub fn wanted_by(&self, owner: &SourceId, id: &ObjectId) -> Option<SourceId> {
        let sources = self.sources.read();
        let mut neighbours =
            sources.iter().filter(|(source, _)| source.namespace == owner.namespace && *source != owner);
        let found =
            neighbours.find(|(_, declared)| declared.wants.iter().any(|target| target.manifests.contains_key(id)));
        found.map(|(source, _)| source.clone())
    }

    /// Some object that a source other than `except` declares, and that `wanted` accepts.
    pub(crate) fn find(&self, except: &SourceId, wanted: impl Fn(&ObjectId) -> bool) -> Option<ObjectId> {
        let sources = self.sources.read();
        let targets = sources.iter().filter(|(source, _)| *source != except).flat_map(|(_, declared)| &declared.all);
        targets.flat_map(|target| target.manifests.keys()).find(|id| wanted(id)).cloned()
    }
}
