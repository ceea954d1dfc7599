//! The health of an object, where that takes more than the object itself.

use mooring_cluster::Resource;
use mooring_core::health::{binds_on_first_use, class_of_unused_claim};
use mooring_core::id::{GroupKind, ObjectId};
use mooring_core::observed::ObservedObject;
use serde_json::Value;

use crate::Agent;

impl Agent {
    /// Summarizes a live object as a watch would, and applies the source's custom health checks.
    pub(crate) async fn observe(&self, resource: &Resource, object: &Value) -> ObservedObject {
        let kind = &resource.kind;
        let mut observed = ObservedObject::of(kind, object, resource.detail);
        let checks = &self.settings.health_checks;
        if checks.covers(kind) {
            let health = Box::pin(self.long_work(async { checks.assess(kind, object) })).await;
            observed.ailment = health.and_then(Result::err).map(Box::new);
        } else if let Some(class) = class_of_unused_claim(kind, object)
            && Box::pin(self.binds_on_first_use(class)).await
        {
            observed.ailment = None;
        }
        observed
    }

    /// True if a watch's summary of this object does not tell its health, so that the object has to be read.
    pub fn has_to_read_health(&self, kind: &GroupKind, seen: Option<&ObservedObject>) -> bool {
        self.settings.health_checks.covers(kind) || kind.is_claim() && seen.is_some_and(|seen| seen.ailment.is_some())
    }

    /// True if the claims of this StorageClass are bound only once a Pod uses them. A tenant can see that in the Events
    /// of its claim, and can rarely read the class, so it is read with the process's own identity.
    pub async fn binds_on_first_use(&self, class: &str) -> bool {
        let resource = Resource::well_known("storage.k8s.io/v1", "StorageClass", "storageclasses");
        let id = ObjectId::new(resource.kind.clone(), "", class);
        self.destination
            .cluster
            .get(&resource, &id)
            .await
            .ok()
            .flatten()
            .is_some_and(|class| binds_on_first_use(&class))
    }
}
