//! The annotations by which a person asks for something once: `sync-requested` and `rejected`.

use std::collections::HashSet;

use mooring_api::names;
use mooring_core::id::ObjectId;
use mooring_core::text;

use super::Source;

/// Tokens are echoed in status, which has to stay small.
const TOKEN_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct Requests {
    /// The token being carried out, and whether its fetch has ended.
    sync: Option<(String, bool)>,
    /// The token being carried out, and the objects that are still to be corrected for it.
    rejection: Option<(String, HashSet<ObjectId>)>,
}

impl Requests {
    /// The token of a requested sync that has not been fetched for yet.
    pub(super) fn sync_to_fetch(&self) -> Option<String> {
        self.sync.as_ref().filter(|(_, fetched)| !fetched).map(|(token, _)| token.clone())
    }

    pub(super) fn is_rejected(&self, id: &ObjectId) -> bool {
        self.rejection.as_ref().is_some_and(|(_, objects)| objects.contains(id))
    }

    pub(super) fn rejection_done(&mut self, id: &ObjectId) {
        self.rejection.iter_mut().for_each(|(_, objects)| _ = objects.remove(id));
    }
}

impl Source {
    pub(super) fn take_requests(&mut self) {
        let sync = self.annotation(names::SYNC_REQUESTED).map(|token| text::line(token, TOKEN_BYTES));
        let in_hand = self.requests.sync.as_ref().map(|(token, _)| token);
        if let Some(token) =
            sync.filter(|token| ![in_hand, self.status.last_handled_sync.as_ref()].contains(&Some(token)))
        {
            self.requests.sync = Some((token, false));
            self.fetcher.hurry();
            self.retry_hook();
            self.course.detour.take_if(|detour| detour.failure().is_some());
        }

        let annotation = self.annotation(names::REJECTED).unwrap_or_default();
        let mut words = annotation.split([' ', ',', '\n']).filter(|word| !word.is_empty());
        let token = words.next().map(|token| text::line(token, TOKEN_BYTES));
        let token = token.filter(|token| {
            self.requests.rejection.is_none() && self.status.last_handled_rejection.as_ref() != Some(token)
        });
        // A rejection is about the drift that there is, so all of it has to be known first.
        if let Some(token) = token.filter(|_| self.ledger.is_idle() && self.holds_something()) {
            let named: Vec<_> = words.collect();
            let meant = |id: &&ObjectId| named.is_empty() || named.iter().any(|name| id.is_called(name));
            let objects: HashSet<_> = self.ledger.drifted.keys().filter(meant).cloned().collect();
            objects.iter().for_each(|id| self.ledger.suspect(id));
            self.requests.rejection = Some((token, objects));
        }
    }

    pub(super) fn sync_was_fetched(&mut self, token: &str) {
        if let Some((_, fetched)) = self.requests.sync.as_mut().filter(|(in_hand, _)| in_hand == token) {
            *fetched = true;
            self.ledger.audit_all();
        }
    }

    /// Echoes the tokens of the requests that are done.
    pub(super) fn answer_requests(&mut self) {
        if !self.ledger.is_idle() || self.renewal.is_busy() || self.census.is_busy() {
            return;
        }
        let is_busy = self.syncer.is_working() && self.syncer.waiting.is_none()
            || self.course.detour.as_ref().is_some_and(|detour| detour.is_busy());
        let settled = !is_busy && !self.restore.is_pending();
        if let Some((token, _)) = self.requests.sync.take_if(|(_, fetched)| *fetched && settled) {
            self.status.last_handled_sync = Some(token);
        }
        if let Some((token, _)) = self.requests.rejection.take() {
            self.status.last_handled_rejection = Some(token);
        }
    }
}
