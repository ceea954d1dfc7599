//! What has happened to a source, and its Events.

use std::sync::Arc;

use maud::{Markup, html};
use mooring_api::{GitSource, RevisionResult};
use mooring_client::{Event, TimelineEntry, id_of, timeline};
use mooring_core::id::ObjectId;
use mooring_core::release::name_among;

use super::buttons::{Button, buttons};
use super::parts::{Tone, ago, badge, commit, empty, plain, when_read};
use super::toolbar::paged;
use crate::actions::Action;
use crate::app::App;
use crate::location::Location;
use crate::summary::status;

const PAGE: usize = 50;

pub(super) fn tab(app: &Arc<App>, location: &Location, source: &Arc<GitSource>) -> Markup {
    let timeline = timeline(source);
    html! {
        @if timeline.is_empty() {
            (empty("Nothing has happened yet", html! { "Revisions, changes of the spec, approvals and corrected edits show here." }))
        } @else {
            table.rows.history {
                thead { tr { @for name in ["Result", "Revision", "What", "By", "When", ""] { th scope="col" { (name) } } } }
                tbody { @for entry in &timeline { (row(app, source, entry)) } }
            }
        }
        h2 { "Events" }
        (when_read(&app.events(source), "the Events", |all| events(location, &Vec::from_iter(all.iter().map(|event| (None, event))))))
    }
}

fn row(app: &Arc<App>, source: &GitSource, entry: &TimelineEntry) -> Markup {
    let state = match (entry.applied.as_ref().map(|applied| applied.result), entry.type_.as_str()) {
        (Some(RevisionResult::Healthy), _) => (Tone::Good, "Healthy"),
        (Some(RevisionResult::Progressing), _) => (Tone::Busy, "Progressing"),
        (Some(RevisionResult::Failed), _) => (Tone::Bad, "Failed"),
        (Some(RevisionResult::RolledBack), _) => (Tone::Bad, "Rolled back"),
        (Some(RevisionResult::Superseded), _) => (Tone::Inactive, "Superseded"),
        (None, "Corrected") => (Tone::Warning, "Edit corrected"),
        (None, "SpecChanged") => (Tone::Neutral, "Spec changed"),
        (None, type_ @ ("Pinned" | "Unpinned")) => (Tone::Neutral, type_),
        (None, _) => (Tone::Neutral, "Approved"),
    };
    let history = &status(source).history;
    let latest = history.first().map(|latest| name_among(history, latest));
    let earlier =
        entry.revision.clone().filter(|_| entry.applied.is_some() && entry.revision != latest && !source.spec.suspend);
    html! {
        tr data-key=(format!("{} {} {:?}", entry.type_, entry.time, entry.revision)) {
            th scope="row" tabindex="-1" data-row { (badge(state)) }
            td { @if let Some(revision) = &entry.revision { (commit(revision)) } }
            td { @match &entry.corrected {
                Some(edit) => a href=(Location::of_object(&id_of(source), &ObjectId::from(&edit.object)).href()) { (plain(&entry.description)) },
                None => (plain(&entry.description)),
            } }
            td.faint { @if let Some(name) = &entry.by { (plain(name)) } }
            td.faint { (ago(entry.time)) }
            td { div.actions {
                @if entry.applied.is_some() && entry.applied.as_ref() == history.first() { span.tag { "Latest" } }
                (buttons(app, source, earlier.map(|name| Button::new(Action::RollBack, "Roll back…").about(name))))
            } }
        }
    }
}

/// A table of Events, each with what it is about unless that is clear.
pub(super) fn events(location: &Location, all: &[(Option<&str>, &Event)]) -> Markup {
    let (shown, pages) = paged(location, all, PAGE);
    html! {
        @if all.is_empty() { (empty("There are no Events", html! { "A cluster keeps them for an hour, unless it is set up otherwise." })) } @else {
            table.rows.events {
                thead { tr { @for name in ["Reason", "Message", "When"] { th scope="col" { (name) } } } }
                tbody { @for (about, event) in shown { tr {
                    th scope="row" tabindex="-1" data-row { (badge((if event.is_warning { Tone::Warning } else { Tone::Good }, &event.reason))) }
                    td { (plain(&event.message)) @if let Some(about) = about { small { (plain(about)) } } }
                    td.faint { (ago(event.time)) }
                } } }
            }
            (pages)
        }
    }
}
