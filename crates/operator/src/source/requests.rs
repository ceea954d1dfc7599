//! The annotations by which a person asks for something once: `sync-requested` and `rejected`.

use std::collections::HashSet;

use mooring_api::{GitSourceStatus, names};
use mooring_core::drift::{Drift, DriftVersion};
use mooring_core::id::ObjectId;
use mooring_core::observed::Fingerprint;
use mooring_core::record::Record;
use mooring_core::request;

use super::drift::TrackedObjects;
use super::object::Source;

#[derive(Default)]
pub(super) struct Requests {
    sync: Option<Sync>,
    rejection: Option<Rejection>,
}

struct Rejection {
    token: String,
    /// The objects that are still to be corrected for it.
    objects: HashSet<ObjectId>,
    /// The drift that its sender has seen, if the request says.
    seen: Option<HashSet<DriftVersion>>,
}

struct Sync {
    token: String,
    is_fetched: bool,
}

impl Requests {
    /// Returns true if a sync has newly been requested.
    pub(super) fn take_sync(&mut self, source: &Source, status: &GitSourceStatus) -> bool {
        let Some(token) = source.annotation(names::SYNC_REQUESTED) else { return false };
        let token = request::token(token);
        let known = [self.sync.as_ref().map(|sync| &sync.token), status.last_handled_sync.as_ref()];
        let is_new = !known.contains(&Some(&token));
        if is_new {
            self.sync = Some(Sync { token, is_fetched: false });
        }
        is_new
    }

    /// True if the requested sync is also to run a failed hook again.
    pub(super) fn retries_hook(&self) -> bool {
        self.sync.as_ref().is_some_and(|sync| !sync.token.starts_with(names::FETCH_ONLY))
    }

    /// The token of a requested sync that has not been fetched for yet.
    pub(super) fn sync_to_fetch(&self) -> Option<String> {
        self.sync.as_ref().filter(|sync| !sync.is_fetched).map(|sync| sync.token.clone())
    }

    /// Notes that a poll for `token` has ended. Returns true if that is still the requested sync.
    pub(super) fn fetched(&mut self, token: &str) -> bool {
        let Some(sync) = self.sync.as_mut().filter(|sync| sync.token == token) else { return false };
        sync.is_fetched = true;
        true
    }

    /// Starts a rejection. It is about the drift that there is, so it waits until all of that is known.
    pub(super) fn take_rejection(&mut self, source: &Source, status: &GitSourceStatus, tracked: &mut TrackedObjects) {
        let annotation = source.annotation(names::REJECTED).unwrap_or_default();
        let Some((token, words)) = request::rejection(annotation) else {
            // It has been withdrawn.
            self.rejection = None;
            return;
        };
        if self.rejection.is_some() || status.last_handled_rejection.as_ref() == Some(&token) || !tracked.is_idle() {
            return;
        }
        let named: Vec<_> = words.collect();
        let seen = source.annotation(names::REJECTED_DRIFT).and_then(|text| DriftVersion::parse_all(text, &token));
        // The versions tell their objects, also those whose names cannot be written in a list.
        let is_meant = |id: &&ObjectId| seen.is_some() || named.is_empty() || named.iter().any(|it| id.is_called(it));
        let objects: HashSet<_> = tracked.drifted().keys().filter(is_meant).cloned().collect();
        objects.iter().for_each(|id| tracked.mark_dirty(id));
        self.rejection = Some(Rejection { token, objects, seen });
    }

    /// True if this very drift is to be corrected. `live` is the object that it was found in.
    pub(super) fn is_rejected(&self, drift: &Drift, live: Option<Fingerprint>) -> bool {
        let id = drift.id();
        let was_seen = |seen: &HashSet<DriftVersion>| {
            seen.contains(&DriftVersion::of_entry(drift.entry()))
                || live.is_some_and(|live| seen.contains(&DriftVersion::of_object(&id, live)))
        };
        self.rejection.as_ref().is_some_and(|it| it.objects.contains(&id) && it.seen.as_ref().is_none_or(was_seen))
    }

    pub(super) fn rejection_done(&mut self, id: &ObjectId) {
        if let Some(rejection) = &mut self.rejection {
            rejection.objects.remove(id);
        }
    }

    /// Echoes the tokens in status, once no object waits to be compared. A sync also waits for the rollout to rest.
    pub(super) fn answer(&mut self, record: &mut Record, rollout_is_at_rest: bool) {
        if let Some(sync) = self.sync.take_if(|sync| sync.is_fetched && rollout_is_at_rest) {
            record.sync_handled(sync.token);
        }
        if let Some(rejection) = self.rejection.take() {
            record.rejection_handled(rejection.token);
        }
    }
}
