//! The one decision about deletions. The operator, `status.plan`, `plan` and `plan --base` all call [`decide`].

use std::collections::{HashMap, HashSet};
use std::fmt;

use mooring_api::{DeletionGuard, GitSourceStatus, PruneBaseline, names};
use serde_json::Value;

use super::{Published, Retention, outlives_source, retention};
use crate::directives::Directives;
use crate::id::{ObjectId, SourceId};
use crate::object::Object;
use crate::select::applied_revision;

/// Up to this many deletions are never a mass deletion.
const MASS: usize = 10;
/// The most revisions in a baseline.
const BASELINE_REVISIONS: usize = 10;

/// An object that a source owns and no longer declares, or has to delete in order to replace it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Candidate {
    /// The object.
    pub id: ObjectId,
    /// What its annotations say about order.
    pub directives: Directives,
    /// Why deleting this very object needs approval; see [`super::guard`].
    pub guard: Option<DeletionGuard>,
    /// It is marked to keep.
    pub is_marked_to_keep: bool,
    /// It is marked to stay when its source is deleted.
    pub outlives_source: bool,
    /// It came to this source from another.
    pub has_moved_in: bool,
    /// Another source in the namespace declares it.
    pub wanted_by: Option<SourceId>,
    /// Something that must stay and would be deleted with it, in words.
    pub dependent: Option<String>,
    /// It is still declared, and is deleted only to be created again.
    pub is_replaced: bool,
    /// It has passed the guards before, and only its deletion failed.
    pub is_cleared: bool,
}

impl Candidate {
    /// What a live object or manifest says about itself. The caller fills in what it knows of the surroundings.
    pub fn of(id: ObjectId, object: &Value, guard: Option<DeletionGuard>) -> Self {
        Self {
            id,
            directives: Directives::of(object).unwrap_or_default(),
            guard,
            is_marked_to_keep: retention(object) == Some(Retention::Keep),
            outlives_source: outlives_source(object),
            has_moved_in: object.annotation(names::MOVED_FROM).is_some(),
            wanted_by: None,
            dependent: None,
            is_replaced: false,
            is_cleared: false,
        }
    }

    /// Adds the marks that Git has for the object, and that may not have been applied yet.
    pub fn add_marks(&mut self, manifest: &Value) {
        self.is_marked_to_keep |= retention(manifest) == Some(Retention::Keep);
        self.outlives_source |= outlives_source(manifest);
        self.guard = self.guard.or((retention(manifest) == Some(Retention::Confirm)).then_some(DeletionGuard::Confirm));
    }

    /// Why the object stays, whatever else is deleted and whatever is approved.
    pub fn reason_to_keep(&self, trigger: Trigger) -> Option<Keep> {
        match trigger {
            _ if self.is_marked_to_keep => Some(Keep::Marked),
            _ if let Some(source) = &self.wanted_by => Some(Keep::MovesTo(source.clone())),
            _ if let Some(dependent) = &self.dependent => Some(Keep::Contains(dependent.clone())),
            Trigger::SourceDeleted if self.guard.is_some() || self.outlives_source => Some(Keep::OutlivesSource),
            // At the earlier revision it belonged to the other source, which is not going back with this one.
            Trigger::Rollback if self.has_moved_in && !self.is_replaced => Some(Keep::MovedIn),
            _ => None,
        }
    }
}

/// Why a source's objects are pruned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// They have left Git.
    Commit,
    /// The source is pinned or rolled back to a revision that lacks them.
    Rollback,
    /// The GitSource is being deleted.
    SourceDeleted,
}

/// Which candidates may have moved to a source that has not said what it declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moves {
    /// None: every source that matters has rendered the commit.
    Known,
    /// Those that already wait for that reason.
    Listed,
    /// Any.
    Unknown,
}

/// The annotation `mooring.dev/approved`, and what the person saw when they set it.
#[derive(Clone, Copy)]
pub struct Approval<'a> {
    /// The annotation's value.
    pub text: &'a str,
    /// The status that the API server has.
    pub shown: &'a GitSourceStatus,
    /// The digest of the render that leads to these deletions.
    pub digest: &'a str,
}

/// All that the decision depends on, besides the candidates.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    /// Why the objects are pruned.
    pub trigger: Trigger,
    /// `spec.prune` or, when the source is deleted, whether its `deletionPolicy` is `Delete`.
    pub enabled: bool,
    /// How many objects were there before and stay; see [`survivors`].
    pub survivors: usize,
    /// Candidates that could not be read. They count as deletions, or a mass deletion could pass in parts.
    pub unread: usize,
    /// Which candidates may have moved.
    pub moves: Moves,
    /// The status, for the deletions that wait already.
    pub status: &'a GitSourceStatus,
    /// The approval, if there is one.
    pub approval: Option<Approval<'a>>,
}

