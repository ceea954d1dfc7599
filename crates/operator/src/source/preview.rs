//! `status.plan`: what the revision that waits for approval would do. Creations and changes go by digests. The
//! objects that it no longer declares are read, since their marks decide what happens to them, and so are the new ones
//! where they decide which hooks run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use mooring_api::{PlanSummary, PlannedAction, PlannedObject};
use mooring_core::approval;
use mooring_core::hooks::to_run;
use mooring_core::id::ObjectId;
use mooring_core::mask::Mask;
use mooring_core::observed::Fingerprint;
use mooring_core::order::Stage;
use mooring_core::prune::{self, Candidate, Decision, Moves, Rules, Trigger};
use mooring_core::record::Record;
use mooring_core::select::Blocked;
use mooring_engine::{Action, Agent, Change, PruneCandidate, Target};
use serde_json::Value;

use super::drift::LiveObjects;
use super::env::Env;
use super::job::Job;
use super::renders::LastPoll;
use super::rollout::hook_run;

/// Objects listed in `status.plan`.
const LISTED: usize = 50;

#[derive(Default)]
pub(super) struct Preview {
    basis: Option<Basis>,
    job: Job<Findings>,
    findings: Findings,
    /// The undeclared objects, each in the version that the watch showed before it was read.
    versions: Vec<(ObjectId, Option<Fingerprint>)>,
    /// True if `status.plan` has to be worked out again once the job has ended.
    is_stale: bool,
}

/// What takes requests to find out.
#[derive(Default)]
struct Findings {
    candidates: Vec<Candidate>,
    /// The new objects that exist already, each with whether adopting it changes more than its owner.
    adopted: BTreeMap<ObjectId, bool>,
}

/// When one of these changes, the undeclared objects are read again.
#[derive(PartialEq)]
struct Basis {
    revision: String,
    digest: String,
    generation: i64,
    synced_digest: Option<String>,
    applying_revision: Option<String>,
    pending_deletions: Option<u32>,
    audits: u64,
}

fn version(live: &LiveObjects, id: &ObjectId) -> Option<Fingerprint> {
    live.watches().owned_object(id).map(|seen| seen.fingerprint)
}

/// Dry-runs the changes, for [`Findings::adopted`].
async fn adopted(agent: &Agent, changes: &[Change], mask: &Mask) -> BTreeMap<ObjectId, bool> {
    let mut checks = Vec::new();
    for change in changes {
        checks.push(async move {
            let is_news = match agent.check(change, mask).await {
                Ok(Action::Create) => return None,
                Ok(action) => action.is_news(&change.manifest),
                Err(problem) => problem.is_foreign().then_some(true)?,
            };
            Some((change.manifest.id.clone(), is_news))
        });
    }
    agent.in_bulk(checks).await.into_iter().flatten().collect()
}

impl Preview {
    pub(super) fn is_running(&self) -> bool {
        !self.job.is_idle()
    }

    pub(super) async fn wait(&mut self) {
        self.job.wait().await;
    }

    /// True if the plan depends on what other sources declare.
    pub(super) fn minds_declarations(&self) -> bool {
        !self.findings.candidates.is_empty()
    }

    pub(super) fn declarations_changed(&mut self) {
        self.is_stale |= self.minds_declarations();
    }

    /// Keeps `status.plan` true.
    pub(super) fn update(&mut self, env: Env, live: &LiveObjects, record: &mut Record) {
        let blocked = env.renders.latest().filter(|_| env.selection.blocked == Some(Blocked::Approval));
        let Some(waiting) = blocked.or(env.renders.unapproved()) else {
            // Right after a start, nothing better is known than what status says.
            if !matches!(env.renders.last_poll(), LastPoll::None) {
                record.set_plan(None);
            }
            *self = Self::default();
            return;
        };
        let has_other_id = record.status().plan_id != approval::id(env.source.object(), waiting.rendered());
        if record.status().plan.as_ref().is_some_and(|plan| plan.revision != waiting.revision.as_str() || has_other_id)
        {
            record.set_plan(None);
        }
        if !live.watches().is_settled() || env.renders.recovery().is_matching() {
            return;
        }
        let status = record.status();
        let basis = Basis {
            revision: waiting.revision.to_string(),
            digest: waiting.digest.clone(),
            generation: status.observed_generation,
            synced_digest: status.synced_digest.clone(),
            applying_revision: status.applying_revision.clone(),
            pending_deletions: status.pending_deletion_count,
            audits: live.tracked().audits_begun(),
        };
        let has_changed = |(id, read): &(ObjectId, _)| version(live, id) != *read;
        if self.basis.as_ref() != Some(&basis) || self.job.is_idle() && self.versions.iter().any(has_changed) {
            *self = Self { basis: Some(basis), is_stale: true, ..Self::default() };
            self.read_objects(env, waiting, live, record);
        }
        if let Some(findings) = self.job.take() {
            self.findings = findings.unwrap_or_default();
        }
        if self.job.is_idle() && std::mem::take(&mut self.is_stale) {
            let id = approval::id(env.source.object(), waiting.rendered());
            record.set_plan(Some((self.summarise(env, waiting, live, record), id)));
            record.set_plan_release(waiting.release.clone());
        }
    }

