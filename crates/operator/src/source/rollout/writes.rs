//! Dry-running the changed objects of a revision, and then writing them in order, a batch at a time.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use mooring_api::{DeletionGuard, Reason};
use mooring_core::id::{ObjectId, SourceId};
use mooring_core::manifest::Manifest;
use mooring_core::mask::Mask;
use mooring_core::observed::ObservedObject;
use mooring_core::order::{Obstacle, Remedies, Stage};
use mooring_engine::{Action, Agent, Change, Problem};

use crate::backoff;

const BATCH: usize = 128;
/// In a rollout up to this size the dry runs' results are kept for the writes, which saves two requests an object.
const SMALL: usize = 32;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A change that failed its dry run.
struct Refused {
    change: Change,
    problem: Problem,
    /// Whether anything has been written since.
    is_outdated: bool,
    /// Whether it waits for an earlier wave or a hook.
    is_early: bool,
}

pub(super) struct Writes {
    /// The earliest stage last.
    unchecked: Vec<Change>,
    /// What has passed its dry run, and whose turn has not come.
    waiting: Vec<(Change, Action)>,
    ready: BTreeMap<Stage, Vec<(Change, Action)>>,
    refused: Vec<Refused>,
    /// Namespaces that this rollout has yet to create.
    pending_namespaces: HashSet<Arc<str>>,
    written: Remedies,
    last_write: Timestamp,
    /// True if `refused` has to be gone through before the next write, to see whether any failure is final.
    needs_triage: bool,
    pause: Duration,
    is_small: bool,
    changes_something: bool,
    finds_existing: bool,
    /// Hooks that failed their dry run, and that no write could cure.
    refused_hooks: Vec<(Change, Problem)>,
}

/// What has to happen next.
pub(super) enum Next {
    Check,
    Write,
    /// Something that was just written has yet to take effect.
    Wait(Timestamp),
    /// All that is left waits for its turn.
    Blocked,
    Done,
    Failed(Vec<(Change, Problem)>),
}

/// What came of one write.
pub(super) struct Outcome {
    pub(super) change: Change,
    pub(super) created: bool,
    pub(super) result: Result<Option<ObservedObject>, Problem>,
}

/// For how long after a write the API server may still not know of it.
fn time_to_take_effect(obstacle: &Obstacle) -> SignedDuration {
    match obstacle {
        Obstacle::NoKind => SignedDuration::from_secs(30),
        // That takes a Pod, so it is left to the retries.
        Obstacle::BackendDown => SignedDuration::ZERO,
        _ => SignedDuration::from_secs(5),
    }
}

impl Writes {
    pub(super) fn new(changes: Vec<Change>) -> Self {
        let mut writes = Self {
            is_small: changes.len() <= SMALL,
            unchecked: Vec::new(),
            ready: BTreeMap::new(),
            refused: Vec::new(),
            pending_namespaces: HashSet::new(),
            written: Remedies::default(),
            last_write: Timestamp::default(),
            needs_triage: false,
            pause: FIRST_PAUSE,
            waiting: Vec::new(),
            changes_something: false,
            finds_existing: false,
            refused_hooks: Vec::new(),
        };
        writes.queue(changes);
        writes
    }

    fn queue(&mut self, changes: Vec<Change>) {
        self.unchecked.extend(changes);
        self.unchecked.sort_by_key(|change| std::cmp::Reverse(Stage::of(&change.manifest.id.kind)));
    }

    /// Queues the refused changes that `wanted` accepts for another dry run. Returns whether there were any.
    fn requeue(&mut self, wanted: impl Fn(&Refused) -> bool) -> bool {
        let changes: Vec<_> =
            self.refused.extract_if(.., |refused| wanted(refused)).map(|refused| refused.change).collect();
        self.queue(changes);
        !self.unchecked.is_empty()
    }

    pub(super) fn is_checking(&self) -> bool {
        !self.unchecked.is_empty()
    }

    /// The changes that have been checked, and not written.
    pub(super) fn unwritten(&self) -> impl Iterator<Item = &Arc<Manifest>> {
        let passed = self.waiting.iter().chain(self.ready.values().flatten()).map(|(change, _)| change);
        passed.chain(self.refused.iter().map(|refused| &refused.change)).map(|change| &change.manifest)
    }

    /// True if some change is more than an object coming from another source as it is.
    pub(super) fn changes_something(&self) -> bool {
        self.changes_something
    }

    /// True if some change is to an object that exists, other than a Namespace or CRD.
    pub(super) fn finds_existing(&self) -> bool {
        self.finds_existing
    }

