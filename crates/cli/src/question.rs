//! Shows what an action will do, and asks.

use anyhow::bail;
use mooring_api::PlanSummary;
use mooring_client::Proposal;
use mooring_core::id::ObjectId;
use mooring_core::prune;

use crate::setup::Connection;
use crate::status::stale_line;
use crate::terminal::{self, BAD, FAINT, Line, PLAIN, STRONG, WARY, aside, can_ask, confirm, paint};
use crate::{diff, plan};

/// Whether to ask before an action.
#[derive(clap::Args, Clone, Copy)]
pub(crate) struct Consent {
    /// Do not ask
    #[arg(short, long)]
    pub(crate) yes: bool,
    /// Show what would happen, and do nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
}

/// When a question is asked.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ask {
    /// Always. Without a terminal, that is an error.
    Always,
    /// On a terminal.
    IfPossible,
    /// On a terminal, if something may be lost.
    IfDestructive,
}

impl Consent {
    /// Shows `proposal`, and returns what the person has agreed to. If things change while they think, it asks again.
    pub(crate) async fn obtain(
        self,
        connection: &Connection,
        mut proposal: Proposal,
        ask: Ask,
    ) -> anyhow::Result<Option<Proposal>> {
        let Connection { session, tree, .. } = connection;
        loop {
            if proposal.is_needless() {
                return Ok(Some(proposal));
            }
            if !self.dry_run {
                session.check_permission(&proposal).await?;
            }
            terminal::print(&paint(lines(&proposal)))?;
            if self.dry_run {
                return Ok(None);
            }
            let asks = match ask {
                Ask::Always => true,
                Ask::IfPossible => can_ask(),
                Ask::IfDestructive => can_ask() && proposal.is_destructive,
            };
            if self.yes || !asks {
                return Ok(Some(proposal));
            }
            confirm(&terminal::safe(&proposal.question))?;
            let now = session.propose_again(&proposal, tree.as_ref()).await?;
            if now.is_same_as(&proposal) {
                return Ok(Some(now));
            }
            if now.offer().map(|it| &it.revision) != proposal.offer().map(|it| &it.revision) {
                bail!("what waits for approval has changed meanwhile, so nothing is approved; look at it again");
            }
            aside("note", "this has changed meanwhile, so nothing was done; it is now as follows");
            proposal = now;
        }
    }
}

fn lines(proposal: &Proposal) -> Vec<Line> {
    let mut lines = Vec::from_iter(proposal.effects.iter().map(|effect| (STRONG, effect.clone())));
    lines.extend(proposal.reverted.iter().flat_map(diff::drifted));
    lines.extend(
        proposal
            .deletions
            .iter()
            .map(|it| (BAD, format!("  delete {}: {}", ObjectId::from(&it.object), prune::explain(it.reason)))),
    );
    match (&proposal.plan, &proposal.summary) {
        (Some(full), _) => {
            lines.extend(plan::lines(full));
            lines.extend(full.errors.iter().map(|error| (BAD, format!("error: {error}"))));
            lines.extend(full.notes.iter().map(|note| (FAINT, format!("note: {note}"))));
        }
        (None, Some(summary)) => lines.extend(names_only(summary)),
        (None, None) => {}
    }
    lines.extend(proposal.gaps.iter().map(|gap| (WARY, format!("note: {gap}"))));
    lines.extend(proposal.warnings.iter().map(|warning| (WARY.bold(), format!("warning: {warning}"))));
    lines.extend(proposal.staleness.as_ref().map(stale_line));
    lines
}

fn names_only(PlanSummary { create, change, delete, hooks, objects, .. }: &PlanSummary) -> impl Iterator<Item = Line> {
    let each = objects
        .iter()
        .map(|it| (PLAIN, format!("  {} {}", format!("{:?}", it.action).to_lowercase(), ObjectId::from(&it.object))));
    each.chain([(STRONG, format!("{create} to create, {change} to change, {delete} to delete, {hooks} to run."))])
}
