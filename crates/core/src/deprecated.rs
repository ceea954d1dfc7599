//! Released names that have been replaced. They keep working.

use std::sync::Arc;

use mooring_api::Occasion;

use crate::hooks::{Step, failure_steps};
use crate::id::ObjectId;
use crate::manifest::Manifest;
use crate::prune::{Published, is_mass};

/// The earlier name of [`crate::observed`].
#[deprecated = "use `observed`"]
pub mod sighting {
    pub use crate::observed::{Detail, Fingerprint};

    /// The earlier name of [`crate::observed::ObservedObject`].
    #[deprecated = "use `observed::ObservedObject`"]
    pub type Sighting = crate::observed::ObservedObject;
}

/// The earlier name of [`crate::health::Unhealthy`].
#[deprecated = "use `Unhealthy`"]
pub type Ailment = crate::health::Unhealthy;

/// The earlier name of [`failure_steps`].
#[deprecated = "use `failure_steps`"]
pub fn aftermath(hooks: &[Arc<Manifest>], occasion: Occasion, failed: Option<&Step>) -> Vec<Step> {
    failure_steps(hooks, occasion, failed)
}

impl Published<'_> {
    /// True if `id`, one of `deletions`, is part of a mass deletion, going by `status.objects`.
    #[deprecated = "use `prune::decide`, whose answer does not change after a failed pass"]
    pub fn is_mass(&self, id: &ObjectId, deletions: usize) -> bool {
        let size = self.status.objects.unwrap_or(0) as usize;
        is_mass(deletions, size.saturating_sub(deletions)) || self.lists_as_mass(id)
    }
}
