//! New generated values for objects that were deleted. Those in the enforced render have been in use, and a person
//! may have deleted the object in order to get rid of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use mooring_core::id::ObjectId;
use mooring_core::manifest::Manifest;
use mooring_core::mask::Mask;
use mooring_engine::{Agent, Target};

use super::TrackedObjects;
use crate::source::job::Job;

#[derive(Default)]
pub(super) struct Regeneration {
    wanted: BTreeSet<ObjectId>,
    /// The objects that the job is for.
    rendering: BTreeSet<ObjectId>,
    job: Job<Vec<Target>>,
    /// The objects that may be created now.
    ready: BTreeSet<ObjectId>,
}

impl Regeneration {
    /// True if the object of `manifest` can be created. If not, it is compared again when it can.
    pub(super) fn may_create(&mut self, manifest: &Manifest) -> bool {
        let id = &manifest.id;
        let is_ready = manifest.generated.is_empty() || self.ready.contains(id);
        if !is_ready && !self.rendering.contains(id) {
            self.wanted.insert(id.clone());
        }
        is_ready
    }

    pub(super) fn created(&mut self, id: &ObjectId) {
        self.ready.remove(id);
    }

    pub(super) fn is_running(&self) -> bool {
        !self.job.is_idle()
    }

    pub(super) async fn wait(&mut self) {
        self.job.wait().await;
    }

    /// Takes in a render that has ended, and starts one if it is wanted. Returns the new secret values.
    pub(super) fn update(
        &mut self,
        agent: &Arc<Agent>,
        enforced: &[Arc<Target>],
        tracked: &mut TrackedObjects,
    ) -> Option<Mask> {
        let secrets = self.job.take().map(|targets| self.take_renders(&targets.unwrap_or_default(), tracked));
        if self.job.is_idle() && !self.wanted.is_empty() {
            self.rendering = std::mem::take(&mut self.wanted);
            let agent = agent.clone();
            let enforced = enforced.to_vec();
            self.job.start(async move {
                let renders = futures::future::join_all(enforced.iter().map(|target| target.again(&agent))).await;
                renders.into_iter().flatten().collect()
            });
        }
        secrets
    }

    fn take_renders(&mut self, targets: &[Target], tracked: &mut TrackedObjects) -> Mask {
        for id in std::mem::take(&mut self.rendering) {
            let Some(digest) = tracked.manifest(&id).map(|manifest| manifest.digest) else { continue };
            // If the render failed, the old values are better than no object.
            let mut renewed = targets.iter().filter_map(|target| target.manifests.get(&id));
            if let Some(manifest) = renewed.find(|manifest| manifest.digest == digest) {
                tracked.insert(manifest.clone(), None);
            }
            tracked.mark_dirty(&id);
            self.ready.insert(id);
        }
        targets.iter().fold(Mask::default(), |mask, target| mask.with(&target.mask))
    }
}
