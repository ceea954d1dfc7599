//! Secret values that are in the cluster and in no render: those set by hand, generated, or left from before a rotation.

use mooring_api::GitSourceStatus;
use mooring_core::manifest::Manifest;
use mooring_core::mask::{Mask, MaskHistory};
use serde_json::Value;

use crate::Agent;

#[derive(Default)]
pub(crate) struct LiveSecrets {
    values: parking_lot::Mutex<MaskHistory>,
    /// Fields that have had secret values, besides those in the mask of each request.
    fields: Mask,
}

impl Agent {
    /// The same agent, masking what the cluster has in the fields that `status` records as secret.
    pub fn with_secret_fields(mut self, status: &GitSourceStatus) -> Self {
        self.live_secrets.fields = Mask::of_stored_fields(&status.secret_fields);
        self
    }

    /// The secret values that comparisons have found in the cluster, and that their masks lacked. Whatever is shown of
    /// a comparison has to go through this mask too.
    pub fn live_secrets(&self) -> Mask {
        self.live_secrets.values.lock().mask()
    }

    /// Adds the secret values of a live object to [`Self::live_secrets`], and returns `mask` with all of those.
    pub(crate) fn learn_secrets(&self, manifest: &Manifest, live: &Value, mask: &Mask) -> Mask {
        let found = mask.with(&self.live_secrets.fields).secrets_of(&manifest.id, Some(manifest), live);
        self.live_secrets.values.lock().add(&found, mask);
        mask.with(&found).with(&self.live_secrets())
    }

    /// Reads the Secrets among `manifests` that the source's identity may, for [`Self::live_secrets`].
    pub async fn read_secrets(&self, manifests: impl Iterator<Item = &Manifest>, mask: &Mask) {
        let read = async |manifest: &Manifest| {
            let Ok(resource) = self.resource(manifest) else { return };
            if let Ok(Some(live)) = self.cluster.get(&resource, &manifest.id).await {
                self.learn_secrets(manifest, &live, mask);
            }
        };
        let mut reads = Vec::new();
        for manifest in manifests.filter(|manifest| manifest.id.kind.is_secret()) {
            reads.push(read(manifest));
        }
        self.shared.at_once(reads).await;
    }
}
