//! Shows drift: the values in Git beside those in the cluster, field by field.

use std::borrow::Cow;
use std::sync::Arc;

use maud::{Markup, html};
use mooring_api::{Change, ConditionType, DriftedObject, GitSource, Mode};
use mooring_client::id_of;
use mooring_core::id::ObjectId;

use super::buttons::{Button, buttons};
use super::fields::{Sides, fields};
use super::parts::{Tone, ago, badge, empty, gaps, notice, object_name, plain};
use super::toolbar::{nothing_found, paged, toolbar};
use crate::actions::Action;
use crate::app::{App, CACHED_SOURCES};
use crate::location::{Location, View, spellings};
use crate::summary::{drift_count, status};

const PAGE: usize = 25;
const CORRECTIONS: usize = 20;

type Entry<'a> = (&'a GitSource, &'a DriftedObject);

/// The objects that differ, and why there may be more. Until all is compared, they are those in status.
fn uncorrected(app: &Arc<App>, source: &Arc<GitSource>) -> (Vec<DriftedObject>, Vec<String>) {
    if let Some(report) = app.full_drift(source) {
        return (report.objects, report.gaps);
    }
    let listed = status(source).drift.iter().flat_map(|drift| &drift.objects).cloned().collect();
    (listed, Vec::from_iter((!status_has_all(app, source)).then(|| "the objects are still being compared".to_owned())))
}

fn status_has_all(app: &App, source: &GitSource) -> bool {
    status(source).condition(ConditionType::Drifted).is_some_and(|drifted| drifted.status != "Unknown")
        && status(source).drift.as_ref().is_none_or(|drift| drift.count as usize <= drift.objects.len())
        && app.staleness(source).is_none()
}

fn corrected(source: &GitSource) -> impl Iterator<Item = Entry<'_>> {
    status(source).drift.iter().flat_map(|drift| &drift.corrected).map(move |edit| (source, edit))
}

/// The number on the tab. While that is open, it is the length of its list.
pub(super) fn count(app: &Arc<App>, location: &Location, source: &Arc<GitSource>) -> usize {
    let compared = if location.view == View::Drift { app.full_drift(source) } else { None };
    compared.filter(|report| report.gaps.is_empty()).map_or(drift_count(source), |report| report.objects.len())
}

pub(super) fn tab(app: &Arc<App>, location: &Location, source: &Arc<GitSource>) -> Markup {
    let (objects, mut causes) = uncorrected(app, source);
    let unknown = status(source).condition(ConditionType::Drifted).filter(|drifted| drifted.status == "Unknown");
    causes.splice(..0, unknown.map(|drifted| drifted.message.clone()));
    let is_certain = causes.is_empty() && app.staleness(source).is_none();
    let entries = objects.iter().map(|it| (&**source, it)).collect();
    html! {
        (gaps("There may be more drift than is shown", &causes))
        @if objects.len() > 1 { div.actions.all { (buttons(app, source, actions_on_all(source, &objects))) } }
        (lists(app, location, entries, corrected(source).collect(), is_certain))
    }
}

/// The drift and the corrections of the object at `location`.
pub(super) fn of_object(app: &Arc<App>, location: &Location, source: &Arc<GitSource>) -> Markup {
    let is_it = |entry: &&DriftedObject| ObjectId::from(&entry.object).argument() == location.object;
    let (objects, _) = if drift_count(source) > 0 { uncorrected(app, source) } else { Default::default() };
    html! {
        div #drift { @for entry in objects.iter().filter(is_it) { (card(app, location, source, entry)) } }
        div #corrections { @for entry in corrected(source).map(|(_, edit)| edit).filter(is_it) { (card(app, location, source, entry)) } }
    }
}

/// The drift of all sources. Those with more than status has room for are compared, some at a time.
pub(super) fn all_sources(app: &Arc<App>, location: &Location) -> Markup {
    let sources = app.sources();
    let mut comparisons = CACHED_SOURCES - 2;
    let mut found = Vec::new();
    let mut partial = Vec::new();
    for source in sources.iter() {
        let listed = status(source).drift.as_ref().map_or(&[][..], |drift| &drift.objects);
        let (objects, is_whole) = if drift_count(source) > listed.len() && comparisons > 0 {
            comparisons -= 1;
            let (objects, causes) = uncorrected(app, source);
            (Cow::Owned(objects), causes.is_empty())
        } else {
            (Cow::Borrowed(listed), status_has_all(app, source))
        };
        found.push((&**source, objects));
        partial.extend((!is_whole).then(|| id_of(source)));
    }
    let entries = found.iter().flat_map(|(source, objects)| objects.iter().map(|it| (*source, it))).collect();
    html! {
        h1 { "Drift" }
        p.faint.lead { "Of a long value, the part around its first change is shown here. Open an object for all of it." }
        @if !partial.is_empty() {
            (notice(Tone::Unknown, "These sources may have more drift than is shown here", html! { p.links {
                @for id in partial.iter().take(12) { a href=(Location::of(id, View::Drift).href()) { (plain(&id.name)) } }
                @if partial.len() > 12 { "and " (partial.len() - 12) " more" }
            } }, html! {}))
        }
        (lists(app, location, entries, sources.iter().flat_map(|source| corrected(source)).collect(), partial.is_empty()))
    }
}

