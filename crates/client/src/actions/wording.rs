//! What an action means in a source's mode and state, in words. The commands and the page say the same.

use jiff::Timestamp;
use kube::ResourceExt;
use mooring_api::{Approval, ConditionType, GitSource, HistoryEntry, Mode, Reason, RevisionResult, names};
use mooring_core::drift::Hold;
use mooring_core::id::Revision;
use mooring_core::release::{Past, short_name};
use mooring_core::select::pin;

use crate::id_of;

pub(super) const SUSPEND: &str =
    "Nothing is fetched or applied, and drift is neither seen nor corrected, until it is resumed. Its objects stay.";

/// When the hold on the whole source ends, if there is one.
pub fn held_until(source: &GitSource) -> Option<Timestamp> {
    Hold::parse(source.annotations().get(names::HOLD_UNTIL).map(String::as_str)).end(Timestamp::now())
}

pub(super) fn suspension(source: &GitSource) -> Option<String> {
    source.spec.suspend.then(|| format!("{} is suspended, so nothing happens until it is resumed.", id_of(source).name))
}

/// Why no edit is put back, whatever holds there are.
pub(super) fn why_not_enforced(source: &GitSource) -> Option<String> {
    let mode = source.spec.mode;
    (mode != Mode::Enforce).then(|| format!("In {mode:?} mode edits are not put back, with or without a hold."))
}

pub(super) fn hold(source: &GitSource) -> String {
    why_not_enforced(source).unwrap_or(
        "Edits are reported and left, and put back when the hold ends. New commits are still applied.".to_owned(),
    )
}

pub(super) fn resume(source: &GitSource) -> Vec<String> {
    let spec = &source.spec;
    let revision = match pin(source) {
        _ if spec.mode == Mode::Observe => "It fetches and compares again, and changes nothing.".to_owned(),
        Some(pinned) => format!("It compares every object, and stays pinned to {}.", short_name(pinned)),
        None if spec.approval != Approval::Automatic => {
            "It fetches and compares every object. A new revision waits for approval.".to_owned()
        }
        None => "It fetches and applies the newest revision, and compares every object.".to_owned(),
    };
    let edits = match held_until(source) {
        Some(_) => "What was changed by hand meanwhile is put back when the hold ends.",
        None => "What was changed by hand meanwhile is put back.",
    };
    [revision].into_iter().chain((spec.mode == Mode::Enforce).then(|| edits.to_owned())).collect()
}

/// A revision with its subject and author, as far as those are known.
pub(super) fn credit(name: &str, subject: &str, author: &str) -> String {
    // A chart's subject is its name and version, which would say the revision twice.
    let subject = if subject.is_empty() || subject.ends_with(&format!(" {name}")) {
        String::new()
    } else {
        format!(" \"{subject}\"")
    };
    let by = if author.is_empty() { String::new() } else { format!(" by {author}") };
    format!("{}{subject}{by}", short_name(name))
}

pub(super) fn failed_before(entry: &HistoryEntry) -> Option<String> {
    let name = Revision::new(&entry.revision);
    match entry.result {
        RevisionResult::Failed | RevisionResult::RolledBack => {
            Some(format!("{} failed when it was applied.", name.short()))
        }
        RevisionResult::Superseded => Some(format!("{} never became healthy when it was applied.", name.short())),
        RevisionResult::Healthy | RevisionResult::Progressing => None,
    }
}

pub(super) fn rollback(source: &GitSource, revision: &str) -> String {
    let name = short_name(revision);
    let effect = match (source.spec.mode, source.spec.prune) {
        (Mode::Observe, _) => format!(
            "The source only observes, so nothing in the cluster changes. It is compared with {name} until you follow Git again."
        ),
        (_, true) => format!(
            "The cluster is brought to {name}, and objects that it does not declare are pruned. New revisions are not applied until you follow Git again."
        ),
        (_, false) => format!(
            "The cluster is brought to {name}; nothing is pruned. New revisions are not applied until you follow Git again."
        ),
    };
    if source.spec.approval == Approval::Strict && source.spec.mode != Mode::Observe {
        return format!("{effect} Unless these very objects were applied before, that first waits for approval.");
    }
    effect
}

/// What following the ref again means, and whether the newest revision is then applied without further ado.
pub(super) fn unpin(source: &GitSource) -> (String, bool) {
    let status = source.status.clone().unwrap_or_default();
    let newest = status.fetched_revision.as_deref().map_or("the newest revision".to_owned(), short_name);
    let is_rolled_back =
        status.rollback.as_ref().is_some_and(|it| Some(&it.revision) == status.fetched_revision.as_ref());
    if source.spec.mode == Mode::Observe {
        (
            format!("The source only observes, so nothing in the cluster changes. It is compared with {newest} again."),
            false,
        )
    } else if is_rolled_back {
        (format!("{newest} was rolled back, and is not tried again. The next revision is followed."), false)
    } else if source.spec.approval != Approval::Automatic
        && (status.fetched_revision != status.synced_revision || status.plan.is_some())
    {
        (format!("Nothing changes yet: {newest} then waits for approval."), false)
    } else {
        (format!("The cluster is brought to {newest}, and follows the ref from there."), true)
    }
}

/// What the source's pin does at present, if it has one.
pub fn describe_pin(source: &GitSource) -> Option<String> {
    let name = pin(source)?;
    let status = source.status.clone().unwrap_or_default();
    let past = Past::of(&status);
    let is_synced = status.applying_revision.is_none()
        && past
            .find(name)
            .is_some_and(|recorded| Some(recorded.revision.as_str()) == status.synced_revision.as_deref())
        && status
            .condition(ConditionType::Synced)
            .is_some_and(|it| it.status == "True" || Reason::of(it) == Some(Reason::Pinned));
    let name = short_name(name);
    Some(match source.spec.mode {
        _ if !is_synced => {
            format!("The source is pinned to {name}, but has not got there. New revisions are not applied.")
        }
        Mode::Observe => format!("The cluster is compared with {name}, and not with newer revisions."),
        _ => format!("The cluster is held to {name}, and new revisions are not applied."),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn source(mut spec: Value, pinned: &str) -> GitSource {
        spec["url"] = json!("u");
        let synced = json!({"type": "Synced", "status": "False", "reason": "Pinned", "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"});
        let status = json!({"syncedRevision": "aaaaaaa", "fetchedRevision": "bbbbbbb", "conditions": [synced]});
        let metadata = json!({"name": "shop", "annotations": {names::PINNED: pinned}});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
    }

    #[test]
    fn only_a_source_that_will_apply_a_revision_is_said_to() {
        let brings = |spec| unpin(&source(spec, "aaaaaaa")).0.contains("is brought to bbbbbbb");
        assert_eq!(
            [json!({}), json!({"mode": "Observe"}), json!({"approval": "Manual"})].map(brings),
            [true, false, false]
        );
        assert!(
            rollback(&source(json!({"mode": "Observe"}), ""), "aaaaaaa").contains("nothing in the cluster changes")
        );
    }

    #[test]
    fn a_pin_holds_the_cluster_only_once_it_is_applied() {
        let holds = |pinned| describe_pin(&source(json!({}), pinned)).unwrap().contains("is held to");
        assert_eq!(["aaaaaaa", "ccccccc"].map(holds), [true, false]);
    }
}
