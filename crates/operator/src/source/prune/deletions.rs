//! Making the deletions that have passed the guards, a batch at a time, in the reverse of the order of writes.

use mooring_core::conditions::Finding;
use mooring_core::directives::Directives;
use mooring_core::id::ObjectId;
use mooring_core::prune::Candidate;
use mooring_core::sequence::deletable;
use mooring_engine::{Precondition, PruneCandidate, PruneScope};

use super::{BATCH, Undeclared, failure};
use crate::source::drift::ObjectWatches;
use crate::source::env::Env;

pub(super) struct Deletion {
    pub(super) object: PruneCandidate,
    pub(super) candidate: Candidate,
    pub(super) precondition: Precondition,
}

#[derive(Default)]
pub(super) struct Deletions {
    to_delete: Vec<Deletion>,
    /// What has been deleted, or has failed to be, and may still be there.
    going: Vec<(ObjectId, Directives)>,
}

impl Deletions {
    pub(super) fn add(&mut self, deletion: Deletion) {
        self.to_delete.push(deletion);
    }

    /// Notes an object that is being deleted already.
    pub(super) fn add_terminating(&mut self, id: ObjectId, directives: Directives) {
        self.going.push((id, directives));
    }

    /// How many objects have yet to be deleted.
    pub(super) fn remaining(&self) -> usize {
        self.to_delete.len()
    }

    pub(super) fn going(&self) -> impl ExactSizeIterator<Item = &ObjectId> {
        self.going.iter().map(|(id, _)| id)
    }

    /// The positions of the objects that may be deleted now. `is_in_the_way` says which deleted ones are waited for.
    pub(super) fn next_batch(&mut self, is_in_the_way: impl Fn(&ObjectId) -> bool) -> Vec<usize> {
        self.going.retain(|(id, _)| is_in_the_way(id));
        let to_delete: Vec<_> = self.to_delete.iter().map(|it| (&it.candidate.id, &it.candidate.directives)).collect();
        let going: Vec<_> = self.going.iter().map(|(id, directives)| (id, directives)).collect();
        // From the back, so that taking one out moves none that is still to come.
        deletable(&to_delete, &going).into_iter().rev().take(BATCH).collect()
    }

    /// Deletes the objects of [`Self::next_batch`]. Returns those that were deleted, and the failures.
    pub(super) async fn delete(
        &mut self,
        batch: Vec<usize>,
        (env, scope): (Env<'_>, PruneScope<'_>),
        undeclared: &mut Undeclared,
        watches: &ObjectWatches,
    ) -> (Vec<ObjectId>, Vec<Finding>) {
        let batch: Vec<_> = batch.into_iter().map(|index| self.to_delete.swap_remove(index)).collect();
        let requests = batch.iter().map(|it| env.agent.prune(&it.object, (&it.candidate, &it.precondition), scope));
        let results = env.agent.in_bulk(requests.collect()).await;
        let mut deleted = Vec::new();
        let mut failures = Vec::new();
        for (Deletion { candidate: Candidate { id, directives, .. }, .. }, result) in batch.into_iter().zip(results) {
            if result != Ok(false) {
                self.going.push((id.clone(), directives));
            }
            match result {
                Ok(was_deleted) => {
                    deleted.extend(was_deleted.then(|| id.clone()));
                    undeclared.gone(id, was_deleted.then_some(env.now), watches);
                }
                Err(error) => failures.push(failure(format_args!("delete {id}"), &error, env.mask())),
            }
        }
        (deleted, failures)
    }
}