/// What happens to one candidate.
#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// It is deleted.
    Delete {
        /// A guard applied, and the approval covers it.
        approved: bool,
    },
    /// It is listed in status until a person approves.
    Wait(DeletionGuard),
    /// It stays.
    Keep(Keep),
}

/// Why an object stays. Its text completes "it stays because".
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Keep {
    /// `spec.prune` is false.
    PruneDisabled,
    /// Its source is deleted with `deletionPolicy: Orphan`.
    Orphaned,
    /// It is marked to keep.
    Marked,
    /// This source declares it.
    MovesTo(SourceId),
    /// This would be deleted with it.
    Contains(String),
    /// Its source is deleted, and it holds data or is marked to stay.
    OutlivesSource,
    /// Its source is deleted, and another that cannot be rendered may declare it.
    MayMove,
    /// Its source goes back to a revision from before it took the object over.
    MovedIn,
    /// An object whose deletion waits names it in `depends-on`.
    Needed,
}

impl fmt::Display for Keep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PruneDisabled => f.write_str("spec.prune is false"),
            Self::Orphaned => f.write_str("its source goes, and leaves its objects"),
            Self::Marked => f.write_str("it is marked to keep"),
            Self::MovesTo(source) => write!(f, "it moves to the GitSource {source}"),
            Self::Contains(dependent) => write!(f, "it holds {dependent}"),
            Self::OutlivesSource => f.write_str("it outlives its source"),
            Self::MayMove => f.write_str("a GitSource that cannot be rendered may declare it"),
            Self::MovedIn => f.write_str("it came from another GitSource, and a rollback does not undo a move"),
            Self::Needed => f.write_str("an object whose deletion waits depends on it"),
        }
    }
}

/// Decides about each candidate. The decisions are in the candidates' order.
pub fn decide(candidates: &[Candidate], rules: &Rules) -> Vec<Decision> {
    let is_teardown = rules.trigger == Trigger::SourceDeleted;
    let kept = |candidate: &Candidate| match rules.enabled || candidate.is_replaced {
        true => candidate.reason_to_keep(rules.trigger),
        false => Some(if is_teardown { Keep::Orphaned } else { Keep::PruneDisabled }),
    };
    let kept: Vec<_> = candidates.iter().map(kept).collect();
    let deletions = rules.unread + kept.iter().filter(|why| why.is_none()).count();
    let listed = Published::new(rules.status);
    let guarded = |(candidate, kept): (&Candidate, Option<Keep>)| {
        let may_move = !candidate.is_replaced
            && (rules.moves == Moves::Unknown || rules.moves == Moves::Listed && listed.is_moving(&candidate.id));
        match kept {
            Some(why) => Decision::Keep(why),
            // Nobody is left to approve, so what may be wanted is orphaned.
            None if is_teardown && may_move => Decision::Keep(Keep::MayMove),
            None if is_teardown || candidate.is_cleared => Decision::Delete { approved: false },
            None if let Some(guard) = candidate.guard => Decision::Wait(guard),
            None if is_mass(deletions, rules.survivors) || listed.lists_as_mass(&candidate.id) => {
                Decision::Wait(DeletionGuard::MassDeletion)
            }
            None if may_move => Decision::Wait(DeletionGuard::Move),
            None => Decision::Delete { approved: false },
        }
    };
    let mut decisions: Vec<_> = candidates.iter().zip(kept).map(guarded).collect();
    if let Some(approval) = rules.approval {
        approve(candidates, &mut decisions, approval);
    }
    keep_what_is_needed(candidates, &mut decisions);
    decisions
}

/// Which replacements need approval, given each one's own guard and how many declared objects the source owns.
/// Those are not written with the rest, but become candidates of the revision's deletions.
pub fn guard_replacements(
    replacements: Vec<(ObjectId, Option<DeletionGuard>)>,
    status: &GitSourceStatus,
    staying: usize,
) -> Vec<Candidate> {
    let count = replacements.len();
    let candidate = |(id, guard)| Candidate { is_replaced: true, ..Candidate::of(id, &Value::Null, guard) };
    let candidates: Vec<_> = replacements.into_iter().map(candidate).collect();
    let survivors = survivors(status, staying.saturating_sub(count), count);
    let rules = Rules {
        trigger: Trigger::Commit,
        enabled: true,
        survivors,
        unread: 0,
        moves: Moves::Known,
        status,
        approval: None,
    };
    let decisions = decide(&candidates, &rules);
    let waits = |(candidate, decision)| matches!(decision, Decision::Wait(_)).then_some(candidate);
    candidates.into_iter().zip(decisions).filter_map(waits).collect()
}

