//! Accepting drift or an unmanaged object into the working tree.

use maud::{Markup, html};
use mooring_api::GitSource;
use mooring_client::{Accepted, Outcome, Wish, id_of};
use mooring_core::text;
use serde_json::{Value, json};

use super::Failure;
use super::dialog::{Dialog, card, manifest, toast};
use super::pending::Question;
use crate::app::App;
use crate::views::fields::{Sides, fields};
use crate::views::parts::{Tone, copyable, object_name, plain};

/// What is to be accepted, and the changes that the user was shown.
pub(super) struct Acceptance(Wish, Value);

pub(super) async fn ask(
    app: &App,
    source: &GitSource,
    object: Option<String>,
    has_changed: bool,
) -> Result<Markup, Failure> {
    let dialog = |title: &str, body| Dialog { title: title.to_owned(), body, has_changed };
    let Some(mut tree) = app.tree.clone().filter(|tree| tree.mismatch(source).is_none()) else {
        let words = [id_of(source).to_string()].into_iter().chain(object).map(|word| text::shell_word(&word));
        let command = words.fold("mooring accept".to_owned(), |command, word| command + " " + &word);
        let body = html! {
            p { "This page was not started in a clone of the source's repository. Run this in one, to write what is in the cluster into its files:" }
            (copyable(&command))
        };
        return Ok(dialog("Accept it in a working tree", body).telling());
    };
    let wish = Wish { object, ..Wish::default() };
    let all = app.session.accept(source, &mut tree, &wish).await?;
    let body = html! { @for (index, accepted) in all.iter().enumerate() { (card(index, object_name(&accepted.object), outcome(accepted))) } };
    Ok(if all.iter().any(|accepted| matches!(accepted.outcome, Outcome::Written { .. })) {
        let ticket = app.pending_actions.put(id_of(source), Question::Acceptance(Acceptance(wish, json!(all))));
        dialog("Write this into the working tree?", body).asking(ticket, "Write the files", false)
    } else if all.is_empty() {
        toast(Tone::Good, "There is nothing to accept.")
    } else {
        dialog("There is nothing to write", body).telling()
    })
}

/// The cluster or the files may have been edited since the question, so the changes are computed again and compared.
pub(super) async fn write(
    app: &App,
    source: &GitSource,
    Acceptance(wish, shown): Acceptance,
) -> Result<Markup, Failure> {
    let mut tree = app.tree.clone().ok_or("there is no working tree")?;
    if json!(app.session.accept(source, &mut tree, &wish).await?) != shown {
        return ask(app, source, wish.object, true).await;
    }
    tree.save()?;
    Ok(toast(Tone::Good, "Written. Nothing is committed: look at `git status`, then commit and push."))
}

fn outcome(accepted: &Accepted) -> Markup {
    html! {
        p { @match &accepted.outcome {
            Outcome::Written { files } => { "The cluster's values go into " code { (plain(&files.join(" and "))) } "." }
            Outcome::Present => "The working tree has this already.",
            Outcome::Manual { advice } => { strong { "Not written: " } (plain(advice)) }
        } }
        (fields(&accepted.fields, Sides::Drifted))
        @if let Some(object) = &accepted.manifest { (manifest(object)) }
    }
}
