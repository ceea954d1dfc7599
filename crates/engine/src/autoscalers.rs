//! Finding a workload's autoscalers, and taking its replica count back once they are gone.

use std::sync::Arc;

use mooring_api::Reason;
use mooring_cluster::{ApiError, Query};
use mooring_core::drift::{AUTOSCALERS, scale_target, without_autoscalers};
use mooring_core::id::{GroupKind, ObjectId};
use mooring_core::manifest::Manifest;
use mooring_core::mask::Mask;
use mooring_core::object::Object;
use mooring_core::observed::Detail;
use serde_json::Value;

use crate::{Action, Agent, Change, Problem, Verdict};

impl Agent {
    /// The autoscalers of a workload, among those that the source's identity may list.
    pub(crate) async fn autoscalers_of(&self, id: &ObjectId) -> Result<Vec<Value>, ApiError> {
        let catalog = self.destination.discovery.catalog();
        let query = Query { namespace: id.namespace.to_string(), ..Query::default() };
        let mut found = Vec::new();
        for (version, kind) in AUTOSCALERS {
            let Some(resource) = catalog.resource(&GroupKind::of(version, kind), Some(version)) else { continue };
            let each = |object: Value| found.extend((scale_target(&object).as_ref() == Some(id)).then_some(object));
            match self.cluster.list(&resource, &query, Detail::Whole, each).await {
                Err(error) if error.reason() == Reason::ClusterUnavailable => return Err(error),
                _ => {}
            }
        }
        Ok(found)
    }

    /// Gives a workload the replica count of its manifest, and has the cluster forget that it was autoscaled. Does
    /// nothing, and returns false, while it still has an autoscaler.
    pub async fn take_back_replicas(&self, manifest: &Arc<Manifest>, mask: &Mask) -> Result<bool, Problem> {
        let change =
            Change { manifest: manifest.clone(), previous: Some(manifest.clone()), exists: true, autoscaled: false };
        let request = change.request(mask);
        let id = &manifest.id;
        if !self.autoscalers_of(id).await.map_err(|error| request.problem(&error))?.is_empty() {
            return Ok(false);
        }
        let Verdict::Found(found) = self.diff(request).await? else { return Ok(true) };
        if let Some(entries) = without_autoscalers(&found.live, &self.shared.people) {
            let forgotten = self.set_managed_fields(&found.resource, id, found.live.resource_version(), &entries).await;
            forgotten.map_err(|error| request.problem(&error))?;
        }
        let Verdict::Found(found) = self.diff(request).await? else { return Ok(true) };
        if found.differences.iter().any(|difference| difference.path.to_string() == "spec.replicas") {
            self.carry_out(&change, Action::Update(Some(found)), mask).await?;
        }
        Ok(true)
    }
}
