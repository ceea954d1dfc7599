//! The hooks of Helm and Argo CD: which run on which occasion, and in which order.

mod deletion;
mod run;

use std::sync::Arc;

use mooring_api::Occasion;
use serde_json::Value;

use crate::directives::{complaint, entries};
use crate::id::ObjectId;
use crate::manifest::Manifest;
use crate::object::Object;
use crate::order::Stage;
use crate::sequence::{Part, Position};

#[allow(deprecated)]
pub use crate::deprecated::aftermath;
pub use deletion::{DeletionPhase, deletion_steps};
pub use run::{Effect, LastApplied, Revised, occasion, remaining, run_for, to_run};

const ARGO: &str = "argocd.argoproj.io/hook";
const ARGO_POLICY: &str = "argocd.argoproj.io/hook-delete-policy";
const HELM: &str = "helm.sh/hook";
/// Stands between the prefix and a number in the id of a hook with `generateName`. No real name has it.
pub const GENERATED: char = '%';
/// A Job's name has to fit into a label.
const PREFIX: usize = 55;
const SUFFIX: usize = 8;

/// What makes an object a hook.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hook {
    /// When it runs, and on which occasion if not on all. Empty for one that Mooring never runs.
    pub moments: Vec<(Part, Option<Occasion>)>,
    /// Whether it is deleted once it has succeeded.
    pub delete_if_succeeded: bool,
    /// Whether it is deleted once it has failed.
    pub delete_if_failed: bool,
    /// A Job's `ttlSecondsAfterFinished`. It is set only once the result is on record.
    pub ttl: Option<i64>,
}

/// Whether the object is marked as a hook, even one that never runs.
pub fn is_hook(object: &Value) -> bool {
    events(object).is_some()
}

/// When a hook runs, as its annotation says it. Objects of one name may stand side by side if this differs.
pub fn events(object: &Value) -> Option<&str> {
    object.annotation(ARGO).or(object.annotation(HELM))
}

/// Whether the object has Argo CD's `Skip`, which asks that it be neither written nor pruned.
pub fn is_skipped(object: &Value) -> bool {
    entries(object, ARGO).any(|name| name == "Skip") && entries(object, ARGO).all(|name| name == "Skip")
}

impl Hook {
    pub(crate) fn of(object: &Value) -> Result<Option<Self>, String> {
        if !is_hook(object) {
            return Ok(None);
        }
        let mut hook = Self::default();
        for name in entries(object, ARGO) {
            let part = match name {
                "PreSync" => Part::Before,
                "Sync" => Part::During,
                "PostSync" => Part::After,
                "SyncFail" => Part::Failure,
                "Skip" | "PreDelete" | "PostDelete" => continue,
                _ => return Err(complaint(ARGO, name, "write PreSync, Sync, PostSync, SyncFail or Skip")),
            };
            hook.moments.push((part, None));
        }
        if object.annotation(ARGO).is_none() {
            hook.moments.extend(entries(object, HELM).filter_map(helm_moment));
        }
        for policy in entries(object, ARGO_POLICY).chain(entries(object, "helm.sh/hook-delete-policy")) {
            let is = |wanted| policy.replace('-', "").eq_ignore_ascii_case(wanted);
            hook.delete_if_succeeded |= is("HookSucceeded");
            hook.delete_if_failed |= is("HookFailed");
        }
        hook.ttl = object["spec"]["ttlSecondsAfterFinished"].as_i64().filter(|_| object["kind"] == "Job");
        Ok(Some(hook))
    }
}

fn helm_moment(event: &str) -> Option<(Part, Option<Occasion>)> {
    let event = event.to_ascii_lowercase();
    let (when, what) = event.split_once('-')?;
    let part = [("pre", Part::Before), ("post", Part::After)].into_iter().find(|(name, _)| *name == when)?.1;
    let occasions = [("install", Occasion::Install), ("upgrade", Occasion::Upgrade), ("rollback", Occasion::Rollback)];
    Some((part, Some(occasions.into_iter().find(|(name, _)| *name == what)?.1)))
}

fn prefix(hook: &ObjectId) -> Option<String> {
    hook.name.split_once(GENERATED).map(|(prefix, _)| prefix.chars().take(PREFIX).collect())
}

/// The name of a hook's object, where `unique` is hexadecimal digits that tell runs apart.
pub(crate) fn instance_name(hook: &ObjectId, unique: &str) -> String {
    prefix(hook).map_or_else(|| hook.name.to_string(), |prefix| format!("{prefix}{unique:.SUFFIX$}"))
}

/// Whether `id` is what some run made of `hook`.
pub fn is_instance(hook: &ObjectId, id: &ObjectId) -> bool {
    let is_suffix = |text: &str| text.len() == SUFFIX && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    (&hook.kind, &hook.namespace) == (&id.kind, &id.namespace)
        && prefix(hook).map_or(hook.name == id.name, |prefix| id.name.strip_prefix(&prefix).is_some_and(is_suffix))
}

/// True if the object of a hook is still there, under the hook's own name, after a rollout that went well.
pub fn outlasts_its_run(manifest: &Manifest) -> bool {
    let stays = |hook: &Hook| {
        let has_run = hook.moments.iter().any(|(part, _)| *part != Part::Failure);
        has_run && !hook.delete_if_succeeded && hook.ttl.is_none()
    };
    prefix(&manifest.id).is_none() && manifest.directives().hook.as_ref().is_some_and(stays)
}

