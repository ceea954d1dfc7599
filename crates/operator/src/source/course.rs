//! Which revision the cluster is to be brought to: a pinned one, the one to roll back to, or the newest.

use std::sync::Arc;

use mooring_api::{Rollback, names};
use mooring_core::conditions::Finding;
use mooring_engine::{Agent, Declaration, Reading, Target};

use super::Source;
use super::detour::Detour;
use super::sync::Phase;

#[derive(Clone, Default, PartialEq)]
pub(super) enum Way {
    /// The cluster is only held.
    #[default]
    Nowhere,
    Newest,
    Pinned(String),
    /// To this commit, since the newest has failed.
    Back(String),
    /// To the commit that was begun last, while the newest is broken or has to wait.
    Earlier(String),
}

/// Why the newest commit has to wait.
pub(super) enum Holdup {
    Approval,
    Dependency(Finding),
}

#[derive(Default)]
pub(super) struct Course {
    pub(super) way: Way,
    pub(super) holdup: Option<Holdup>,
    pub(super) detour: Option<Detour>,
    /// Whether a render has come in since the last look.
    pub(super) fresh: bool,
    /// Whether the commit after a failed one was rejected, and so must not stand in the way of the rollback.
    rollback_first: bool,
    /// What `status.plan` was worked out from.
    pub(super) planned: Option<[Option<String>; 4]>,
}

impl Source {
    pub(super) fn pin(&self) -> Option<&str> {
        self.annotation(names::PINNED).map(str::trim).filter(|commit| !commit.is_empty())
    }

    /// Sets the syncer's target.
    pub(super) fn steer(&mut self, agent: &Arc<Agent>) {
        let fresh = std::mem::take(&mut self.course.fresh);
        if !self.object.spec.rollback_on_failure || self.observes() {
            self.status.rollback = None;
        }
        self.put_rollback_first(fresh);
        let way = self.choose_way();
        let target = match &way {
            Way::Nowhere => None,
            Way::Newest => self.syncer.newest.clone(),
            Way::Pinned(commit) | Way::Back(commit) => self.detour(agent, commit),
            // If it renders differently now, that is a change which nobody has let in.
            Way::Earlier(commit) => self.detour(agent, commit).filter(|target| self.is_latest_begun(target)),
        };
        self.course.detour.take_if(|_| matches!(way, Way::Nowhere | Way::Newest));
        let turned = std::mem::replace(&mut self.course.way, way) != self.course.way;
        if self.syncer.aim(target) || fresh || turned {
            self.syncer.replan();
            self.take_targets();
        }
        self.summarise_plan();
    }

    fn put_rollback_first(&mut self, fresh: bool) {
        let Some(rollback) = &self.status.rollback else { return self.course.rollback_first = false };
        let is_back =
            self.status.applying_revision.is_none() && self.status.synced_revision.as_ref() == Some(&rollback.to);
        let rejected = self.course.way == Way::Newest && matches!(self.syncer.phase, Phase::Failed(_));
        self.course.rollback_first = !is_back && !fresh && (self.course.rollback_first || rejected);
    }

    fn choose_way(&mut self) -> Way {
        self.course.holdup = None;
        if let Some(commit) = self.pin() {
            return Way::Pinned(commit.to_owned());
        }
        let is_bad = |newest: &Target, Rollback { revision, digest, .. }: &Rollback| {
            *digest == newest.digest || revision == newest.revision.as_str() && !self.context.shared.key.made(digest)
        };
        let newest = self
            .syncer
            .newest
            .clone()
            .filter(|newest| !self.status.rollback.as_ref().is_some_and(|rollback| is_bad(newest, rollback)));
        if let Some(newest) = newest.filter(|_| !self.course.rollback_first) {
            self.course.holdup = self.holdup(&newest);
            if self.course.holdup.is_none() {
                return Way::Newest;
            }
        }
        let (applying, synced) = (self.status.applying_revision.clone(), self.applied_revision().map(str::to_owned));
        match &self.status.rollback {
            Some(rollback) => Way::Back(rollback.to.clone()),
            None if self.course.holdup.is_some() => applying.or(synced).map_or(Way::Nowhere, Way::Earlier),
            None if self.syncer.broken.is_some() && !self.observes() => applying.map_or(Way::Nowhere, Way::Earlier),
            None => Way::Nowhere,
        }
    }

    /// `syncedRevision`, unless that was only compared with.
    pub(super) fn applied_revision(&self) -> Option<&str> {
        self.status.synced_revision.as_deref().filter(|_| self.status.synced_digest.is_some())
    }

    /// Whether these are the objects that were applied last, in full or in part.
    pub(super) fn is_latest_begun(&self, target: &Target) -> bool {
        (self.status.applying_revision.is_some() || self.status.synced_digest.is_some())
            && self.status.history.first().is_some_and(|latest| latest.digest == target.digest)
    }

    fn holdup(&self, newest: &Target) -> Option<Holdup> {
        let let_in = [self.status.applying_revision.as_deref(), self.applied_revision()]
            .contains(&Some(newest.revision.as_str()));
        if let_in || self.observes() {
            return None;
        }
        // A commit that changes nothing here waits for its dependencies too, or those after it would overtake them.
        self.lacks_approval(newest)
            .then_some(Holdup::Approval)
            .or_else(|| self.unmet_dependency(newest).map(Holdup::Dependency))
    }

    /// Tells the other sources what this one declares.
    pub(super) fn declare(&self) {
        let all: Vec<_> = self.syncer.targets().cloned().collect();
        let is_next = self.course.way == Way::Newest || matches!(self.course.holdup, Some(Holdup::Dependency(_)));
        let claims = match &self.syncer.newest {
            _ if self.is_terminating() => Some(Vec::new()),
            // What has left the commit that comes next is free to move, also to a source that this one waits for.
            Some(newest) if is_next => Some(vec![newest.clone()]),
            _ => Some(all.clone()).filter(|all| !all.is_empty() && self.restore.wish().is_none()),
        };
        let stuck =
            self.object.spec.suspend || self.impediment().is_some() || matches!(self.fetcher.result, Some(Err(_)));
        let reading = match (&self.syncer.newest, &self.syncer.broken) {
            _ if stuck => Reading::Unable(None),
            (Some(newest), _) => Reading::Rendered(newest.revision.clone()),
            (None, Some((revision, _))) => Reading::Unable(revision.clone()),
            (None, None) => Reading::Pending,
        };
        let wants = if self.observes() { Vec::new() } else { claims.clone().unwrap_or_else(|| all.clone()) };
        let declaration = Declaration { generation: self.object.metadata.generation, reading, claims, wants, all };
        self.context.shared.peers.declare(&self.id, Some(declaration));
    }
}
