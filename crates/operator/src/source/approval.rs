//! The annotation `approved`, and what a commit that waits for it would do.

use std::collections::BTreeMap;

use mooring_api::{Approval, Occasion, PlanSummary, PlannedAction, PlannedObject, Reason, names};
use mooring_cluster::ApiError;
use mooring_core::conditions::Finding;
use mooring_core::hooks::{Task, steps};
use mooring_core::id::{GroupKind, ObjectId, Revision};
use mooring_core::text;
use mooring_engine::Target;
use serde_json::json;

use super::Source;
use super::course::Holdup;
use crate::events::Severity;

/// Objects listed in `status.plan`.
const LISTED: usize = 50;

impl Source {
    fn is_manual(&self) -> bool {
        self.object.spec.approval == Approval::Manual
    }

    fn approves(&self, revision: &Revision) -> bool {
        self.annotation(names::APPROVED).is_some_and(|approval| revision.is_called(approval.trim()))
    }

    pub(super) fn lacks_approval(&self, newest: &Target) -> bool {
        self.is_manual() && !self.is_latest_begun(newest) && !self.approves(&newest.revision)
    }

    /// The approval, unless it may be meant for a commit that is yet to come.
    pub(super) fn deletion_approval(&self) -> Option<&str> {
        let names_synced = || self.applied_revision().is_some_and(|synced| self.approves(&Revision::new(synced)));
        self.annotation(names::APPROVED).filter(|_| !self.is_manual() || names_synced())
    }

    /// Removes the annotation, so that it covers nothing that comes up later and can be given again.
    pub(super) async fn remove_approval(&mut self) -> Result<(), ApiError> {
        let path = format!("/metadata/annotations/{}", names::APPROVED.replace('/', "~1"));
        self.patch_metadata(json!({"op": "remove", "path": path})).await
    }

    /// Whether the approval of a commit that has been begun is still there.
    pub(super) fn has_spent_approval(&self, target: &Target) -> bool {
        self.is_manual() && self.approves(&target.revision) && self.applied_revision() != Some(target.revision.as_str())
    }

    pub(super) async fn spend_approval(&mut self, target: &Target) -> Result<(), ApiError> {
        self.remove_approval().await?;
        self.announce(Severity::Normal, "Approved", &format!("Commit {} approved", target.revision.short())).await;
        Ok(())
    }

    /// The command that approves.
    pub(super) fn approval_command(&self, revision: &str) -> String {
        format!(
            "kubectl -n {} annotate --overwrite gitsource {} {}={revision}",
            self.id.namespace,
            self.id.name,
            names::APPROVED
        )
    }

    pub(super) fn awaiting_approval(&self) -> Finding {
        let Some(PlanSummary { revision, create, change, delete, hooks, .. }) = &self.status.plan else {
            return Finding::new(Reason::Progressing, "Planning");
        };
        let (hooks, command) = (text::count(*hooks as usize, "hook"), self.approval_command(revision));
        let what = format!("{create} to create, {change} to change, {delete} to delete, {hooks} to run");
        Finding::new(
            Reason::AwaitingApproval,
            format!("{revision:.7} waits for approval: {what}. To go ahead: {command}"),
        )
    }

    /// Keeps `status.plan` true. It goes by digests, and makes no request.
    pub(super) fn summarise_plan(&mut self) {
        let newest = self.syncer.newest.clone();
        let Some(newest) = newest.filter(|_| matches!(self.course.holdup, Some(Holdup::Approval))) else {
            // Right after a start, nothing better is known than what status says.
            self.status.plan.take_if(|_| self.fetcher.result.is_some());
            return self.course.planned = None;
        };
        let status = &self.status;
        let basis = [
            Some(format!("{} {}", newest.revision, self.object.spec.prune)),
            Some(newest.digest.clone()),
            status.synced_digest.clone(),
            status.applying_revision.clone(),
        ];
        if self.course.planned.as_ref() == Some(&basis) {
            return;
        }
        self.rewatch();
        self.status.plan.take_if(|plan| plan.revision != newest.revision.as_str());
        if self.watching.is_settled() && !self.restore.is_pending() {
            (self.status.plan, self.course.planned) = (Some(self.plan_summary(&newest)), Some(basis));
        }
    }

    fn plan_summary(&self, newest: &Target) -> PlanSummary {
        let mut actions = BTreeMap::<(PlannedAction, ObjectId), String>::new();
        for manifest in newest.manifests.values().filter(|manifest| !self.is_applied(manifest)) {
            let exists = self.ledger.get(&manifest.id).is_some() || self.owned_sighting(&manifest.id).is_some();
            let action = if exists { PlannedAction::Change } else { PlannedAction::Create };
            actions.insert((action, manifest.id.clone()), manifest.api_version.to_string());
        }
        for kind in self.status.kinds.iter().map(|kind| GroupKind::parse(kind)).filter(|_| self.object.spec.prune) {
            let Some(key) = self.watching.marked(&kind) else { continue };
            let leaving = self.owned(&kind).filter(|(id, sighting)| !newest.declares(id) && !sighting.terminating);
            actions.extend(leaving.map(|(id, _)| ((PlannedAction::Delete, id), key.resource.api_version.clone())));
        }
        let count = |wanted| actions.keys().filter(|(action, _)| *action == wanted).count() as u32;
        let occasion = if self.status.synced_digest.is_some() { Occasion::Upgrade } else { Occasion::Install };
        let (author, subject) = self.credit(newest);
        PlanSummary {
            revision: newest.revision.to_string(),
            author,
            subject,
            create: count(PlannedAction::Create),
            change: count(PlannedAction::Change),
            delete: count(PlannedAction::Delete),
            hooks: steps(&newest.hooks, occasion).iter().filter(|step| step.task == Task::Run).count() as u32,
            objects: actions
                .iter()
                .take(LISTED)
                .map(|((action, id), version)| PlannedObject { object: id.to_ref(version), action: *action })
                .collect(),
        }
    }
}