fn lists<'a>(
    app: &Arc<App>,
    location: &Location,
    mut uncorrected: Vec<Entry<'a>>,
    mut corrected: Vec<Entry<'a>>,
    is_certain: bool,
) -> Markup {
    let is_in_sync = uncorrected.is_empty();
    let has_any = !(uncorrected.is_empty() && corrected.is_empty());
    let search_text = |(source, object): &Entry| {
        let fields =
            object.fields.iter().flat_map(|field| [&field.path].into_iter().chain(&field.manager)).chain(&object.user);
        fields.fold(
            format!("{} {:?} {}", id_of(source), object.change, spellings(&(&object.object).into()).join(" ")),
            |all, more| all + " " + more,
        )
    };
    [&mut uncorrected, &mut corrected]
        .into_iter()
        .for_each(|entries| entries.retain(|entry| location.matches_search(|| search_text(entry))));
    corrected.sort_by_key(|(_, object)| std::cmp::Reverse(object.corrected_at.as_ref().map(|time| time.0)));
    let (shown, pages) = paged(location, &uncorrected, PAGE);
    html! {
        @if has_any { (toolbar(location, "Search objects, fields and tools", 0, &[])) }
        @if is_in_sync && is_certain {
            (empty("Nothing differs from Git", html! { "A change made in the cluster shows here as it happens." }))
        } @else if !is_in_sync && uncorrected.is_empty() { (nothing_found(location)) }
        div #drift { @for (source, object) in shown { (card(app, location, source, object)) } }
        (pages)
        @if !corrected.is_empty() {
            h2 { "Recent corrections" }
            div #corrections { @for (source, object) in corrected.iter().take(CORRECTIONS) { (card(app, location, source, object)) } }
        }
    }
}

/// A Secret's values are never written into Git, and a deletion is accepted by editing Git.
fn can_be_accepted(drifted: &DriftedObject) -> bool {
    drifted.change == Change::Modified && !ObjectId::from(&drifted.object).kind.is_secret()
}

pub(super) fn can_reject(source: &GitSource) -> bool {
    source.spec.mode != Mode::Observe && !source.spec.suspend
}

fn actions(source: &GitSource, drifted: &DriftedObject) -> impl Iterator<Item = Button> {
    let accept = can_be_accepted(drifted).then(|| Button::new(Action::Accept, "Accept…"));
    let reject = can_reject(source).then(|| Button::new(Action::Reject, "Reject…"));
    accept.into_iter().chain(reject).map(|button| button.on(&drifted.object))
}

fn actions_on_all(source: &GitSource, all: &[DriftedObject]) -> impl Iterator<Item = Button> {
    let accept =
        all.iter().find(|it| can_be_accepted(it)).map(|it| Button::new(Action::Accept, "Accept all…").like(&it.object));
    accept.into_iter().chain(can_reject(source).then(|| Button::new(Action::Reject, "Reject all…")))
}

fn card(app: &Arc<App>, location: &Location, source: &GitSource, drifted: &DriftedObject) -> Markup {
    let id = id_of(source);
    let corrected = drifted.corrected_at.as_ref().map(|time| time.0);
    let state = match (corrected, drifted.change) {
        (Some(_), _) => (Tone::Good, "Corrected"),
        (None, Change::Missing) => (Tone::Bad, "Missing"),
        (None, Change::Modified) => (Tone::Warning, "Modified"),
    };
    html! {
        article.card data-key=(format!("{id} {} {corrected:?}", ObjectId::from(&drifted.object))) {
            header {
                (badge(state))
                h3 { a href=(Location::of_object(&id, &(&drifted.object).into()).href()) data-row { (object_name(&drifted.object)) } }
                @if location.source.is_empty() { span.faint { "in " a href=(Location::of(&id, View::Drift).href()) { (plain(&id.name)) } } }
                span.faint { (ago(corrected.unwrap_or(drifted.since.0))) }
                @if corrected.is_none() { div.actions { (buttons(app, source, actions(source, drifted))) } }
            }
            (difference(drifted))
        }
    }
}

pub(crate) fn difference(drifted: &DriftedObject) -> Markup {
    let (is, sides) = if drifted.corrected_at.is_some() { ("was", Sides::Corrected) } else { ("is", Sides::Drifted) };
    html! {
        @if drifted.change == Change::Missing { p { "It " (is) " in Git and not in the cluster." } }
        @if let (Change::Missing, Some(user)) = (drifted.change, &drifted.user) { p.faint { "Deleted by " b { (plain(user)) } } }
        @if let Some(message) = &drifted.message { p { (plain(message)) } }
        (fields(&drifted.fields, sides))
        @if let Some(more) = drifted.more_fields { p.faint { "and " (more) " more fields" } }
    }
}
