//! User actions. Each first shows a dialog with what will happen, and confirming it carries out exactly that.

mod deed;
mod question;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Form;
use axum::extract::State;
use axum::http::StatusCode;
use maud::{Markup, html};
use mooring_core::id::SourceId;
use parking_lot::Mutex;
use serde::Deserialize;

use self::deed::Deed;
use self::question::Question;
use crate::app::App;
use crate::place::source_id;
use crate::views::parts::{Tone, icon, plain};

/// How many dialogs can wait for confirmation at once.
const OPEN: usize = 32;
/// How long a dialog can be confirmed after it was opened.
const PATIENCE: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
pub(crate) enum Action {
    Refresh,
    Reject,
    Accept,
    Approve,
    Hold,
    Release,
    RollBack,
    Unpin,
    Suspend,
    Resume,
}

/// The last ticket number that was issued, and the actions that wait for confirmation.
#[derive(Default)]
pub(crate) struct Questions(Mutex<(u64, VecDeque<Open>)>);

struct Open {
    ticket: u64,
    asked: Instant,
    source: SourceId,
    deed: Deed,
}

impl Questions {
    fn put(&self, source: SourceId, deed: Deed) -> u64 {
        let (ticket, open) = &mut *self.0.lock();
        *ticket += 1;
        open.truncate(OPEN - 1);
        open.push_front(Open { ticket: *ticket, asked: Instant::now(), source, deed });
        *ticket
    }

    fn take(&self, ticket: u64) -> Option<Open> {
        let open = &mut self.0.lock().1;
        open.remove(open.iter().position(|open| open.ticket == ticket)?).filter(|open| open.asked.elapsed() < PATIENCE)
    }
}

#[derive(Deserialize)]
pub(crate) struct Wish {
    action: Action,
    source: String,
    /// An object or, for a rollback, a commit.
    about: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Answer {
    ticket: u64,
    /// The duration, if the action is a hold.
    minutes: Option<u16>,
}

pub(crate) async fn ask(
    State(app): State<Arc<App>>,
    Form(Wish { action, source, about }): Form<Wish>,
) -> (StatusCode, Markup) {
    respond(&app, async move |app| {
        let id = source_id(&source).ok_or("no source is named")?;
        let source = app.session.source(&id).await?;
        app.session.rediscover().await?;
        Ok(match Question::about(app, &source, action, about).await? {
            Question::Done(words) => toast(&words),
            Question::Told { title, body } => dialog(&title, body, None),
            Question::Asked { title, body, verb, deed } => {
                let is_destructive = deed.is_destructive();
                dialog(&title, body, Some((app.questions.put(id, deed), verb, is_destructive)))
            }
        })
    })
    .await
}

pub(crate) async fn confirm(
    State(app): State<Arc<App>>,
    Form(Answer { ticket, minutes }): Form<Answer>,
) -> (StatusCode, Markup) {
    respond(&app, async move |app| {
        let Open { source, deed, .. } =
            app.questions.take(ticket).ok_or("this question is too old, or has been answered; ask again")?;
        Ok(toast(&deed.carry_out(app, &app.session.source(&source).await?, minutes).await?))
    })
    .await
}

type Failure = Box<dyn std::error::Error>;

async fn respond(
    app: &Arc<App>,
    work: impl AsyncFnOnce(&App) -> Result<Markup, Failure> + Send + 'static,
) -> (StatusCode, Markup) {
    let failed = |cause: &str| {
        dialog(
            "That did not work",
            html! { @for line in cause.lines() { p.cause { (icon(Tone::Bad)) (plain(line)) } } },
            None,
        )
    };
    if app.read_only {
        return (StatusCode::FORBIDDEN, failed("this page was started with --read-only"));
    }
    let result = app.work(async |app| work(app).await.map_err(|error| error.to_string())).await;
    app.changes.send_replace(());
    (StatusCode::OK, result.unwrap_or_else(|cause| failed(&cause)))
}

fn toast(words: &str) -> Markup {
    html! { p { (icon(Tone::Good)) (plain(words)) } }
}

/// The Cancel button has the focus, so that an accidental Enter does nothing.
fn dialog(title: &str, body: Markup, confirmation: Option<(u64, &str, bool)>) -> Markup {
    html! {
        form method="dialog" {
            h2 #question { (plain(title)) }
            div.body { (body) }
            div.actions {
                button autofocus { @if confirmation.is_some() { "Cancel" } @else { "Close" } }
                @if let Some((ticket, verb, is_destructive)) = confirmation {
                    button.primary.danger[is_destructive] name="ticket" value=(ticket) { (verb) }
                }
            }
        }
    }
}
