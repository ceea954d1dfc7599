//! Why one object cannot be compared or written.

use mooring_api::{Reason, names};
use mooring_cluster::ApiError;
use mooring_core::conditions::Finding;
use mooring_core::manifest::Manifest;
use mooring_core::mask::Mask;
use mooring_core::order::Obstacle;
use mooring_core::ownership::Claim;

/// A failure that concerns one object.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    /// The category and the masked message, which starts with the file and the object.
    pub finding: Finding,
    /// What stands in the way.
    pub obstacle: Obstacle,
}

impl Problem {
    /// A failure with this cause, which holds no secret value.
    pub fn new(manifest: &Manifest, reason: Reason, obstacle: Obstacle, cause: &str) -> Self {
        Self { finding: Finding::new(reason, format!("{manifest}: {cause}")), obstacle }
    }

    pub(crate) fn api(manifest: &Manifest, error: &ApiError, mask: &Mask) -> Self {
        let cause = error.show(mask);
        let advice = match error.obstacle() {
            Obstacle::Denied => "; grant this to the source's ServiceAccount",
            Obstacle::NoNamespace => "; add the Namespace to Git, or see spec.createNamespace",
            Obstacle::Invalid if cause.contains("immutable") => {
                "; to change this, rename the object or delete it first"
            }
            _ => "",
        };
        Self::new(manifest, error.reason(), error.obstacle(), &format!("{cause}{advice}"))
    }

    /// The problem with a claim, if it has one.
    pub(crate) fn of_claim(manifest: &Manifest, claim: &Claim) -> Option<Self> {
        let (reason, cause) = match claim {
            Claim::Mine | Claim::Adopt => return None,
            Claim::Conflict(source) => (
                Reason::OwnershipConflict,
                format!("belongs to the GitSource {source} (see {}); remove it from one of the two", names::OWNER),
            ),
            Claim::ManagedElsewhere(tool) => (
                Reason::ManagedElsewhere,
                format!("is managed by {tool}; stop {tool} from managing it, then set spec.adopt"),
            ),
        };
        Some(Self::new(manifest, reason, Obstacle::Other, &cause))
    }

    /// Whether the object is somebody else's.
    pub fn is_foreign(&self) -> bool {
        matches!(self.finding.reason, Reason::OwnershipConflict | Reason::ManagedElsewhere)
    }
}
