//! What a rollout, a teardown and a preview may read of the other parts.

use std::sync::Arc;

use jiff::Timestamp;
use mooring_api::GitSourceStatus;
use mooring_core::id::ObjectId;
use mooring_core::mask::Mask;
use mooring_core::select::{RevisionChoice, Selection};
use mooring_engine::{Agent, Origin, Target};

use super::neighbours::{Neighbours, Unknown};
use super::object::Source;
use super::renders::Renders;

#[derive(Clone, Copy)]
pub(super) struct Env<'a> {
    pub(super) source: &'a Source,
    pub(super) agent: &'a Arc<Agent>,
    pub(super) origin: Option<&'a Origin>,
    pub(super) renders: &'a Renders,
    pub(super) selection: &'a Selection,
    pub(super) neighbours: &'a Neighbours,
    /// When this step began.
    pub(super) now: Timestamp,
}

impl Env<'_> {
    pub(super) fn mask(&self) -> &Mask {
        self.renders.mask()
    }

    /// The sources that have to be heard before this one deletes anything.
    pub(super) fn unknown_neighbours(&self, status: &GitSourceStatus) -> Vec<Unknown> {
        self.neighbours.unknown(self.source, status, (self.origin, self.renders), self.now)
    }
}

/// True if `target` declares the object, or the latest revision does while it is only waiting for its turn.
pub(super) fn is_declared(id: &ObjectId, target: &Target, renders: &Renders, selection: &Selection) -> bool {
    let is_waiting = matches!(selection.choice, RevisionChoice::LastApplied(_));
    target.declares(id) || is_waiting && renders.latest().is_some_and(|latest| latest.declares(id))
}
