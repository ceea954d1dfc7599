//! Giving a workload's replica count back to Git once a commit has removed its autoscaler.

use std::collections::BTreeSet;

use jiff::Timestamp;
use mooring_core::drift::declared_scale_target;
use mooring_core::mask::Mask;
use mooring_core::record::Record;
use mooring_engine::Agent;

use super::TrackedObjects;
use crate::backoff;

/// An autoscaler may take a while to go. One that is still there after this many looks is meant to stay.
const ATTEMPTS: u32 = 6;

#[derive(Default)]
pub(super) struct Scaling {
    due: Option<Timestamp>,
    attempts: u32,
}

impl Scaling {
    /// Has the workloads looked at, now that all that left Git has been pruned.
    pub(super) fn synced(&mut self, record: &Record, now: Timestamp) {
        *self = Self { due: (!record.status().scale_targets.is_empty()).then_some(now), attempts: 0 };
    }

    pub(super) fn wake_at(&self) -> Option<Timestamp> {
        self.due
    }

    /// `is_synced` is false while another revision is being applied, whose end starts this again.
    pub(super) async fn update(
        &mut self,
        (agent, mask): (&Agent, &Mask),
        is_synced: bool,
        tracked: &mut TrackedObjects,
        record: &mut Record,
    ) {
        if self.due.take_if(|due| !is_synced || *due <= Timestamp::now()).is_none() || !is_synced {
            return;
        }
        let mut targets: BTreeSet<_> = tracked.manifests().filter_map(|it| declared_scale_target(it)).collect();
        let is_released = |id| record.had_autoscaler(id) && !targets.contains(id);
        let released: Vec<_> = tracked.manifests().filter(|manifest| is_released(&manifest.id)).cloned().collect();
        let results = agent.in_bulk(released.iter().map(|it| agent.take_back_replicas(it, mask)).collect()).await;
        self.attempts += 1;
        for (manifest, result) in released.iter().zip(results) {
            if result.as_ref().is_ok_and(|is_done| *is_done) {
                record.set_autoscaled(&manifest.id, false);
                tracked.mark_dirty(&manifest.id);
                continue;
            }
            targets.insert(manifest.id.clone());
            if result.is_err() || self.attempts < ATTEMPTS {
                self.due = Some(backoff::after(backoff::pause(self.attempts)));
            }
        }
        record.set_scale_targets(targets.iter());
    }
}
