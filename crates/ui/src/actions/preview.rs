//! Builds the preview of an action, with the same logic as the CLI.

use maud::{Markup, html};
use mooring_api::{GitSource, Mode};
use mooring_client::{Accepted, Offer, Outcome, Rejection, Retreat, Wish, id_of};
use mooring_core::text;

use super::confirmed::ConfirmedAction;
use super::{Action, Failure};
use crate::app::App;
use crate::summary::{drift_count, status};
use crate::views::parts::{commit, copyable, object_name, plain};
use crate::views::{drift, notices};

/// How many objects a dialog shows in full.
const SHOWN: usize = 50;

pub(super) enum Preview {
    /// The action needs no confirmation. Contains the message to show.
    Done(String),
    /// The web UI cannot carry out the action, and explains why.
    Explanation { title: String, body: Markup },
    /// The action waits for the user's confirmation.
    Confirm { title: String, body: Markup, verb: &'static str, action: ConfirmedAction },
}

fn rest(total: usize) -> Markup {
    html! { @if total > SHOWN { p { "And " (text::count(total - SHOWN, "more object")) "." } } }
}

impl Preview {
    pub(super) async fn about(
        app: &App,
        source: &GitSource,
        action: Action,
        about: Option<String>,
    ) -> Result<Self, Failure> {
        let name = id_of(source).name;
        let confirm = |title: String, body, verb, action| Self::Confirm { title, body, verb, action };
        Ok(match action {
            Action::Refresh => app
                .session
                .request_sync(source)
                .await
                .map(|_| Self::Done(format!("A refresh of {name} is requested.")))?,
            Action::Reject => {
                Self::rejection(app.session.rejection(source, about.as_deref(), app.tree.as_ref()).await?)
            }
            Action::Accept => Self::acceptance(app, source, about).await?,
            Action::Approve => {
                let offer = Offer::of(source).ok_or("nothing waits for approval any more")?;
                let (what, verb) = if offer.plan.is_some() {
                    ("this commit", "Approve")
                } else {
                    ("these deletions", "Approve and delete")
                };
                confirm(
                    format!("Approve {what} in {name}?"),
                    notices::approval(&offer, usize::MAX),
                    verb,
                    ConfirmedAction::Approve(offer),
                )
            }
            Action::RollBack => {
                let Retreat { revision, entry, revert } = Retreat::of(source, about.as_deref(), app.tree.as_ref())?;
                let body = html! {
                    p { (commit(&revision)) @if let Some(entry) = entry { " " (plain(&entry.subject)) @if !entry.author.is_empty() { span.faint { " by " (plain(&entry.author)) } } } }
                    p { "The cluster is brought to this commit, and what it does not have is pruned. New commits are not applied until you follow Git again." }
                    @if let Some(revert) = revert { p { "To bring Git to the same state:" } (copyable(&revert)) }
                };
                confirm(format!("Roll {name} back?"), body, "Roll back", ConfirmedAction::Pin(Some(revision)))
            }
            Action::Unpin => {
                let newest =
                    html! { @if let Some(revision) = &status(source).fetched_revision { ", " (commit(revision)) "," } };
                confirm(
                    format!("Let {name} follow Git again?"),
                    html! { p { "The cluster is brought to the newest commit" (newest) " and to each one after it." } },
                    "Follow Git",
                    ConfirmedAction::Pin(None),
                )
            }
            Action::Hold => {
                let body = html! {
                    p { "Changes to its objects are reported and left, and put back when the hold ends. New commits are still applied." }
                    label { "For " select name="minutes" {
                        @for (minutes, words) in [(15, "15 minutes"), (60, "1 hour"), (240, "4 hours"), (1440, "24 hours")] {
                            option value=(minutes) selected[minutes == 60] { (words) }
                        }
                    } }
                };
                confirm(format!("Hold {name}?"), body, "Hold", ConfirmedAction::Hold)
            }
            Action::Release => {
                let count = if source.spec.mode == Mode::Enforce { drift_count(source) } else { 0 };
                confirm(
                    format!("End the hold on {name}?"),
                    html! { p { "Git's values are put back in " (text::count(count, "object")) " now." } },
                    "End the hold",
                    ConfirmedAction::Release,
                )
            }
            Action::Suspend => confirm(
                format!("Suspend {name}?"),
                html! { p { "Nothing is fetched or applied, and drift is neither seen nor corrected, until it is resumed. Its objects stay." } },
                "Suspend",
                ConfirmedAction::Suspend(true),
            ),
            Action::Resume => confirm(
                format!("Resume {name}?"),
                html! { p { "It fetches the newest commit, and compares every object." @if source.spec.mode == Mode::Enforce { " What was changed by hand meanwhile is put back." } } },
                "Resume",
                ConfirmedAction::Suspend(false),
            ),
        })
    }

