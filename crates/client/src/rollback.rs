//! Which revision a rollback goes to.

use mooring_api::{GitSource, GitSourceStatus, HistoryEntry};
use mooring_core::history::rollback_target;
use mooring_core::id::Revision;
use mooring_core::select::Rendered;
use mooring_core::{release, versions};

use crate::WorkingTree;
use crate::error::Result;

/// A rollback to an earlier commit.
#[derive(Clone, Debug)]
pub struct Retreat {
    /// The commit to pin.
    pub revision: String,
    /// Its entry in `status.history`, if it has one.
    pub entry: Option<HistoryEntry>,
    /// The command that brings Git to the same state.
    pub revert: Option<String>,
}

impl Retreat {
    /// The rollback to the commit `to`. The default is that of [`rollback_target`].
    pub fn of(source: &GitSource, to: Option<&str>, tree: Option<&WorkingTree>) -> Result<Self> {
        let status = source.status.clone().unwrap_or_default();
        let GitSourceStatus { history, fetched_revision, .. } = status.clone();
        let has_chart = source.spec.helm.as_ref().is_some_and(|helm| helm.chart.is_some());
        let is_git = !source.spec.url.is_empty() && !source.spec.url.starts_with("oci://");
        let is_called = |entry: &&HistoryEntry, name: &str| {
            let revision = &Revision::new(&entry.revision);
            release::is_called(name, Rendered { revision, digest: &entry.digest, release: entry.release.as_ref() })
        };
        let entry = match to {
            None => Some(
                rollback_target(&status)
                    .ok_or_else(|| "history has no earlier healthy revision; name one with --to".to_owned())?,
            ),
            Some(to) => history.iter().find(|entry| is_called(entry, to)),
        };
        let is_hash = |text: &str, length| text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let revision = match (entry, to.unwrap_or_default()) {
            (Some(entry), _) => release::name_among(&history, entry),
            (None, to) if has_chart && versions::is_exact(to) => to.to_owned(),
            (None, to) if !is_git && to.strip_prefix("sha256:").is_some_and(|hex| is_hash(hex, 64)) => {
                to.to_lowercase()
            }
            (None, to) if !is_git => {
                return Err(format!("{to} is not in the source's history; give a whole version or digest").into());
            }
            (None, to) => {
                let known =
                    is_hash(to, 40).then(|| to.to_lowercase()).or_else(|| Some(tree?.commit(to)?.id().to_owned()));
                known.ok_or_else(|| {
                    format!("{to} is neither in the source's history nor in this clone; give the commit's full id")
                })?
            }
        };
        let commit = release::split_name(&revision).0;
        let has_other_chart =
            entry.is_some_and(|it| it.release.as_ref().and_then(|it| it.chart.as_ref()) != status.chart.as_ref());
        let revert = fetched_revision
            .filter(|_| !has_other_chart)
            .filter(|newest| is_git && is_hash(commit, 40) && newest != commit)
            .map(|newest| format!("git revert --no-edit {commit:.12}..{newest:.12}"));
        Ok(Self { entry: entry.cloned(), revision, revert })
    }
}
