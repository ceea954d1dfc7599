//! Which state the condition `Synced` reports. The operator puts it into words.

use mooring_api::{GitSourceStatus, Reason, Rollback};

use crate::conditions::Finding;
use crate::select::{Blocked, Rendered, RevisionChoice, Selection};

/// All that `Synced` depends on, for a source that is neither suspended nor being deleted.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    /// The status as the operator knows it.
    pub status: &'a GitSourceStatus,
    /// The chosen revision.
    pub selection: &'a Selection,
    /// Its render, once there is one.
    pub target: Option<Rendered<'a>>,
    /// Why a chosen revision other than the latest cannot be fetched or rendered.
    pub target_error: Option<&'a Finding>,
    /// Why the latest revision cannot be rendered.
    pub latest_error: Option<&'a Finding>,
    /// Why the last attempt to apply or prune failed.
    pub failure: Option<&'a Finding>,
    /// What the rollout is doing.
    pub activity: Activity,
}

/// What a source is doing about its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Nothing that changes what status says.
    AtRest,
    /// Waiting for an object, a hook or another source.
    Waiting,
    /// Checking the objects again, as after a change of spec.
    Rechecking,
    /// Waiting for an object to go, in order to create it again.
    Replacing,
    /// In Observe mode, with some objects still to compare.
    Comparing,
    /// In Observe mode, with all objects compared.
    Compared,
}

/// How far the target has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress<'a> {
    /// The last attempt failed.
    Failed(&'a Finding),
    /// There is no target yet.
    NoTarget,
    /// The rollout waits.
    Waiting,
    /// Status does not have the target as synced yet.
    Applying,
    /// It does, and the objects are being checked again.
    Rechecking,
    /// An object is being replaced.
    Replacing,
    /// All is applied, and some deletions wait for approval.
    DeletionsWait,
    /// All is applied and pruned or, in Observe mode, compared.
    Done,
}

