//! The commands that ask something of the operator.

use std::time::Duration;

use anyhow::{anyhow, bail};
use jiff::Timestamp;
use mooring_api::{Condition, ConditionType, GitSource, PlanSummary, Reason, names};
use mooring_client::{Offer, Rejection, Retreat, id_of};
use mooring_core::id::{ObjectId, Revision};
use mooring_core::release::{short_name, split_name};
use mooring_core::{prune, text};

use crate::limits::duration;
use crate::setup::{Connection, Named, Setup};
use crate::terminal::{self, BAD, FAINT, Line, PLAIN, STRONG, can_ask, confirm, paint, say};
use crate::{diff, look};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Put Git's values back, or delete an unmanaged object
    #[command(
        after_help = "Examples:\n  mooring reject shop\n  mooring reject shop deploy/web --yes\n  mooring reject shop configmap/scratch"
    )]
    Reject {
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
        /// How long to wait for the operator
        #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = duration)]
        timeout: Duration,
        #[command(flatten)]
        named: Named,
        /// Only this object, as KIND/NAME or KIND/NAMESPACE/NAME
        #[arg(help_heading = None)]
        object: Option<String>,
    },
    /// Fetch, render and compare now
    #[command(after_help = "Example:\n  git push && mooring sync shop --wait")]
    Sync {
        #[command(flatten)]
        wait: Wait,
        #[command(flatten)]
        named: Named,
    },
    /// Let a waiting commit, or the waiting deletions, go ahead
    #[command(after_help = "Examples:\n  mooring approve shop\n  mooring approve shop --revision 4f2c1d9 --yes --wait")]
    Approve {
        /// Fail unless it is this commit that waits
        #[arg(long, value_name = "COMMIT")]
        revision: Option<String>,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        wait: Wait,
        #[command(flatten)]
        named: Named,
    },
    /// Hold the cluster to an earlier commit
    #[command(
        after_help = "Examples:\n  mooring rollback shop --wait\n  mooring rollback shop --to 4f2c1d9\n  mooring rollback shop --release"
    )]
    Rollback {
        /// The commit [default: the previous healthy one]
        #[arg(long, value_name = "COMMIT")]
        to: Option<String>,
        /// Follow the ref again
        #[arg(long, conflicts_with = "to")]
        release: bool,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        wait: Wait,
        #[command(flatten)]
        named: Named,
    },
    /// Report drift but leave it, for a while
    #[command(
        after_help = "Examples:\n  mooring hold shop --for 1h\n  mooring hold shop deploy/web --for 30m\n  mooring hold shop --release"
    )]
    Hold {
        /// For how long
        #[arg(long = "for", value_name = "DURATION", default_value = "1h", value_parser = duration)]
        duration: Duration,
        /// End the hold now
        #[arg(long, conflicts_with = "duration")]
        release: bool,
        #[command(flatten)]
        named: Named,
        /// Only this object, as KIND/NAME or KIND/NAMESPACE/NAME
        #[arg(help_heading = None)]
        object: Option<String>,
    },
    /// Stop fetching, applying and watching
    #[command(after_help = "Example:\n  mooring suspend shop")]
    Suspend(Named),
    /// Start again after `suspend`
    #[command(after_help = "Example:\n  mooring resume shop")]
    Resume(Named),
}

#[derive(clap::Args)]
pub(crate) struct Wait {
    /// Wait for the result, and exit with 1 unless the source is healthy then
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration, requires = "wait")]
    timeout: Duration,
}

async fn within<T>(
    timeout: Duration,
    source: &GitSource,
    work: impl Future<Output = Result<T, mooring_client::Error>>,
) -> anyhow::Result<T> {
    let late = |_| {
        anyhow!(
            "it is not done after {}s; `mooring status {}` shows why, or the operator is not running",
            timeout.as_secs(),
            id_of(source)
        )
    };
    Ok(tokio::time::timeout(timeout, work).await.map_err(late)??)
}

impl Wait {
    async fn finish(&self, Connection { session, .. }: &Connection, source: &GitSource) -> anyhow::Result<()> {
        if !self.wait {
            return Ok(());
        }
        let token = session.request_sync(source).await?;
        let status =
            within(self.timeout, source, session.settled(source, &token)).await?.status.clone().unwrap_or_default();
        // A pinned source is not synced, but that is what was asked of it.
        let is_met =
            |condition: &Condition| condition.status == "True" || Reason::of(condition) == Some(Reason::Pinned);
        let is_fine = |type_| status.condition(type_).is_some_and(is_met);
        let trouble = [ConditionType::Fetched, ConditionType::Synced, ConditionType::Healthy]
            .into_iter()
            .filter(|type_| source.spec.wait || *type_ != ConditionType::Healthy)
            .find(|type_| !is_fine(*type_));
        match trouble.and_then(|type_| status.condition(type_)) {
            Some(trouble) => bail!("{}: {}", trouble.reason, trouble.message),
            None => Ok(say(format!(
                "{} is {} at {}.",
                id_of(source),
                if source.spec.wait { "healthy" } else { "applied" },
                status.short_revision.unwrap_or_default()
            ))?),
        }
    }
}

fn ask_if_possible(yes: bool, question: &str) -> anyhow::Result<()> {
    if yes || !can_ask() { Ok(()) } else { confirm(question) }
}

