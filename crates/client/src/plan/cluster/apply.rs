//! Dry-running the objects that the working tree creates or changes.

use std::collections::BTreeSet;
use std::sync::Arc;

use mooring_api::{Approval, DeletionGuard, names};
use mooring_cluster::with_warnings;
use mooring_core::hooks::Effect;
use mooring_core::id::ObjectId;
use mooring_core::manifest::Manifest;
use mooring_core::mask::Mask;
use mooring_core::object::Object;
use mooring_core::order::{Obstacle, Remedies, Stage};
use mooring_core::record::is_autoscaled;
use mooring_core::text;
use mooring_engine::{self as engine, Agent, Assessment, Change, Problem};
use serde_json::Value;

use super::{Next, Planner, Revision};
use crate::error::Error;
use crate::fields::{fields, masked};
use crate::plan::{Action, Plan, Step};
use crate::session::default_namespace;

/// What the later phases need to know about the dry runs.
pub(super) struct Applied {
    /// The objects that have to be deleted and created, each with the reason why that needs approval, if it does.
    pub(super) replacements: Vec<(ObjectId, Option<DeletionGuard>)>,
    pub(super) effect: Effect,
    /// The objects that change, and that the caller may not dry-run.
    pub(super) denied: Vec<Arc<Manifest>>,
}

/// The result of one dry run that has not failed.
enum DryRun {
    Unchanged,
    Write(Step),
    /// The object passes from another source to this one, and its fields stay as they are.
    Move(Step),
    Replace(Step, Option<DeletionGuard>),
    /// The caller may not make the dry run. The step is from the manifests, or the live object.
    Denied(Step),
}

