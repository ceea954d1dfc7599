//! Deleting what the source owns and no longer declares, a batch at a time, and holding back what needs approval.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use mooring_api::{DeletionGuard, PendingDeletion, Reason, names};
use mooring_cluster::{ApiError, Lookup, WatchState};
use mooring_core::conditions::Finding;
use mooring_core::id::{GroupKind, ObjectId};
use mooring_core::mask::Mask;
use mooring_core::order::Stage;
use mooring_core::prune::Published;
use mooring_core::sighting::Sighting;
use mooring_core::text;
use mooring_engine::{Agent, Fate, Leftover, Target};
use serde_json::json;

use super::Source;
use super::sync::Phase;
use crate::events::Severity;

const BATCH: usize = 128;
/// Waiting deletions listed in status, and kept objects noted there.
const LISTED: usize = 200;
const NOTED: usize = 10;

/// Why an object that is no longer declared is still there.
#[derive(Clone, PartialEq)]
enum Remains {
    /// It has not been looked at, or its deletion failed.
    Undecided,
    Kept(String),
    Waiting,
    Terminating,
}

/// What is remembered of undeclared objects from one pruning to the next.
#[derive(Default)]
pub(super) struct Leftovers {
    known: BTreeMap<ObjectId, Remains>,
    /// The UIDs of objects that have passed the guards, so that a deletion that failed needs no second approval.
    cleared: HashMap<ObjectId, (String, Option<DeletionGuard>)>,
    /// The secret values of the revision before this one.
    pub(super) mask: Mask,
}

impl Leftovers {
    pub(super) fn add(&mut self, ids: Vec<ObjectId>) {
        self.known.extend(ids.into_iter().map(|id| (id, Remains::Undecided)));
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = &ObjectId> {
        self.known.keys()
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        let note = |(id, remains): (&ObjectId, &Remains)| match remains {
            Remains::Kept(why) => Some(text::line(&format!("{id} is no longer in Git, and stays because {why}"), 400)),
            _ => None,
        };
        self.known.iter().filter_map(note).take(NOTED)
    }
}

/// One pass over the leftovers.
#[derive(Default)]
pub(super) struct Pruning {
    step: Step,
    todo: Vec<Leftover>,
    claim_owners: HashSet<String>,
    /// In the order of their stages, so that the last is deleted first.
    doomed: Vec<(Leftover, Fate)>,
    waiting: Vec<PendingDeletion>,
    deleted: Vec<ObjectId>,
    pub(super) failures: Vec<Finding>,
}

#[derive(Default, PartialEq)]
enum Step {
    #[default]
    Gather,
    Assess,
    Delete,
}

impl Pruning {
    fn fail(&mut self, what: impl std::fmt::Display, error: &ApiError, mask: &Mask) {
        let reason = if error.reason() == Reason::Forbidden { Reason::Forbidden } else { Reason::DeletionFailed };
        self.failures.push(Finding::new(reason, format!("cannot {what}: {}", error.show(mask))));
    }
}

impl Source {
    pub(super) fn has_approval(&self) -> bool {
        self.annotation(names::APPROVED).is_some()
            && matches!(self.syncer.phase, Phase::Synced | Phase::Idle)
            && !self.observes()
    }

    pub(super) async fn prune(&mut self, agent: &Agent, target: &Arc<Target>, mut pruning: Box<Pruning>) -> Phase {
        if self.prune_step(agent, Some(target), &mut pruning).await {
            return Phase::Prune(pruning);
        }
        let Pruning { mut waiting, failures, .. } = *pruning;
        self.status.pending_deletion_count = (!waiting.is_empty()).then_some(waiting.len() as u32);
        waiting.truncate(LISTED);
        self.status.pending_deletions = waiting;
        self.forget_empty_kinds(target);
        let failure = Finding::combine(failures.iter());
        let phase = if failure.is_some() { Phase::Prune(Box::default()) } else { Phase::Synced };
        self.finish(target, failure).await;
        phase
    }

