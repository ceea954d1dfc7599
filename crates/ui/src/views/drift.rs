//! Shows drift: the values in Git beside those in the cluster, field by field.

use std::sync::Arc;

use maud::{Markup, html};
use mooring_api::{Change, ConditionType, DriftedField, DriftedObject, GitSource, Mode};
use mooring_client::id_of;
use mooring_core::id::ObjectId;
use similar::{ChangeTag, TextDiff};

use super::parts::{Tone, ago, badge, button, empty, notice, object_name, plain, utc_time};
use super::toolbar::{nothing_found, paged, toolbar};
use crate::actions::Action;
use crate::app::App;
use crate::location::{Location, View};
use crate::summary::status;

const PAGE: usize = 25;
const CORRECTIONS: usize = 20;
/// The limits on lines per value, and on bytes per line. `mooring drift` prints values in full.
const LINES: usize = 400;
const LINE_BYTES: usize = 4096;

type Entry<'a> = (&'a GitSource, &'a DriftedObject);

pub(super) fn tab(app: &Arc<App>, location: &Location, source: &Arc<GitSource>) -> Markup {
    let drift = status(source).drift.clone().unwrap_or_default();
    let full = app.full_drift(source);
    let objects = full.as_ref().map_or(&drift.objects, |report| &report.objects);
    let unknown = status(source).condition(ConditionType::Drifted).filter(|drifted| drifted.status == "Unknown");
    let gaps = Vec::from_iter(
        unknown.map(|drifted| &drifted.message).into_iter().chain(full.iter().flat_map(|report| &report.gaps).take(5)),
    );
    html! {
        @if !gaps.is_empty() {
            (notice(Tone::Unknown, "There may be more drift than is shown", html! { @for gap in &gaps { p { (plain(gap)) } } }, html! {}))
        }
        @if objects.len() > 1 {
            div.actions.all { (action_buttons(app, source, None, " all")) }
        }
        (lists(app, location, objects.iter().map(|it| (&**source, it)).collect(), drift.corrected.iter().map(|it| (&**source, it)).collect(), gaps.is_empty()))
    }
}

/// The drift of all sources, as far as their status lists it.
pub(super) fn all_sources(app: &App, location: &Location) -> Markup {
    let sources = app.sources();
    let drift = || sources.iter().filter_map(|source| Some((&**source, status(source).drift.as_ref()?)));
    let uncorrected = drift().flat_map(|(source, drift)| drift.objects.iter().map(move |it| (source, it))).collect();
    let corrected = drift().flat_map(|(source, drift)| drift.corrected.iter().map(move |it| (source, it))).collect();
    let is_partial = |source: &&Arc<GitSource>| {
        status(source).condition(ConditionType::Drifted).is_none_or(|drifted| drifted.status == "Unknown")
            || status(source).drift.as_ref().is_some_and(|drift| drift.count as usize > drift.objects.len())
    };
    let partial = Vec::from_iter(sources.iter().filter(is_partial).map(|source| id_of(source)));
    html! {
        h1 { "Drift" }
        p.faint.lead { "Long values are cut here. The page of a source has its drift in full." }
        @if !partial.is_empty() {
            (notice(Tone::Unknown, "These sources may have more drift than is shown here", html! { p.links {
                @for id in partial.iter().take(12) { a href=(Location::of(id, View::Drift).href()) { (plain(&id.name)) } }
                @if partial.len() > 12 { "and " (partial.len() - 12) " more" }
            } }, html! {}))
        }
        (lists(app, location, uncorrected, corrected, partial.is_empty()))
    }
}

fn lists<'a>(
    app: &App,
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
        fields.fold(format!("{} {}", id_of(source), ObjectId::from(&object.object)), |all, more| all + " " + more)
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
        div #drift { @for (source, object) in shown { (card(location, source, object, action_buttons(app, source, Some(object), ""))) } }
        (pages)
        @if !corrected.is_empty() {
            h2 { "Recent corrections" }
            div #corrections { @for (source, object) in corrected.iter().take(CORRECTIONS) { (card(location, source, object, html! {})) } }
        }
    }
}

fn action_buttons(app: &App, source: &GitSource, drifted: Option<&DriftedObject>, which: &str) -> Markup {
    let button = |action, verb| {
        button(app, source, (action, &format!("{verb}{which}…")), drifted.map(|drifted| &drifted.object))
    };
    html! {
        @if drifted.is_none_or(|drifted| drifted.change == Change::Modified) { (button(Action::Accept, "Accept")) }
        @if source.spec.mode != Mode::Observe && !source.spec.suspend { (button(Action::Reject, "Reject")) }
    }
}

fn card(location: &Location, source: &GitSource, drifted: &DriftedObject, actions: Markup) -> Markup {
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
                h3 tabindex="-1" data-row { (object_name(&drifted.object)) }
                @if location.source.is_empty() { span.faint { "in " a href=(Location::of(&id, View::Drift).href()) { (plain(&id.name)) } } }
                span.faint { (ago(corrected.unwrap_or(drifted.since.0))) }
                div.actions { (actions) }
            }
            (difference(drifted))
        }
    }
}

