//! What a rollout or a teardown is waiting for. It is put into words in `status`.

use jiff::Timestamp;
use mooring_core::id::{ObjectId, SourceId};

pub(super) struct Waiting {
    pub(super) what: Wait,
    /// When to look again if no event comes first.
    pub(super) until: Option<Timestamp>,
}

#[derive(Clone)]
pub(super) enum Wait {
    /// The objects of an earlier wave, or those named in `depends-on`.
    Objects(Vec<ObjectId>),
    /// The objects that the revision changed, which have to be healthy before anything is pruned.
    HealthBeforePruning(Vec<ObjectId>),
    /// A field in the cluster that a hook takes a variable from.
    Variable { field: Box<str>, hook: ObjectId },
    /// A hook's object from an earlier run, which has to be gone first.
    EarlierHook(ObjectId),
    /// A hook that has not ended, and how it stands, masked.
    Hook(ObjectId, String),
    /// A source that has not said yet which objects it declares.
    Neighbour(SourceId),
    /// Deleted objects that are still there.
    Deletions(Vec<ObjectId>),
    /// The sources that depend on this one, and are being deleted with it.
    Dependents,
    /// The render of the applied revision, which has the delete hooks.
    Render,
}

impl Wait {
    pub(super) fn until(self, time: Timestamp) -> Waiting {
        Waiting { what: self, until: Some(time) }
    }

    /// A wait that a watch will end.
    pub(super) fn until_event(self) -> Waiting {
        Waiting { what: self, until: None }
    }
}