    fn read_objects(&mut self, env: Env, waiting: &Arc<Target>, live: &LiveObjects, record: &Record) {
        let catalog = env.source.destination().discovery().catalog();
        let ids = record.kinds().flat_map(|kind| live.watches().owned(&kind, |id| !waiting.declares(id)));
        let located = ids.filter_map(|id| Some(PruneCandidate { resource: catalog.resource(&id.kind, None)?, id }));
        let objects: Vec<_> = located.filter(|_| env.source.spec().prune).collect();
        self.versions = objects.iter().map(|object| (object.id.clone(), version(live, &object.id))).collect();
        // Only the hooks of a first revision depend on what is there already.
        let is_first = !waiting.hooks.is_empty() && record.status().history.is_empty();
        let new = waiting.manifests.values().filter(|it| is_first && it.awaits.is_none() && !live.is_owned(&it.id));
        let change = |manifest: &Arc<_>| Change {
            manifest: Arc::clone(manifest),
            previous: None,
            exists: false,
            autoscaled: false,
        };
        let new: Vec<_> = new.map(change).collect();
        if objects.is_empty() && new.is_empty() {
            return;
        }
        let agent = env.agent.clone();
        let waiting = waiting.clone();
        self.job.start(async move {
            // If they cannot be read, the approver is shown the most that could be deleted.
            let unread =
                |_| objects.iter().map(|object| Candidate::of(object.id.clone(), &Value::Null, None)).collect();
            let candidates = agent.inspect_all(&objects, &waiting).await.unwrap_or_else(unread);
            Findings { candidates, adopted: adopted(&agent, &new, &waiting.mask).await }
        });
    }

    fn deletions(&mut self, env: Env, waiting: &Target, live: &LiveObjects, record: &Record) -> Vec<ObjectId> {
        let status = record.status();
        for candidate in &mut self.findings.candidates {
            candidate.wanted_by = env.source.destination().peers().wanted_by(env.source.id(), &candidate.id);
        }
        let rules = Rules {
            trigger: Trigger::Commit,
            enabled: env.source.spec().prune,
            survivors: prune::survivors(status, live.count_owned(waiting), self.findings.candidates.len()),
            unread: 0,
            // The list does not tell a deletion that waits from one that does not.
            moves: Moves::Known,
            status,
            approval: None,
        };
        let decided = self.findings.candidates.iter().zip(prune::decide(&self.findings.candidates, &rules));
        decided.filter(|(_, decision)| !matches!(decision, Decision::Keep(_))).map(|(it, _)| it.id.clone()).collect()
    }

    fn summarise(&mut self, env: Env, waiting: &Target, live: &LiveObjects, record: &Record) -> PlanSummary {
        let status = record.status();
        let mut actions = BTreeSet::new();
        for manifest in waiting.manifests.values().filter(|manifest| !live.is_applied(manifest, status)) {
            let action = if live.is_owned(&manifest.id) { PlannedAction::Change } else { PlannedAction::Create };
            actions.insert((action, manifest.id.clone()));
        }
        let count =
            |actions: &BTreeSet<_>, wanted| actions.iter().filter(|(action, _)| *action == wanted).count() as u32;
        let change = count(&actions, PlannedAction::Change);
        let adopted = &self.findings.adopted;
        let writes = actions.iter().any(|(_, id)| adopted.get(id) != Some(&false));
        let finds_existing = change > 0 || adopted.keys().any(|id| Stage::of(&id.kind) > Stage::Definitions);
        let run = hook_run((env, waiting), status, live, (writes, finds_existing));
        actions.extend(self.deletions(env, waiting, live, record).into_iter().map(|id| (PlannedAction::Delete, id)));

        let catalog = env.source.destination().discovery().catalog();
        let listed = |(action, id): &(PlannedAction, ObjectId)| {
            let manifest = waiting.manifests.get(id).or(live.tracked().manifest(id));
            let served = || catalog.resource(&id.kind, None).map(|resource| resource.api_version.clone());
            let version = manifest.map(|manifest| manifest.api_version.to_string()).or_else(served);
            PlannedObject { object: id.to_ref(&version.unwrap_or_default()), action: *action }
        };
        let (author, subject) = waiting.credit(env.mask());
        PlanSummary {
            revision: waiting.revision.to_string(),
            author,
            subject,
            create: count(&actions, PlannedAction::Create),
            change,
            delete: count(&actions, PlannedAction::Delete),
            hooks: to_run(&waiting.hooks, run.map(|run| run.occasion)).len() as u32,
            objects: actions.iter().take(LISTED).map(listed).collect(),
        }
    }
}
