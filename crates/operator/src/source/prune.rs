//! Finding what the source owns and no longer declares, and holding back what may not be deleted yet.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mooring_api::{DeletionGuard, PendingDeletion, Reason, RevisionResult, names};
use mooring_cluster::{ApiError, Lookup, WatchState};
use mooring_core::conditions::Finding;
use mooring_core::directives::Directives;
use mooring_core::id::{GroupKind, ObjectId};
use mooring_core::mask::Mask;
use mooring_core::observed::ObservedObject;
use mooring_core::order::Stage;
use mooring_core::prune::Published;
use mooring_core::text;
use mooring_engine::{Agent, Fate, PruneCandidate, Target};

use super::course::Way;
use super::sync::Phase;
use super::{Source, moves};
use crate::events::Severity;

pub(super) const BATCH: usize = 128;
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

    pub(super) fn has(&self, id: &ObjectId) -> bool {
        self.known.contains_key(id)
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
    pub(super) step: Step,
    begun: Option<Timestamp>,
    /// Since when the pass has been waiting. What it has found by then may be stale afterwards.
    paused: Option<Timestamp>,
    /// Whether deletions do not wait for each other to take effect.
    pub(super) hasty: bool,
    rung: bool,
    todo: Vec<PruneCandidate>,
    pub(super) claim_owners: HashSet<String>,
    /// If a sibling could not render the commit: whether the commit touched its path.
    unseen_move: Option<bool>,
    pub(super) doomed: Vec<(PruneCandidate, Fate)>,
    /// What has been deleted, or has failed to be, and may still be there.
    pub(super) going: Vec<(ObjectId, Directives)>,
    waiting: Vec<PendingDeletion>,
    pub(super) deleted: Vec<ObjectId>,
    pub(super) failures: Vec<Finding>,
}

#[derive(Default, PartialEq)]
pub(super) enum Step {
    #[default]
    Gather,
    /// For the revision to be healthy, and for siblings to render it.
    Wait,
    Assess,
    Delete,
    Done,
}

impl Pruning {
    /// The time at which the pass has taken `duration`.
    pub(super) fn after(&mut self, duration: Duration) -> Timestamp {
        self.begun.get_or_insert_with(Timestamp::now).checked_add(duration).unwrap_or(Timestamp::MAX)
    }

    pub(super) fn pause(&mut self) {
        self.paused.get_or_insert_with(Timestamp::now);
    }

    /// Ends a pause. After a long one the pass starts again, and this returns false.
    pub(super) fn resume(&mut self) -> bool {
        let is_stale = self.paused.take().is_some_and(|since| Timestamp::now().duration_since(since).as_secs() >= 2);
        if is_stale {
            let Self { begun, hasty, rung, .. } = *self;
            *self = Self { begun, hasty, rung, deleted: std::mem::take(&mut self.deleted), ..Self::default() };
        }
        !is_stale
    }

    pub(super) fn fail(&mut self, what: impl std::fmt::Display, error: &ApiError, mask: &Mask) {
        let reason = if error.reason() == Reason::Forbidden { Reason::Forbidden } else { Reason::DeletionFailed };
        self.failures.push(Finding::new(reason, format!("cannot {what}: {}", error.show(mask))));
    }
}

