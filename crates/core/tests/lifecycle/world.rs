//! All that is outside one reconciler: Git, the cluster, the clock, and what the other sources have declared.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use mooring_api::{DeletionGuard, GitSource, GitSourceStatus, Mode};
use mooring_core::id::SourceId;
use mooring_core::manifest::Manifest;
use mooring_core::marks::Key;
use mooring_core::moves::{Declared, Reading};

use crate::repo::{Commit, Flaw, Folder, Mark, Name, Object, Render};

/// The name of a GitSource. All are in one namespace, and follow the one branch.
pub type Who = u8;

pub fn source_id(who: Who) -> SourceId {
    SourceId::new("team", &who.to_string())
}

pub fn folder_of(source: &GitSource) -> usize {
    source.spec.path.as_ref().unwrap().parse().unwrap()
}

pub fn var_of(source: &GitSource) -> u8 {
    source.spec.vars.len() as u8
}

pub fn observes(source: &GitSource) -> bool {
    source.spec.mode == Mode::Observe
}

pub fn is_terminating(source: &GitSource) -> bool {
    source.metadata.deletion_timestamp.is_some()
}

pub fn listed(status: &GitSourceStatus, name: Name) -> Option<DeletionGuard> {
    status.pending_deletions.iter().find(|it| it.object.name.parse() == Ok(name)).map(|it| it.reason)
}

/// An object in the cluster.
#[derive(Clone, Copy, Debug)]
pub struct Live {
    pub object: Object,
    pub var: u8,
    pub owner: Who,
    pub has_moved_in: bool,
    pub is_kept_by_hand: bool,
    /// The object that a controller has made its owner, and that the garbage collector deletes it with.
    pub goes_with: Option<Name>,
    pub changed_at: Timestamp,
}

impl Live {
    pub fn is_marked_to_keep(&self) -> bool {
        self.is_kept_by_hand || self.object.mark == Mark::Keep
    }

    pub fn has_content(&self, name: Name, render: &Render) -> bool {
        render.folder.objects.get(&name) == Some(&self.object) && render.var == self.var
    }
}

/// The Job of a hook. It ends a second after it was created.
pub struct Job {
    pub run: String,
    pub created_at: Timestamp,
}

pub struct Declaration {
    pub generation: Option<i64>,
    pub reading: Reading,
    pub declared: Declared<Rc<Render>>,
}

/// A fault that is put in on purpose, to show that the checks find it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    IgnoreKeepMarks,
    IgnoreGuards,
    IgnoreOwnerReferences,
    IgnoreMassDeletions,
    IgnoreSilentSources,
    IgnoreOtherSources,
    IgnoreDependencies,
    IgnoreHealth,
    ForgetHooksAtRestart,
    IgnoreManualApproval,
    UndoMoves,
}

pub struct World<'a> {
    pub key: &'a Key,
    pub hooks: &'a [Arc<Manifest>],
    pub sabotage: Option<Sabotage>,
    /// Which kinds of event this history has, one bit for each.
    pub allowed: u64,
    pub now: Timestamp,
    pub commits: Vec<Commit>,
    /// How many commits the operator's cache has.
    pub cached: usize,
    /// The sources whose fetches fail.
    pub offline: BTreeSet<Who>,
    /// The sources whose fetches hang.
    pub stalled: BTreeSet<Who>,
    pub sources: BTreeMap<Who, Rc<GitSource>>,
    pub objects: BTreeMap<Name, Live>,
    /// By source, and by whether it is the PostSync hook.
    pub jobs: BTreeMap<(Who, bool), Job>,
    pub peers: BTreeMap<Who, Declaration>,
    /// The last number that was used for a name, token or id.
    pub serial: u32,
}

