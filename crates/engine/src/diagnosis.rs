//! Asking a workload's Pods why it is not healthy.

use mooring_cluster::{Query, Resource};
use mooring_core::health::{pod_selector, pod_trouble};
use mooring_core::id::ObjectId;
use mooring_core::manifest::Manifest;
use mooring_core::object::Object;
use mooring_core::observed::Detail;
use serde_json::Value;

use crate::Agent;

impl Agent {
    /// What is wrong with the Pods of a manifest's object, if the source may list them. It has to be masked.
    pub async fn diagnose(&self, manifest: &Manifest) -> Option<String> {
        let live = self.cluster.get(&*self.resource(manifest).ok()?, &manifest.id).await.ok()??;
        self.pods_trouble(&manifest.id, &live).await
    }

    /// The youngest Pod in trouble tells, since the older ones may be from the revision before.
    pub(crate) async fn pods_trouble(&self, id: &ObjectId, workload: &Value) -> Option<String> {
        let query = Query {
            namespace: id.namespace.to_string(),
            labels: Some(pod_selector(&id.kind, workload)?),
            fields: Vec::new(),
        };
        let mut youngest = None;
        let each = |pod: Value| {
            let trouble = pod_trouble(&pod).filter(|_| !pod.is_terminating());
            youngest = youngest
                .take()
                .max(trouble.map(|trouble| (pod.text("/metadata/creationTimestamp").to_owned(), trouble)));
        };
        self.cluster.list(&Resource::well_known("v1", "Pod", "pods"), &query, Detail::Whole, each).await.ok()?;
        youngest.map(|(_, trouble)| trouble)
    }
}
