//! The hooks that run when a source with `deletionPolicy: Delete` goes.

use std::sync::Arc;

use serde_json::Value;

use super::{ARGO, HELM, Step, Task, in_order};
use crate::directives::entries;
use crate::manifest::Manifest;
use crate::object::Object;
use crate::sequence::{Part, Position};

/// When a delete hook runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeletionPhase {
    /// Before the first object is deleted.
    Before,
    /// After the last.
    After,
}

impl DeletionPhase {
    /// True if `object` is a hook of this phase. Argo CD's annotation wins over Helm's, as for other hooks.
    pub fn runs(self, object: &Value) -> bool {
        let (argo, helm) =
            if self == Self::Before { ("PreDelete", "pre-delete") } else { ("PostDelete", "post-delete") };
        match object.annotation(ARGO) {
            Some(_) => entries(object, ARGO).any(|name| name == argo),
            None => entries(object, HELM).any(|name| name.eq_ignore_ascii_case(helm)),
        }
    }

    /// True if `object` is a hook of either phase.
    pub fn any_runs(object: &Value) -> bool {
        Self::Before.runs(object) || Self::After.runs(object)
    }
}

/// The steps of one phase, in order.
pub fn deletion_steps(hooks: &[Arc<Manifest>], phase: DeletionPhase) -> Vec<Step> {
    let part = if phase == DeletionPhase::Before { Part::Before } else { Part::After };
    let run = |hook: &Arc<Manifest>| Step { hook: hook.clone(), position: Position::of(part, hook), task: Task::Run };
    in_order(hooks.iter().filter(|hook| phase.runs(&hook.value())).map(run).collect())
}
