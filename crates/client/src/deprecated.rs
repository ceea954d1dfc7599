//! Released names that have been replaced. They keep working.

#![allow(deprecated)]

use mooring_api::{GitSource, ObjectRef};
use mooring_core::graph::Graph;
use serde::Serialize;

use crate::{Error, Health, ObjectList, ObjectRow, OrphanReport, Session, UnownedObject, WorkingTree};

/// One of a source's objects.
#[derive(Clone, Debug, Serialize)]
#[deprecated = "use `ObjectRow`"]
pub struct Member {
    /// The object's kind, namespace and name.
    #[serde(flatten)]
    pub object: ObjectRef,
    /// Its health.
    pub health: Health,
    /// Why it is not healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Whether status lists it as drifted.
    pub drifted: bool,
}

/// What a source has in the cluster.
#[derive(Debug)]
#[deprecated = "use `ObjectList`"]
pub struct Inventory {
    /// Its objects.
    pub members: Vec<Member>,
    /// The dependencies among them. Its first nodes are the `members`, in the same order.
    pub graph: Graph,
    /// What could not be listed.
    pub gap: Option<String>,
}

/// The earlier name of [`UnownedObject`].
#[deprecated = "use `UnownedObject`"]
pub type Stray = UnownedObject;

/// The earlier name of [`OrphanReport`].
#[deprecated = "use `OrphanReport`"]
pub type Strays = OrphanReport;

impl Session {
    /// The source's objects, the unhealthy and drifted ones first, and what could not be listed.
    #[deprecated = "use `objects`"]
    pub async fn members(
        &self,
        source: &GitSource,
        tree: Option<&WorkingTree>,
    ) -> Result<(Vec<Member>, Option<String>), Error> {
        let Inventory { mut members, gap, .. } = self.inventory(source, tree).await?;
        members.sort_by_key(|member| (member.health, !member.drifted));
        Ok((members, gap))
    }

    /// The source's objects, and the dependencies among them.
    #[deprecated = "use `objects`"]
    pub async fn inventory(&self, source: &GitSource, tree: Option<&WorkingTree>) -> Result<Inventory, Error> {
        let ObjectList { rows, graph, gaps, .. } = self.objects(source, tree).await?;
        let member = |ObjectRow { object, health, message, drifted, .. }| {
            Some(Member { object, health: health?, message, drifted })
        };
        Ok(Inventory { members: rows.into_iter().map_while(member).collect(), graph, gap: gaps.into_iter().next() })
    }

    /// The earlier name of [`Self::orphans`].
    #[deprecated = "use `orphans`"]
    pub async fn strays(&self, namespace: &str, tree: Option<&WorkingTree>) -> Result<OrphanReport, Error> {
        self.orphans(namespace, tree).await
    }
}
