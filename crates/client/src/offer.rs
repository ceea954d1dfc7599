//! What waits for approval, and approving it.

use kube::ResourceExt;
use mooring_api::{GitSource, PendingDeletion, PlanSummary, names};
use mooring_core::id::Revision;
use mooring_core::release::split_name;
use serde_json::json;

use crate::error::{Error, Result};
use crate::requests::annotation;
use crate::{Session, id_of};

/// The commit or the deletions that wait for approval.
#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    /// The revision to approve, with what tells this change to it from others if there may be any.
    pub revision: String,
    /// What the commit would do, if it is the commit itself that waits.
    pub plan: Option<PlanSummary>,
    /// The deletions that wait, if the commit has been applied.
    pub deletions: Vec<PendingDeletion>,
    /// How many more there are than status lists.
    pub more_deletions: usize,
}

impl Offer {
    /// The first of [`Self::all`].
    pub fn of(source: &GitSource) -> Option<Self> {
        Self::all(source).into_iter().next()
    }

    /// What waits in `source`: its deletions, and then a later revision. Each can be approved without the other.
    pub fn all(source: &GitSource) -> Vec<Self> {
        let Some(status) = &source.status else { return Vec::new() };
        let count = status.pending_deletion_count.unwrap_or(0) as usize;
        let deletions = status.synced_revision.clone().filter(|_| count > 0).map(|revision| Self {
            revision,
            plan: None,
            deletions: status.pending_deletions.clone(),
            more_deletions: count.saturating_sub(status.pending_deletions.len()),
        });
        let revision = status.plan.clone().map(|plan| Self {
            revision: status.plan_id.clone().unwrap_or(plan.revision.clone()),
            plan: Some(plan),
            deletions: Vec::new(),
            more_deletions: 0,
        });
        deletions.into_iter().chain(revision).collect()
    }

    /// True if `name` is the revision that waits, or the plan's id.
    pub fn is_called(&self, name: &str) -> bool {
        let (revision, qualifier) = split_name(name);
        let (waiting, own) = split_name(&self.revision);
        Revision::new(waiting).is_called(revision) && (qualifier.is_none() || qualifier == own)
    }
}

impl Session {
    /// Approves `offer`, unless something else is waiting by now.
    pub async fn approve(&self, source: &GitSource, offer: &Offer) -> Result<()> {
        loop {
            let current = self.source(&id_of(source)).await?;
            if !Offer::all(&current).contains(offer) {
                return Err(Error::new("what waits for approval has changed meanwhile; look at it again"));
            }
            let mut patch = annotation(names::APPROVED, Some(offer.revision.clone()));
            patch["metadata"]["resourceVersion"] = json!(ResourceExt::resource_version(&current));
            match self
                .shared
                .cluster
                .amend(&self.shared.git_sources, &self.shared.object_id(&id_of(source)), &patch)
                .await
            {
                Err(error) if error.is_conflict() => {}
                result => return Ok(result.map(drop)?),
            }
        }
    }
}
