//! Proposals to put Git's values back, or to delete an unmanaged object.

use mooring_api::GitSource;
use mooring_core::id::ObjectId;
use mooring_core::object::Object;
use mooring_core::text;

use super::{Intent, Proposal, Write};
use crate::drift::SeenDrift;
use crate::error::{Error, Result};
use crate::rejection::{Deletion, Rejectable};
use crate::{Session, WorkingTree};

impl Session {
    pub(super) async fn propose_rejection(
        &self,
        source: &GitSource,
        intent: &Intent,
        object: Option<&str>,
        tree: Option<&WorkingTree>,
    ) -> Result<Proposal> {
        let (objects, gaps) = match self.rejectable(source, object, tree).await? {
            Rejectable::Drift { objects, gaps } => (objects, gaps),
            Rejectable::Unmanaged(deletion) => return self.propose_deletion(source, intent, *deletion).await,
        };
        if objects.is_empty() {
            return match gaps.first() {
                Some(gap) => Err(Error::new(format!("no drift was found, but not all could be compared: {gap}"))),
                None => Ok(Proposal::needless(source, intent, "Nothing differs from Git.".to_owned())),
            };
        }
        let count = text::count(objects.len(), "object");
        let versions =
            objects.iter().map(|SeenDrift { entry, version }| (ObjectId::from(&entry.object), Some(version.clone())));
        Ok(Proposal {
            is_destructive: true,
            gaps,
            write: Write::Correct(versions.collect()),
            reverted: objects.into_iter().map(|seen| seen.entry).collect(),
            result: format!("Corrected {count}."),
            ..Proposal::new(source, intent, format!("Put Git's values back in {count}?"), "Put them back")
        })
    }

    async fn propose_deletion(&self, source: &GitSource, intent: &Intent, deletion: Deletion) -> Result<Proposal> {
        let Deletion { object, loses_data, live, doubts } = deletion;
        let id = ObjectId::from(&object);
        let mut proposal = Proposal::new(source, intent, format!("Delete {id}?"), "Delete");
        proposal.is_destructive = true;
        proposal.effects.push(format!("{id} is in no source, so nothing can bring it back."));
        proposal.warnings.extend(loses_data.then(|| "Data or other objects go with it.".to_owned()));
        let users = self.users_of(&id).await?;
        if !users.is_empty() {
            proposal.warnings.push(format!("It is in use by {}.", text::list(users.iter(), ", ", 300)));
        }
        proposal
            .warnings
            .extend(finalizers(&live).map(|names| format!("It stays until its finalizers are removed: {names}.")));
        proposal.gaps = doubts;
        proposal.result = format!("Deleted {id}.");
        proposal.write = Write::Delete(id, live);
        Ok(proposal)
    }
}

/// The object's finalizers as text, if it has any.
pub(super) fn finalizers(live: &serde_json::Value) -> Option<String> {
    let names = live.list("/metadata/finalizers");
    (!names.is_empty()).then(|| text::list(names.iter().map(|name| name.text("")), ", ", 300))
}
