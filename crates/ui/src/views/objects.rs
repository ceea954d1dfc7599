//! A source's objects, grouped by service.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use maud::{Markup, html};
use mooring_api::GitSource;
use mooring_client::{Health, Inventory, Member, id_of};
use mooring_core::graph::Node;
use mooring_core::id::ObjectId;
use mooring_core::text;

use super::parts::{Tone, badge, empty, notice, plain, when_read};
use super::toolbar::{nothing_found, paged, toolbar};
use crate::app::App;
use crate::location::{Location, View};
use crate::summary::status;

const PAGE: usize = 200;

/// An object's health, and whether it has drifted. The worst state sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct State(Health, std::cmp::Reverse<bool>);

impl From<State> for (Tone, &'static str) {
    fn from(State(health, drifted): State) -> Self {
        match health {
            Health::Failed => (Tone::Bad, "Failed"),
            Health::Missing => (Tone::Bad, "Missing"),
            Health::Progressing => (Tone::Busy, "Progressing"),
            Health::Healthy if drifted.0 => (Tone::Warning, "Drifted"),
            Health::Healthy => (Tone::Good, "Healthy"),
        }
    }
}

/// The state of each object in the inventory. Drift is taken from status, which may be newer than the inventory.
pub(super) fn states(source: &GitSource, inventory: &Inventory) -> Vec<State> {
    let drifted: HashSet<_> =
        status(source).drift.iter().flat_map(|drift| &drift.objects).map(|it| ObjectId::from(&it.object)).collect();
    let state = |(member, node): (&Member, &Node)| State(member.health, std::cmp::Reverse(drifted.contains(&node.id)));
    inventory.members.iter().zip(&inventory.graph.nodes).map(state).collect()
}

pub(super) fn search_text(node: &Node) -> String {
    format!("{} {}", node.id, node.service.as_deref().unwrap_or_default())
}

pub(super) fn no_objects() -> Markup {
    empty("This source has no objects in the cluster", html! { "They show here once a commit has been applied." })
}

pub(super) fn gap(inventory: &Inventory) -> Markup {
    html! { @if let Some(gap) = &inventory.gap { (notice(Tone::Unknown, "There may be more objects", html! { p { "You " (plain(gap)) "." } }, html! {})) } }
}

pub(super) fn tab(app: &Arc<App>, location: &Location, source: &Arc<GitSource>) -> Markup {
    when_read(&app.inventory(source), "the objects", |inventory| {
        html! { (gap(inventory)) @if inventory.members.is_empty() { (no_objects()) } @else { (list(location, source, inventory)) } }
    })
}

fn list(location: &Location, source: &GitSource, inventory: &Inventory) -> Markup {
    let states = states(source, inventory);
    let nodes = &inventory.graph.nodes;
    let found: Vec<_> =
        (0..states.len()).filter(|index| location.matches_search(|| search_text(&nodes[*index]))).collect();
    let is = |word: &str, index: usize| {
        <(Tone, &str)>::from(states[index]).1 == word || word == "Drifted" && states[index].1.0
    };
    let filters = [
        (Tone::Bad, "Failed"),
        (Tone::Bad, "Missing"),
        (Tone::Busy, "Progressing"),
        (Tone::Warning, "Drifted"),
        (Tone::Good, "Healthy"),
    ];
    let filters = filters.map(|(tone, word)| (tone, word, found.iter().filter(|index| is(word, **index)).count()));

    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for &index in found.iter().filter(|index| location.only.is_empty() || is(&location.only, **index)) {
        let Node { id, service, .. } = &nodes[index];
        groups
            .entry((service.is_none(), service.as_ref().map(|service| (service, &id.namespace))))
            .or_default()
            .push(index);
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups
        .iter_mut()
        .for_each(|group| group.sort_by_key(|index| (states[*index], std::cmp::Reverse(nodes[*index].step))));
    groups.sort_by_key(|group| states[group[0]]);
    let rows = Vec::from_iter(groups.iter().flat_map(|group| group.iter().map(move |index| (group, *index))));
    let (shown, pages) = paged(location, &rows, PAGE);
    html! {
        (toolbar(location, "Search objects", found.len(), &filters))
        @if rows.is_empty() { (nothing_found(location)) } @else {
            table.rows.objects {
                thead { tr { @for name in ["State", "Kind", "Name", "Namespace", "Detail"] { th scope="col" { (name) } } } }
                @for run in shown.chunk_by(|one, next| one.0[0] == next.0[0]) {
                    @let (group, first) = (run[0].0, &nodes[run[0].1]);
                    tbody data-key=(first.service.as_ref().map(|service| format!("{}/{service}", first.id.namespace)).unwrap_or_default()) {
                        tr.group { th scope="rowgroup" colspan="5" {
                            (plain(first.service.as_deref().unwrap_or("Other objects"))) span.faint { " " (text::count(group.len(), "object")) }
                        } }
                        @for (_, index) in run { (row(source, &inventory.members[*index], &nodes[*index].id, states[*index])) }
                    }
                }
            }
            (pages)
        }
    }
}

fn row(source: &GitSource, member: &Member, id: &ObjectId, state: State) -> Markup {
    let there = |view| Location::of(&id_of(source), view).searching(&id.to_string()).href();
    html! {
        tr data-key=(id.argument()) {
            td { (badge(state.into())) }
            td.faint { (plain(&id.kind.kind)) }
            th scope="row" { a href=(there(View::Graph)) data-row title="Show what it needs, and what needs it" { (plain(&id.name)) } }
            td.faint { @if !id.namespace.is_empty() { span.narrow { "in " } (plain(&id.namespace)) } }
            td {
                @if let Some(message) = &member.message { (plain(message)) " " }
                @if state.1.0 { a href=(there(View::Drift)) { "differs from Git" } }
            }
        }
    }
}
