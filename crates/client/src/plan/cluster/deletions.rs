//! What the operator would do with the objects that the working tree no longer declares, or has to replace.

use std::collections::HashMap;

use mooring_api::DeletionGuard;
use mooring_core::id::ObjectId;
use mooring_core::prune::{Decision, Moves, Rules, Trigger, decide, guard_replacements, survivors};
use mooring_engine::PruneCandidate;
use serde_json::Value;

use super::Planner;
use crate::error::Result;
use crate::plan::{Action, Plan, Step};

impl Planner<'_> {
    /// Adds the undeclared objects to `plan`, and marks those of its `replacements` that wait for approval.
    pub(super) async fn plan_deletions(
        &self,
        replacements: Vec<(ObjectId, Option<DeletionGuard>)>,
        plan: &mut Plan,
    ) -> Result<()> {
        let is_enabled = self.subject.source.spec.prune;
        let undeclared = self.undeclared();
        // This comes before the objects are read, because it also records which of them a sibling declares.
        let moves = if is_enabled && !undeclared.is_empty() { self.moves(&mut plan.notes).await } else { Moves::Known };

        let staying = self.owned.iter().filter(|id| self.target.manifests.contains_key(id)).count();
        let mut candidates = guard_replacements(replacements, &self.status, staying);
        let staying = staying.saturating_sub(candidates.len());
        self.session.report_progress("Checking deletions".to_owned());
        candidates.extend(self.agent.inspect_all(&undeclared, &self.target).await?);
        let rules = Rules {
            trigger: Trigger::Commit,
            enabled: is_enabled,
            survivors: survivors(&self.status, staying, candidates.len()),
            unread: 0,
            moves,
            status: &self.status,
            approval: None,
        };
        let decisions = decide(&candidates, &rules);
        let mut decided: HashMap<_, _> = candidates.iter().map(|it| &it.id).zip(&decisions).collect();

        for step in plan.changes.iter_mut().filter(|step| step.action == Action::Replace) {
            if let Some(Decision::Wait(guard)) = decided.remove(&step.id()) {
                step.wait_for_approval("replacing", *guard);
            }
        }
        let may_be_renamed = plan.changes.iter().any(|step| step.action == Action::Create);
        for PruneCandidate { id, resource } in &undeclared {
            if let Some(decision) = decided.get(id) {
                let is_kept = matches!(decision, Decision::Keep(_));
                let manifest = if may_be_renamed && !is_kept { self.last_manifest(id).await } else { None };
                plan.changes.push(Step::undeclared(id.to_ref(&resource.api_version), manifest.as_ref(), decision));
            }
        }
        Ok(())
    }

    fn undeclared(&self) -> Vec<PruneCandidate> {
        let catalog = self.session.shared.discovery.catalog();
        let candidate =
            |id: &ObjectId| Some(PruneCandidate { id: id.clone(), resource: catalog.resource(&id.kind, None)? });
        self.owned.iter().filter(|id| !self.target.declares(id)).filter_map(candidate).collect()
    }

    /// What an undeclared object looks like, to tell whether a new one is the same under another name.
    async fn last_manifest(&self, id: &ObjectId) -> Option<Value> {
        match self.applied_manifest(id) {
            Some(manifest) => Some(manifest.value()),
            None => self.export_live(id).await,
        }
    }
}
