//! The objects of a pinned or rolled back revision that have moved to another source since, and stay there.

use std::collections::BTreeMap;

use mooring_core::id::{ObjectId, SourceId};
use mooring_core::moves::leaves_with_holder;

use crate::source::env::Env;

/// For each object its holder, and whether that claimed it then, as far as this operator knew.
#[derive(Default)]
pub(super) struct MovedOut(BTreeMap<ObjectId, (SourceId, Option<bool>)>);

fn claims(env: Env, holder: &SourceId, id: &ObjectId) -> Option<bool> {
    env.source.destination().peers().claims(holder, id)
}

impl MovedOut {
    /// Returns true, and remembers the object, if the rollout goes on without it.
    pub(super) fn leave(&mut self, env: Env, id: &ObjectId, holder: &SourceId) -> bool {
        let is_in_latest = env.renders.latest().is_some_and(|latest| latest.declares(id));
        let is_left = leaves_with_holder(env.source.id(), &env.selection.choice, holder, is_in_latest);
        if is_left {
            // The holder may have let go since the dry run.
            self.0.insert(id.clone(), (holder.clone(), claims(env, holder, id).map(|_| true)));
        }
        is_left
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&ObjectId, &SourceId)> {
        self.0.iter().map(|(id, (holder, _))| (id, holder))
    }

    /// True if a holder may have let go of its object.
    pub(super) fn may_be_free(&self, env: Env) -> bool {
        self.0.iter().any(|(id, (holder, claimed))| claims(env, holder, id) != *claimed)
    }
}