    /// Does one batch of a pass. Returns whether there is more. Without a target, the source itself is going.
    pub(super) async fn prune_step(&mut self, agent: &Agent, target: Option<&Target>, pruning: &mut Pruning) -> bool {
        match pruning.step {
            Step::Gather => self.gather(agent, target, pruning).await,
            Step::Assess if !pruning.todo.is_empty() => self.assess(agent, target, pruning).await,
            Step::Assess => self.guard(target, pruning).await,
            Step::Delete if !pruning.doomed.is_empty() => self.delete(agent, target, pruning).await,
            Step::Delete => {
                if !pruning.deleted.is_empty() {
                    let message = format!("Deleted {}", text::list(pruning.deleted.iter(), ", ", 900));
                    self.announce(Severity::Normal, "Pruned", &message).await;
                }
                return false;
            }
        }
        true
    }

    /// Finds the leftovers from the watches, without a request for any that is declared.
    async fn gather(&mut self, agent: &Agent, target: Option<&Target>, pruning: &mut Pruning) {
        let declared = |id: &ObjectId| target.is_some_and(|target| target.manifests.contains_key(id));
        let mut known = std::mem::take(&mut self.syncer.leftovers.known);
        known.retain(|id, _| !declared(id));
        self.syncer.leftovers.cleared.retain(|id, _| known.contains_key(id));
        let mut catalog = self.context.shared.discovery.catalog();
        let kinds: Vec<_> = self.status.kinds.iter().map(|kind| GroupKind::parse(kind)).collect();
        let state = |kind| self.watching.marked(kind).and_then(|key| self.watching.subscription.state(&key));
        if kinds.iter().any(|kind| state(kind) != Some(WatchState::Up)) {
            match self.context.shared.discovery.refresh().await {
                Ok(fresh) => catalog = fresh,
                Err(error) => pruning.fail("read the cluster's kinds", &error, &self.mask),
            }
        }
        for kind in &kinds {
            match (catalog.lookup(kind, None), state(kind)) {
                (Lookup::Absent, _) => known.retain(|id, _| id.kind != *kind),
                (_, Some(WatchState::Up)) => {
                    for (id, _) in self.owned(kind).filter(|(id, _)| !declared(id)) {
                        known.entry(id).or_insert(Remains::Undecided);
                    }
                }
                _ => pruning
                    .failures
                    .push(Finding::new(Reason::DeletionFailed, format!("cannot list {kind} to see what to prune"))),
            }
        }
        if target.is_some() && !self.object.spec.prune {
            known.values_mut().for_each(|remains| *remains = Remains::Kept("spec.prune is false".to_owned()));
        } else {
            let leftover =
                |id: &ObjectId| Some(Leftover { id: id.clone(), resource: catalog.resource(&id.kind, None)? });
            pruning.todo = known.keys().filter_map(leftover).collect();
        }
        self.syncer.leftovers.known = known;
        match agent.claim_owners(&pruning.todo).await {
            Ok(owners) => pruning.claim_owners = owners,
            Err(error) => {
                pruning.fail("tell which objects own claims", &error, &self.mask);
                std::mem::take(&mut pruning.todo).iter().for_each(|leftover| self.keep_waiting(&leftover.id, pruning));
            }
        }
        pruning.step = Step::Assess;
    }

    /// A deletion that was listed stays listed when its object cannot be read, or its guard would be forgotten.
    fn keep_waiting(&self, id: &ObjectId, pruning: &mut Pruning) {
        let listed = self.status.pending_deletions.iter().find(|deletion| ObjectId::from(&deletion.object) == *id);
        pruning.waiting.extend(listed.cloned());
    }

