//! One pass over a source's deletions, as the operator makes it.

use std::collections::HashSet;

use jiff::Timestamp;
use mooring_api::{DeletionGuard, GitSourceStatus, PendingDeletion, names};
use mooring_core::fields::People;
use mooring_core::moves::{self, Doubt, Fallback, Neighbour, Reading};
use mooring_core::prune::{self, Approval, Candidate, Decision, Dependent, Moves, Protection, Rules, Trigger};
use serde_json::{Value, json};

use crate::checks::Checks;
use crate::repo::{Mark, Name, Render, commit_of, holds_data, object_id};
use crate::world::{Sabotage, Who, World, source_id};

/// For how many seconds a pass waits for sources that are still rendering.
const PATIENCE: i64 = 30;

pub struct Pass<'a> {
    pub who: Who,
    pub status: &'a GitSourceStatus,
    pub trigger: Trigger,
    /// `None` if the source is being deleted.
    pub target: Option<&'a Render>,
    pub names: Vec<Name>,
    /// The commit that the other sources have to have rendered.
    pub commit: Option<&'a str>,
}

pub struct Outcome {
    pub waiting: Vec<PendingDeletion>,
    pub is_final: bool,
}

impl Pass<'_> {
    fn doubts(&self, world: &World) -> Vec<(Who, Doubt)> {
        let own = (&source_id(self.who), &world.sources[&self.who].spec);
        let others = world.sources.iter().filter(|(other, _)| **other != self.who);
        let doubts = others.filter_map(|(other, source)| {
            let declared = world.peers.get(other).filter(|peer| peer.generation == source.metadata.generation);
            let reading = declared.map_or(&Reading::Pending, |peer| &peer.reading);
            let neighbour = Neighbour { source, follows_same_ref: true, reading };
            Some((*other, moves::doubt(own, self.commit, neighbour, world.now)?))
        });
        doubts.collect()
    }

    /// True while it is worth waiting for another source, in a wait that began at `since`.
    pub fn awaits_others(&self, since: Timestamp, world: &World) -> bool {
        world.seconds_since(since) < PATIENCE && self.doubts(world).iter().any(|(_, doubt)| doubt.is_pending)
    }

    fn moves(&self, world: &World) -> Moves {
        let doubts = self.doubts(world);
        let strictest = doubts.iter().map(|(_, doubt)| doubt.otherwise).max();
        let differ = |[one, other]: &[&str; 2]| {
            let (one, other) = (commit_of(one), commit_of(other));
            let mut related = doubts.iter().filter(|(_, doubt)| doubt.otherwise == Fallback::WaitIfPathChanged);
            !world.can_read(self.who, one.max(other))
                || related
                    .any(|(who, _)| world.folder(&world.sources[who], one) != world.folder(&world.sources[who], other))
        };
        let pairs = moves::revisions_to_compare(self.status, self.target.map(|target| &target.revision));
        moves::suspected(strictest, pairs.is_none_or(|pairs| pairs.iter().any(differ)))
    }

    fn metadata(name: Name, world: &World) -> Value {
        let live = &world.objects[&name];
        let mut annotations = json!({});
        if live.is_marked_to_keep() && !world.is(Sabotage::IgnoreKeepMarks) {
            annotations[names::PRUNE] = json!("disabled");
        } else if live.object.mark == Mark::Confirm {
            annotations[names::PRUNE] = json!("confirm");
        }
        if live.has_moved_in {
            annotations[names::MOVED_FROM] = json!("team/other");
        }
        json!({"metadata": {"annotations": annotations, "uid": name.to_string()}})
    }

    fn protection(&self, name: Name, world: &World) -> Option<Protection> {
        let is_declared = world.objects[&name].owner != self.who
            || !self.names.contains(&name)
            || world.wanted_by(self.who, name).is_some();
        Dependent { object: &Self::metadata(name, world), is_managed: true, is_declared, is_foreign: false }
            .protection(&People::default())
    }

    fn candidate(&self, name: Name, world: &World) -> Candidate {
        let (id, object) = (object_id(name), Self::metadata(name, world));
        let dependents: Vec<_> =
            world.dependents(name).filter(|_| !world.is(Sabotage::IgnoreOwnerReferences)).collect();
        let protections: Vec<_> = dependents.iter().filter_map(|other| self.protection(*other, world)).collect();
        let claim_owners = HashSet::from_iter(dependents.into_iter().any(holds_data).then(|| name.to_string()));
        let cascade = protections.contains(&Protection::Approval).then_some(DeletionGuard::Cascade);
        let guard = prune::guard(&id, &object, &claim_owners, "mooring").or(cascade);
        let mut candidate = Candidate::of(id, &object, guard.filter(|_| !world.is(Sabotage::IgnoreGuards)));
        candidate.dependent = protections.iter().any(|it| *it != Protection::Approval).then(String::new);
        candidate.wanted_by =
            world.wanted_by(self.who, name).filter(|_| !world.is(Sabotage::IgnoreOtherSources)).map(source_id);
        candidate
    }

    /// Decides, removes the approval, and deletes.
    pub fn run(&self, world: &mut World, checks: &mut Checks) -> Outcome {
        let source = world.sources[&self.who].clone();
        let candidates: Vec<_> = self.names.iter().map(|name| self.candidate(*name, world)).collect();
        let staying = self.target.map_or(0, |target| target.folder.objects.len());
        let nothing = GitSourceStatus::default();
        let shown = source.status.as_ref().unwrap_or(&nothing);
        let approval = self.target.zip(mooring_core::approval::for_deletions(&source, self.status));
        let is_moot = candidates.is_empty() || world.is(Sabotage::IgnoreSilentSources);
        let rules = Rules {
            trigger: self.trigger,
            enabled: self.target.is_none() || source.spec.prune,
            survivors: match world.is(Sabotage::IgnoreMassDeletions) {
                true => usize::MAX,
                false => prune::survivors(self.status, staying, candidates.len()),
            },
            unread: 0,
            moves: if is_moot { Moves::Known } else { self.moves(world) },
            status: self.status,
            approval: approval.map(|(target, text)| Approval { text, shown, digest: &target.digest }),
        };
        let decisions = prune::decide(&candidates, &rules);
        let decided = || self.names.iter().copied().zip(&decisions);
        let deleted: Vec<_> = decided()
            .filter(|(_, decision)| matches!(decision, Decision::Delete { .. }))
            .map(|(name, _)| name)
            .collect();
        decisions.iter().for_each(|decision| checks.reach_decision(decision));
        checks.deleting(self, &deleted, world);
        let is_deleted = |name: &Name| deleted.contains(name);
        world.objects.retain(|name, live| !is_deleted(name) && !live.goes_with.as_ref().is_some_and(is_deleted));
        if approval.is_some() {
            world.annotate(self.who, names::APPROVED, None);
            checks.approval_removed(self.who);
        }
        let waiting = candidates.iter().zip(&decisions).filter_map(|(candidate, decision)| match decision {
            Decision::Wait(reason) => Some(PendingDeletion { object: candidate.id.to_ref("v1"), reason: *reason }),
            _ => None,
        });
        Outcome { waiting: waiting.collect(), is_final: decisions.iter().all(prune::is_final) }
    }
}
