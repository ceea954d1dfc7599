//! What a working tree would do to a cluster, or has done to an earlier commit.

mod base;
mod cluster;
mod deletions;
mod rename;

use mooring_api::{DeletionGuard, DriftedField, GitSourceSpec, ObjectRef, Occasion};
use mooring_core::fields::between;
use mooring_core::hooks;
use mooring_core::id::ObjectId;
use mooring_core::manifest::Manifest;
use mooring_core::mask::Mask;
use mooring_engine::Target;
use serde::Serialize;
use serde_json::Value;

pub use base::against_base;

use crate::error::{Error, Result};
use crate::fields::{fields, masked};

/// What happens to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Action {
    /// It is created.
    Create,
    /// It is changed in place, or adopted.
    Change,
    /// It is deleted and created.
    Replace,
    /// It is a hook, and runs.
    Run,
    /// It is deleted.
    Delete,
    /// Its deletion or replacement waits for approval.
    Hold,
    /// It is no longer declared, and stays.
    Keep,
}

/// One object of a plan.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// What happens.
    pub action: Action,
    /// To which.
    #[serde(flatten)]
    pub object: ObjectRef,
    /// The GitSource that declares it, or did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Where it is written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// How it changes, from `live` to `desired`.
    pub fields: Vec<DriftedField>,
    /// For a new object, its manifest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifest: Option<Value>,
    /// Why, or what could not be checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// What the API server warns of.
    pub warnings: Vec<String>,
    /// The object that goes, and looks like this new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<ObjectRef>,
    /// The object as it would be stored or, where no server has said, as it is rendered.
    #[serde(skip)]
    pub merged: Option<Value>,
    #[serde(skip)]
    shape: Option<rename::Shape>,
}

/// All that would happen.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Plan {
    /// The objects to which something happens.
    pub changes: Vec<Step>,
    /// How many others there are.
    pub unchanged: usize,
    /// Why the revision would be rejected.
    pub errors: Vec<String>,
    /// What else is worth knowing.
    pub notes: Vec<String>,
}

impl Plan {
    /// Whether anything would be written, or wait to be.
    pub fn has_changes(&self) -> bool {
        self.changes.iter().any(|step| step.action != Action::Keep)
    }

    fn finish(mut self) -> Self {
        self.changes.sort_by_cached_key(|step| (step.source.clone(), step.action, ObjectId::from(&step.object)));
        rename::flag(&mut self.changes);
        self
    }
}

impl Step {
    fn new(action: Action, object: ObjectRef) -> Self {
        let (source, file, fields, manifest, note, warnings, renamed_from, merged, shape) = Default::default();
        Self { action, object, source, file, fields, manifest, note, warnings, renamed_from, merged, shape }
    }

    fn of(action: Action, manifest: &Manifest, mask: &Mask) -> Self {
        let (id, value) = (&manifest.id, manifest.value());
        let shown = Some(masked(id, value.clone(), mask));
        let (manifest_shown, shape) =
            if action == Action::Create { (shown.clone(), Some(rename::Shape::of(&value))) } else { (None, None) };
        Self {
            file: Some(manifest.origin.to_string()),
            manifest: manifest_shown,
            merged: shown,
            shape,
            ..Self::new(action, id.to_ref(&manifest.api_version))
        }
    }

    /// The step from one manifest to the next, without a server.
    fn between(before: Option<&Value>, after: &Manifest, mask: &Mask) -> Self {
        let Some(before) = before else { return Self::of(Action::Create, after, mask) };
        let mut differences = between(before, &after.value());
        differences
            .retain(|difference| !after.generated.iter().any(|path| difference.path.is_same_place(path, before)));
        Self { fields: fields(&after.id, &differences, mask), ..Self::of(Action::Change, after, mask) }
    }

    /// The deletion of an object that looked like `old`.
    fn leaving(object: ObjectRef, old: Option<&Value>, guard: Option<DeletionGuard>) -> Self {
        let step = Self { shape: old.map(rename::Shape::of), ..Self::new(Action::Delete, object) };
        guard.map_or(step.clone(), |guard| step.held("deleting", guard))
    }

    fn held(self, doing: &str, guard: DeletionGuard) -> Self {
        Self { action: Action::Hold, ..self }
            .noting(format!("{doing} it needs approval: {}", mooring_core::prune::explain(guard)))
    }

    fn noting(self, note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..self }
    }
}

/// The hooks that run with a revision.
fn hooks_of(target: &Target, is_first: bool) -> Vec<hooks::Step> {
    let mut steps = hooks::steps(&target.hooks, if is_first { Occasion::Install } else { Occasion::Upgrade });
    steps.retain(|step| step.task == hooks::Task::Run);
    steps
}

fn refuse_empty(target: Target, spec: &GitSourceSpec) -> Result<Target> {
    if target.manifests.is_empty() && target.hooks.is_empty() && !spec.allow_empty {
        let path = spec.path.as_deref().unwrap_or_default();
        return Err(Error(format!(
            "there are no objects under '{path}'; check the path, or set spec.allowEmpty if that is meant"
        )));
    }
    Ok(target)
}