    fn rejection(rejection: Rejection) -> Self {
        let (title, body, verb) = match &rejection {
            Rejection::Correct(drifted) if drifted.is_empty() => {
                return Self::Done("Nothing differs from Git.".to_owned());
            }
            Rejection::Correct(drifted) => (
                format!("Put Git's values back in {}?", text::count(drifted.len(), "object")),
                html! { @for it in drifted.iter().take(SHOWN) { article.card { header { h3 { (object_name(&it.object)) } } (drift::difference(it)) } } (rest(drifted.len())) },
                "Put them back",
            ),
            Rejection::Delete { object, loses_data, .. } => (
                "Delete this object?".to_owned(),
                html! { p { (object_name(object)) " is in no source, so nothing can bring it back." } @if *loses_data { p { strong { "Data or other objects go with it." } } } },
                "Delete",
            ),
        };
        Self::Confirm { title, body, verb, action: ConfirmedAction::Reject(rejection) }
    }

    async fn acceptance(app: &App, source: &GitSource, object: Option<String>) -> Result<Self, Failure> {
        let Some(mut tree) = app.tree.clone().filter(|tree| tree.mismatch(source).is_none()) else {
            let words = [id_of(source).to_string()].into_iter().chain(object).map(|word| text::shell_word(&word));
            let command = words.fold("mooring accept".to_owned(), |command, word| command + " " + &word);
            let body = html! { p { "This page was not started in a clone of the source's repository. Run this in one, to write what is in the cluster into its files:" } (copyable(&command)) };
            return Ok(Self::Explanation { title: "Accept it in a working tree".to_owned(), body });
        };
        let wish = Wish { object, ..Wish::default() };
        let all = app.session.accept(source, &mut tree, &wish).await?;
        let body = html! { @for accepted in all.iter().take(SHOWN) { (outcome(accepted)) } (rest(all.len())) };
        Ok(match all.iter().any(|accepted| matches!(accepted.outcome, Outcome::Written { .. })) {
            true => Self::Confirm {
                title: "Write this into the working tree?".to_owned(),
                body,
                verb: "Write the files",
                action: ConfirmedAction::Accept(wish, serde_json::json!(all)),
            },
            false if all.is_empty() => Self::Done("There is nothing to accept.".to_owned()),
            false => Self::Explanation { title: "There is nothing to write".to_owned(), body },
        })
    }
}

fn outcome(accepted: &Accepted) -> Markup {
    html! {
        article.card {
            header { h3 { (object_name(&accepted.object)) } }
            p { @match &accepted.outcome {
                Outcome::Written { files } => { "The cluster's values go into " code { (plain(&files.join(" and "))) } "." }
                Outcome::Present => "The working tree has this already.",
                Outcome::Manual { advice } => { strong { "Not written: " } (plain(advice)) }
            } }
            (drift::fields(&accepted.fields, "Cluster"))
            @if let Some(manifest) = &accepted.manifest { pre { @for line in mooring_render::to_yaml(manifest).lines() { ins { (plain(line)) } } } }
        }
    }
}
