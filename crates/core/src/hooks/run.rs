//! Whether a revision runs its hooks, and on which occasion. The operator and every plan decide that here.

use std::sync::Arc;

use mooring_api::{GitSourceStatus, HookRun, Occasion};

use super::{Step, Task, failure_steps, steps};
use crate::manifest::Manifest;
use crate::marks::Key;
use crate::select::{Rendered, is_last_begun};

/// How a render compares with what the source applied last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastApplied {
    /// There is no record of any.
    Nothing,
    /// It had the same objects and hooks.
    Same,
    /// It was the same, but the rollout of another revision was begun since.
    SameButInterrupted,
    /// It had others.
    Different,
}

impl LastApplied {
    /// Compares by the digests in status.
    pub fn of(status: &GitSourceStatus, render: Rendered, key: &Key) -> Self {
        // Observe mode clears `syncedDigest`. Unless a run was left unfinished, history still says what was applied.
        let from_history =
            status.history.first().filter(|_| status.applying_revision.is_none() && status.hooks.is_none());
        let (revision, digest) = match (&status.synced_digest, from_history) {
            (Some(digest), _) => (status.synced_revision.as_deref(), digest),
            (None, Some(entry)) => (Some(entry.revision.as_str()), &entry.digest),
            (None, None) if status.hooks.as_ref().is_some_and(|run| run.occasion != Occasion::Install) => {
                return Self::Different;
            }
            (None, None) => return Self::Nothing,
        };
        let is_this = |other: &str| other == render.revision.as_str();
        // After the key was lost, only the commit can be compared.
        let is_same = digest == render.digest || !key.made(digest) && revision.is_some_and(is_this);
        match &status.applying_revision {
            _ if !is_same => Self::Different,
            Some(other) if !is_this(other) => Self::SameButInterrupted,
            _ => Self::Same,
        }
    }
}

/// What applying a render would do to the cluster.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effect {
    /// Some object would be created or changed, not counting those that only pass from one source to another.
    pub writes: bool,
    /// The render has hooks and nothing else.
    pub has_only_hooks: bool,
    /// One of its objects exists already, other than a Namespace or CRD.
    pub finds_existing: bool,
    /// The revision is pinned, or is the one to roll back to.
    pub goes_back: bool,
}

/// The occasion on which a revision's hooks run, or `None` if they do not.
pub fn occasion(last: LastApplied, effect: Effect) -> Option<Occasion> {
    let runs = match last {
        LastApplied::Nothing => effect.writes || effect.has_only_hooks,
        LastApplied::Same => false,
        LastApplied::SameButInterrupted => effect.writes,
        LastApplied::Different => true,
    };
    runs.then_some(match last {
        LastApplied::Nothing if !effect.finds_existing => Occasion::Install,
        _ if effect.goes_back => Occasion::Rollback,
        _ => Occasion::Upgrade,
    })
}

/// A render that has hooks.
#[derive(Clone, Copy)]
pub struct Revised<'a> {
    /// Its revision and digest.
    pub render: Rendered<'a>,
    /// Its digest may still change, because an object waits for a variable or a kind.
    pub is_provisional: bool,
    /// What applying it would do.
    pub effect: Effect,
}

/// The run that a render continues from status, or a new one with the id that `new_id` gives, or none.
pub fn run_for(status: &GitSourceStatus, next: Revised, key: &Key, new_id: impl FnOnce() -> String) -> Option<HookRun> {
    let Revised { render, is_provisional, mut effect } = next;
    let revision = render.revision.to_string();
    let digest = (!is_provisional).then(|| render.digest.to_owned());
    if let Some(run) = &status.hooks {
        let continues = match &run.digest {
            Some(digest) => digest == render.digest || !key.made(digest) && run.revision == revision,
            None => run.revision == revision || is_last_begun(status, render.digest),
        };
        if continues {
            return Some(HookRun { revision, digest, ..run.clone() });
        }
    }
    let last = LastApplied::of(status, render, key);
    if last == LastApplied::Nothing && status.hooks.is_some() {
        // An install that was cut short is still an install, whatever it has created so far.
        effect = Effect { writes: true, finds_existing: false, ..effect };
    }
    let occasion = occasion(last, effect)?;
    Some(HookRun { id: new_id(), revision, digest, occasion, done: 0, started: false, failure: None, aftermath: 0 })
}

