//! What the sources of one operator declare, so that none takes or deletes what another wants.

use std::collections::HashMap;
use std::sync::Arc;

use mooring_core::id::{ObjectId, SourceId};
use tokio::sync::watch;

use crate::Target;

/// For each running source that has rendered something: the targets that it holds or is about to apply.
#[derive(Default)]
pub struct Peers(watch::Sender<HashMap<SourceId, Vec<Arc<Target>>>>);

impl Peers {
    /// Says what a source declares. With no targets, that is unknown.
    pub fn declare(&self, source: &SourceId, targets: Vec<Arc<Target>>) {
        self.0.send_modify(|sources| match targets.is_empty() {
            true => drop(sources.remove(source)),
            false => drop(sources.insert(source.clone(), targets)),
        });
    }

    /// Resolves when any source next declares something, or ends.
    pub async fn changed(&self) {
        let _ = self.0.subscribe().changed().await;
    }

    /// Whether `source` declares `id`, if that is known.
    pub(crate) fn declares(&self, source: &SourceId, id: &ObjectId) -> Option<bool> {
        Some(self.0.borrow().get(source)?.iter().any(|target| target.manifests.contains_key(id)))
    }

    /// Some object that a source other than `except` declares, and that `wanted` accepts.
    pub(crate) fn find(&self, except: &SourceId, wanted: impl Fn(&ObjectId) -> bool) -> Option<ObjectId> {
        let sources = self.0.borrow();
        let targets = sources.iter().filter(|(source, _)| *source != except).flat_map(|(_, targets)| targets);
        targets.flat_map(|target| target.manifests.keys()).find(|id| wanted(id)).cloned()
    }
}
