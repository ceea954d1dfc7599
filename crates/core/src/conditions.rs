//! Every condition of a GitSource, derived from one value; and keeping its status within bounds.

use jiff::Timestamp;
use mooring_api::{Condition, ConditionType, GitSourceStatus, Reason, ReasonClass, Time};

use crate::text;

/// The most that one condition says.
pub const MESSAGE_BYTES: usize = 6 * 1024;
/// A message names a file and an object before its cause, and the summary has to reach that.
const SUMMARY_BYTES: usize = 400;
/// The most that a status takes as JSON, with room to spare below 64 KiB.
const STATUS_BYTES: usize = 60 * 1024;

/// A reason with its explanation. The message is already masked.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// The category.
    pub reason: Reason,
    /// What happened, and what to do.
    pub message: String,
}

impl Finding {
    /// A finding.
    pub fn new(reason: Reason, message: impl AsRef<str>) -> Self {
        Self { reason, message: text::line(message.as_ref(), MESSAGE_BYTES) }
    }

    /// Several findings as one, under the reason that comes first in [`Reason`].
    pub fn combine<'a>(findings: impl ExactSizeIterator<Item = &'a Self> + Clone) -> Option<Self> {
        let reason = findings.clone().map(|finding| finding.reason).min()?;
        Some(Self::new(reason, text::list(findings.map(|finding| &finding.message), "; ", MESSAGE_BYTES - 512)))
    }
}

/// The answer to one condition's question.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// The condition is true.
    Yes(Finding),
    /// The condition is false.
    No(Finding),
    /// Mooring cannot tell.
    Unknown(Finding),
    /// The operator has only just started, and what status says stands until it knows better.
    Unchanged,
}

/// All that the conditions follow from.
pub struct Outcome {
    /// Was the ref resolved and fetched?
    pub fetched: Answer,
    /// Is the fetched revision applied and pruned?
    pub synced: Answer,
    /// Is every object current?
    pub healthy: Answer,
    /// Does some object differ?
    pub drifted: Answer,
    /// Is the source suspended?
    pub suspended: bool,
}

/// Writes the conditions and the summary into `status`. A condition keeps its time while its status stays.
pub fn derive(status: &mut GitSourceStatus, outcome: Outcome, now: Timestamp) {
    derive_for(status, outcome, true, now);
}

/// Like [`derive`], for a source with this `spec.wait`. Without it, `Ready` does not depend on `Healthy`.
pub fn derive_for(status: &mut GitSourceStatus, outcome: Outcome, wait: bool, now: Timestamp) {
    let make = |type_: ConditionType, state: &str, reason: String, message: String| {
        let earlier = status.condition(type_).filter(|earlier| earlier.status == state);
        Condition {
            type_: type_.to_string(),
            status: state.to_owned(),
            reason,
            message,
            observed_generation: Some(status.observed_generation),
            last_transition_time: earlier.map_or(Time(now), |earlier| earlier.last_transition_time.clone()),
        }
    };
    let like = |type_, state: &str, other: &Condition| make(type_, state, other.reason.clone(), other.message.clone());
    let answered = |type_, answer| match (answer, status.condition(type_)) {
        (Answer::Yes(found), _) => make(type_, "True", found.reason.to_string(), found.message),
        (Answer::No(found), _) => make(type_, "False", found.reason.to_string(), found.message),
        (Answer::Unknown(found), _) => make(type_, "Unknown", found.reason.to_string(), found.message),
        (Answer::Unchanged, Some(earlier)) => like(type_, &earlier.status, earlier),
        (Answer::Unchanged, None) if outcome.suspended => {
            make(type_, "Unknown", Reason::Suspended.to_string(), SUSPENDED.into())
        }
        (Answer::Unchanged, None) => make(type_, "Unknown", Reason::Progressing.to_string(), "Starting".into()),
    };
    let parts = [
        answered(ConditionType::Fetched, outcome.fetched),
        answered(ConditionType::Synced, outcome.synced),
        answered(ConditionType::Healthy, outcome.healthy),
    ];
    let drifted = answered(ConditionType::Drifted, outcome.drifted);
    let blocker = parts.iter().take(if wait { 3 } else { 2 }).find(|part| part.status != "True");
    let ready =
        like(ConditionType::Ready, if blocker.is_some() { "False" } else { "True" }, blocker.unwrap_or(&parts[1]));
    // A wave that waits for an object that has failed is not going to mend itself.
    let failed = Some(&parts[2]).filter(|healthy| Reason::of(healthy) == Some(Reason::Failed));
    let is_waiting = blocker.and_then(Reason::of) == Some(Reason::Progressing);
    let blocker = if is_waiting { failed.or(blocker) } else { blocker };
    let activity = blocker.filter(|_| !outcome.suspended).map(|blocker| {
        let type_ = if ReasonClass::of(&blocker.reason).ends_by_itself() {
            ConditionType::Reconciling
        } else {
            ConditionType::Stalled
        };
        make(type_, "True", blocker.reason.clone(), text::line(&blocker.message, 512))
    });
    let headline = match blocker {
        _ if outcome.suspended => SUSPENDED,
        None if drifted.status != "False" => &drifted.message,
        Some(blocker) => &blocker.message,
        None => &ready.message,
    };
    status.summary = Some(text::line(headline, SUMMARY_BYTES));
    status.conditions = [ready].into_iter().chain(parts).chain([drifted]).chain(activity).collect();
}