pub(crate) fn is_mass(deletions: usize, survivors: usize) -> bool {
    deletions > MASS && deletions > survivors
}

fn approve(candidates: &[Candidate], decisions: &mut [Decision], Approval { text, shown, digest }: Approval) {
    let shown = Published::new(shown);
    let waiting = decisions.iter().filter(|decision| matches!(decision, Decision::Wait(_))).count();
    for (candidate, decision) in candidates.iter().zip(decisions) {
        if matches!(decision, Decision::Wait(_)) && shown.approves(text, &candidate.id, waiting, digest) {
            *decision = Decision::Delete { approved: true };
        }
    }
}

fn keep_what_is_needed(candidates: &[Candidate], decisions: &mut [Decision]) {
    let waiting = candidates.iter().zip(&*decisions).filter(|(_, decision)| matches!(decision, Decision::Wait(_)));
    let mut needed: Vec<_> = waiting.flat_map(|(candidate, _)| &candidate.directives.needs).collect();
    if needed.is_empty() {
        return;
    }
    let index: HashMap<_, _> = candidates.iter().enumerate().map(|(at, candidate)| (&candidate.id, at)).collect();
    let mut seen = HashSet::new();
    while let Some(id) = needed.pop() {
        if let Some(&at) = index.get(id)
            && seen.insert(at)
            && matches!(decisions[at], Decision::Delete { .. })
        {
            decisions[at] = Decision::Keep(Keep::Needed);
            needed.extend(&candidates[at].directives.needs);
        }
    }
}

/// How many objects were there before `leaving` objects left Git, and stay. `staying` is how many declared objects
/// the source owns now, which after a rollout includes new ones; status remembers the number from before it.
pub fn survivors(status: &GitSourceStatus, staying: usize, leaving: usize) -> usize {
    let remembered = match status.prune_baseline.as_ref().and_then(|baseline| baseline.objects) {
        Some(count) => Some(count as usize),
        // Without any record, all that is there may be new.
        None if status.history.is_empty() && status.synced_digest.is_none() => Some(0),
        // The rollout began with little to prune, or under a release that stored no baseline.
        None if status.applying_revision.is_some() => {
            status.objects.map(|size| (size as usize).saturating_sub(leaving))
        }
        None => None,
    };
    remembered.map_or(staying, |count| count.min(staying))
}

/// The baseline to store before the first write of a revision, with the counts of [`survivors`].
pub fn baseline(status: &GitSourceStatus, staying: usize, leaving: usize) -> Option<PruneBaseline> {
    if leaving == 0 {
        return None;
    }
    let mut baseline = status.prune_baseline.clone().unwrap_or_default();
    baseline.revisions = baseline_revisions(status).into_iter().map(str::to_owned).collect();
    if leaving > MASS {
        baseline.objects = Some(survivors(status, staying, leaving) as u32);
    }
    Some(baseline)
}

/// The revisions that the undeclared objects may come from: all that were begun since nothing was left to prune. It is
/// empty if they are not known.
pub fn baseline_revisions(status: &GitSourceStatus) -> Vec<&str> {
    let mut revisions = match &status.prune_baseline {
        Some(baseline) => baseline.revisions.iter().map(String::as_str).collect(),
        None => Vec::from_iter(applied_revision(status)),
    };
    let last = status.applying_revision.as_deref().or(applied_revision(status));
    revisions.extend(last.filter(|last| !revisions.is_empty() && !revisions.contains(last)));
    if revisions.len() > BASELINE_REVISIONS { Vec::new() } else { revisions }
}

