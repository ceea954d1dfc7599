//! Released names that have been replaced. They keep working.

use crate::{Error, OrphanReport, Session, UnownedObject, WorkingTree};

/// The earlier name of [`UnownedObject`].
#[deprecated = "use `UnownedObject`"]
pub type Stray = UnownedObject;

/// The earlier name of [`OrphanReport`].
#[deprecated = "use `OrphanReport`"]
pub type Strays = OrphanReport;

impl Session {
    /// The earlier name of [`Self::orphans`].
    #[deprecated = "use `orphans`"]
    pub async fn strays(&self, namespace: &str, tree: Option<&WorkingTree>) -> Result<OrphanReport, Error> {
        self.orphans(namespace, tree).await
    }
}
