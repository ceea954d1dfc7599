//! New generated values for objects that were deleted. The ones in the held render have been in use.

use std::collections::BTreeSet;
use std::sync::Arc;

use mooring_core::id::ObjectId;
use mooring_core::manifest::Manifest;
use mooring_engine::{Agent, Target};
use tokio_util::task::AbortOnDropHandle;

use super::Source;

#[derive(Default)]
pub(super) struct Renewal {
    wanted: BTreeSet<ObjectId>,
    running: Option<(BTreeSet<ObjectId>, AbortOnDropHandle<Vec<Target>>)>,
    done: Option<(BTreeSet<ObjectId>, Vec<Target>)>,
    /// The objects that may be created now.
    ready: BTreeSet<ObjectId>,
}

impl Renewal {
    /// Whether the object of `manifest` can be created. If not, it is looked at again when it can.
    pub(super) fn admits(&mut self, manifest: &Manifest) -> bool {
        let id = &manifest.id;
        let admitted = manifest.generated.is_empty() || self.ready.contains(id);
        if !admitted && !self.running.as_ref().is_some_and(|(objects, _)| objects.contains(id)) {
            self.wanted.insert(id.clone());
        }
        admitted
    }

    pub(super) fn is_busy(&self) -> bool {
        self.running.is_some()
    }

    /// The object exists again.
    pub(super) fn used(&mut self, id: &ObjectId) {
        self.ready.remove(id);
    }

    pub(super) async fn wait(&mut self) {
        let Some((_, render)) = &mut self.running else { return std::future::pending().await };
        let targets = render.await.unwrap_or_default();
        self.done = self.running.take().map(|(objects, _)| (objects, targets));
    }
}

impl Source {
    /// Starts a render if one is wanted, and takes in one that has ended.
    pub(super) async fn renew(&mut self, agent: &Arc<Agent>) {
        if self.renewal.running.as_ref().is_some_and(|(_, render)| render.is_finished()) {
            self.renewal.wait().await;
        }
        let (objects, targets) = self.renewal.done.take().unwrap_or_default();
        self.mask = targets.iter().fold(self.mask.clone(), |mask, target| mask.with(&target.mask));
        for id in objects {
            // If the render failed, the old values are better than no object.
            let Some(held) = self.ledger.get_mut(&id) else { continue };
            let mut renewed = targets.iter().filter_map(|target| target.manifests.get(&id));
            if let Some(manifest) = renewed.find(|manifest| manifest.digest == held.manifest.digest) {
                held.manifest = manifest.clone();
            }
            self.ledger.suspect(&id);
            self.renewal.ready.insert(id);
        }
        if self.renewal.running.is_none() && !self.renewal.wanted.is_empty() {
            let (agent, held) = (agent.clone(), self.syncer.held_targets().to_vec());
            let render = tokio::spawn(async move {
                let renders = futures::future::join_all(held.iter().map(|target| target.again(&agent))).await;
                renders.into_iter().flatten().collect()
            });
            self.renewal.running = Some((std::mem::take(&mut self.renewal.wanted), AbortOnDropHandle::new(render)));
        }
    }
}
