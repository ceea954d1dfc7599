//! Deciding about an object that a source may own and no longer declares, and deleting it.

use std::collections::HashSet;
use std::sync::Arc;

use mooring_api::DeletionGuard;
use mooring_cluster::{ApiError, Resource};
use mooring_core::directives::Directives;
use mooring_core::id::ObjectId;
use mooring_core::object::Object;
use mooring_core::prune::{Retention, outlives_source, retention};

use crate::verdict::ATTEMPTS;
use crate::{Agent, Target};

/// An object that is no longer declared.
#[derive(Clone)]
pub struct Leftover {
    /// Which.
    pub id: ObjectId,
    /// Where it is served.
    pub resource: Arc<Resource>,
}

/// What is to become of a leftover.
#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    /// It is gone, or not the source's.
    Settled,
    /// It is being deleted. Has what its annotations say about order.
    Going(Directives),
    /// It stays, for this reason.
    Kept(String),
    /// It may be deleted.
    Doomed {
        /// Why that needs approval.
        guard: Option<DeletionGuard>,
        /// The UID that was checked.
        uid: String,
        /// The resource version that was checked.
        version: String,
        /// What its annotations say about order.
        directives: Directives,
    },
}

impl Fate {
    /// What the object's annotations say about order.
    pub fn directives(&self) -> &Directives {
        match self {
            Self::Going(directives) | Self::Doomed { directives, .. } => directives,
            Self::Settled | Self::Kept(_) => Directives::none(),
        }
    }
}

impl Agent {
    /// Reads a leftover under the source's identity, and decides. `target` is what the source declares now, or
    /// `None` if the source itself is being deleted.
    pub async fn fate(
        &self,
        leftover: &Leftover,
        target: Option<&Target>,
        claim_owners: &HashSet<String>,
    ) -> Result<Fate, ApiError> {
        let Leftover { id, resource } = leftover;
        let Some(live) = self.cluster.get(resource, id).await? else { return Ok(Fate::Settled) };
        if self.shared.key.owner(id, &live).as_ref() != Some(&self.source) {
            return Ok(Fate::Settled);
        }
        let directives = Directives::of(&live).unwrap_or_default();
        if live.is_terminating() {
            return Ok(Fate::Going(directives));
        }
        let guard = self.guard(id, &live, claim_owners);
        let reason_to_keep = match target {
            _ if retention(&live) == Some(Retention::Keep) => Some("it is marked to keep".to_owned()),
            _ if let Some(heir) = self.shared.peers.heir(&self.source, id) => {
                Some(format!("it moves to the GitSource {heir}"))
            }
            None => (guard.is_some() || outlives_source(&live)).then(|| "it outlives its source".to_owned()),
            Some(target) => self.occupant(id, &live, target).await?.map(|occupant| format!("it holds {occupant}")),
        };
        Ok(reason_to_keep.map_or_else(
            || Fate::Doomed {
                guard,
                uid: live.uid().to_owned(),
                version: live.resource_version().to_owned(),
                directives,
            },
            Fate::Kept,
        ))
    }

    /// Deletes a doomed leftover. If it has changed since, it is checked again, and goes only if its fate is the
    /// same. Returns whether it was deleted.
    pub async fn delete(
        &self,
        leftover: &Leftover,
        mut fate: Fate,
        target: Option<&Target>,
        claim_owners: &HashSet<String>,
    ) -> Result<bool, ApiError> {
        for _ in 0..ATTEMPTS {
            let Fate::Doomed { guard, uid, version, .. } = &fate else { return Ok(false) };
            match self.cluster.delete(&leftover.resource, &leftover.id, uid, version).await {
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                result => return result.map(|()| true),
            }
            let now = self.fate(leftover, target, claim_owners).await?;
            if matches!(&now, Fate::Doomed { guard: other, uid: another, .. } if other != guard || another != uid) {
                break;
            }
            fate = now;
        }
        Err(ApiError::contended())
    }
}
