//! A source's objects, grouped by service.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use maud::{Markup, html};
use mooring_api::GitSource;
use mooring_client::{ObjectList, ObjectRow, ObjectState, id_of};
use mooring_core::id::ObjectId;
use mooring_core::text;

use super::parts::{Tone, badge, empty, gaps, plain, state_of, tone_of, when_read};
use super::toolbar::{nothing_found, paged, toolbar};
use crate::app::App;
use crate::location::{Location, View, spellings};

const PAGE: usize = 200;

/// The nodes of the list's graph that the search finds. A search for exactly an object or a service finds only that.
pub(super) fn search(location: &Location, list: &ObjectList) -> Vec<usize> {
    let nodes = &list.graph.nodes;
    let wanted = location.search.trim();
    if wanted.is_empty() {
        return Vec::from_iter(0..nodes.len());
    }
    let names = Vec::from_iter(nodes.iter().map(|node| spellings(&node.id)));
    let all_names = |index: usize| names[index].iter().chain(&nodes[index].service);
    let exact = Vec::from_iter(
        (0..nodes.len()).filter(|index| all_names(*index).any(|name| name.eq_ignore_ascii_case(wanted))),
    );
    if !exact.is_empty() {
        return exact;
    }
    let text = |index: usize| {
        let state = list.rows.get(index).map(|row| {
            let synonyms = if row.state == ObjectState::Failed { "failing" } else { "" };
            let drifted = if row.drifted { "drifted" } else { "" };
            format!("{} {synonyms} {drifted} {}", state_of(row).1, row.message.as_deref().unwrap_or_default())
        });
        all_names(index).fold(state.unwrap_or_default(), |text, name| text + " " + name)
    };
    (0..nodes.len()).filter(|index| location.matches_search(|| text(*index))).collect()
}

pub(super) fn no_objects(list: &ObjectList) -> Markup {
    html! {
        @if !list.is_complete { p.empty aria-busy="true" { "Reading the objects…" } }
        @else if list.gaps.is_empty() { (empty("This source has no objects", html! { "They show here once a commit declares some." })) }
    }
}

pub(super) fn incomplete(list: &ObjectList) -> Markup {
    gaps("This list may be incomplete", &list.gaps)
}

pub(super) fn tab(app: &Arc<App>, location: &Location, source: &Arc<GitSource>) -> Markup {
    when_read(&app.objects(source), "the objects", |list| {
        html! { (incomplete(list)) @if list.rows.is_empty() { (no_objects(list)) } @else { (table(location, source, list)) } }
    })
}

fn table(location: &Location, source: &GitSource, list: &ObjectList) -> Markup {
    let ObjectList { rows, graph, .. } = list;
    let mut found = search(location, list);
    found.retain(|index| *index < rows.len());
    let is = |word: &str, index: usize| state_of(&rows[index]).1 == word || word == "Drifted" && rows[index].drifted;
    use ObjectState::*;
    let mut filters = Vec::from(
        [Failed, Missing, Progressing, DeletionWaits, NotApplied, Unknown, Healthy].map(|it| (tone_of(it), it.label())),
    );
    filters.insert(filters.len() - 1, (Tone::Warning, "Drifted"));
    let filters = Vec::from_iter(
        filters.into_iter().map(|(tone, word)| (tone, word, found.iter().filter(|index| is(word, **index)).count())),
    );

    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for &index in found.iter().filter(|index| location.only.is_empty() || is(&location.only, **index)) {
        let node = &graph.nodes[index];
        let service = node.service.as_ref().map(|service| (service, &node.id.namespace));
        groups.entry((service.is_none(), service)).or_default().push(index);
    }
    let urgency = |index: usize| (rows[index].state, !rows[index].drifted);
    let mut groups = Vec::from_iter(groups.into_values());
    groups.iter_mut().for_each(|group| group.sort_by_key(|index| (urgency(*index), Reverse(graph.nodes[*index].step))));
    groups.sort_by_key(|group| urgency(group[0]));
    let ordered = Vec::from_iter(groups.iter().flat_map(|group| group.iter().map(move |index| (group, *index))));
    let (shown, pages) = paged(location, &ordered, PAGE);
    html! {
        (toolbar(location, "Search objects", found.len(), &filters))
        @if ordered.is_empty() { (nothing_found(location)) } @else {
            table.rows.objects {
                thead { tr { @for name in ["State", "Kind", "Name", "Namespace", "Detail"] { th scope="col" { (name) } } } }
                @for run in shown.chunk_by(|one, next| one.0[0] == next.0[0]) {
                    @let (group, first) = (run[0].0, &graph.nodes[run[0].1]);
                    tbody data-key=(first.service.as_ref().map(|service| format!("{}/{service}", first.id.namespace)).unwrap_or_default()) {
                        tr.group { th scope="rowgroup" colspan="5" {
                            (plain(first.service.as_deref().unwrap_or("Other objects"))) span.faint { " " (text::count(group.len(), "object")) }
                        } }
                        @for (_, index) in run { (row(source, &rows[*index], &graph.nodes[*index].id)) }
                    }
                }
            }
            (pages)
        }
        @if !list.is_complete { p.faint aria-busy="true" { "Still comparing with Git…" } }
    }
}

fn row(source: &GitSource, row: &ObjectRow, id: &ObjectId) -> Markup {
    let source = id_of(source);
    html! {
        tr data-key=(id.argument()) {
            td { (badge(state_of(row))) }
            td.faint { (plain(&id.kind.kind)) }
            th scope="row" { a href=(Location::of_object(&source, id).href()) data-row { (plain(&id.name)) } }
            td.faint { @if !id.namespace.is_empty() { span.narrow { "in " } (plain(&id.namespace)) } }
            td {
                @if let Some(message) = &row.message { (plain(message)) " " }
                @if row.drifted { a href=(Location::of(&source, View::Drift).searching(&id.to_string()).href()) { "differs from Git" } }
            }
        }
    }
}