    /// The objects that have to be deleted and created, each with its own guard.
    pub(super) fn replacements(&self) -> Vec<(ObjectId, Option<DeletionGuard>)> {
        let replacement = |(change, action): &(Change, Action)| match action {
            Action::Replace(guard) => Some((change.manifest.id.clone(), *guard)),
            _ => None,
        };
        self.waiting.iter().filter_map(replacement).collect()
    }

    pub(super) fn leave_out(&mut self, ids: &BTreeSet<ObjectId>) {
        self.waiting.retain(|(change, _)| !ids.contains(&change.manifest.id));
    }

    /// The objects that the next write deletes before it creates them.
    pub(super) fn next_replacements(&self) -> impl Iterator<Item = &ObjectId> {
        let batch = self.ready.values().next().into_iter().flat_map(|stage| stage.iter().rev().take(BATCH));
        batch.filter(|(_, action)| matches!(action, Action::Replace(_))).map(|(change, _)| &change.manifest.id)
    }

    /// Takes the hooks that failed their dry run.
    pub(super) fn take_hooks(
        &mut self,
        mut failed: Vec<(Change, Problem)>,
        hooks: &[Arc<Manifest>],
        account: Option<&str>,
    ) {
        let mut remedies = Remedies::default();
        self.unwritten().chain(hooks).for_each(|manifest| remedies.add(manifest, account));
        failed.retain(|(change, problem)| !remedies.may_pass_later(&change.manifest, &problem.obstacle));
        self.refused_hooks = failed;
        self.needs_triage = true;
    }

    /// Lets the changes go ahead whose turn it is.
    pub(super) fn open(&mut self, is_open: impl Fn(&ObjectId) -> bool) {
        for (change, action) in self.waiting.extract_if(.., |(change, _)| is_open(&change.manifest.id)) {
            self.ready.entry(Stage::of(&change.manifest.id.kind)).or_default().push((change, action));
        }
        for refused in &mut self.refused {
            let is_early = !is_open(&refused.change.manifest.id);
            if std::mem::replace(&mut refused.is_early, is_early) && !is_early {
                refused.is_outdated = true;
                self.needs_triage = true;
            }
        }
    }

    /// Nothing is written while a failure stands that no write of this revision could cure.
    pub(super) fn next(&mut self, hooks: &[Arc<Manifest>], account: Option<&str>, now: Timestamp) -> Next {
        if !self.unchecked.is_empty() {
            return Next::Check;
        }
        if std::mem::take(&mut self.needs_triage) && !(self.refused.is_empty() && self.refused_hooks.is_empty()) {
            let soon = self.remedies_to_come(None, account);
            let later = self.remedies_to_come(Some(hooks), account);
            let is_final = |Refused { change, problem, is_early, .. }: &Refused| match is_early {
                true => !later.may_pass_later(&change.manifest, &problem.obstacle),
                false => !soon.may_cure(&change.manifest.id, &problem.obstacle),
            };
            if self.requeue(|refused| refused.is_outdated && is_final(refused)) {
                return Next::Check;
            }
            let written = std::mem::take(&mut self.written);
            let age = now.duration_since(self.last_write);
            let may_pass_shortly = self.requeue(|refused @ Refused { change, problem, .. }| {
                is_final(refused)
                    && age < time_to_take_effect(&problem.obstacle)
                    && written.may_cure(&change.manifest.id, &problem.obstacle)
            });
            self.written = written;
            if may_pass_shortly {
                self.pause = (self.pause * 2).min(LONGEST_PAUSE);
                return Next::Wait(backoff::later(now, self.pause));
            }
            let failed: Vec<_> = self
                .refused
                .extract_if(.., |refused| is_final(refused))
                .map(|s| (s.change, s.problem))
                .chain(self.refused_hooks.drain(..))
                .collect();
            if !failed.is_empty() {
                return Next::Failed(failed);
            }
        }
        match self.unwritten().next() {
            None => Next::Done,
            Some(_) if self.ready.is_empty() => Next::Blocked,
            Some(_) => Next::Write,
        }
    }