/// The steps of a run that are still to be done. After a failure, those are its tidying and the `SyncFail` hooks.
pub fn remaining(hooks: &[Arc<Manifest>], run: &HookRun) -> Vec<Step> {
    let mut rest = steps(hooks, run.occasion).into_iter().skip(run.done as usize);
    if run.failure.is_none() {
        return rest.collect();
    }
    failure_steps(hooks, run.occasion, rest.next().as_ref()).into_iter().skip(run.aftermath as usize).collect()
}

/// The steps that run a hook on this occasion, in order.
pub fn to_run(hooks: &[Arc<Manifest>], occasion: Option<Occasion>) -> Vec<Step> {
    let all = occasion.map(|occasion| steps(hooks, occasion)).unwrap_or_default();
    all.into_iter().filter(|step| step.task == Task::Run).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::id::Revision;

    const WRITES: Effect = Effect { writes: true, has_only_hooks: false, finds_existing: true, goes_back: false };

    fn digest(objects: &str) -> String {
        let key = Key::new(b"test");
        key.render_digest([&key.manifest_digest(objects.as_bytes())])
    }

    /// The id and occasion of the run that the commit `bbbbbbb`, with the objects `new`, gets.
    fn run(status: Value, effect: Effect) -> Option<(String, Occasion)> {
        let render = Rendered { revision: &Revision::new("bbbbbbb"), digest: &digest("new"), release: None };
        let next = Revised { render, is_provisional: false, effect };
        let run = run_for(&serde_json::from_value(status).unwrap(), next, &Key::new(b"test"), || "fresh".into())?;
        Some((run.id, run.occasion))
    }

    fn fresh(occasion: Occasion) -> Option<(String, Occasion)> {
        Some(("fresh".into(), occasion))
    }

    fn unfinished(objects: &str, occasion: &str) -> Value {
        json!({"id": "earlier", "revision": "aaaaaaa", "digest": digest(objects), "occasion": occasion, "done": 1, "started": true, "aftermath": 0})
    }

    #[test]
    fn a_first_revision_is_an_install_only_if_none_of_its_objects_exists() {
        assert_eq!(run(json!({}), Effect { finds_existing: false, ..WRITES }), fresh(Occasion::Install));
        assert_eq!(run(json!({}), WRITES), fresh(Occasion::Upgrade));
        assert_eq!(run(json!({"hooks": unfinished("old", "Install")}), WRITES), fresh(Occasion::Install));
    }

    #[test]
    fn a_source_that_has_lost_its_status_runs_no_hook_for_what_is_applied() {
        assert_eq!(run(json!({}), Effect { writes: false, ..WRITES }), None);
    }

    #[test]
    fn hooks_run_for_other_objects_and_not_for_the_same() {
        let synced = |objects| json!({"syncedRevision": "aaaaaaa", "syncedDigest": digest(objects)});
        assert_eq!(run(synced("old"), Effect::default()), fresh(Occasion::Upgrade));
        assert_eq!(run(synced("old"), Effect { goes_back: true, ..WRITES }), fresh(Occasion::Rollback));
        assert_eq!(run(synced("new"), WRITES), None);
    }

    #[test]
    fn going_back_from_an_interrupted_rollout_runs_hooks_if_that_had_written_something() {
        let status = json!({"syncedRevision": "bbbbbbb", "syncedDigest": digest("new"), "applyingRevision": "ccccccc"});
        assert_eq!(run(status.clone(), WRITES), fresh(Occasion::Upgrade));
        assert_eq!(run(status, Effect::default()), None);
    }

    #[test]
    fn a_run_continues_for_a_later_commit_with_the_same_objects() {
        assert_eq!(run(json!({"hooks": unfinished("new", "Upgrade")}), WRITES).unwrap().0, "earlier");
    }

    #[test]
    fn after_observe_mode_history_says_what_was_applied() {
        let observed = |objects| {
            let entry = json!({"revision": "aaaaaaa", "author": "", "subject": "", "time": "2030-01-01T00:00:00Z", "result": "Healthy", "digest": digest(objects)});
            json!({"syncedRevision": "bbbbbbb", "history": [entry]})
        };
        assert_eq!(run(observed("new"), WRITES), None);
        assert_eq!(run(observed("old"), Effect::default()), fresh(Occasion::Upgrade));
    }
}
