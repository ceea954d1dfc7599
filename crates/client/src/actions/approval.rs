//! Proposals to approve a revision or deletions.

use mooring_api::GitSource;
use mooring_core::id::ObjectId;
use mooring_core::release::short_name;
use mooring_core::text;

use super::{Intent, Proposal, Write, wording};
use crate::error::Result;
use crate::plan::Revision;
use crate::{Action, Offer, Plan, Session, WorkingTree, id_of};

impl Session {
    pub(super) async fn propose_approval(
        &self,
        source: &GitSource,
        intent: &Intent,
        tree: Option<&WorkingTree>,
    ) -> Result<Proposal> {
        let id = id_of(source);
        let offers = Offer::all(source);
        let wants_revision = *intent == Intent::ApproveRevision;
        let Some(offer) = offers.iter().find(|offer| offer.plan.is_some() == wants_revision) else {
            return Err(format!(
                "no {} in {id} waits for approval",
                if wants_revision { "revision" } else { "deletion" }
            )
            .into());
        };
        let name = short_name(&offer.revision);
        let mut proposal = match &offer.plan {
            Some(summary) => {
                let mut proposal = Proposal::new(source, intent, format!("Approve {name} in {}?", id.name), "Approve");
                proposal
                    .effects
                    .push(format!("{} waits.", wording::credit(&offer.revision, &summary.subject, &summary.author)));
                proposal.effects.extend(
                    (!source.spec.depends_on.is_empty())
                        .then(|| "It is applied once the sources in dependsOn are ready.".to_owned()),
                );
                proposal
                    .effects
                    .extend((offers.len() > 1).then(|| "The deletions that wait are not approved by this.".to_owned()));
                proposal.is_destructive = summary.delete > 0;
                proposal.summary = Some(summary.clone());
                self.add_plan(&mut proposal, Revision::Waiting(summary), tree).await;
                proposal
            }
            None => {
                let count = text::count(offer.deletions.len() + offer.more_deletions, "deletion");
                let mut proposal =
                    Proposal::new(source, intent, format!("Approve {count} in {}?", id.name), "Approve and delete");
                proposal.effects.push(format!("These deletions wait at {name}."));
                proposal
                    .effects
                    .extend((offers.len() > 1).then(|| "The revision that waits is not approved by this.".to_owned()));
                proposal.is_destructive = true;
                proposal.deletions.clone_from(&offer.deletions);
                if offer.more_deletions > 0 {
                    self.add_unlisted_deletions(&mut proposal, offer, tree).await;
                }
                proposal
            }
        };
        proposal.warnings.extend(wording::suspension(source));
        proposal.result = "Approved.".to_owned();
        proposal.write = Write::Approve(offer.clone());
        Ok(proposal)
    }

    /// Finds the waiting deletions that status has no room for.
    async fn add_unlisted_deletions(&self, proposal: &mut Proposal, offer: &Offer, tree: Option<&WorkingTree>) {
        proposal.effects.push(format!(
            "Status lists the first {}, and {} more wait.",
            offer.deletions.len(),
            offer.more_deletions
        ));
        self.add_plan(proposal, Revision::Latest(&offer.revision), tree).await;
        let is_listed = |id: &ObjectId| offer.deletions.iter().any(|it| ObjectId::from(&it.object) == *id);
        if let Some(Plan { changes, unchanged, .. }) = &mut proposal.plan {
            changes.retain(|step| {
                matches!(step.action, Action::Hold | Action::Delete) && !is_listed(&(&step.object).into())
            });
            changes.iter_mut().for_each(|step| (step.action, step.note) = (Action::Delete, None));
            *unchanged = 0;
        }
    }
}