/// One thing to do about one hook. Status counts steps, so their order is a stored format.
#[derive(Clone)]
pub struct Step {
    /// The hook.
    pub hook: Arc<Manifest>,
    /// When it is done.
    pub position: Position,
    /// What is done.
    pub task: Task,
}

/// What a step does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// Create the hook, and wait for its end.
    Run,
    /// Delete it.
    Delete,
    /// Give it its time to live.
    Expire(i64),
}

impl Step {
    /// True for a step of one of Helm's post hooks, which with `wait: false` does not wait for the objects' health.
    pub fn is_helm_post_hook(&self) -> bool {
        let mut moments = self.hook.directives().hook.iter().flat_map(|hook| &hook.moments);
        self.position.part == Part::After && moments.any(|(_, occasion)| occasion.is_some())
    }

    /// What has to follow this run of a hook.
    pub fn tidying(&self, position: Position, failed: bool) -> Option<Self> {
        let hook = self.hook.directives().hook.as_ref()?;
        let deleted = if failed { hook.delete_if_failed } else { hook.delete_if_succeeded };
        let task = deleted.then_some(Task::Delete).or(hook.ttl.map(Task::Expire))?;
        Some(Self { hook: self.hook.clone(), position, task })
    }
}

/// The steps of a revision, in order.
pub fn steps(hooks: &[Arc<Manifest>], occasion: Occasion) -> Vec<Step> {
    [Part::Before, Part::During, Part::After].into_iter().flat_map(|part| steps_of(hooks, occasion, part)).collect()
}

/// The steps that follow the failure of `failed`.
pub fn failure_steps(hooks: &[Arc<Manifest>], occasion: Occasion, failed: Option<&Step>) -> Vec<Step> {
    let tidying = failed.and_then(|step| step.tidying(step.position, true));
    tidying.into_iter().chain(steps_of(hooks, occasion, Part::Failure)).collect()
}

/// Hooks may use each other, as a Job does its ServiceAccount, so none is deleted before the last of its part has run.
fn steps_of(hooks: &[Arc<Manifest>], occasion: Occasion, part: Part) -> Vec<Step> {
    let is_due = |hook: &&Arc<Manifest>| {
        let mut moments = hook.directives().hook.iter().flat_map(|hook| &hook.moments);
        moments.any(|(when, only)| *when == part && only.is_none_or(|only| only == occasion))
    };
    let run = |hook: &Arc<Manifest>| Step { hook: hook.clone(), position: Position::of(part, hook), task: Task::Run };
    in_order(hooks.iter().filter(is_due).map(run).collect())
}

/// Sorts the runs of one part, and adds what has to follow them.
fn in_order(mut steps: Vec<Step>) -> Vec<Step> {
    steps.sort_by_key(|Step { hook, position, .. }| {
        (*position, Stage::of(&hook.id.kind), hook.id.name.clone(), hook.id.clone())
    });
    let last = steps.last().map(|step| step.position);
    let tidying: Vec<_> = steps.iter().rev().filter_map(|step| step.tidying(last?, false)).collect();
    steps.into_iter().chain(tidying).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::id::GroupKind;
    use crate::manifest::tests::manifest;

    fn hook(kind: &str, name: &str, annotations: Value) -> Arc<Manifest> {
        let api_version = if kind == "Job" { "batch/v1" } else { "v1" };
        Arc::new(manifest(
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "annotations": annotations}}),
        ))
    }

    fn told(steps: Vec<Step>) -> Vec<String> {
        steps.iter().map(|step| format!("{:?} {}", step.task, step.hook.id.name)).collect()
    }

    #[test]
    fn hooks_run_by_part_weight_and_kind_and_are_deleted_after_their_part() {
        let hooks = [
            hook("Job", "notify", json!({ARGO: "PostSync", HELM: "pre-install"})),
            hook(
                "Job",
                "migrate",
                json!({HELM: "pre-install, pre-upgrade", "helm.sh/hook-delete-policy": "hook-failed"}),
            ),
            hook(
                "ServiceAccount",
                "runner",
                json!({HELM: "pre-install,pre-upgrade", "helm.sh/hook-delete-policy": "hook-succeeded"}),
            ),
            hook("Job", "seed", json!({HELM: "pre-install", "helm.sh/hook-weight": "-1"})),
            hook("Job", "undo", json!({HELM: "pre-rollback"})),
            hook("Job", "page", json!({ARGO: "SyncFail"})),
        ];
        let install = steps(&hooks, Occasion::Install);
        assert_eq!(told(failure_steps(&hooks, Occasion::Install, install.get(2))), ["Delete migrate", "Run page"]);
        assert_eq!(told(install), ["Run seed", "Run runner", "Run migrate", "Delete runner", "Run notify"]);
        assert_eq!(
            told(steps(&hooks, Occasion::Upgrade)),
            ["Run runner", "Run migrate", "Delete runner", "Run notify"]
        );
        assert_eq!(told(steps(&hooks, Occasion::Rollback)), ["Run undo", "Run notify"]);
    }

    #[test]
    fn a_generated_name_fits_a_label_and_is_known_again() {
        let id = |name: &str| ObjectId::new(GroupKind::new("batch", "Job"), "shop", name);
        let hook = id(&format!("{}%0", "a".repeat(70)));
        let name = instance_name(&hook, "0123456789abcdef");
        assert!(name.len() == 63 && is_instance(&hook, &id(&name)));
        assert!(!is_instance(&id("db-%0"), &id("db-postgres")) && is_instance(&id("db"), &id("db")));
    }
}
