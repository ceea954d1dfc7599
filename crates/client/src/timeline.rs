//! What has happened to a source: revisions, changes of its spec, approvals, pins and corrected edits, in one order.

use jiff::Timestamp;
use mooring_api::{Activity, ActivityType, Change, DriftedObject, GitSource, HistoryEntry};
use mooring_core::id::ObjectId;
use mooring_core::release::{name_among, short_name};
use mooring_core::text;
use serde::Serialize;

/// One thing that happened.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TimelineEntry {
    /// When.
    pub time: Timestamp,
    /// `Revision`, `SpecChanged`, `Approved`, `DeletionsApproved`, `Pinned`, `Unpinned` or `Corrected`.
    #[serde(rename = "type")]
    pub type_: String,
    /// A revision's author, or else the user or the tool that did it, where that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// The revision that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// What happened, in words.
    pub description: String,
    /// For a revision, its entry in `status.history`.
    #[serde(skip)]
    pub applied: Option<HistoryEntry>,
    /// For a correction, the edit that was undone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub corrected: Option<DriftedObject>,
}

impl TimelineEntry {
    fn new(time: Timestamp, type_: &str, by: Option<String>, description: String) -> Self {
        Self { time, type_: type_.to_owned(), by, revision: None, description, applied: None, corrected: None }
    }

    fn of_revision(history: &[HistoryEntry], entry: &HistoryEntry) -> Self {
        let note =
            |what, user: &Option<String>| user.as_ref().map(|user| format!(" ({what} by {user})")).unwrap_or_default();
        let description =
            format!("{}{}{}", entry.subject, note("approved", &entry.approved_by), note("pinned", &entry.pinned_by));
        let author = Some(entry.author.clone()).filter(|author| !author.is_empty());
        Self {
            revision: Some(name_among(history, entry)),
            applied: Some(entry.clone()),
            ..Self::new(entry.time.0, "Revision", author, description)
        }
    }

    fn of_activity(Activity { type_, time, user, fields, revision, .. }: &Activity) -> Self {
        let name = short_name(revision.as_deref().unwrap_or_default());
        let description = match type_ {
            ActivityType::Approved => format!("Approved {name}"),
            ActivityType::DeletionsApproved => format!("Approved the deletions at {name}"),
            ActivityType::Pinned => format!("Pinned the source to {name}"),
            ActivityType::Unpinned => "Let the source follow its ref again".to_owned(),
            _ if fields.is_empty() => "Changed the spec".to_owned(),
            _ => format!("Changed {}", text::list(fields.iter().map(|field| format!("spec.{field}")), ", ", 300)),
        };
        Self { revision: revision.clone(), ..Self::new(time.0, &format!("{type_:?}"), user.clone(), description) }
    }

    fn of_correction(edit: &DriftedObject) -> Self {
        let id = ObjectId::from(&edit.object);
        let description = match edit.change {
            Change::Missing => format!("Deleted {id}, which was created again"),
            Change::Modified => {
                format!(
                    "Edited {id}, which was put back: {}",
                    text::list(edit.fields.iter().map(|it| &it.path), ", ", 300)
                )
            }
        };
        let by = edit.user.clone().or_else(|| edit.fields.iter().find_map(|field| field.manager.clone()));
        let time = edit.corrected_at.as_ref().unwrap_or(&edit.since).0;
        Self { corrected: Some(edit.clone()), ..Self::new(time, "Corrected", by, description) }
    }
}

/// All that the source's status has on record, the newest first.
pub fn timeline(source: &GitSource) -> Vec<TimelineEntry> {
    let Some(status) = &source.status else { return Vec::new() };
    let (after, before): (Vec<_>, Vec<_>) =
        status.activity.iter().partition(|it| it.type_ == ActivityType::DeletionsApproved);
    // Times are whole seconds. Within one, the stable sort leaves each effect above its cause.
    let mut entries =
        Vec::from_iter(status.drift.iter().flat_map(|drift| &drift.corrected).map(TimelineEntry::of_correction));
    entries.extend(after.into_iter().map(TimelineEntry::of_activity));
    entries.extend(status.history.iter().map(|entry| TimelineEntry::of_revision(&status.history, entry)));
    entries.extend(before.into_iter().map(TimelineEntry::of_activity));
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.time));
    entries
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn all_kinds_of_entry_are_in_one_order_with_their_names() {
        let at = |second: u8| format!("2030-01-01T00:00:0{second}Z");
        let edit = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "change": "Modified", "since": at(3),
            "correctedAt": at(3), "fields": [{"path": "data.k", "manager": "kubectl-edit"}]});
        let status = json!({
            "history": [{"revision": "abc", "author": "Ann", "subject": "Fix", "time": at(2), "result": "Healthy", "digest": "d"}],
            "activity": [
                {"type": "SpecChanged", "time": at(4), "fields": ["mode"], "user": "cy"},
                {"type": "Approved", "time": at(2), "revision": "abc", "user": "bo"},
            ],
            "drift": {"count": 0, "corrected": [edit]},
        });
        let source = serde_json::from_value(json!({"metadata": {}, "spec": {"url": "u"}, "status": status})).unwrap();
        let lines =
            Vec::from_iter(timeline(&source).into_iter().map(|it| format!("{}: {}", it.by.unwrap(), it.description)));
        let expected = [
            "cy: Changed spec.mode",
            "kubectl-edit: Edited ConfigMap a, which was put back: data.k",
            "Ann: Fix",
            "bo: Approved abc",
        ];
        assert_eq!(lines, expected);
    }
}
