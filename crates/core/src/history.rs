//! The record of revisions, and when one counts as healthy or failed.

use std::collections::BTreeSet;

use mooring_api::{ConditionType, GitSourceSpec, GitSourceStatus, HistoryEntry, ReasonClass, RevisionResult};

use crate::marks::Key;
use crate::release::has_same_charts;

const ENTRIES: usize = 20;

/// The subject of an entry whose revision was applied already, so that its author had no part in the change.
pub(crate) const INPUTS_CHANGED: &str = "Change of spec, values or variables";

/// A commit with another version of a chart is another revision.
fn is_same_revision(one: &HistoryEntry, other: &HistoryEntry) -> bool {
    one.revision == other.revision && has_same_charts(one.release.as_ref(), other.release.as_ref())
}

/// Records that a revision is begun. One with the objects of the last is no news.
pub fn record(history: &mut Vec<HistoryEntry>, entry: HistoryEntry, key: &Key) {
    if let Some(last) = history.first_mut() {
        let unfinished = last.result == RevisionResult::Progressing;
        // A commit's digest changes when a variable arrives, and when the key is lost.
        let same_commit = is_same_revision(last, &entry) && (unfinished || !key.made(&last.digest));
        if last.digest == entry.digest || same_commit {
            last.digest = entry.digest;
            last.release = entry.release;
            return;
        }
        if unfinished {
            last.result = RevisionResult::Superseded;
        }
    }
    history.insert(0, entry);
    history.truncate(ENTRIES);
}

/// The names of the top-level fields in which two specs differ.
pub fn changed_fields(before: &GitSourceSpec, after: &GitSourceSpec) -> Vec<String> {
    let [before, after] = [before, after].map(|spec| serde_json::json!(spec));
    let names = [&before, &after].into_iter().filter_map(|spec| spec.as_object()).flat_map(|spec| spec.keys());
    Vec::from_iter(BTreeSet::from_iter(names.filter(|name| before[*name] != after[*name]).cloned()))
}

/// The revision to go back to from the latest.
pub fn last_healthy(history: &[HistoryEntry]) -> Option<&HistoryEntry> {
    let (latest, earlier) = history.split_first()?;
    earlier.iter().find(|entry| {
        entry.result == RevisionResult::Healthy && !is_same_revision(entry, latest) && entry.digest != latest.digest
    })
}

/// Where a person's rollback goes by default: to the last revision that was healthy before the one that is at fault.
/// If the latest commit was refused or has been rolled back, that is the very revision that runs.
pub fn rollback_target(status: &GitSourceStatus) -> Option<&HistoryEntry> {
    let running = status.history.first()?;
    let class = status.condition(ConditionType::Synced).map(|synced| ReasonClass::of(&synced.reason));
    let is_latest_refused = status.fetched_revision != status.synced_revision
        && matches!(class, Some(ReasonClass::Failed | ReasonClass::Transient | ReasonClass::RolledBack));
    let is_returning = status.rollback.as_ref().is_some_and(|rollback| rollback.to == running.revision);
    if is_latest_refused && running.result == RevisionResult::Healthy
        || is_returning && class != Some(ReasonClass::AppliedAndPaused)
    {
        return Some(running);
    }
    let first_applied = status.history.iter().rposition(|entry| is_same_revision(entry, running))?;
    last_healthy(&status.history[first_applied..])
}

/// How the latest revision stands.
#[derive(Clone, Copy, Default)]
pub struct Signs {
    /// All its objects are written, and its hooks have run.
    pub applied: bool,
    /// An object is not current.
    pub ailing: bool,
    /// A Job is still running.
    pub running: bool,
    /// An object or a hook has failed.
    pub failed: bool,
    /// `spec.timeout` has passed.
    pub overdue: bool,
}

/// The result that follows `before`. A revision that was healthy once is not to blame for what comes later.
pub fn result(before: RevisionResult, signs: Signs) -> RevisionResult {
    let Signs { applied, ailing, running, failed, overdue } = signs;
    match before {
        RevisionResult::Healthy | RevisionResult::Superseded => before,
        _ if applied && !ailing && (!running || overdue) => RevisionResult::Healthy,
        RevisionResult::Progressing if failed || overdue => RevisionResult::Failed,
        _ => before,
    }
}

#[cfg(test)]
mod tests {
    use mooring_api::RevisionResult::*;
    use mooring_api::Time;

    use super::*;

    #[test]
    fn only_revisions_that_change_something_are_recorded_and_the_last_healthy_one_is_found() {
        let (key, mut history) = (Key::new(b"test"), Vec::new());
        let mut begin = |revision: &str, objects: &[u8], result| {
            let digest = key.render_digest([&key.manifest_digest(objects)]);
            let (author, subject, time) = (String::new(), String::new(), Time(Default::default()));
            record(
                &mut history,
                HistoryEntry {
                    revision: revision.into(),
                    author,
                    subject,
                    time,
                    result,
                    digest,
                    approved_by: None,
                    pinned_by: None,
                    release: None,
                },
                &key,
            );
        };
        (0..30).for_each(|index| begin(&index.to_string(), &[index], Healthy));
        begin("same objects", &[29], Progressing);
        begin("interrupted", b"a", Progressing);
        begin("latest", b"b", Progressing);
        begin("latest", b"with a variable", Progressing);
        let told = Vec::from_iter(history.iter().map(|entry| (&*entry.revision, entry.result)));
        assert_eq!(
            (&told[..3], told.len()),
            (&[("latest", Progressing), ("interrupted", Superseded), ("29", Healthy)][..], 20)
        );
        assert_eq!(last_healthy(&history).unwrap().revision, "29");
    }

    #[test]
    fn a_long_job_is_no_failure_and_a_late_recovery_counts() {
        let applied = Signs { applied: true, ..Signs::default() };
        assert_eq!(result(Progressing, Signs { running: true, ..applied }), Progressing);
        assert_eq!(result(Progressing, Signs { running: true, overdue: true, ..applied }), Healthy);
        assert_eq!(result(Progressing, Signs { ailing: true, overdue: true, ..applied }), Failed);
        assert_eq!(result(Progressing, Signs { overdue: true, ..Signs::default() }), Failed);
        assert_eq!(result(Failed, applied), Healthy);
        assert_eq!(result(Healthy, Signs { ailing: true, failed: true, ..applied }), Healthy);
    }

    #[test]
    fn a_rollback_after_a_refused_commit_stays_at_the_revision_that_runs() {
        let target = |fetched: &str, reason: &str, result: &str| {
            let time = "2030-01-01T00:00:00Z";
            let entry = |revision: &str, result: &str| serde_json::json!({"revision": revision, "digest": revision, "result": result, "time": time, "author": "", "subject": ""});
            let synced = serde_json::json!({"type": "Synced", "status": "False", "reason": reason, "message": "", "lastTransitionTime": time});
            let status = serde_json::json!({
                "fetchedRevision": fetched, "syncedRevision": "b", "conditions": [synced],
                "history": [entry("b", result), entry("a", "Healthy")],
            });
            rollback_target(&serde_json::from_value(status).unwrap()).unwrap().revision.clone()
        };
        for refused in ["Rejected", "RenderFailed", "Forbidden", "OwnershipConflict", "RolledBack"] {
            assert_eq!(target("c", refused, "Healthy"), "b", "{refused}");
        }
        assert_eq!(target("c", "Rejected", "Failed"), "a");
        assert_eq!(target("c", "Pinned", "Healthy"), "a");
        assert_eq!(target("b", "Succeeded", "Healthy"), "a");
    }
}