/// True if no later pass over this candidate needs the baseline.
pub fn is_final(decision: &Decision) -> bool {
    match decision {
        Decision::Delete { .. } | Decision::Keep(Keep::Marked) => true,
        Decision::Wait(guard) => !matches!(guard, DeletionGuard::MassDeletion | DeletionGuard::Move),
        Decision::Keep(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use DeletionGuard::{DataLoss, MassDeletion, Move};
    use serde_json::json;

    use super::*;
    use crate::id::GroupKind;

    const DELETE: Decision = Decision::Delete { approved: false };

    fn candidate(name: impl ToString) -> Candidate {
        Candidate::of(ObjectId::new(GroupKind::parse("Secret"), "shop", &name.to_string()), &Value::Null, None)
    }

    fn many(count: usize) -> Vec<Candidate> {
        (0..count).map(candidate).collect()
    }

    fn rules() -> Rules<'static> {
        static STATUS: LazyLock<GitSourceStatus> = LazyLock::new(GitSourceStatus::default);
        let (trigger, moves) = (Trigger::Commit, Moves::Known);
        Rules { trigger, enabled: true, survivors: 100, unread: 0, moves, status: &STATUS, approval: None }
    }

    fn one(candidate: Candidate, rules: Rules) -> Decision {
        decide(&[candidate], &rules).remove(0)
    }

    fn status(fields: Value) -> GitSourceStatus {
        serde_json::from_value(fields).unwrap()
    }

    fn listing(name: &str, reason: DeletionGuard) -> GitSourceStatus {
        let waiting =
            json!({"apiVersion": "v1", "kind": "Secret", "namespace": "shop", "name": name, "reason": reason});
        status(json!({"syncedRevision": "abcdef0123", "pendingDeletions": [waiting], "pendingDeletionCount": 1}))
    }

    #[test]
    fn an_object_with_nothing_special_is_deleted_unless_pruning_is_off() {
        assert_eq!(one(candidate("a"), rules()), DELETE);
        let off = Rules { enabled: false, ..rules() };
        assert_eq!(one(candidate("a"), off), Decision::Keep(Keep::PruneDisabled));
        assert_eq!(
            one(candidate("a"), Rules { trigger: Trigger::SourceDeleted, ..off }),
            Decision::Keep(Keep::Orphaned)
        );
        assert_eq!(one(Candidate { is_replaced: true, ..candidate("a") }, off), DELETE);
    }

    #[test]
    fn what_is_marked_wanted_or_occupied_stays_even_if_approved() {
        let (shown, other) = (listing("a", DataLoss), SourceId::new("team", "other"));
        let approved = Rules { approval: Some(Approval { text: "abcdef0", shown: &shown, digest: "" }), ..rules() };
        let guarded = || Candidate { guard: Some(DataLoss), ..candidate("a") };
        for (candidate, why) in [
            (Candidate { is_marked_to_keep: true, ..guarded() }, Keep::Marked),
            (Candidate { wanted_by: Some(other.clone()), ..guarded() }, Keep::MovesTo(other)),
            (Candidate { dependent: Some("a claim".into()), ..guarded() }, Keep::Contains("a claim".into())),
        ] {
            assert_eq!(one(candidate, approved), Decision::Keep(why));
        }
    }

    #[test]
    fn a_guarded_object_waits_until_an_approval_covers_it() {
        let shown = listing("a", DataLoss);
        let approval = |text| Rules { approval: Some(Approval { text, shown: &shown, digest: "" }), ..rules() };
        let guarded = |name| Candidate { guard: Some(DataLoss), ..candidate(name) };
        assert_eq!(one(guarded("a"), rules()), Decision::Wait(DataLoss));
        assert_eq!(one(guarded("a"), approval("1234567")), Decision::Wait(DataLoss));
        assert_eq!(one(guarded("b"), approval("abcdef0")), Decision::Wait(DataLoss));
        assert_eq!(one(guarded("a"), approval("abcdef0")), Decision::Delete { approved: true });
        assert_eq!(one(Candidate { is_cleared: true, ..guarded("a") }, rules()), DELETE);
    }

    #[test]
    fn a_mass_deletion_is_more_than_ten_and_more_than_stay() {
        let first = |count, survivors| decide(&many(count), &Rules { survivors, ..rules() }).remove(0);
        assert_eq!(first(11, 10), Decision::Wait(MassDeletion));
        assert_eq!(first(11, 11), DELETE);
        assert_eq!(first(10, 0), DELETE);
    }

    #[test]
    fn kept_objects_do_not_count_towards_a_mass_deletion_and_unread_ones_do() {
        let mut twelve = many(12);
        twelve[..5].iter_mut().for_each(|candidate| candidate.is_marked_to_keep = true);
        assert_eq!(decide(&twelve, &Rules { survivors: 8, ..rules() })[11], DELETE);
        assert_eq!(decide(&twelve, &Rules { survivors: 8, unread: 4, ..rules() })[11], Decision::Wait(MassDeletion));
    }

    #[test]
    fn a_mass_deletion_keeps_waiting_when_the_source_grows() {
        let status = listing("0", MassDeletion);
        assert_eq!(decide(&many(2), &Rules { status: &status, ..rules() }), [Decision::Wait(MassDeletion), DELETE]);
    }

    #[test]
    fn what_may_have_moved_waits_until_the_other_source_is_known() {
        let status = listing("0", Move);
        let decisions = |moves| decide(&many(2), &Rules { moves, status: &status, ..rules() });
        assert_eq!(decisions(Moves::Unknown), [Decision::Wait(Move), Decision::Wait(Move)]);
        assert_eq!(decisions(Moves::Listed), [Decision::Wait(Move), DELETE]);
        assert_eq!(decisions(Moves::Known), [DELETE, DELETE]);
    }

    #[test]
    fn a_rollback_keeps_what_moved_in_and_a_commit_does_not() {
        let moved = || Candidate { has_moved_in: true, ..candidate("a") };
        let back = Rules { trigger: Trigger::Rollback, ..rules() };
        assert_eq!(one(moved(), back), Decision::Keep(Keep::MovedIn));
        assert_eq!(one(candidate("a"), back), DELETE);
        assert_eq!(one(moved(), rules()), DELETE);
    }

    #[test]
    fn a_deleted_source_waits_for_no_approval_and_leaves_what_would_need_one() {
        let going = Rules { trigger: Trigger::SourceDeleted, survivors: 0, ..rules() };
        assert_eq!(decide(&many(20), &going)[0], DELETE);
        let outlives = Decision::Keep(Keep::OutlivesSource);
        assert_eq!(one(Candidate { guard: Some(DataLoss), ..candidate("a") }, going), outlives);
        assert_eq!(one(Candidate { outlives_source: true, ..candidate("a") }, going), outlives);
        assert_eq!(one(candidate("a"), Rules { moves: Moves::Unknown, ..going }), Decision::Keep(Keep::MayMove));
    }

    #[test]
    fn what_a_waiting_object_depends_on_stays_with_it() {
        let mut chain = many(4);
        chain[0].guard = Some(DataLoss);
        chain[0].directives.needs = vec![chain[1].id.clone()];
        chain[1].directives.needs = vec![chain[2].id.clone(), chain[0].id.clone()];
        let needed = Decision::Keep(Keep::Needed);
        assert_eq!(decide(&chain, &rules()), [Decision::Wait(DataLoss), needed.clone(), needed, DELETE]);
    }

    #[test]
    fn replacements_pass_the_same_guards() {
        let status = status(json!({"syncedDigest": "d"}));
        let waiting = |count, guard, staying| {
            guard_replacements(many(count).into_iter().map(|it| (it.id, guard)).collect(), &status, staying).len()
        };
        assert_eq!(waiting(1, None, 1), 0);
        assert_eq!(waiting(1, Some(DataLoss), 1), 1);
        assert_eq!(waiting(11, None, 21), 11);
        assert_eq!(waiting(11, None, 22), 0);
    }

    #[test]
    fn objects_that_a_rollout_adds_are_no_survivors() {
        let mut status = status(json!({"syncedRevision": "aaaaaaa", "syncedDigest": "d", "objects": 13}));
        status.prune_baseline = baseline(&status, 1, 12);
        (status.synced_revision, status.objects) = (Some("bbbbbbb".into()), Some(25));
        assert_eq!(survivors(&status, 25, 12), 1);
        assert_eq!(json!(baseline(&status, 25, 12)), json!({"revisions": ["aaaaaaa", "bbbbbbb"], "objects": 1}));
        assert_eq!(baseline(&status, 37, 0), None);
    }

    #[test]
    fn a_baseline_has_every_revision_that_was_begun_or_none() {
        let mut status = status(json!({"syncedRevision": "0", "syncedDigest": "d"}));
        for begun in 1..BASELINE_REVISIONS {
            status.prune_baseline = baseline(&status, 1, 1);
            status.applying_revision = Some(begun.to_string());
            assert_eq!(baseline_revisions(&status), Vec::from_iter((0..=begun).map(|it| it.to_string())));
        }
        for begun in ["one too many", "another"] {
            status.prune_baseline = baseline(&status, 1, 1);
            status.applying_revision = Some(begun.to_owned());
            assert!(baseline_revisions(&status).is_empty());
        }
    }

    #[test]
    fn without_a_baseline_survivors_are_counted_on_the_safe_side() {
        assert_eq!(survivors(&status(json!({})), 25, 12), 0);
        assert_eq!(survivors(&status(json!({"syncedDigest": "d", "applyingRevision": "b", "objects": 13})), 25, 12), 1);
        assert_eq!(survivors(&status(json!({"syncedDigest": "d"})), 25, 12), 25);
    }
}
