//! Making the deletions that have passed the guards, a batch at a time, in the reverse of the order of writes.

use jiff::Timestamp;
use mooring_api::Reason;
use mooring_core::conditions::Finding;
use mooring_core::sequence::deletable;
use mooring_core::text;
use mooring_engine::{Agent, PruneCandidate, Target};

use super::Source;
use super::prune::{BATCH, Pruning, Step};

impl Source {
    pub(super) async fn delete(&mut self, agent: &Agent, target: Option<&Target>, pruning: &mut Pruning) {
        let (itself, hasty) = (self.object_id(), pruning.hasty);
        pruning.going.retain(|(id, _)| !hasty && *id != itself && self.owned_sighting(id).is_some());
        let doomed: Vec<_> = pruning.doomed.iter().map(|(leftover, fate)| (&leftover.id, fate.directives())).collect();
        let going: Vec<_> = pruning.going.iter().map(|(id, directives)| (id, directives)).collect();
        let free = deletable(&doomed, &going);
        if free.is_empty() {
            return self.wait_for_deletions(agent, target, pruning);
        }
        if !pruning.resume() {
            return;
        }
        let batch: Vec<_> = free.into_iter().rev().take(BATCH).map(|index| pruning.doomed.swap_remove(index)).collect();
        let deletions =
            batch.iter().map(|(one, fate)| agent.delete(one, fate.clone(), target, &pruning.claim_owners)).collect();
        let results = agent.in_bulk(deletions).await;
        for ((PruneCandidate { id, .. }, fate), result) in batch.into_iter().zip(results) {
            pruning.going.extend((result != Ok(false)).then(|| (id.clone(), fate.directives().clone())));
            match result {
                Ok(deleted) => {
                    self.syncer.tally.deleted += usize::from(deleted);
                    pruning.deleted.extend(deleted.then(|| id.clone()));
                    self.note_gone(id);
                }
                Err(error) => pruning.fail(format_args!("delete {id}"), &error, &self.mask),
            }
        }
    }

    /// Nothing can be deleted now: either all is done, or some objects have to disappear first.
    fn wait_for_deletions(&mut self, agent: &Agent, target: Option<&Target>, pruning: &mut Pruning) {
        // The finalizers of a source's last objects may need the sources that it depends on, which go next.
        let has_successors = !pruning.doomed.is_empty() || target.is_none() && !self.object.spec.depends_on.is_empty();
        let (end, going) =
            (pruning.after(agent.settings.timeout), text::list(pruning.going.iter().map(|(id, _)| id), ", ", 600));
        if has_successors && !pruning.going.is_empty() && pruning.failures.is_empty() {
            if Timestamp::now() < end {
                self.syncer.wait_for(format!("{going} to be gone"), Some(end));
                return pruning.pause();
            } else if !pruning.doomed.is_empty() {
                let rest = text::count(pruning.doomed.len(), "object");
                let message = format!("cannot delete {rest} before {going} is gone; look at its finalizers");
                pruning.failures.push(Finding::new(Reason::DeletionFailed, message));
            }
        }
        pruning.step = Step::Done;
    }
}