pub(crate) fn difference(drifted: &DriftedObject) -> Markup {
    let (is, live) = if drifted.corrected_at.is_some() { ("was", "Cluster, before") } else { ("is", "Cluster") };
    html! {
        @if drifted.change == Change::Missing { p { "It " (is) " in Git and not in the cluster." } }
        @if let (Change::Missing, Some(user)) = (drifted.change, &drifted.user) { p.faint { "Deleted by " b { (plain(user)) } } }
        @if let Some(message) = &drifted.message { p { (plain(message)) } }
        (fields(&drifted.fields, live))
        @if let Some(more) = drifted.more_fields { p.faint { "and " (more) " more fields" } }
    }
}

pub(crate) fn fields(fields: &[DriftedField], live: &str) -> Markup {
    html! {
        @for field in fields {
            @let [git, cluster] = sides(field);
            div.field {
                div.path {
                    code { (plain(&field.path)) }
                    span.faint {
                        @match (&field.user, &field.manager) {
                            (Some(user), Some(manager)) => { "by " b { (plain(user)) } " with " (plain(manager)) }
                            (Some(name), None) | (None, Some(name)) => { "by " b { (plain(name)) } }
                            (None, None) => "no tool is on record",
                        }
                        @if let Some(time) = &field.time { " at " time datetime=(time.0) { (utc_time(time.0)) } }
                    }
                }
                div.side.git { span.label { "Git" } (git) }
                div.side.live { span.label { (live) } (cluster) }
            }
        }
    }
}

/// A side-by-side diff of the desired and the live value. Unchanged lines far from any change are left out.
fn sides(field: &DriftedField) -> [Markup; 2] {
    let values = [&field.desired, &field.live].map(Option::as_deref);
    let all_end_in_newline = values.iter().flatten().all(|text| text.ends_with('\n'));
    let [git, live] = values.map(|value| match value {
        None => Vec::new(),
        Some(text) if all_end_in_newline => text.split_terminator('\n').collect(),
        Some(text) => text.split('\n').collect(),
    });
    let diff = TextDiff::configure().timeout(std::time::Duration::from_millis(50)).diff_slices(&git, &live);
    // Masked values are equal on both sides, so there may be no changed lines. Everything is shown then.
    let groups =
        Some(diff.grouped_ops(3)).filter(|groups| !groups.is_empty()).unwrap_or_else(|| vec![diff.ops().to_vec()]);
    [(values[0], ChangeTag::Insert, git.len()), (values[1], ChangeTag::Delete, live.len())].map(|(value, other, total)| {
        let changes = groups.iter().flatten().flat_map(|op| diff.iter_changes(op)).filter(|change| change.tag() != other);
        let lines = Vec::from_iter(changes.take(LINES).map(|change| (if other == ChangeTag::Insert { change.old_index() } else { change.new_index() }.unwrap_or(0), change)));
        let gap = |from: usize, to: usize| html! { @if to > from { span.faint { "… " (mooring_core::text::count(to - from, "line")) } } };
        let next = |at: usize| at.checked_sub(1).map_or(0, |before| lines[before].0 + 1);
        html! {
            @if value.is_none() { em.faint { "not set" } } @else {
                pre {
                    @for (at, (number, change)) in lines.iter().enumerate() {
                        @let text = mooring_core::text::line(change.value(), LINE_BYTES);
                        (gap(next(at), *number))
                        @match change.tag() { ChangeTag::Equal => span { (text) }, ChangeTag::Delete => del { (text) }, ChangeTag::Insert => ins { (text) } }
                    }
                    (gap(next(lines.len()), total))
                }
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(desired: Option<&str>, live: &str) -> [String; 2] {
        let field = DriftedField {
            path: String::new(),
            desired: desired.map(Into::into),
            live: Some(live.into()),
            manager: None,
            user: None,
            time: None,
        };
        sides(&field).map(Markup::into_string)
    }

    #[test]
    fn only_the_lines_near_a_change_are_shown() {
        let lines: String = (0..100).map(|line| format!("{line}\n")).collect();
        let [git, live] = shown(Some(&lines), &lines.replace("50", "<b>"));
        let (before, after) = (
            r#"<pre><span class="faint">… 47 lines</span><span>47</span>"#,
            r#"<span>53</span><span class="faint">… 46 lines</span></pre>"#,
        );
        assert!(git.starts_with(before), "{git}");
        assert!(git.contains("<del>50</del>"), "{git}");
        assert!(git.ends_with(after), "{git}");
        assert!(live.starts_with(before), "{live}");
        assert!(live.contains("<ins>&lt;b&gt;</ins>"), "{live}");
        assert!(live.ends_with(after), "{live}");
    }

    #[test]
    fn what_is_absent_masked_or_invisible_is_told_apart() {
        assert_eq!(shown(None, ""), [r#"<em class="faint">not set</em>"#, "<pre><ins></ins></pre>"]);
        assert_eq!(shown(Some("***"), "***"), ["<pre><span>***</span></pre>"; 2]);
        assert_eq!(shown(Some("a"), "a\n")[1], "<pre><span>a</span><ins></ins></pre>");
        assert_eq!(shown(Some("a"), "a\u{202e}")[1], r"<pre><ins>a\u{202e}</ins></pre>");
    }
}