impl World<'_> {
    pub fn head(&self) -> usize {
        self.commits.len() - 1
    }

    pub fn is(&self, sabotage: Sabotage) -> bool {
        self.sabotage == Some(sabotage)
    }

    pub fn pass(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
    }

    pub fn seconds_since(&self, time: Timestamp) -> i64 {
        self.now.as_second() - time.as_second()
    }

    pub fn token(&mut self) -> String {
        self.serial += 1;
        self.serial.to_string()
    }

    pub fn can_read(&self, who: Who, commit: usize) -> bool {
        commit < self.cached || !self.offline.contains(&who) && !self.stalled.contains(&who)
    }

    pub fn folder(&self, source: &GitSource, commit: usize) -> &Rc<Folder> {
        &self.commits[commit][folder_of(source)]
    }

    pub fn render(&self, source: &GitSource, commit: usize) -> Option<Rc<Render>> {
        Render::new(commit, self.folder(source, commit), var_of(source), self.key)
    }

    pub fn source_mut(&mut self, who: Who) -> &mut GitSource {
        Rc::make_mut(self.sources.get_mut(&who).unwrap())
    }

    pub fn annotate(&mut self, who: Who, name: &str, value: Option<String>) {
        let annotations = self.source_mut(who).metadata.annotations.get_or_insert_default();
        match value {
            Some(value) => annotations.insert(name.to_owned(), value),
            None => annotations.remove(name),
        };
    }

    pub fn owned(&self, who: Who) -> impl Iterator<Item = Name> {
        self.objects.iter().filter(move |(_, live)| live.owner == who).map(|(name, _)| *name)
    }

    pub fn is_applied(&self, who: Who, name: Name, render: &Render) -> bool {
        self.objects.get(&name).is_some_and(|live| live.owner == who && live.has_content(name, render))
    }

    /// An object without a flaw is ready a second after it changed.
    pub fn is_ready(&self, name: Name) -> bool {
        self.objects.get(&name).is_some_and(|live| live.object.flaw == Flaw::None && live.changed_at < self.now)
    }

    pub fn has_crashed(&self, name: Name) -> bool {
        self.objects.get(&name).is_some_and(|live| live.object.flaw == Flaw::Crashes)
    }

    pub fn write(&mut self, who: Who, name: Name, render: &Render) {
        let before = self.objects.get(&name);
        let live = Live {
            object: render.folder.objects[&name],
            var: render.var,
            owner: who,
            has_moved_in: before.is_some_and(|live| live.has_moved_in || live.owner != who),
            is_kept_by_hand: before.is_some_and(|live| live.is_kept_by_hand),
            goes_with: before.and_then(|live| live.goes_with),
            changed_at: before.filter(|live| live.has_content(name, render)).map_or(self.now, |live| live.changed_at),
        };
        self.objects.insert(name, live);
    }

    /// The objects that the garbage collector would delete with this one.
    pub fn dependents(&self, owner: Name) -> impl Iterator<Item = Name> {
        self.objects.iter().filter(move |(_, live)| live.goes_with == Some(owner)).map(|(name, _)| *name)
    }

    /// The other source that does not let go of this object.
    pub fn holder(&self, who: Who, name: Name) -> Option<Who> {
        let owner = self.objects.get(&name).map(|live| live.owner).filter(|owner| *owner != who)?;
        let is_held = match self.peers.get(&owner).and_then(|peer| peer.declared.claims.as_ref()) {
            Some(claims) => claims.iter().any(|render| render.declares(name)),
            None => !self.sources.get(&owner)?.status.as_ref().is_some_and(|status| {
                status.synced_revision == status.fetched_revision && listed(status, name) == Some(DeletionGuard::Move)
            }),
        };
        is_held.then_some(owner)
    }

    pub fn wanted_by(&self, who: Who, name: Name) -> Option<Who> {
        let wants = |peer: &Declaration| peer.declared.wants.iter().any(|render| render.declares(name));
        self.peers.iter().find(|(other, peer)| **other != who && wants(peer)).map(|(other, _)| *other)
    }
}