impl Source {
    pub(super) fn has_approval(&self) -> bool {
        self.deletion_approval().is_some()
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
            Step::Gather => self.gather(target, pruning).await,
            Step::Wait => self.wait_for_safety(agent, target, pruning).await,
            Step::Assess if !pruning.todo.is_empty() => self.assess(agent, target, pruning).await,
            Step::Assess => self.guard(target, pruning).await,
            Step::Delete => self.delete(agent, target, pruning).await,
            Step::Done => {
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
    async fn gather(&mut self, target: Option<&Target>, pruning: &mut Pruning) {
        let mut known = std::mem::take(&mut self.syncer.leftovers.known);
        known.retain(|id, _| !target.is_some_and(|target| self.keeps(target, id)));
        self.syncer.leftovers.cleared.retain(|id, _| known.contains_key(id));
        let declared = |id: &ObjectId| target.is_some_and(|target| self.keeps(target, id));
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
        for (id, remains) in &mut known {
            if target.is_some() && !self.object.spec.prune && !self.syncer.replacing.contains(id) {
                *remains = Remains::Kept("spec.prune is false".to_owned());
            } else {
                pruning.todo.extend(
                    catalog.resource(&id.kind, None).map(|resource| PruneCandidate { id: id.clone(), resource }),
                );
            }
        }
        (self.syncer.leftovers.known, pruning.step) = (known, Step::Wait);
    }

    /// Whether an object is no leftover.
    fn keeps(&self, target: &Target, id: &ObjectId) -> bool {
        let waiting = self.syncer.newest.as_ref().filter(|_| matches!(self.course.way, Way::Earlier(_)));
        !self.syncer.replacing.contains(id)
            && (target.declares(id) || waiting.is_some_and(|newest| newest.declares(id)))
    }

    /// Old Pods keep what they use until the new ones run, and an object that moves keeps its place until it is taken.
    async fn wait_for_safety(&mut self, agent: &Agent, target: Option<&Target>, pruning: &mut Pruning) {
        let has =
            |wanted| pruning.todo.iter().any(|leftover| self.syncer.leftovers.known.get(&leftover.id) == Some(&wanted));
        let (undecided, held) = (has(Remains::Undecided), has(Remains::Waiting));
        let mut siblings = Vec::new();
        if target.is_some() && (undecided || held) {
            if undecided && self.waits_for_health() {
                return pruning.pause();
            }
            siblings = self.unknown_siblings();
            let (now, ring_at, end) =
                (Timestamp::now(), pruning.after(Duration::from_secs(1)), pruning.after(moves::PATIENCE));
            if let Some(sibling) = siblings.iter().find(|sibling| sibling.pending && undecided && now < end) {
                if now >= ring_at && !std::mem::replace(&mut pruning.rung, true) {
                    self.ring_siblings();
                }
                let what = format!("the GitSource {} to render the commit, before it deletes", sibling.id);
                self.syncer.wait_for(what, Some(if pruning.rung { end } else { ring_at }));
                return pruning.pause();
            }
        }
        if !pruning.resume() {
            return;
        }
        if let Some(target) = target.filter(|_| !siblings.is_empty()) {
            let paths = siblings.into_iter().map(|sibling| sibling.path).collect();
            pruning.unseen_move = Some(target.touches(agent, self.applied_revision().unwrap_or_default(), paths).await);
        }
        match agent.claim_owners(&pruning.todo).await {
            Ok(owners) => pruning.claim_owners = owners,
            Err(error) => {
                pruning.fail("tell which objects own claims", &error, &self.mask);
                std::mem::take(&mut pruning.todo).iter().for_each(|leftover| self.keep_waiting(&leftover.id, pruning));
            }
        }
        pruning.step = Step::Assess;
    }

    fn waits_for_health(&mut self) -> bool {
        // A child source may itself be waiting for an object that this one is about to let go of.
        let matters = |id: &&ObjectId| !self.trial.excused.contains(id) && !id.kind.is_git_source();
        let lacking: BTreeSet<_> = self.ledger.lacking().filter(matters).collect();
        let undecided = self.status.history.first().is_some_and(|latest| latest.result == RevisionResult::Progressing);
        let may_roll_back = self.object.spec.rollback_on_failure && undecided;
        let has_time = self.deadline().is_some() && (!self.is_overdue() || may_roll_back);
        let waits = self.status.applying_revision.is_some() && has_time && !lacking.is_empty();
        if waits {
            self.syncer.wait_for(format!("{}, before it deletes", self.tell_awaited(lacking.into_iter())), None);
        }
        waits
    }

    /// A deletion that was listed stays listed when its object cannot be read, or its guard would be forgotten.
    fn keep_waiting(&self, id: &ObjectId, pruning: &mut Pruning) {
        let listed = self.status.pending_deletions.iter().find(|deletion| ObjectId::from(&deletion.object) == *id);
        pruning.waiting.extend(listed.cloned());
    }

    async fn assess(&mut self, agent: &Agent, target: Option<&Target>, pruning: &mut Pruning) {
        let batch = pruning.todo.split_off(pruning.todo.len().saturating_sub(BATCH));
        let reads = batch.iter().map(|leftover| agent.fate(leftover, target, &pruning.claim_owners)).collect();
        let fates = agent.in_bulk(reads).await;
        for (leftover, fate) in batch.into_iter().zip(fates) {
            match fate {
                Ok(Fate::Settled) => self.note_gone(leftover.id),
                Ok(Fate::Going(directives)) => {
                    pruning.going.push((leftover.id.clone(), directives));
                    self.note_gone(leftover.id);
                }
                Ok(Fate::Kept(why)) if self.syncer.replacing.contains(&leftover.id) => {
                    pruning
                        .failures
                        .push(Finding::new(Reason::Rejected, format!("{} has to be replaced, but {why}", leftover.id)));
                }
                Ok(Fate::Kept(why)) => drop(self.syncer.leftovers.known.insert(leftover.id, Remains::Kept(why))),
                Ok(doomed) => pruning.doomed.push((leftover, doomed)),
                Err(error) => {
                    pruning.fail(format_args!("check {}", leftover.id), &error, &self.mask);
                    self.keep_waiting(&leftover.id, pruning);
                }
            }
        }
    }

    pub(super) fn note_gone(&mut self, id: ObjectId) {
        self.syncer.leftovers.cleared.remove(&id);
        match self.owned_sighting(&id) {
            Some(_) => self.syncer.leftovers.known.insert(id, Remains::Terminating),
            None => self.syncer.leftovers.known.remove(&id),
        };
    }

    /// Sets aside the deletions that need an approval that has not been given.
    async fn guard(&mut self, target: Option<&Target>, pruning: &mut Pruning) {
        pruning.doomed.sort_by(|(a, _), (b, _)| (Stage::of(&a.id.kind), &a.id).cmp(&(Stage::of(&b.id.kind), &b.id)));
        (pruning.begun, pruning.paused) = (None, None);
        pruning.step = Step::Delete;
        let Some(target) = target else { return };
        let (stored, approval) = (self.publisher.stored().clone(), self.deletion_approval().map(str::to_owned));
        let (seen, size) = (Published::new(&stored), self.status.clone());
        let own = Published::new(&size);
        let Leftovers { known, cleared, .. } = &mut self.syncer.leftovers;
        // What could not be read counts too, or a passing fault would let a mass deletion through in parts.
        let deletions = pruning.doomed.len() + pruning.failures.len();
        let reason = |(leftover, fate): &(PruneCandidate, Fate)| match fate {
            Fate::Doomed { guard, uid, .. } if cleared.get(&leftover.id) != Some(&(uid.clone(), *guard)) => {
                let may_move = pruning.unseen_move.is_some_and(|touched| touched || own.is_moving(&leftover.id));
                guard
                    .or(own.is_mass(&leftover.id, deletions).then_some(DeletionGuard::MassDeletion))
                    .or(may_move.then_some(DeletionGuard::Move))
            }
            _ => None,
        };
        let reasons: Vec<_> = pruning.doomed.iter().map(reason).collect();
        let (guarded, mut approved) = (reasons.iter().flatten().count(), 0);
        let mut needed = Vec::new();
        for ((leftover, fate), reason) in std::mem::take(&mut pruning.doomed).into_iter().zip(reasons) {
            let is_approved = approval
                .as_deref()
                .is_some_and(|text| seen.approves(text.trim(), &leftover.id, guarded, &target.digest));
            if let Some(reason) = reason.filter(|_| !is_approved) {
                pruning
                    .waiting
                    .push(PendingDeletion { object: leftover.id.to_ref(&leftover.resource.api_version), reason });
                needed.extend_from_slice(&fate.directives().needs);
                known.insert(leftover.id, Remains::Waiting);
            } else if let Fate::Doomed { guard, uid, .. } = &fate {
                approved += usize::from(reason.is_some());
                cleared.insert(leftover.id.clone(), (uid.clone(), *guard));
                known.insert(leftover.id.clone(), Remains::Undecided);
                pruning.doomed.push((leftover, fate));
            }
        }
        while !needed.is_empty() {
            let wanted: HashSet<_> = needed.drain(..).collect();
            for (leftover, fate) in pruning.doomed.extract_if(.., |(leftover, _)| wanted.contains(&leftover.id)) {
                needed.extend_from_slice(&fate.directives().needs);
                known.insert(leftover.id, Remains::Kept("an object whose deletion waits depends on it".to_owned()));
            }
        }
        if let Some(approval) = approval {
            self.use_up_approval(&approval, approved, pruning).await;
        }
    }

    async fn use_up_approval(&mut self, approval: &str, approved: usize, pruning: &mut Pruning) {
        if let Err(error) = self.remove_approval().await {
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
    pub(super) fn notice_undeclared(&mut self, id: &ObjectId, sighting: Option<&ObservedObject>) {
        let Some(target) = self.syncer.target().filter(|target| !self.keeps(target, id)).cloned() else {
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
