//! Asking the API server what this identity may do.

use mooring_core::id::ObjectId;
use serde_json::json;

use crate::{ApiError, Cluster, Resource};

impl Cluster {
    /// Whether a request with this verb would be authorized. An empty name or namespace in `id` stands for all.
    pub async fn may(&self, verb: &str, resource: &Resource, id: &ObjectId) -> Result<bool, ApiError> {
        let reviews =
            Resource::well_known("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews");
        let request = json!({"verb": verb, "group": resource.kind.group, "resource": resource.plural, "namespace": id.namespace, "name": id.name});
        let review = json!({"apiVersion": reviews.api_version, "kind": reviews.kind.kind, "spec": {"resourceAttributes": request}});
        Ok(self.create(&reviews, &review).await?["status"]["allowed"] == true)
    }
}
