//! User actions. Each first shows a dialog with what will happen, and confirming it carries out exactly that.

mod confirmed;
mod preview;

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

use self::confirmed::ConfirmedAction;
use self::preview::Preview;
use crate::app::App;
use crate::location::source_id;
use crate::views::parts::{Tone, icon, plain};

/// How many dialogs can wait for confirmation at once.
const MAX_PENDING: usize = 32;
/// How long a dialog can be confirmed after it was opened.
const CONFIRM_TIMEOUT: Duration = Duration::from_mins(10);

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
pub(crate) struct PendingActions(Mutex<(u64, VecDeque<PendingAction>)>);

struct PendingAction {
    ticket: u64,
    asked: Instant,
    source: SourceId,
    action: ConfirmedAction,
}

impl PendingActions {
    fn put(&self, source: SourceId, action: ConfirmedAction) -> u64 {
        let (ticket, pending) = &mut *self.0.lock();
        *ticket += 1;
        pending.truncate(MAX_PENDING - 1);
        pending.push_front(PendingAction { ticket: *ticket, asked: Instant::now(), source, action });
        *ticket
    }

    fn take(&self, ticket: u64) -> Option<PendingAction> {
        let pending = &mut self.0.lock().1;
        pending
            .remove(pending.iter().position(|pending| pending.ticket == ticket)?)
            .filter(|pending| pending.asked.elapsed() < CONFIRM_TIMEOUT)
    }
}

#[derive(Deserialize)]
pub(crate) struct ActionRequest {
    action: Action,
    source: String,
    /// An object or, for a rollback, a commit.
    about: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Confirmation {
    ticket: u64,
    /// The duration, if the action is a hold.
    minutes: Option<u16>,
}

pub(crate) async fn ask(
    State(app): State<Arc<App>>,
    Form(ActionRequest { action, source, about }): Form<ActionRequest>,
) -> (StatusCode, Markup) {
    respond(&app, async move |app| {
        let id = source_id(&source).ok_or("no source is named")?;
        let source = app.session.source(&id).await?;
        app.session.rediscover().await?;
        Ok(match Preview::about(app, &source, action, about).await? {
            Preview::Done(message) => toast(&message),
            Preview::Explanation { title, body } => dialog(&title, body, None),
            Preview::Confirm { title, body, verb, action } => {
                let is_destructive = action.is_destructive();
                dialog(&title, body, Some((app.pending_actions.put(id, action), verb, is_destructive)))
            }
        })
    })
    .await
}

pub(crate) async fn confirm(
    State(app): State<Arc<App>>,
    Form(Confirmation { ticket, minutes }): Form<Confirmation>,
) -> (StatusCode, Markup) {
    respond(&app, async move |app| {
        let PendingAction { source, action, .. } =
            app.pending_actions.take(ticket).ok_or("this question is too old, or has been answered; ask again")?;
        Ok(toast(&action.carry_out(app, &app.session.source(&source).await?, minutes).await?))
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

fn toast(message: &str) -> Markup {
    html! { p { (icon(Tone::Good)) (plain(message)) } }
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
