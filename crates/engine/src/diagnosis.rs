//! Explains an unhealthy workload from the status of its Pods.

use mooring_cluster::{Query, Resource};
use mooring_core::health::{pod_selector, pod_trouble};
use mooring_core::id::ObjectId;
use mooring_core::manifest::Manifest;
use mooring_core::object::Object;
use mooring_core::observed::Detail;
use serde_json::Value;

use crate::Agent;

impl Agent {
    /// Describes what is wrong with a workload's Pods, if the source may list them. The caller must mask the text.
    pub async fn diagnose(&self, manifest: &Manifest) -> Option<String> {
        let live = self.cluster.get(&*self.resource(manifest).ok()?, &manifest.id).await.ok()??;
        self.describe_failing_pod(&manifest.id, &live).await
    }

    /// Reports on the newest failing Pod, since older ones may belong to the previous revision.
    pub(crate) async fn describe_failing_pod(&self, id: &ObjectId, workload: &Value) -> Option<String> {
        let query = Query {
            namespace: id.namespace.to_string(),
            labels: Some(pod_selector(&id.kind, workload)?),
            fields: Vec::new(),
        };
        let mut youngest = None;
        let each = |pod: Value| {
            let trouble = if pod.is_terminating() { None } else { pod_trouble(&pod) };
            youngest = youngest
                .take()
                .max(trouble.map(|trouble| (pod.text("/metadata/creationTimestamp").to_owned(), trouble)));
        };
        self.cluster.list(&Resource::well_known("v1", "Pod", "pods"), &query, Detail::Whole, each).await.ok()?;
        youngest.map(|(_, trouble)| trouble)
    }
}