    async fn assess(&mut self, agent: &Agent, target: Option<&Target>, pruning: &mut Pruning) {
        let batch = pruning.todo.split_off(pruning.todo.len().saturating_sub(BATCH));
        let reads = batch.iter().map(|leftover| agent.fate(leftover, target, &pruning.claim_owners)).collect();
        let fates = self.context.shared.in_bulk(reads).await;
        for (leftover, fate) in batch.into_iter().zip(fates) {
            match fate {
                Ok(Fate::Settled) => self.note_gone(leftover.id),
                Ok(Fate::Kept(why)) => drop(self.syncer.leftovers.known.insert(leftover.id, Remains::Kept(why))),
                Ok(doomed) => pruning.doomed.push((leftover, doomed)),
                Err(error) => {
                    pruning.fail(format_args!("check {}", leftover.id), &error, &self.mask);
                    self.keep_waiting(&leftover.id, pruning);
                }
            }
        }
    }

    fn note_gone(&mut self, id: ObjectId) {
        self.syncer.leftovers.cleared.remove(&id);
        match self.owned_sighting(&id) {
            Some(_) => self.syncer.leftovers.known.insert(id, Remains::Terminating),
            None => self.syncer.leftovers.known.remove(&id),
        };
    }

    /// Sets aside the deletions that need an approval that has not been given.
    async fn guard(&mut self, target: Option<&Target>, pruning: &mut Pruning) {
        pruning.doomed.sort_by(|(a, _), (b, _)| (Stage::of(&a.id.kind), &a.id).cmp(&(Stage::of(&b.id.kind), &b.id)));
        pruning.step = Step::Delete;
        let Some(target) = target else { return };
        let (stored, approval) = (self.publisher.stored().clone(), self.annotation(names::APPROVED).map(str::to_owned));
        let (seen, size) = (Published::new(&stored), self.status.clone());
        let own = Published::new(&size);
        let Leftovers { known, cleared, .. } = &mut self.syncer.leftovers;
        // What could not be read counts too, or a passing fault would let a mass deletion through in parts.
        let deletions = pruning.doomed.len() + pruning.failures.len();
        let reason = |(leftover, fate): &(Leftover, Fate)| match fate {
            Fate::Doomed { guard, uid, .. } if cleared.get(&leftover.id) != Some(&(uid.clone(), *guard)) => {
                guard.or(own.is_mass(&leftover.id, deletions).then_some(DeletionGuard::MassDeletion))
            }
            _ => None,
        };
        let reasons: Vec<_> = pruning.doomed.iter().map(reason).collect();
        let (guarded, mut approved) = (reasons.iter().flatten().count(), 0);
        for ((leftover, fate), reason) in std::mem::take(&mut pruning.doomed).into_iter().zip(reasons) {
            let is_approved = approval
                .as_deref()
                .is_some_and(|text| seen.approves(text.trim(), &leftover.id, guarded, &target.digest));
            if let Some(reason) = reason.filter(|_| !is_approved) {
                pruning
                    .waiting
                    .push(PendingDeletion { object: leftover.id.to_ref(&leftover.resource.api_version), reason });
                known.insert(leftover.id, Remains::Waiting);
            } else if let Fate::Doomed { guard, uid, .. } = &fate {
                approved += usize::from(reason.is_some());
                cleared.insert(leftover.id.clone(), (uid.clone(), *guard));
                known.insert(leftover.id.clone(), Remains::Undecided);
                pruning.doomed.push((leftover, fate));
            }
        }
        if let Some(approval) = approval {
            self.use_up_approval(&approval, approved, pruning).await;
        }
    }

    /// Removes the annotation, so that it covers nothing that comes up later and can be given again.
    async fn use_up_approval(&mut self, approval: &str, approved: usize, pruning: &mut Pruning) {
        let path = format!("/metadata/annotations/{}", names::APPROVED.replace('/', "~1"));
        if let Err(error) = self.patch_metadata(json!({"op": "remove", "path": path})).await {
            // Listing more deletions now would put them under the approval that is still there.
            pruning.waiting.retain(|deletion| self.status.pending_deletions.contains(deletion));
            return pruning.fail(format_args!("remove {}", names::APPROVED), &error, &self.mask);
        }
        let approval = text::line(approval, 64);
        if approved > 0 {
            self.announce(
                Severity::Normal,
                "Approved",
                &format!("{} approved at {approval}", text::count(approved, "deletion")),
            )
            .await;
        } else {
            let message = format!(
                "No deletion was waiting at \"{approval}\"; approve with status.syncedRevision once one is listed"
            );
            self.announce(Severity::Warning, "ApprovalIgnored", &message).await;
        }
    }

