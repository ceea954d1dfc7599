//! Comparing held objects with the cluster, and putting back those that differ.

use std::sync::Arc;

use jiff::Timestamp;
use mooring_api::{Reason, names};
use mooring_core::drift::{Drift, Hold, Purpose, Response, Streak, respond};
use mooring_core::id::ObjectId;
use mooring_core::manifest::Manifest;
use mooring_core::object::Object;
use mooring_core::order::Stage;
use mooring_core::text;
use mooring_engine::{Agent, Assessment, DiffRequest, Problem, Verdict, Written};
use serde_json::json;

use super::ledger::Standing;
use super::{Source, this_second};
use crate::events::Severity;

/// Objects compared in one turn.
const BATCH: usize = 32;
/// Corrections kept in status.
const CORRECTED: usize = 20;
/// How often a correction that lost a race is tried again without a pause.
const QUICK_RETRIES: u32 = 3;

/// Drift that is about to be corrected.
struct Correction {
    manifest: Arc<Manifest>,
    drift: Drift,
    /// `None` for a missing object.
    found: Option<Box<Assessment>>,
}

impl Source {
    /// Compares one batch of objects, and corrects them as the mode says. Returns whether there were any.
    pub(super) async fn correct(&mut self, agent: &Agent) -> bool {
        self.rewatch();
        // An audit is worth something only once the watches will show what happens after it.
        let (due, urgent) = self.ledger.take_due(Timestamp::now(), BATCH, self.watching.is_settled());
        if due.is_empty() {
            return false;
        }
        let (shared, mask) = (self.context.shared.clone(), self.mask.clone());
        let purpose = if self.observes() { Purpose::Observe } else { Purpose::Hold };
        let held: Vec<_> =
            due.iter().filter_map(|id| self.ledger.get(id)).map(|h| (h.manifest.clone(), h.autoscaled)).collect();
        let ask = |manifest, autoscaled| DiffRequest { manifest, purpose, previous: None, autoscaled, mask: &mask };
        let questions = held.iter().map(|(manifest, autoscaled)| agent.diff(ask(manifest, *autoscaled))).collect();
        let verdicts = if urgent { shared.at_once(questions).await } else { agent.in_bulk(questions).await };

        let mut corrections = Vec::new();
        for ((manifest, _), verdict) in held.iter().zip(verdicts) {
            corrections.extend(self.take_verdict(manifest, verdict).await);
        }
        if corrections.iter().any(|correction| correction.found.is_none()) {
            // If this fails, so does each creation, and says why.
            let _ = agent.provide_namespace().await;
        }
        corrections.sort_by_key(|correction| Stage::of(&correction.manifest.id.kind));
        for stage in corrections.chunk_by(|a, b| Stage::of(&a.manifest.id.kind) == Stage::of(&b.manifest.id.kind)) {
            let mut writes = Vec::new();
            for Correction { manifest, found, .. } in stage {
                let question = ask(manifest, false);
                writes.push(async move {
                    match found {
                        Some(found) => agent.repair(question, found).await,
                        None => agent.create(question).await,
                    }
                });
            }
            for (correction, written) in stage.iter().zip(shared.at_once(writes).await) {
                self.take_written(correction, written).await;
            }
        }
        true
    }

    async fn take_verdict(
        &mut self,
        manifest: &Arc<Manifest>,
        verdict: Result<Verdict, Problem>,
    ) -> Option<Correction> {
        let (id, now) = (&manifest.id, this_second());
        let found = match verdict {
            Ok(Verdict::Missing) => None,
            Ok(Verdict::Found(found)) => Some(found),
            Err(problem) if problem.is_foreign() => {
                // Somebody else has it now. Planning again reports that, and takes it back once it is free.
                self.ledger.release(id);
                self.syncer.replan();
                return None;
            }
            Err(problem) => {
                self.ledger.fail(id, problem.finding);
                return None;
            }
        };
        let sighting = found.as_ref().map(|found| found.sighting.clone());
        let marked = sighting.as_ref().is_some_and(|seen| seen.label.as_deref() == Some(&self.watching.label));
        self.ledger.compared(id, sighting.as_ref(), marked);
        let drift = match &found {
            None => (!id.kind.is_job()).then(|| Drift::missing(manifest, now)),
            Some(found) => {
                self.ledger.get_mut(id)?.autoscaled = found.autoscaled;
                (!found.differences.is_empty()).then(|| Drift::modified(manifest, &found.differences, &self.mask, now))
            }
        };
        let Some(drift) = drift else {
            self.ledger.settle(id);
            return None;
        };
        let drift = self.detect(id, drift).await;
        self.respond(Correction { manifest: manifest.clone(), drift, found }).await
    }

    /// Relates drift to what was reported of the object before, and announces it if it is news.
    async fn detect(&mut self, id: &ObjectId, drift: Drift) -> Drift {
        let fighting = self.ledger.drifted.get(id).is_some_and(|standing| standing.reason == Reason::Fight);
        let (drift, is_news) = drift.following(self.ledger.take_drift(id));
        if is_news && !fighting {
            self.metrics.detected();
            self.record(&drift, Severity::Warning, "DriftDetected", drift.to_string()).await;
        }
        drift
    }