/// Why the latest revision is not the one that is applied.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause<'a> {
    /// It cannot be rendered, or a dependency blocks it.
    Latest(&'a Finding),
    /// It waits for approval.
    Approval,
    /// The pinned revision, or the one to roll back to, cannot be had.
    Unusable(&'a Finding),
    /// The source is pinned to this revision.
    Pinned(&'a str),
    /// It has failed.
    RolledBack(&'a Rollback),
}

/// What `Synced` reports.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Synced<'a> {
    /// The progress of the target.
    Target(Progress<'a>),
    /// Why the latest is not applied, and what else is wrong meanwhile.
    NotLatest(Cause<'a>, Option<Progress<'a>>),
}

impl<'a> Synced<'a> {
    /// Works it out.
    pub fn of(facts: Facts<'a>) -> Self {
        let progress = progress(facts);
        let needs_attention = matches!(progress, Progress::Failed(_) | Progress::Waiting | Progress::DeletionsWait);
        let meanwhile = (needs_attention && facts.target.is_some()).then_some(progress);
        let earlier = match (&facts.selection.choice, &facts.status.rollback) {
            (RevisionChoice::Pinned(revision), _) => Some(Cause::Pinned(revision)),
            (RevisionChoice::Rollback(_), Some(rollback)) => Some(Cause::RolledBack(rollback)),
            _ => None,
        };
        let is_pinned = matches!(earlier, Some(Cause::Pinned(_)));
        match (&facts.selection.blocked, earlier) {
            _ if !is_pinned && let Some(error) = facts.latest_error => Self::NotLatest(Cause::Latest(error), meanwhile),
            (Some(Blocked::Approval), _) => Self::NotLatest(Cause::Approval, meanwhile),
            (Some(Blocked::Dependency(finding)), _) => Self::NotLatest(Cause::Latest(finding), meanwhile),
            (None, Some(_)) if let Some(error) = facts.target_error => Self::NotLatest(Cause::Unusable(error), None),
            (None, Some(cause)) if matches!(progress, Progress::Done | Progress::DeletionsWait) => {
                Self::NotLatest(cause, meanwhile)
            }
            (None, _) => Self::Target(progress),
        }
    }

    /// The condition's reason. It is true only with [`Reason::Succeeded`].
    pub fn reason(self) -> Reason {
        match self {
            Self::Target(Progress::Failed(finding))
            | Self::NotLatest(Cause::Latest(finding) | Cause::Unusable(finding), _) => finding.reason,
            Self::Target(Progress::Done) => Reason::Succeeded,
            Self::Target(Progress::DeletionsWait) => Reason::DeletionHeld,
            Self::Target(_) => Reason::Progressing,
            Self::NotLatest(Cause::Approval, _) => Reason::AwaitingApproval,
            Self::NotLatest(Cause::Pinned(_), _) => Reason::Pinned,
            Self::NotLatest(Cause::RolledBack(_), _) => Reason::RolledBack,
        }
    }
}

fn progress(Facts { status, target, failure, activity, .. }: Facts) -> Progress {
    if let Some(failure) = failure {
        return Progress::Failed(failure);
    }
    let Some(target) = target else { return Progress::NoTarget };
    let observes = matches!(activity, Activity::Comparing | Activity::Compared);
    let is_synced = status.synced_revision.as_deref() == Some(target.revision.as_str())
        && status.synced_digest.as_deref() == (!observes).then_some(target.digest)
        && crate::release::has_same_charts(status.release.as_ref(), target.release)
        && status.applying_revision.is_none();
    match activity {
        Activity::Waiting => Progress::Waiting,
        _ if !is_synced => Progress::Applying,
        Activity::Comparing => Progress::Applying,
        Activity::Rechecking => Progress::Rechecking,
        _ if status.pending_deletion_count.is_some_and(|count| count > 0) => Progress::DeletionsWait,
        Activity::Replacing => Progress::Replacing,
        Activity::AtRest | Activity::Compared => Progress::Done,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::id::Revision;

    /// A source that has applied its latest revision.
    struct Case {
        status: Value,
        selection: Selection,
        has_target: bool,
        target_error: Option<Reason>,
        latest_error: Option<Reason>,
        failure: Option<Reason>,
        activity: Activity,
    }

    fn applied() -> Case {
        Case {
            status: json!({"syncedRevision": "aaaaaaa", "syncedDigest": "d"}),
            selection: Selection { choice: RevisionChoice::Latest, blocked: None },
            has_target: true,
            target_error: None,
            latest_error: None,
            failure: None,
            activity: Activity::AtRest,
        }
    }

    fn choosing(choice: RevisionChoice, blocked: Option<Blocked>) -> Case {
        Case { selection: Selection { choice, blocked }, ..applied() }
    }

    fn pinned() -> Case {
        choosing(RevisionChoice::Pinned("aaaaaaa".into()), None)
    }

    impl Case {
        fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
            self.status[field] = value.into();
            self
        }

        fn read<T>(self, read: impl FnOnce(Synced) -> T) -> T {
            let [target_error, latest_error, failure] =
                [self.target_error, self.latest_error, self.failure].map(|reason| Some(Finding::new(reason?, "")));
            let revision = Revision::new("aaaaaaa");
            read(Synced::of(Facts {
                status: &serde_json::from_value(self.status).unwrap(),
                selection: &self.selection,
                target: self.has_target.then_some(Rendered { revision: &revision, digest: "d", release: None }),
                target_error: target_error.as_ref(),
                latest_error: latest_error.as_ref(),
                failure: failure.as_ref(),
                activity: self.activity,
            }))
        }

        fn reason(self) -> Reason {
            self.read(|synced| synced.reason())
        }
    }

    #[test]
    fn it_has_succeeded_only_when_this_very_render_is_applied_and_nothing_is_under_way() {
        assert_eq!(applied().reason(), Reason::Succeeded);
        for unfinished in [
            Case { has_target: false, ..applied() },
            applied().with("syncedRevision", "bbbbbbb"),
            applied().with("syncedDigest", "other"),
            applied().with("syncedDigest", Value::Null),
            applied().with("applyingRevision", "bbbbbbb"),
            Case { activity: Activity::Waiting, ..applied() },
            Case { activity: Activity::Rechecking, ..applied() },
            Case { activity: Activity::Replacing, ..applied() },
        ] {
            assert_eq!(unfinished.reason(), Reason::Progressing);
        }
    }

    #[test]
    fn observe_mode_has_succeeded_once_every_object_is_compared() {
        let observing = |activity| Case { activity, ..applied() }.with("syncedDigest", Value::Null).reason();
        assert_eq!(observing(Activity::Comparing), Reason::Progressing);
        assert_eq!(observing(Activity::Compared), Reason::Succeeded);
    }

    #[test]
    fn a_failed_attempt_gives_its_own_reason_even_under_a_pin() {
        use Reason::*;
        for reason in [
            Rejected,
            Forbidden,
            OwnershipConflict,
            ManagedElsewhere,
            ClusterUnavailable,
            PartiallyApplied,
            DeletionFailed,
            HookFailed,
        ] {
            assert_eq!(Case { failure: Some(reason), ..applied() }.reason(), reason);
            assert_eq!(Case { failure: Some(reason), ..pinned() }.reason(), reason);
        }
    }

    #[test]
    fn a_broken_latest_revision_gives_its_reason_unless_the_source_is_pinned() {
        use Reason::*;
        for reason in [RenderFailed, ProgramMissing, InputMissing, EmptyRender, VerificationFailed, InvalidSpec] {
            assert_eq!(Case { latest_error: Some(reason), ..applied() }.reason(), reason);
            assert_eq!(Case { latest_error: Some(reason), ..pinned() }.reason(), Pinned);
        }
    }

    #[test]
    fn what_blocks_the_latest_comes_first_and_waiting_deletions_are_told_beside_it() {
        let blocked = |blocked| choosing(RevisionChoice::LastApplied("aaaaaaa".into()), Some(blocked));
        assert_eq!(applied().with("pendingDeletionCount", 2).reason(), Reason::DeletionHeld);
        assert_eq!(blocked(Blocked::Approval).reason(), Reason::AwaitingApproval);
        for reason in [Reason::DependencyNotReady, Reason::DependencyCycle] {
            assert_eq!(blocked(Blocked::Dependency(Finding::new(reason, ""))).reason(), reason);
        }
        blocked(Blocked::Approval)
            .with("pendingDeletionCount", 2)
            .read(|synced| assert_eq!(synced, Synced::NotLatest(Cause::Approval, Some(Progress::DeletionsWait))));
    }

    #[test]
    fn a_pin_or_rollback_is_reported_once_it_is_applied() {
        let rollback = json!({"revision": "bbbbbbb", "digest": "x", "to": "aaaaaaa", "cause": ""});
        let back = || choosing(RevisionChoice::Rollback("aaaaaaa".into()), None).with("rollback", rollback.clone());
        assert_eq!(back().reason(), Reason::RolledBack);
        assert_eq!(back().with("applyingRevision", "aaaaaaa").reason(), Reason::Progressing);
        assert_eq!(pinned().reason(), Reason::Pinned);
        assert_eq!(
            Case { has_target: false, target_error: Some(Reason::RefNotFound), ..pinned() }.reason(),
            Reason::RefNotFound
        );
    }
}
