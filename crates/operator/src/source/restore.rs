//! After a restart: finding out again what the cluster is held to, when the newest commit may be broken or out of reach.

use std::sync::Arc;

use mooring_api::GitSourceStatus;
use mooring_engine::{Agent, Inputs, Target, TargetError};
use mooring_git::{GitError, Remote};

use super::Source;
use crate::context::Context;

/// The commits that status names.
#[derive(Clone)]
pub(super) struct Wish {
    synced: Option<String>,
    applying: Option<String>,
}

/// Their renders, as far as they can be had.
pub(super) struct Restored {
    synced: Option<Arc<Target>>,
    applying: Option<Arc<Target>>,
}

impl Restored {
    pub(super) fn targets(&self) -> impl Iterator<Item = &Arc<Target>> {
        self.applying.iter().chain(&self.synced)
    }
}

impl Wish {
    /// Renders the commits, from the cache alone unless `online`. `None` means that it is worth another try.
    pub(super) async fn fulfil(
        &self,
        context: &Context,
        agent: &Agent,
        remote: &Remote,
        inputs: &Inputs,
        online: bool,
    ) -> Option<Restored> {
        let (git, mut targets) = (&context.shared.workbench.git, [None, None]);
        for (id, target) in [&self.synced, &self.applying].into_iter().zip(&mut targets) {
            let Some(id) = id else { continue };
            let commit = match git.find(remote, id).await {
                Some(commit) => commit,
                None if !online => return None,
                None => match git.fetch_commit(remote, id).await {
                    Ok(commit) => commit,
                    Err(GitError::RefNotFound(_)) => continue,
                    Err(_) => return None,
                },
            };
            match Target::build(agent, remote, commit, inputs.clone(), &[]).await {
                Ok(built) => *target = Some(built),
                Err(TargetError::Broken(_)) => {}
                Err(TargetError::Passing(_)) => return None,
            }
        }
        let [synced, applying] = targets;
        Some(Restored { synced, applying })
    }
}

pub(super) struct Restore {
    wish: Option<Wish>,
    tried_cache: bool,
    /// Renders that wait for the watches, which show which of their objects were applied.
    pending: Option<Restored>,
}

impl Restore {
    pub(super) fn new(status: &GitSourceStatus) -> Self {
        let wish = Wish { synced: status.synced_revision.clone(), applying: status.applying_revision.clone() };
        Self {
            wish: (wish.synced.is_some() || wish.applying.is_some()).then_some(wish),
            tried_cache: false,
            pending: None,
        }
    }

    pub(super) fn wish(&self) -> Option<Wish> {
        self.wish.clone()
    }

    pub(super) fn take_first_try(&mut self) -> bool {
        self.wish.is_some() && !std::mem::replace(&mut self.tried_cache, true)
    }

    pub(super) fn is_pending(&self) -> bool {
        self.pending.is_some()
    }

    /// What status named is history, because something newer is being applied.
    pub(super) fn give_up(&mut self) {
        (self.wish, self.pending) = (None, None);
    }
}

impl Source {
    pub(super) fn take_restored(&mut self, restored: Restored) {
        if self.restore.wish.take().is_some() {
            restored.targets().for_each(|target| self.hold_some_of(target));
            self.restore.pending = Some(restored);
        }
    }

    /// Holds those restored objects that are known to have been applied. Returns whether it did.
    pub(super) fn hold_restored(&mut self) -> bool {
        let Some(restored) = self.restore.pending.take_if(|_| self.watching.is_settled()) else { return false };
        let (key, recorded) = (&self.context.shared.key, self.status.synced_digest.clone());
        // If the commit renders differently now, the spec has changed, and that change may have been rejected.
        let faithful =
            restored.synced.as_ref().filter(|synced| Some(&synced.digest) == recorded.as_ref() || self.observes());
        let key_was_lost = recorded.is_some_and(|digest| !key.made(&digest));
        for manifest in restored.targets().flat_map(|target| target.manifests.values()) {
            let same_in =
                |target: &Arc<Target>| target.manifests.get(&manifest.id).is_some_and(|m| m.digest == manifest.digest);
            let untouched = self.status.applying_revision.is_none() || restored.applying.as_ref().is_some_and(same_in);
            let has_run = key_was_lost && manifest.id.kind.is_job() && restored.synced.as_ref().is_some_and(same_in);
            // A third revision may have come between the two, and a replacement may still wait for approval.
            let may_differ = self.status.applying_revision.is_some() || manifest.directives().replace;
            let differs = may_differ
                && self.owned_sighting(&manifest.id).is_some_and(|seen| seen.digest != Some(manifest.digest));
            if (faithful.is_some_and(same_in) && untouched && !differs) || has_run || self.shows_digest_of(manifest) {
                self.hold(manifest.clone(), None);
            }
        }
        self.watching.invalidate();
        true
    }
}
