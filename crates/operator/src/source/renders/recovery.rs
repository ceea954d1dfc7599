//! After a restart: finding out again what is enforced, even if the latest revision is broken or out of reach.

use std::sync::Arc;

use mooring_api::{GitSourceStatus, Reason};
use mooring_core::manifest::Manifest;
use mooring_core::release::{Past, synced_name};
use mooring_engine::{Agent, Inputs, Origin, Reach, Target, TargetError};

use crate::source::drift::ObjectWatches;
use crate::source::object::Source;

/// The revisions that status names.
#[derive(Clone)]
pub(super) struct RecordedRevisions {
    synced: Option<String>,
    applying: Option<String>,
}

/// Their renders, as far as they can be had.
pub(super) struct Recovered {
    synced: Option<Arc<Target>>,
    applying: Option<Arc<Target>>,
}

pub(in crate::source) struct Recovery(State);

enum State {
    Rendering {
        recorded: RecordedRevisions,
        has_tried_cache: bool,
    },
    /// The renders wait for the watches, which show which of their objects were applied.
    Matching(Recovered),
    Done,
}

impl RecordedRevisions {
    /// Renders them, from the cache alone unless `online`. `None` means that it is worth another try.
    pub(super) async fn render(
        &self,
        agent: &Agent,
        origin: &Origin,
        (inputs, past): (&Inputs, &Past),
        online: bool,
    ) -> Option<Recovered> {
        let mut targets = [None, None];
        for (name, target) in [&self.synced, &self.applying].into_iter().zip(&mut targets) {
            let Some(name) = name else { continue };
            let fetched = match origin.find(agent, name, past, if online { Reach::Server } else { Reach::Cache }).await
            {
                Ok(fetched) => fetched?,
                Err(error) if matches!(error.finding().reason, Reason::RefNotFound | Reason::VerificationFailed) => {
                    continue;
                }
                Err(_) => return None,
            };
            match origin.render(agent, fetched, inputs.clone(), (&[], past)).await {
                Ok(render) => *target = Some(render),
                Err(TargetError::Broken(_)) => {}
                Err(TargetError::Passing(_)) => return None,
            }
        }
        let [synced, applying] = targets;
        Some(Recovered { synced, applying })
    }
}

impl Recovered {
    pub(super) fn targets(&self) -> impl Iterator<Item = &Arc<Target>> {
        self.applying.iter().chain(&self.synced)
    }

    fn applied(&self, source: &Source, status: &GitSourceStatus, watches: &ObjectWatches) -> Vec<Arc<Manifest>> {
        // If the revision renders differently now, the spec has changed, and that change may have been rejected.
        let renders_the_same = source.observes()
            || self.synced.as_ref().is_some_and(|synced| Some(&synced.digest) == status.synced_digest.as_ref());
        let key_was_lost = status.synced_digest.as_ref().is_some_and(|digest| !source.key().made(digest));
        let was_interrupted = status.applying_revision.is_some();
        let is_applied = |manifest: &&Arc<Manifest>| {
            let is_in = |render: &Option<Arc<Target>>| {
                render.as_ref().and_then(|render| render.manifests.get(&manifest.id)).map(|own| own.digest)
                    == Some(manifest.digest)
            };
            let live_digest = watches.owned_object(&manifest.id).map(|seen| seen.digest);
            // A third revision may have come between the two, and a replacement may still wait for approval.
            let may_differ = was_interrupted || manifest.directives().replace;
            let is_untouched = renders_the_same && is_in(&self.synced) && (!was_interrupted || is_in(&self.applying));
            if status.replacing.contains(&manifest.digest.short()) {
                return false;
            }
            // An object that was put back into Git still has the digest from before it was pruned.
            let is_terminating = watches.owned_object(&manifest.id).is_some_and(|seen| seen.terminating);
            live_digest == Some(Some(manifest.digest)) && !is_terminating
                || is_untouched && (!may_differ || live_digest.is_none_or(|live| live == Some(manifest.digest)))
                || key_was_lost && manifest.id.kind.is_job() && is_in(&self.synced)
        };
        self.targets().flat_map(|target| target.manifests.values()).filter(is_applied).cloned().collect()
    }
}

impl Recovery {
    pub(super) fn new(status: &GitSourceStatus) -> Self {
        Self(match (synced_name(status), status.applying_revision.clone()) {
            (None, None) => State::Done,
            (synced, applying) => {
                State::Rendering { recorded: RecordedRevisions { synced, applying }, has_tried_cache: false }
            }
        })
    }

    /// True until the recorded revisions have been rendered.
    pub(in crate::source) fn is_rendering(&self) -> bool {
        self.recorded().is_some()
    }

    /// True while their renders wait for the watches.
    pub(in crate::source) fn is_matching(&self) -> bool {
        matches!(self.0, State::Matching(_))
    }

    pub(super) fn recorded(&self) -> Option<&RecordedRevisions> {
        if let State::Rendering { recorded, .. } = &self.0 { Some(recorded) } else { None }
    }

    pub(super) fn take_first_try(&mut self) -> bool {
        let State::Rendering { has_tried_cache, .. } = &mut self.0 else { return false };
        !std::mem::replace(has_tried_cache, true)
    }

    /// Returns the renders, unless they are no longer wanted.
    pub(super) fn take_renders(&mut self, recovered: Recovered) -> Vec<Arc<Target>> {
        if !self.is_rendering() {
            return Vec::new();
        }
        let targets = recovered.targets().cloned().collect();
        self.0 = State::Matching(recovered);
        targets
    }

    pub(super) fn take_applied(
        &mut self,
        source: &Source,
        status: &GitSourceStatus,
        watches: &ObjectWatches,
    ) -> Option<Vec<Arc<Manifest>>> {
        let State::Matching(recovered) = &self.0 else { return None };
        if !watches.is_settled() {
            return None;
        }
        let applied = recovered.applied(source, status, watches);
        self.end();
        Some(applied)
    }

    pub(super) fn end(&mut self) {
        self.0 = State::Done;
    }
}
