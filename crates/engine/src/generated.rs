//! Reading the generated values that the cluster has, for a new render.

use std::sync::Arc;

use mooring_api::Reason;
use mooring_core::conditions::Finding;
use mooring_core::generated::carry;
use mooring_core::hooks::GENERATED;
use mooring_core::manifest::Manifest;
use mooring_core::object::Object;

use crate::{Agent, Target, TargetError};

impl Agent {
    /// Gives `target` the generated values that are in use, wherever it has made up others in their place.
    pub async fn carry_generated_values(&self, target: Target) -> Result<Target, TargetError> {
        let manifests: Vec<Arc<Manifest>> =
            target.everything().filter(|it| !it.generated.is_empty()).cloned().collect();
        if manifests.is_empty() || target.is_unnumbered() {
            return Ok(target);
        }
        let catalog = self.destination.discovery.catalog();
        let mut reads = Vec::new();
        for Manifest { id, api_version, .. } in manifests.iter().map(|manifest| &**manifest) {
            let resource = catalog.resource(&id.kind, Some(api_version)).filter(|_| !id.name.contains(GENERATED));
            let mask = &target.mask;
            reads.push(async move {
                let Some(resource) = resource else { return Ok(None) };
                match self.cluster.get(&resource, id).await {
                    Ok(live) => Ok(live.filter(|live| !live.is_terminating())),
                    // The apply will say so, and with the file that the object is from.
                    Err(error) if error.reason() != Reason::ClusterUnavailable => Ok(None),
                    Err(error) => Err(Finding::new(error.reason(), format!("cannot read {id}: {}", error.show(mask)))),
                }
            });
        }
        let live =
            self.in_bulk(reads).await.into_iter().collect::<Result<Vec<_>, _>>().map_err(TargetError::Passing)?;
        if live.iter().all(Option::is_none) {
            return Ok(target);
        }
        let key = self.shared.key.clone();
        let work = move || {
            let objects = Vec::from_iter(manifests.iter().map(|manifest| &**manifest).zip(live));
            target.with_manifests(manifests.iter().zip(carry(&objects, &key)))
        };
        self.shared.workbench.compute(work).await
    }
}
