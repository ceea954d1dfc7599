//! The revisions that a source has applied, and its Events.

use std::sync::Arc;

use maud::{Markup, html};
use mooring_api::{GitSource, HistoryEntry, RevisionResult};
use mooring_client::{Event, id_of};
use mooring_core::release::name_among;

use super::parts::{Tone, ago, badge, commit, empty, plain, when_read};
use super::toolbar::paged;
use crate::app::App;
use crate::location::Location;
use crate::summary::status;

const PAGE: usize = 50;

pub(super) fn tab(app: &Arc<App>, location: &Location, source: &Arc<GitSource>) -> Markup {
    let history = &status(source).history;
    html! {
        h2 { "Revisions" }
        @if history.is_empty() {
            (empty("No revision has been applied", html! { "In " code { "Observe" } " mode none ever is." }))
        } @else {
            table.rows.history {
                thead { tr { @for name in ["Result", "Revision", "Subject", "Author", "Applied", ""] { th scope="col" { (name) } } } }
                tbody { @for entry in history { (revision(app, source, entry)) } }
            }
        }
        h2 { "Events" }
        (when_read(&app.events(source), "the Events", |all| events(location, all)))
    }
}

fn revision(app: &App, source: &GitSource, entry: &HistoryEntry) -> Markup {
    let result = match entry.result {
        RevisionResult::Healthy => (Tone::Good, "Healthy"),
        RevisionResult::Progressing => (Tone::Busy, "Progressing"),
        RevisionResult::Failed => (Tone::Bad, "Failed"),
        RevisionResult::RolledBack => (Tone::Bad, "Rolled back"),
        RevisionResult::Superseded => (Tone::Inactive, "Superseded"),
    };
    let latest = &status(source).history[0];
    let name = name_among(&status(source).history, entry);
    html! {
        tr data-key=(format!("{name} {}", entry.time.0)) {
            td { (badge(result)) }
            th scope="row" tabindex="-1" data-row { (commit(&name)) }
            td { (plain(&entry.subject)) }
            td.faint {
                (plain(&entry.author))
                @if let Some(user) = &entry.approved_by { ", approved by " (plain(user)) }
                @if let Some(user) = &entry.pinned_by { ", pinned by " (plain(user)) }
            }
            td.faint { (ago(entry.time.0)) }
            td { div.actions {
                @if entry == latest { span.tag { "Latest" } } @else if name != name_among(&status(source).history, latest) && !app.read_only && !source.spec.suspend {
                    button type="button" data-action="RollBack" data-source=(id_of(source)) data-about=(name) { "Roll back…" }
                }
            } }
        }
    }
}

fn events(location: &Location, all: &[Event]) -> Markup {
    let (shown, pages) = paged(location, all, PAGE);
    html! {
        @if all.is_empty() { (empty("There are no Events", html! { "A cluster keeps them for an hour, unless it is set up otherwise." })) } @else {
            table.rows.events {
                thead { tr { @for name in ["Reason", "Message", "When"] { th scope="col" { (name) } } } }
                tbody { @for event in shown { tr {
                    th scope="row" tabindex="-1" data-row { (badge((if event.is_warning { Tone::Warning } else { Tone::Good }, &event.reason))) }
                    td { (plain(&event.message)) }
                    td.faint { (ago(event.time)) }
                } } }
            }
            (pages)
        }
    }
}
