//! Finding out why workloads are not healthy. Pods are not watched, so they are listed a few times and then left.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use mooring_core::health::Unhealthy;
use mooring_core::id::ObjectId;
use mooring_core::marks::Digest;
use mooring_core::text;
use mooring_engine::Agent;

use super::Source;
use crate::backoff;

/// More workloads than this do not fit into a message.
const PATIENTS: usize = 8;
/// A rollout that takes less costs no request.
const FIRST_PAUSE: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const ROUNDS: u32 = 14;

struct Patient {
    digest: Digest,
    failed: bool,
    rounds: u32,
    due: Timestamp,
    cause: Option<String>,
}

#[derive(Default)]
pub(super) struct Diagnosis(BTreeMap<ObjectId, Patient>);

impl Diagnosis {
    pub(super) fn wake_at(&self) -> Option<Timestamp> {
        self.0.values().map(|patient| patient.due).min()
    }
}

impl Source {
    pub(super) async fn diagnose(&mut self, agent: &Agent) {
        let (now, mut earlier) = (Timestamp::now(), std::mem::take(&mut self.diagnosis.0));
        let ailing = |failed| {
            self.ledger
                .ailing
                .iter()
                .filter(move |(id, it)| it.has_failed(now) == failed && !it.is_unseen() && id.kind.has_pods())
        };
        let patients: Vec<_> = ailing(true).chain(ailing(false)).take(PATIENTS).collect();
        for (id, ailment) in patients {
            let (Some(held), failed) = (self.ledger.get(id), ailment.has_failed(now)) else { continue };
            let digest = held.manifest.digest;
            let known = earlier.remove(id).filter(|patient| (patient.digest, patient.failed) == (digest, failed));
            let due = if failed { now } else { backoff::after(FIRST_PAUSE) };
            let mut patient = known.unwrap_or(Patient { digest, failed, rounds: 0, due, cause: None });
            if patient.due <= now {
                let _place = agent.place_in_bulk().await;
                (patient.cause, patient.rounds) = (agent.diagnose(&held.manifest).await, patient.rounds + 1);
                let is_last = patient.rounds == ROUNDS || failed && patient.cause.is_some();
                patient.due = if is_last {
                    Timestamp::MAX
                } else {
                    backoff::after(LONGEST_PAUSE.min(FIRST_PAUSE * (1 << patient.rounds)))
                };
            }
            self.diagnosis.0.insert(id.clone(), patient);
        }
    }

    /// How an object ails and why, masked.
    pub(super) fn tell_ailment(&self, id: &ObjectId, ailment: &Unhealthy) -> String {
        let cause = self.diagnosis.0.get(id).and_then(|patient| patient.cause.as_ref());
        let cause = cause.map(|cause| format!(" ({})", self.mask.show(cause, 300))).unwrap_or_default();
        format!("{}{cause}", self.mask.show(&ailment.message, 300))
    }

    pub(super) fn tell_ailments(&self, ailing: &[(&ObjectId, &Unhealthy)], limit: usize) -> String {
        text::list(ailing.iter().map(|(id, ailment)| format!("{id} {}", self.tell_ailment(id, ailment))), "; ", limit)
    }

    /// The objects that something waits for, each with how it stands.
    pub(super) fn tell_awaited<'a>(&self, ids: impl ExactSizeIterator<Item = &'a ObjectId>) -> String {
        let tell = |id: &ObjectId| {
            let ailment = self
                .ledger
                .ailing
                .get(id)
                .or(self.ledger.unfinished.get(id))
                .map(|ailment| self.tell_ailment(id, ailment));
            let variable = || Some(format!("waits for {}", self.syncer.target()?.manifests.get(id)?.awaits.as_ref()?));
            let unchecked = || Some(format!("cannot be checked: {}", self.ledger.unchecked.get(id)?.message));
            ailment.or_else(variable).or_else(unchecked).map_or(id.to_string(), |state| format!("{id}, which {state}"))
        };
        text::list(ids.map(tell), "; ", 1024)
    }
}
