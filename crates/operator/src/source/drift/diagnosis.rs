//! Finding out why workloads are not healthy. Pods are not watched, so they are listed a few times and then left.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use mooring_core::id::ObjectId;
use mooring_core::marks::Digest;
use mooring_engine::Agent;

use super::TrackedObjects;
use crate::backoff;
use crate::source::job::Due;

/// More workloads than this do not fit into a message.
const WORKLOADS: usize = 8;
/// A rollout that takes less costs no request.
const FIRST_PAUSE: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const ROUNDS: u32 = 14;

struct UnhealthyWorkload {
    digest: Digest,
    has_failed: bool,
    rounds: u32,
    due: Due,
    cause: Option<String>,
}

#[derive(Default)]
pub(super) struct Diagnosis(BTreeMap<ObjectId, UnhealthyWorkload>);

impl Diagnosis {
    pub(super) fn cause(&self, id: &ObjectId) -> Option<&str> {
        self.0.get(id)?.cause.as_deref()
    }

    pub(super) fn wake_at(&self) -> Option<Timestamp> {
        self.0.values().filter_map(|workload| workload.due.time()).min()
    }

    /// Lists the Pods of the workloads that are due, those that have failed first.
    pub(super) async fn update(&mut self, agent: &Agent, tracked: &TrackedObjects, now: Timestamp) {
        let mut earlier = std::mem::take(&mut self.0);
        let unhealthy = |failed| {
            let all = tracked.unhealthy().iter();
            all.filter(move |(id, state)| state.has_failed(now) == failed && !state.is_unseen() && id.kind.has_pods())
        };
        let workloads: Vec<_> = unhealthy(true).chain(unhealthy(false)).take(WORKLOADS).collect();
        for (id, state) in workloads {
            let Some(manifest) = tracked.manifest(id) else { continue };
            let has_failed = state.has_failed(now);
            let known = earlier.remove(id).filter(|it| it.digest == manifest.digest && it.has_failed == has_failed);
            let due = if has_failed { Due::Now } else { Due::At(backoff::later(now, FIRST_PAUSE)) };
            let mut workload =
                known.unwrap_or(UnhealthyWorkload { digest: manifest.digest, has_failed, rounds: 0, due, cause: None });
            if workload.due.has_come(now) {
                let _permit = agent.place_in_bulk().await;
                workload.cause = agent.diagnose(manifest).await;
                workload.rounds += 1;
                let is_last = workload.rounds == ROUNDS || has_failed && workload.cause.is_some();
                let pause = LONGEST_PAUSE.min(FIRST_PAUSE * (1 << workload.rounds));
                workload.due = if is_last { Due::Never } else { Due::At(backoff::after(pause)) };
            }
            self.0.insert(id.clone(), workload);
        }
    }
}
