//! Which changes wait for a person, and what the annotation `mooring.dev/approved` means.

use mooring_api::{Approval, GitSource, GitSourceStatus, Release, names};

use crate::id::Revision;
use crate::release::{charts, exact_name, has_same_charts, is_called};
use crate::select::{Rendered, annotation, applied_revision, is_last_begun};

fn is_automatic(source: &GitSource) -> bool {
    source.spec.approval == Approval::Automatic
}

/// True if `render` has the revision and the chart versions that are applied, or are being applied.
pub(crate) fn is_of_running_revision(status: &GitSourceStatus, render: Rendered) -> bool {
    let begun = status.history.first().and_then(|entry| entry.release.as_ref());
    let is_it = |revision: Option<&str>, release: Option<&Release>| {
        revision == Some(render.revision.as_str())
            && (has_same_charts(release, render.release) || is_last_begun(status, render.digest))
    };
    is_it(status.applying_revision.as_deref(), begun) || is_it(applied_revision(status), status.release.as_ref())
}

/// True if the annotation names `render`. A bare revision that is applied already is for its deletions, if any wait.
/// A bare version of a chart that is applied already says nothing of a later commit.
fn approves(source: &GitSource, status: &GitSourceStatus, render: Rendered) -> bool {
    let is_for_deletions = |text: &str| status.pending_deletion_count.is_some() && names_applied(status, text);
    let is_old_version =
        |text: &str| !render.revision.is_called(text) && charts(status.release.as_ref()).any(|it| it.version == text);
    annotation(source, names::APPROVED)
        .is_some_and(|text| is_called(text, render) && !is_for_deletions(text) && !is_old_version(text))
}

fn names_applied(status: &GitSourceStatus, text: &str) -> bool {
    applied_revision(status).is_some_and(|applied| Revision::new(applied).is_called(text))
}

/// True if `render` would change something that needs approval, and has none.
pub fn is_awaited(source: &GitSource, status: &GitSourceStatus, render: Rendered, key: &crate::marks::Key) -> bool {
    // After the key was lost, no digest says whether anything has changed.
    let is_comparable = status.history.first().is_none_or(|entry| key.made(&entry.digest));
    let is_covered = match source.spec.approval {
        Approval::Automatic => false,
        Approval::Strict if is_comparable => true,
        Approval::Manual | Approval::Strict => !is_of_running_revision(status, render),
    };
    is_covered && !is_last_begun(status, render.digest) && !approves(source, status, render)
}

/// What approves exactly `render`, where its revision could also stand for another.
pub fn id(source: &GitSource, render: Rendered) -> Option<String> {
    let has_other_versions = charts(render.release).any(|chart| chart.version != render.revision.as_str());
    (source.spec.approval == Approval::Strict || has_other_versions)
        .then(|| exact_name(render.revision.as_str(), render.digest))
}

/// The approval for waiting deletions. Unless approval is automatic, it may be meant for a later change instead.
pub fn for_deletions<'a>(source: &'a GitSource, status: &GitSourceStatus) -> Option<&'a str> {
    annotation(source, names::APPROVED).filter(|text| is_automatic(source) || names_applied(status, text))
}

/// True if the approval that let `render` begin is still there. It is removed, so that it approves nothing else.
pub fn is_used(source: &GitSource, status: &GitSourceStatus, render: Rendered) -> bool {
    !is_automatic(source) && approves(source, status, render)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::marks::Key;

    fn release(version: &str) -> Value {
        json!({"number": 1, "dependencies": [{"name": "web", "version": version, "digest": "sha256:0"}]})
    }

    /// Whether a change to the commit `aaaaaaaa` waits, when that is applied with the chart version 1.0.0.
    fn waits(approval: &str, version: &str, approved: &str, deletions: Option<u32>) -> bool {
        let key = Key::new(b"test");
        let (applied, changed) = (format!("{}.1111111", key.name()), format!("{}.2222222", key.name()));
        let metadata = json!({"name": "shop", "annotations": {names::APPROVED: approved}});
        let source = json!({"apiVersion": "mooring.dev/v1alpha1", "kind": "GitSource", "metadata": metadata, "spec": {"url": "u", "approval": approval}});
        let row = json!({"revision": "aaaaaaaa", "author": "", "subject": "", "time": "2026-01-01T00:00:00Z", "result": "Healthy", "digest": applied});
        let status = json!({"syncedRevision": "aaaaaaaa", "syncedDigest": applied, "release": release("1.0.0"), "history": [row], "pendingDeletionCount": deletions});
        let release = serde_json::from_value(release(version)).unwrap();
        let render = Rendered { revision: &Revision::new("aaaaaaaa"), digest: &changed, release: Some(&release) };
        is_awaited(&serde_json::from_value(source).unwrap(), &serde_json::from_value(status).unwrap(), render, &key)
    }

    #[test]
    fn manual_covers_a_chart_version_and_strict_every_change() {
        let modes = ["Automatic", "Manual", "Strict"];
        assert_eq!(modes.map(|mode| waits(mode, "1.0.0", "", None)), [false, false, true]);
        assert_eq!(modes.map(|mode| waits(mode, "1.1.0", "", None)), [false, true, true]);
    }

    #[test]
    fn an_approval_counts_only_for_what_it_names() {
        for (approved, deletions, still_waits) in [
            ("aaaaaaa@2222222", Some(1), false),
            ("1.1.0", None, false),
            ("aaaaaaa", None, false),
            ("aaaaaaa", Some(1), true),
            ("aaaaaaa@3333333", None, true),
            ("1.0.0", None, true),
        ] {
            assert_eq!(waits("Strict", "1.1.0", approved, deletions), still_waits, "{approved}");
        }
        assert!(waits("Strict", "1.0.0", "1.0.0", None));
    }
}
