//! The dependency graphs: between sources, and between the objects of one source.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use maud::{Markup, html};
use mooring_api::GitSource;
use mooring_client::{Inventory, id_of};
use mooring_core::dependency::dependencies;
use mooring_core::graph::{Edge, Graph, Node, depths};
use mooring_core::id::SourceId;
use mooring_core::sequence::Part;
use mooring_core::text;
use serde_json::json;

use super::drawing::{GraphLabels, NodeBox, drawing};
use super::objects::{self, State};
use super::overview;
use super::parts::{Tone, copyable, empty, when_read};
use super::toolbar::{nothing_found, paged, toolbar};
use crate::app::App;
use crate::location::{Location, View};
use crate::summary::SummaryState;

const PAGE: usize = 60;

struct Objects<'a> {
    source: SourceId,
    graph: &'a Graph,
    states: Vec<State>,
}

impl GraphLabels for Objects<'_> {
    fn node_box(&self, node: usize) -> NodeBox {
        let Node { id, step, .. } = &self.graph.nodes[node];
        NodeBox {
            kind: id.kind.kind.to_string(),
            name: id.name.to_string(),
            title: id.to_string(),
            state: self.states.get(node).map_or((Tone::Unknown, "Not applied"), |state| (*state).into()),
            href: Location::of(&self.source, View::Graph).searching(&id.to_string()).href(),
            step: *step,
        }
    }

    fn step_title(&self, step: usize) -> String {
        let steps = &self.graph.steps;
        let number = step + 1;
        match steps[step].part {
            Part::Before => format!("Step {number} · hooks before"),
            Part::After => format!("Step {number} · hooks after"),
            Part::Failure => "Hooks on failure".to_owned(),
            Part::During if steps.iter().any(|position| position.wave != 0) => {
                format!("Step {number} · wave {}", steps[step].wave)
            }
            Part::During => format!("Step {number}"),
        }
    }

    fn how_to_declare(&self, edge: Edge) -> Markup {
        html! {
            @match self.graph.declaration(edge) {
                Ok(annotation) => {
                    (copyable(&annotation))
                    @if &*self.graph.nodes[edge.to].id.kind.kind == "PersistentVolumeClaim" {
                        small.wrap { "Not for a claim that binds only once a Pod uses it: each would wait for the other." }
                    }
                }
                Err(why) => span.faint { "It cannot be: " (why) "." },
            }
        }
    }
}

pub(super) fn between_objects(app: &Arc<App>, location: &Location, source: &Arc<GitSource>) -> Markup {
    when_read(&app.inventory(source), "the objects", |inventory @ Inventory { graph, .. }| {
        let labels = Objects { source: id_of(source), graph, states: objects::states(source, inventory) };
        let mut found = Vec::from_iter(
            (0..graph.nodes.len()).filter(|node| location.matches_search(|| objects::search_text(&graph.nodes[*node]))),
        );
        // A link searches for one object's full name, which may be a prefix of others. An exact match wins.
        let named = found
            .iter()
            .copied()
            .find(|node| !location.search.is_empty() && graph.nodes[*node].id.to_string() == location.search);
        found.retain(|node| named.is_none_or(|named| named == *node));
        found.sort_by_key(|node| {
            (graph.nodes[*node].service.is_none(), &graph.nodes[*node].service, &graph.nodes[*node].id.namespace)
        });
        let (shown, pages) = paged(location, &found, PAGE);
        html! {
            (objects::gap(inventory))
            @if graph.nodes.is_empty() { (objects::no_objects()) } @else {
                (toolbar(location, "Search objects", 0, &[]))
                @if found.is_empty() { (nothing_found(location)) } @else {
                    (drawing(&labels, shown, &graph.edges, "Discovered: a field refers to the other"))
                    (pages)
                }
            }
        }
    })
}

struct Sources {
    /// Includes sources that are named as a dependency but were not found.
    nodes: Vec<(SourceId, Option<Arc<GitSource>>)>,
    steps: Vec<usize>,
    operator_namespace: String,
}

impl GraphLabels for Sources {
    fn node_box(&self, node: usize) -> NodeBox {
        let (id, source) = &self.nodes[node];
        NodeBox {
            kind: id.namespace.to_string(),
            name: id.name.to_string(),
            title: id.to_string(),
            state: source.as_ref().map_or((Tone::Unknown, "Not found"), |source| SummaryState::of(source).into()),
            href: Location::of(id, View::List).href(),
            step: self.steps[node],
        }
    }

    fn step_title(&self, step: usize) -> String {
        format!("Step {}", step + 1)
    }

    fn how_to_declare(&self, edge: Edge) -> Markup {
        let (child, source) = &self.nodes[edge.from];
        let (parent, its_source) = &self.nodes[edge.to];
        let entry = |id: SourceId| {
            if id.namespace == child.namespace {
                json!({"name": id.name})
            } else {
                json!({"name": id.name, "namespace": id.namespace})
            }
        };
        let all =
            Vec::from_iter(source.iter().flat_map(|source| dependencies(source)).chain([parent.clone()]).map(entry));
        html! {
            @if parent.namespace != child.namespace && *parent.namespace != self.operator_namespace {
                span.faint { "It cannot be: it is in another tenant's namespace." }
            } @else if its_source.as_ref().is_some_and(|source| dependencies(source).contains(child)) {
                span.faint { "It cannot be: the opposite is declared." }
            } @else { (copyable(&format!("dependsOn: {}", json!(all)))) }
        }
    }
}

pub(super) fn between_sources(app: &App, location: &Location) -> Markup {
    let all = app.sources();
    let mut links = BTreeMap::new();
    for source in all.iter() {
        links.extend(
            app.session
                .parent(source)
                .filter(|parent| *parent != id_of(source))
                .map(|parent| ((id_of(source), parent), false)),
        );
        links.extend(dependencies(source).into_iter().map(|other| ((id_of(source), other), true)));
    }
    let ids = Vec::from_iter(BTreeSet::from_iter(links.keys().flat_map(|(from, to)| [from, to])));
    let index = |id| ids.partition_point(|other| *other < id);
    let edges = Vec::from_iter(links.iter().map(|((from, to), declared)| Edge {
        from: index(from),
        to: index(to),
        declared: *declared,
    }));
    let nodes = Vec::from_iter(ids.iter().map(|id| ((*id).clone(), app.source(id))));
    let search_text = |(id, source): &(SourceId, Option<Arc<GitSource>>)| {
        source.as_deref().map_or(id.to_string(), overview::search_text)
    };
    let found = Vec::from_iter((0..nodes.len()).filter(|node| location.matches_search(|| search_text(&nodes[*node]))));
    let alone = all.len().saturating_sub(nodes.iter().filter(|(_, source)| source.is_some()).count());
    let labels = Sources {
        steps: depths(nodes.len(), edges.iter()),
        nodes,
        operator_namespace: app.session.tools().1.operator_namespace.clone(),
    };
    let (shown, pages) = paged(location, &found, PAGE);
    html! {
        h1 { "Dependencies between sources" }
        @if all.is_empty() { (overview::no_sources()) } @else if edges.is_empty() {
            (empty("No source depends on another", html! { code { "spec.dependsOn" } " makes one wait for another. What a source's objects need is on its own page." }))
        } @else {
            (toolbar(location, "Search sources", 0, &[]))
            @if found.is_empty() { (nothing_found(location)) } @else {
                (drawing(&labels, shown, &edges, "Discovered: the other has created it"))
                (pages)
            }
            @if alone > 0 { p.faint { "Left out: " (text::count(alone, "source")) " with no tie to any other." } }
        }
    }
}