    async fn delete(&mut self, agent: &Agent, target: Option<&Target>, pruning: &mut Pruning) {
        let stage = pruning.doomed.last().map(|(leftover, _)| Stage::of(&leftover.id.kind));
        let size = pruning
            .doomed
            .iter()
            .rev()
            .take(BATCH)
            .take_while(|(other, _)| Some(Stage::of(&other.id.kind)) == stage)
            .count();
        let batch = pruning.doomed.split_off(pruning.doomed.len() - size);
        let deletions =
            batch.iter().map(|(one, fate)| agent.delete(one, fate.clone(), target, &pruning.claim_owners)).collect();
        let results = self.context.shared.in_bulk(deletions).await;
        for ((Leftover { id, .. }, _), result) in batch.into_iter().zip(results) {
            match result {
                Ok(deleted) => {
                    self.syncer.tally.deleted += usize::from(deleted);
                    pruning.deleted.extend(deleted.then(|| id.clone()));
                    self.note_gone(id);
                }
                Err(error) => pruning.fail(format_args!("delete {id}"), &error, &self.mask),
            }
        }
    }

    /// Drops the kinds in which a complete list shows nothing of the source's.
    fn forget_empty_kinds(&mut self, target: &Target) {
        let catalog = self.context.shared.discovery.catalog();
        let in_use: BTreeSet<_> = target
            .versions
            .iter()
            .map(|(kind, _)| kind)
            .chain(self.syncer.leftovers.ids().map(|id| &id.kind))
            .collect();
        let is_empty = |kind: &GroupKind| match self
            .watching
            .marked(kind)
            .and_then(|key| self.watching.subscription.state(&key))
        {
            Some(WatchState::Up) => self.owned(kind).next().is_none(),
            _ => matches!(catalog.lookup(kind, None), Lookup::Absent),
        };
        let needed = |name: &&String| {
            Some(GroupKind::parse(name)).is_some_and(|kind| in_use.contains(&kind) || !is_empty(&kind))
        };
        let kinds: Vec<_> = self.status.kinds.iter().filter(needed).cloned().collect();
        if kinds != self.status.kinds {
            self.status.kinds = kinds;
            self.watching.invalidate();
        }
    }

    /// Takes in a change to a marked object that is not held.
    pub(super) fn notice_undeclared(&mut self, id: &ObjectId, sighting: Option<&Sighting>) {
        let Some(target) = self.syncer.target().filter(|target| !target.manifests.contains_key(id)).cloned() else {
            return;
        };
        let present = sighting.filter(|sighting| self.owns(id, sighting)).map(|sighting| sighting.terminating);
        let synced = matches!(self.syncer.phase, Phase::Synced);
        let matters = match (present, self.syncer.leftovers.known.get(id)) {
            (None, Some(Remains::Terminating | Remains::Kept(_))) => {
                self.syncer.leftovers.known.remove(id);
                if synced && self.syncer.leftovers_of(&id.kind).next().is_none() {
                    self.forget_empty_kinds(&target);
                }
                false
            }
            (None | Some(true), Some(Remains::Waiting)) => true,
            // It has turned up since, say from a backup. Only a commit that is known to be the newest may prune it.
            (Some(false), None) => matches!(self.fetcher.result, Some(Ok(_))),
            _ => false,
        };
        if matters && synced {
            self.syncer.phase = Phase::Prune(Box::default());
        }
    }
}