    /// Returns the correction if it is to be made now.
    async fn respond(&mut self, correction: Correction) -> Option<Correction> {
        let Correction { manifest, drift, found } = &correction;
        let (id, now) = (&manifest.id, Timestamp::now());
        let own_hold = Hold::parse(found.as_ref().and_then(|found| found.live.annotation(names::HOLD_UNTIL)));
        if let (Hold::Unreadable(complaint), 0) = (&own_hold, self.ledger.failures(id)) {
            self.announce(Severity::Warning, "InvalidHold", &format!("{id}: {complaint}")).await;
        }
        let hold = own_hold.end(now).max(self.source_hold().end(now));
        let by_person = drift.manager().is_some_and(|manager| self.context.shared.people.include(manager));
        let pause = self
            .ledger
            .get(id)?
            .streak
            .as_ref()
            .and_then(|streak| streak.pause(drift.manager(), by_person, drift.since()));
        match respond(self.object.spec.mode, self.requests.is_rejected(id), hold, pause, now) {
            Response::Correct if found.is_none() && !self.renewal.admits(manifest) => {
                self.leave(drift.clone(), Reason::DriftDetected, None, None);
                return None;
            }
            Response::Correct => {
                match found.as_ref().filter(|found| !found.is_repairable()).and_then(|f| f.refusal.as_ref()) {
                    Some(refusal) => self.give_up(drift.clone(), refusal),
                    None => return Some(correction),
                }
            }
            Response::Report => {
                self.leave(drift.clone(), Reason::DriftDetected, None, None);
                // No watch will tell when a kind that does not exist appears.
                if self.context.shared.discovery.catalog().versions(&id.kind).is_empty() {
                    self.ledger.retry(id);
                }
            }
            Response::Held(end) => {
                self.leave(drift.clone(), Reason::Held, Some(format!("held until {end}")), Some(end));
                self.ledger.postpone(id, end);
            }
            Response::BackOff(end) => {
                let who = drift.manager().unwrap_or("something");
                let advice = drift
                    .ignore_rule()
                    .map(|rule| format!("; if that is meant, add {rule} to spec.ignore"))
                    .unwrap_or_default();
                let message = format!("{who} keeps undoing corrections, so Mooring backs off from this fight{advice}");
                if self.ledger.get_mut(id)?.streak.as_mut().is_some_and(|streak| streak.declare_fight()) {
                    self.announce(Severity::Warning, "Fight", &format!("{id}: {message}")).await;
                }
                self.leave(drift.clone(), Reason::Fight, Some(message), None);
                self.ledger.postpone(id, end);
            }
        }
        self.requests.rejection_done(id);
        None
    }

    fn leave(&mut self, mut drift: Drift, reason: Reason, message: Option<String>, held_until: Option<Timestamp>) {
        drift.explain(message);
        self.ledger.drifted.insert(drift.id(), Standing { drift, reason, held_until });
    }

    /// The server will not have the difference removed. Only a change to the object or to Git can help.
    fn give_up(&mut self, drift: Drift, problem: &Problem) {
        self.leave(
            drift,
            Reason::CorrectionFailed,
            Some(format!("cannot be corrected: {}", problem.finding.message)),
            None,
        );
    }

    async fn take_written(
        &mut self,
        Correction { manifest, drift, found }: &Correction,
        written: Result<Written, Problem>,
    ) {
        let (id, now) = (&manifest.id, Timestamp::now());
        match written {
            Ok(Written::Done(sighting)) => {
                self.renewal.used(id);
                self.ledger.compared(id, Some(&sighting), true);
                self.ledger.settle(id);
                if let Some(held) = self.ledger.get_mut(id) {
                    held.streak =
                        Some(Box::new(Streak::after(held.streak.as_deref(), drift.manager(), drift.since(), now)));
                }
                if let Some(refusal) = found.as_ref().and_then(|found| found.refusal.as_ref()) {
                    // Part of the drift is still there. The next comparison shows which.
                    self.give_up(drift.clone(), refusal);
                    self.ledger.suspect(id);
                } else {
                    self.corrected(drift).await;
                }
                if Stage::of(&id.kind) < Stage::Configuration {
                    self.ledger.suspect_drifted(|standing| standing.reason == Reason::CorrectionFailed);
                }
            }
            Ok(Written::Outdated) => {
                self.leave(drift.clone(), Reason::DriftDetected, None, None);
                self.ledger.retry(id);
                if self.ledger.failures(id) <= QUICK_RETRIES {
                    self.ledger.suspect(id);
                }
                return;
            }
            Err(problem) => {
                if self.ledger.failures(id) == 0 {
                    self.announce(Severity::Warning, "CorrectionFailed", &problem.finding.message).await;
                }
                self.give_up(drift.clone(), &problem);
                self.ledger.retry(id);
            }
        }
        self.requests.rejection_done(id);
    }

    async fn corrected(&mut self, drift: &Drift) {
        self.metrics.corrected();
        let corrected = &mut self.status.drift.get_or_insert_default().corrected;
        corrected.insert(0, drift.clone().corrected(this_second()));
        corrected.truncate(CORRECTED);
        let (what, hold) = (text::line(&drift.to_string(), 780), names::HOLD_UNTIL);
        let advice = format!(
            "To keep such a change for a while, first annotate the object or the GitSource with {hold}=<RFC 3339 time>"
        );
        self.record(drift, Severity::Normal, "DriftCorrected", format!("Corrected: {what}. {advice}")).await;
    }

    /// The lasting record of drift: an Event, and one log line with the parts apart.
    async fn record(&self, drift: &Drift, severity: Severity, reason: &str, message: String) {
        let (id, entry) = (drift.id(), drift.entry());
        tracing::info!(
            reason,
            kind = &*id.kind.kind,
            object_namespace = &*id.namespace,
            name = &*id.name,
            change = ?entry.change,
            manager = drift.manager(),
            fields = %json!(entry.fields),
            "{}",
            if severity == Severity::Normal { "drift corrected" } else { "drift detected" }
        );
        self.context.events.record(&self.object, severity, reason, &message).await;
    }
}