    /// What is ready to be written, and what will be once that has been. With `hooks`, all that comes later counts too.
    fn remedies_to_come(&self, hooks: Option<&[Arc<Manifest>]>, account: Option<&str>) -> Remedies {
        let mut remedies = Remedies::default();
        self.ready.values().flatten().for_each(|(change, _)| remedies.add(&change.manifest, account));
        if let Some(hooks) = hooks {
            self.waiting
                .iter()
                .map(|(change, _)| &change.manifest)
                .chain(hooks)
                .for_each(|manifest| remedies.add(manifest, account));
        }
        let mut rest: Vec<_> = self.refused.iter().filter(|refused| hooks.is_some() || !refused.is_early).collect();
        loop {
            let cured: Vec<_> =
                rest.extract_if(.., |s| remedies.may_cure(&s.change.manifest.id, &s.problem.obstacle)).collect();
            if cured.is_empty() {
                return remedies;
            }
            cured.iter().for_each(|refused| remedies.add(&refused.change.manifest, account));
        }
    }

    /// Dry-runs one batch. Returns the manifests that turn out to have been applied already. An object that another
    /// source holds is left out if `leave` says so.
    pub(super) async fn check(
        &mut self,
        agent: &Agent,
        mask: &Mask,
        mut leave: impl FnMut(&ObjectId, &SourceId) -> bool,
    ) -> Vec<Arc<Manifest>> {
        let is_definition = |change: &Change| Stage::of(&change.manifest.id.kind) == Stage::Definitions;
        // Namespaces go alone, since the dry runs after them depend on which exist.
        let first = self.unchecked.last().map(is_definition);
        let size =
            self.unchecked.iter().rev().take(BATCH).take_while(|change| Some(is_definition(change)) == first).count();
        let mut batch = self.unchecked.split_off(self.unchecked.len() - size);
        for change in batch.extract_if(.., |change| self.pending_namespaces.contains(&change.manifest.id.namespace)) {
            let problem =
                Problem::new(&change.manifest, Reason::Rejected, Obstacle::NoNamespace, "its namespace does not exist");
            self.refused.push(Refused { change, problem, is_outdated: false, is_early: false });
        }
        agent.discover(batch.iter().map(|change| &*change.manifest).collect()).await;
        let is_small = self.is_small;
        let mut checks = Vec::new();
        for change in &batch {
            checks.push(async move {
                let action = agent.check(change, mask).await?;
                let is_news = action.is_news(&change.manifest);
                Ok((
                    if matches!(action, Action::Update(_)) && !is_small { Action::Update(None) } else { action },
                    is_news,
                ))
            });
        }
        let results = agent.in_bulk(checks).await;
        let mut kept = Vec::new();
        for (change, result) in batch.into_iter().zip(results) {
            let id = &change.manifest.id;
            if result
                .as_ref()
                .err()
                .and_then(|problem: &Problem| problem.rival.as_ref())
                .is_some_and(|holder| leave(id, holder))
            {
                continue;
            }
            self.changes_something |= !matches!(result, Ok((_, false)));
            self.finds_existing |=
                Stage::of(&id.kind) > Stage::Definitions && !matches!(result, Ok((Action::Create, _)) | Err(_));
            match result.map(|(action, _)| action) {
                Err(problem) => self.refused.push(Refused { change, problem, is_outdated: false, is_early: false }),
                Ok(Action::Keep) => kept.push(change.manifest),
                Ok(action) => {
                    self.pending_namespaces
                        .extend((id.kind.is_namespace() && matches!(action, Action::Create)).then(|| id.name.clone()));
                    self.waiting.push((change, action));
                }
            }
        }
        self.needs_triage = true;
        kept
    }

    /// Writes one batch of the earliest stage.
    pub(super) async fn write(&mut self, agent: &Agent, mask: &Mask) -> Vec<Outcome> {
        let Some(mut stage) = self.ready.first_entry() else { return Vec::new() };
        let rest = stage.get().len().saturating_sub(BATCH);
        let batch = if rest == 0 { stage.remove() } else { stage.get_mut().split_off(rest) };
        let mut writes = Vec::new();
        for (change, action) in batch {
            writes.push(async move {
                let created = matches!(action, Action::Create);
                Outcome { result: agent.carry_out(&change, action, mask).await, change, created }
            });
        }
        let outcomes = agent.in_bulk(writes).await;
        for Outcome { change: Change { manifest, .. }, .. } in &outcomes {
            self.written.add(manifest, agent.settings.account.as_deref());
            if manifest.id.kind.is_namespace() {
                self.pending_namespaces.remove(&manifest.id.name);
            }
        }
        if rest == 0 {
            self.refused.iter_mut().for_each(|refused| refused.is_outdated = true);
            self.needs_triage = true;
            self.last_write = Timestamp::now();
            self.pause = FIRST_PAUSE;
        }
        outcomes
    }
}