impl Planner<'_> {
    /// Adds the objects that are created, changed or replaced to `plan`, and the errors of those that are rejected.
    pub(super) async fn plan_applies(&self, plan: &mut Plan) -> Applied {
        let is_changed = |manifest: &&Arc<Manifest>| {
            self.applied_manifest(&manifest.id).is_none_or(|applied| applied.digest != manifest.digest)
        };
        let changed: Vec<_> = self.target.manifests.values().filter(is_changed).cloned().collect();
        let mut results = self.dry_run_all(&changed).await;
        let rivals: BTreeSet<_> = results.iter().filter_map(|result| result.as_ref().err()?.rival.clone()).collect();
        if !rivals.is_empty() && self.next.has_source() {
            for rival in rivals {
                if self.session.source(&rival).await.is_ok_and(|source| source.spec.approval == Approval::Manual) {
                    plan.notes.push(format!("objects move here from {rival} only once the commit is approved there"));
                }
            }
            // The same commit may take the object from its present owner.
            self.render_siblings().await;
            results = self.dry_run_all(&changed).await;
        }

        let mut problems = changed.iter().zip(&results).filter_map(|(it, result)| Some((it, result.as_ref().err()?)));
        if let Some((manifest, _)) = problems.find(|(it, problem)| self.awaits_created_namespace(it, problem)) {
            plan.notes.push(format!("spec.createNamespace creates the Namespace {} first", manifest.id.namespace));
        }

        let remedies = self.remedies();
        let mut replacements = Vec::new();
        let mut denied = Vec::new();
        let mut moves = 0;
        for (manifest, result) in changed.iter().zip(results) {
            match result {
                Ok(DryRun::Unchanged) => {}
                Ok(DryRun::Write(step)) => plan.changes.push(step),
                Ok(DryRun::Denied(step)) => {
                    denied.push(manifest.clone());
                    plan.changes.push(step);
                }
                Ok(DryRun::Move(step)) => {
                    moves += 1;
                    plan.changes.push(step);
                }
                Ok(DryRun::Replace(step, guard)) => {
                    replacements.push((manifest.id.clone(), guard));
                    plan.changes.push(step);
                }
                Err(problem) if self.may_pass_later(manifest, &problem, &remedies) => {
                    let note = match problem.obstacle {
                        Obstacle::BackendDown => format!("the server cannot check it now: {}", problem.finding.message),
                        _ => "the server checks it once the rest is in place".to_owned(),
                    };
                    plan.changes.push(self.unchecked_step(manifest).with_note(note));
                }
                Err(problem) => plan.errors.push(Error::from(problem).message),
            }
        }
        plan.unchanged = self.target.manifests.len() - plan.changes.len() - plan.errors.len();
        plan.notes.extend(self.note_on_uncompared(&changed));

        let is_content = |id: &ObjectId| Stage::of(&id.kind) > Stage::Definitions;
        let created = plan.changes.iter().filter(|step| step.action == Action::Create).map(Step::id);
        let effect = Effect {
            writes: plan.changes.len() > moves,
            has_only_hooks: self.target.manifests.is_empty(),
            finds_existing: self.target.manifests.keys().filter(|id| is_content(id)).count()
                > created.filter(is_content).count(),
            goes_back: match self.next {
                Next::Revision(Revision::Earlier(_), _) => true,
                Next::Revision(Revision::Waiting(_), _) => mooring_core::select::pin(self.source).is_some(),
                _ => false,
            },
        };
        Applied { replacements, effect, denied }
    }

    /// What the commit's own objects and hooks would provide for the others, such as a Namespace or a CRD.
    pub(super) fn remedies(&self) -> Remedies {
        let is_written = |manifest: &&Arc<Manifest>| match self.applied_manifest(&manifest.id) {
            Some(applied) => applied.digest != manifest.digest,
            None => !self.owned.contains(&manifest.id),
        };
        let mut remedies = Remedies::default();
        for manifest in self.target.manifests.values().filter(is_written).chain(&*self.target.hooks) {
            // The dry runs act as the caller, so no binding for the source's ServiceAccount helps them.
            remedies.add(manifest, None);
        }
        remedies
    }

    /// True if the operator would go on after this failed dry run, because its own writes may remove the cause.
    pub(super) fn may_pass_later(&self, manifest: &Manifest, problem: &Problem, remedies: &Remedies) -> bool {
        self.awaits_created_namespace(manifest, problem) || remedies.may_pass_later(manifest, &problem.obstacle)
    }

    /// True if the dry run has failed for want of the Namespace that `spec.createNamespace` provides.
    fn awaits_created_namespace(&self, manifest: &Manifest, problem: &Problem) -> bool {
        problem.obstacle == Obstacle::NoNamespace
            && self.source.spec.create_namespace
            && default_namespace(self.source) == Some(&manifest.id.namespace)
    }

    /// True if it cannot be told whether the object changes: its manifest lacks a value, so the server cannot compare
    /// it, and there is no applied manifest to compare it with.
    fn is_uncompared(&self, manifest: &Manifest) -> bool {
        manifest.awaits.is_some() && self.previous.is_none() && self.owned.contains(&manifest.id)
    }

    fn note_on_uncompared(&self, changed: &[Arc<Manifest>]) -> Option<String> {
        let ids: Vec<_> = changed.iter().filter(|it| self.is_uncompared(it)).map(|it| &it.id).collect();
        (!ids.is_empty())
            .then(|| format!("not compared, for want of a key or a variable: {}", text::list(ids.iter(), ", ", 300)))
    }

    async fn dry_run_all(&self, changed: &[Arc<Manifest>]) -> Vec<Result<DryRun, Problem>> {
        let dry_run = async |(index, manifest): (usize, &Arc<Manifest>)| {
            self.session.report_progress(format!("Checking {index} of {}", changed.len()));
            if self.is_uncompared(manifest) {
                return Ok(DryRun::Unchanged);
            }
            if let Some(missing) = &manifest.awaits {
                let note = format!("the server cannot check it without {missing}");
                return Ok(DryRun::Write(self.unchecked_step(manifest).with_note(note)));
            }
            let (mut result, warnings) = with_warnings(&self.mask, self.dry_run_as_owner(manifest)).await;
            if result.as_ref().is_err_and(|problem| problem.obstacle == Obstacle::Denied) {
                return Ok(self.step_without_dry_run(manifest).await.map_or(DryRun::Unchanged, DryRun::Denied));
            }
            if let Ok(DryRun::Write(step) | DryRun::Move(step) | DryRun::Replace(step, _)) = &mut result {
                step.warnings = warnings;
            }
            result
        };
        self.session.shared.at_once(changed.iter().enumerate().map(dry_run).collect()).await
    }

    /// A folder that is planned without a GitSource is checked, object by object, as the source that owns each.
    async fn dry_run_as_owner(&self, manifest: &Arc<Manifest>) -> Result<DryRun, Problem> {
        let result = self.dry_run(&self.agent, manifest).await;
        if !self.next.has_source()
            && let Err(Problem { rival: Some(owner), .. }) = &result
            && let Ok(agent) = self.session.source(owner).await.and_then(|owner| self.session.agent(&owner))
        {
            return self.dry_run(&agent, manifest).await;
        }
        result
    }

    async fn dry_run(&self, agent: &Agent, manifest: &Arc<Manifest>) -> Result<DryRun, Problem> {
        let previous = self.applied_manifest(&manifest.id).cloned();
        let autoscaled = self.source.status.as_ref().is_some_and(|it| is_autoscaled(it, &manifest.id));
        let change = Change { manifest: manifest.clone(), previous, exists: true, autoscaled };
        let action = agent.check(&change, &self.mask).await?;
        let mask = &self.mask.with(&agent.live_secrets());
        Ok(match action {
            engine::Action::Create => {
                let merged = for_display(&manifest.id, agent.foresee(manifest, mask).await?, mask);
                DryRun::Write(Step { merged: Some(merged), ..Step::of(Action::Create, manifest, mask) })
            }
            engine::Action::Replace(guard) => {
                let before = match &change.previous {
                    Some(previous) => previous.value(),
                    None => self.export_live(&manifest.id).await.unwrap_or_default(),
                };
                let step = Step { action: Action::Replace, ..Step::between(Some(&before), manifest, mask) };
                DryRun::Replace(step.with_note("an immutable field changes"), guard)
            }
            engine::Action::Update(Some(assessment)) => self.update(&change, *assessment, mask),
            engine::Action::Keep | engine::Action::Update(None) => DryRun::Unchanged,
        })
    }

    fn update(&self, Change { manifest, previous, .. }: &Change, mut assessment: Assessment, mask: &Mask) -> DryRun {
        // Without the operator's key, Mooring's own annotations always differ.
        assessment.differences.retain(|difference| !difference.is_mark());
        let keeps_fields = assessment.differences.is_empty();
        let is_adopted = assessment.adopting && self.next.has_source();
        let note = if is_adopted {
            Some("the source takes it over".to_owned())
        } else if !keeps_fields {
            assessment.refusal.as_ref().map(|refusal| format!("not all can be removed: {}", refusal.finding.message))
        } else if previous.is_some() {
            Some("only Mooring's annotations change: the cluster has these values, or others own the fields".to_owned())
        } else {
            return DryRun::Unchanged;
        };
        let is_handover = is_adopted && assessment.only_changes_owner(manifest);
        let step = Step {
            fields: fields(&manifest.id, &assessment.differences, mask),
            merged: assessment.outcome.map(|outcome| for_display(&manifest.id, outcome, mask)),
            note,
            ..Step::of(Action::Change, manifest, &self.mask)
        };
        let had_source = assessment.live.annotation(names::DIGEST).is_some();
        if is_adopted && keeps_fields && had_source || is_handover { DryRun::Move(step) } else { DryRun::Write(step) }
    }
}

/// The answer to a dry run, masked, without the server's bookkeeping and the annotations that need the operator's key.
fn for_display(id: &ObjectId, mut object: Value, mask: &Mask) -> Value {
    const HIDDEN: [&str; 4] =
        [names::OWNER, names::DIGEST, names::MOVED_FROM, "kubectl.kubernetes.io/last-applied-configuration"];
    let is_new = object.resource_version().is_empty();
    if let Some(annotations) = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.retain(|name, _| !HIDDEN.contains(&name.as_str()));
    }
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|name, value| match name.as_str() {
            "managedFields" => false,
            "uid" | "creationTimestamp" => !is_new,
            "annotations" => value.as_object().is_some_and(|annotations| !annotations.is_empty()),
            _ => true,
        });
    }
    masked(id, object, mask)
}
