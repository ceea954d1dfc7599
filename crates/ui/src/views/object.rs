//! One object: its state and the cause, its drift, its Pods and its Events.

use std::sync::Arc;

use maud::{Markup, html};
use mooring_api::GitSource;
use mooring_client::{Diagnosis, PodState, id_of};
use mooring_core::id::ObjectId;

use super::parts::{Tone, badge, empty, gaps, object_name, plain, sentence, state_of, when_read};
use super::{drift, history};
use crate::app::App;
use crate::location::{Location, View};

/// How many Pods are shown. The troubled ones come first.
const PODS: usize = 50;

pub(super) fn tab(app: &Arc<App>, location: &Location, source: &Arc<GitSource>) -> Markup {
    let cached = app.objects(source);
    when_read(&cached, "the objects", |list| {
        let found = list.rows.iter().find(|row| ObjectId::from(&row.object).argument() == location.object);
        let id = found.map(|row| ObjectId::from(&row.object));
        let diagnosis =
            cached.clone().filter(|_| found.is_some()).and_then(|list| app.diagnosis(source, list, &location.object));
        html! {
            @if let Some((row, id)) = found.zip(id.as_ref()) {
                div.head.one {
                    h2 { (object_name(&row.object)) }
                    (badge(state_of(row)))
                    a href=(Location::of(&id_of(source), View::Graph).searching(&id.to_string()).href()) { "What it needs, and what needs it" }
                }
                @if let Some(message) = &row.message { p #cause { (sentence(message)) } }
            } @else if list.is_complete {
                (empty("The source has no such object now", html! { a href=(Location::of(&id_of(source), View::List).href()) { "See all its objects." } }))
            }
            (drift::of_object(app, location, source))
            @if found.is_some() { (when_read(&diagnosis, "its Pods and Events", |diagnosis| details(location, diagnosis))) }
        }
    })
}

fn details(location: &Location, Diagnosis { pods, events, gaps: unread, .. }: &Diagnosis) -> Markup {
    let events = Vec::from_iter(events.iter().map(|it| (Some(it.about.as_str()), &it.event)));
    html! {
        (gaps("Not all can be shown", unread))
        @if !pods.is_empty() {
            h2 { "Pods" }
            table.rows.pods {
                thead { tr { @for name in ["State", "Pod", "Restarts", "Detail"] { th scope="col" { (name) } } } }
                tbody { @for one in pods.iter().take(PODS) { (pod(one)) } }
            }
            @if pods.len() > PODS { p.faint { "and " (pods.len() - PODS) " more" } }
        }
        @if unread.is_empty() || !events.is_empty() { h2 { "Events" } (history::events(location, &events)) }
    }
}

fn pod(PodState { name, phase, ready, restarts, message, .. }: &PodState) -> Markup {
    let state = match message {
        _ if *ready => (Tone::Good, "Ready"),
        _ if phase == "Succeeded" => (Tone::Good, phase.as_str()),
        Some(_) => (Tone::Bad, phase.as_str()),
        None => (Tone::Busy, phase.as_str()),
    };
    html! {
        tr data-key=(name) {
            td { (badge(state)) }
            th scope="row" tabindex="-1" data-row { (plain(name)) }
            td.faint { (restarts) span.narrow { " restarts" } }
            td { @if let Some(message) = message { (plain(message)) } }
        }
    }
}