/// What a suspended source says.
pub const SUSPENDED: &str = "Suspended; `mooring resume` starts it again";

/// Shortens the lists of `status`, the longest first, until it fits. The counts stay true.
pub fn fit(status: &mut GitSourceStatus) {
    fn size(value: &impl serde::Serialize) -> usize {
        serde_json::to_vec(value).map_or(0, |json| json.len())
    }
    fn shorten<T>(list: &mut Vec<T>) -> bool {
        let length = list.len();
        list.truncate(length * 3 / 4);
        length > 0
    }
    while size(status) > STATUS_BYTES {
        let drift = status.drift.get_or_insert_default();
        // What is wrong now matters more than what has been put right.
        let plan = status.plan.as_mut().map(|plan| &mut plan.objects);
        let sizes = [
            size(&drift.corrected) * 2,
            size(&drift.objects),
            size(&status.pending_deletions),
            size(&plan),
            size(&status.history) / 8,
            size(&status.notes),
        ];
        let shortened = match sizes.iter().enumerate().max_by_key(|(_, size)| **size) {
            Some((0, _)) => shorten(&mut drift.corrected),
            Some((1, _)) => shorten(&mut drift.objects),
            Some((2, _)) => shorten(&mut status.pending_deletions),
            Some((3, _)) => plan.is_some_and(shorten),
            // The latest entry is needed after a restart.
            Some((4, _)) => status.history.len() > 2 && shorten(&mut status.history),
            _ => shorten(&mut status.notes),
        };
        if !shortened {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn good() -> Outcome {
        let yes = |message| Answer::Yes(Finding::new(Reason::Succeeded, message));
        let drifted = Answer::No(Finding::new(Reason::InSync, "no drift"));
        Outcome { fetched: yes("fetched"), synced: yes("synced"), healthy: yes("healthy"), drifted, suspended: false }
    }

    fn no(reason: Reason) -> Answer {
        Answer::No(Finding::new(reason, "cause"))
    }

    fn derived(outcome: Outcome) -> GitSourceStatus {
        let mut status = GitSourceStatus::default();
        derive(&mut status, outcome, Timestamp::UNIX_EPOCH);
        status
    }

    fn state(status: &GitSourceStatus, type_: ConditionType) -> Option<String> {
        status.condition(type_).map(|condition| format!("{} {}", condition.status, condition.reason))
    }

    #[test]
    fn ready_takes_the_reason_of_the_first_condition_that_is_not_true() {
        let status = derived(Outcome { synced: no(Reason::Rejected), healthy: no(Reason::Progressing), ..good() });
        assert_eq!(state(&status, ConditionType::Ready).unwrap(), "False Rejected");
        assert_eq!(state(&status, ConditionType::Stalled).unwrap(), "True Rejected");
        assert_eq!(state(&status, ConditionType::Reconciling), None);
    }

    #[test]
    fn what_may_pass_is_reconciling_and_not_stalled() {
        let status = derived(Outcome { fetched: no(Reason::Unreachable), ..good() });
        assert_eq!(state(&status, ConditionType::Reconciling).unwrap(), "True Unreachable");
        assert_eq!(state(&status, ConditionType::Stalled), None);
    }

    #[test]
    fn drift_leaves_ready_alone_and_shows_in_the_summary() {
        let status =
            derived(Outcome { drifted: Answer::Yes(Finding::new(Reason::DriftDetected, "it differs")), ..good() });
        assert_eq!(state(&status, ConditionType::Ready).unwrap(), "True Succeeded");
        assert_eq!(status.summary.unwrap(), "it differs");
    }

    #[test]
    fn the_same_outcome_later_or_no_outcome_yet_changes_nothing() {
        let first = derived(good());
        let unchanged = || Answer::Unchanged;
        let starting = Outcome {
            fetched: unchanged(),
            synced: unchanged(),
            healthy: unchanged(),
            drifted: unchanged(),
            suspended: false,
        };
        for outcome in [good(), starting] {
            let mut status = first.clone();
            derive(&mut status, outcome, Timestamp::MAX);
            assert_eq!(status, first);
        }
    }

    #[test]
    fn a_huge_status_is_cut_to_size_with_its_counts_intact() {
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "n".repeat(250), "reason": "Confirm",
            "change": "Missing", "since": "2030-01-01T00:00:00Z"});
        let many = vec![object; 500];
        let status = json!({"drift": {"count": 500, "objects": many, "corrected": many}, "pendingDeletions": many});
        let mut status: GitSourceStatus = serde_json::from_value(status).unwrap();
        fit(&mut status);
        assert!(json!(status).to_string().len() <= STATUS_BYTES);
        let drift = status.drift.unwrap();
        assert_eq!(drift.count, 500);
        assert!(drift.objects.len() > 20 && !drift.corrected.is_empty() && status.pending_deletions.len() > 20);
    }
}