impl Command {
    pub(crate) async fn run(self, setup: &Setup) -> anyhow::Result<()> {
        let (Self::Reject { named, .. }
        | Self::Sync { named, .. }
        | Self::Approve { named, .. }
        | Self::Rollback { named, .. }
        | Self::Hold { named, .. }
        | Self::Suspend(named)
        | Self::Resume(named)) = &self;
        let (connection, source) = &named.open(setup).await?;
        let (session, id) = (&connection.session, id_of(source));
        match &self {
            Self::Reject { object, yes, timeout, .. } => {
                reject(connection, source, object.as_deref(), *yes, *timeout).await?
            }
            Self::Sync { wait, .. } if wait.wait => wait.finish(connection, source).await?,
            Self::Sync { .. } => {
                session.request_sync(source).await.map(|_| say(format!("A sync of {id} is requested.")))??
            }
            Self::Approve { revision, yes, wait, .. } => {
                let offer = Offer::of(source).ok_or_else(|| anyhow!("nothing in {id} waits for approval"))?;
                if revision.as_ref().is_some_and(|wanted| !names_offer(wanted, &offer)) {
                    bail!("it is {} that waits, so nothing is approved", short_name(&offer.revision));
                }
                terminal::print(&paint(offer_lines(&offer)))?;
                ask_if_possible(*yes, "Approve?")?;
                session.approve(source, &offer).await?;
                say("Approved.")?;
                wait.finish(connection, source).await?;
            }
            Self::Rollback { release: true, wait, .. } => {
                if source.metadata.annotations.as_ref().is_none_or(|all| !all.contains_key(names::PINNED)) {
                    bail!("{id} is not pinned; after an automatic rollback, push a fix or a revert");
                }
                session.pin(source, None).await?;
                say(format!("{id} follows its ref again."))?;
                wait.finish(connection, source).await?;
            }
            Self::Rollback { to, yes, wait, .. } => {
                let Retreat { revision, entry, revert } = Retreat::of(source, to.as_deref(), connection.tree.as_ref())?;
                say(format!("Rolling {id} back to {}", entry.as_ref().map_or(revision.clone(), look::describe)))?;
                ask_if_possible(*yes, "Go ahead?")?;
                session.pin(source, Some(&revision)).await?;
                say(match revert {
                    Some(_) => {
                        "Pinned: new commits are not applied. To bring Git to the same state and follow it again:"
                    }
                    None => "Pinned: new revisions are not applied. To follow them again:",
                })?;
                revert.map_or(Ok(()), |revert| say(format!("  {revert} && git push")))?;
                say(format!("  mooring rollback {id} --release"))?;
                wait.finish(connection, source).await?;
            }
            Self::Hold { object, duration, release, .. } => {
                let end = if *release { None } else { Some(Timestamp::now().checked_add(*duration)?) };
                session.hold(source, object.as_deref(), end).await?;
                let what = object.clone().unwrap_or(id.to_string());
                say(end.map_or(format!("The hold on {what} has ended."), |end| {
                    format!(
                        "Changes to {what} are reported and left until {end:.0}. Keep them with `mooring accept {id}`."
                    )
                }))?;
            }
            Self::Suspend(_) => session
                .suspend(source, true)
                .await
                .map(|()| say(format!("{id} is suspended: drift is neither seen nor corrected.")))??,
            Self::Resume(_) => session.suspend(source, false).await.map(|()| say(format!("{id} is resumed.")))??,
        }
        Ok(())
    }
}

async fn reject(
    connection: &Connection,
    source: &GitSource,
    object: Option<&str>,
    yes: bool,
    timeout: Duration,
) -> anyhow::Result<()> {
    let rejection = connection.session.rejection(source, object, connection.tree.as_ref()).await?;
    let (question, done) = match &rejection {
        Rejection::Correct(drifted) if drifted.is_empty() => return Ok(say("Nothing differs from Git.")?),
        Rejection::Correct(drifted) => {
            terminal::print(&paint(drifted.iter().flat_map(diff::drifted)))?;
            ("Put Git's values back?", format!("Corrected {}.", text::count(drifted.len(), "object")))
        }
        Rejection::Delete { object, loses_data, .. } => {
            let warning = if *loses_data { " Data or other objects go with it." } else { "" };
            say(format!("{} is in no source, so nothing can bring it back.{warning}", ObjectId::from(object)))?;
            ("Delete it?", "Deleted.".to_owned())
        }
    };
    if !yes {
        confirm(question)?;
    }
    within(timeout, source, connection.session.reject(source, &rejection)).await?;
    Ok(say(done)?)
}

/// True if `name` is the revision that waits, or the plan's id.
fn names_offer(name: &str, offer: &Offer) -> bool {
    let ((revision, qualifier), (waiting, own)) = (split_name(name), split_name(&offer.revision));
    Revision::new(waiting).is_called(revision) && (qualifier.is_none() || qualifier == own)
}

fn offer_lines(Offer { revision, plan, deletions, more_deletions }: &Offer) -> Vec<Line> {
    let Some(PlanSummary { author, subject, create, change, delete, hooks, objects, .. }) = plan else {
        let each = deletions
            .iter()
            .map(|it| (BAD, format!("  delete {}: {}", ObjectId::from(&it.object), prune::explain(it.reason))));
        let more = (*more_deletions > 0).then(|| (FAINT, format!("  and {more_deletions} more")));
        return [(STRONG, format!("These deletions wait at {}:", short_name(revision)))]
            .into_iter()
            .chain(each)
            .chain(more)
            .collect();
    };
    let each = objects
        .iter()
        .map(|it| (PLAIN, format!("  {} {}", format!("{:?}", it.action).to_lowercase(), ObjectId::from(&it.object))));
    let sum = (STRONG, format!("{create} to create, {change} to change, {delete} to delete, {hooks} to run."));
    [(
        STRONG,
        format!(
            "{} waits: {subject}{}",
            short_name(revision),
            if author.is_empty() { String::new() } else { format!(" ({author})") }
        ),
    )]
    .into_iter()
    .chain(each)
    .chain([sum])
    .collect()
}
