//! Settling the objects of a restart or an audit from paged lists. What a list cannot settle is compared as usual.

use jiff::Timestamp;
use mooring_core::drift::Purpose;
use mooring_core::id::ObjectId;
use mooring_core::mask::Mask;
use mooring_core::object::Object;
use mooring_engine::{Agent, DiffRequest, Page, Settled};

use super::{ObjectWatches, TrackedObjects};

/// How many pages one reconcile reads, each of another list.
const PAGES_AT_ONCE: usize = 4;

#[derive(Default)]
pub(super) struct Lists {
    /// The next page of each list. The last is read first.
    pages: Vec<Page>,
}

impl Lists {
    /// True while there are pages to read. Until then the audit reads no single object.
    pub(super) fn is_reading(&self) -> bool {
        !self.pages.is_empty()
    }

    /// Starts the lists for the objects that have come up for an audit, if any have.
    pub(super) fn plan(&mut self, agent: &Agent, tracked: &mut TrackedObjects, now: Timestamp) {
        if tracked.wants_dry_runs() {
            self.pages.clear();
        } else if !self.is_reading() && tracked.take_has_new_audit(now) {
            self.pages = agent.lists_for(tracked.awaiting_audit());
        }
    }

    /// Reads some pages, and returns the objects that they show to be in sync. `prepare` is called before each is
    /// looked at, and returns whether it is known to be autoscaled.
    pub(super) async fn read(
        &mut self,
        (agent, mask): (&Agent, &Mask),
        (tracked, watches): (&TrackedObjects, &ObjectWatches),
        prepare: impl Fn(&ObjectId) -> bool,
    ) -> Vec<(ObjectId, Settled)> {
        let settle = async |page: Page| {
            let kind = page.kind().clone();
            // Whatever is wrong shows when the objects are read one by one, and the identity may just not list.
            let Ok((objects, next)) = agent.read_page(page).await else { return (Vec::new(), None) };
            let mut settled = Vec::new();
            for live in objects {
                let id = ObjectId::new(kind.clone(), live.namespace(), live.name());
                // Only the watch can tell that the object has not changed since the list began.
                let is_watched = watches.owned_object(&id).is_some();
                let Some(manifest) = tracked.manifest(&id).filter(|_| is_watched && tracked.awaits_audit(&id)) else {
                    continue;
                };
                let autoscaled = prepare(&id);
                let request = DiffRequest { manifest, purpose: Purpose::Hold, previous: None, autoscaled, mask };
                settled.extend(agent.settle(request, &live).await.map(|found| (manifest.id.clone(), found)));
            }
            (settled, next)
        };
        let pages = self.pages.split_off(self.pages.len().saturating_sub(PAGES_AT_ONCE));
        let mut all = Vec::new();
        for (settled, next) in futures::future::join_all(pages.into_iter().map(settle)).await {
            all.extend(settled);
            self.pages.extend(next);
        }
        all
    }
}
