//! Draws a graph as SVG, with a table of the same edges for screen readers.

use std::collections::{BTreeSet, HashMap};

use maud::{Markup, html};
use mooring_core::graph::Edge;

use super::parts::{Tone, badge, plain};
use crate::layout::{HEIGHT, Layout, WIDTH, layout, left};

/// One box.
pub(super) struct NodeBox {
    pub(super) kind: String,
    pub(super) name: String,
    /// The full name, for the tooltip.
    pub(super) title: String,
    pub(super) state: (Tone, &'static str),
    pub(super) href: String,
    pub(super) step: usize,
}

/// Supplies the labels and links for the nodes of a graph.
pub(super) trait GraphLabels {
    fn node_box(&self, node: usize) -> NodeBox;
    /// True if something waits because of this edge now.
    fn blocks(&self, edge: Edge) -> bool;
    fn step_title(&self, step: usize) -> String;
    /// Shows how to declare an edge that was only discovered.
    fn how_to_declare(&self, edge: Edge) -> Markup;
}

/// The maximum number of boxes in one drawing.
const MAX_BOXES: usize = 250;

/// Shortens `text` to `room` characters by cutting out the middle, since names tend to differ at their ends.
fn fit(text: &str, room: usize) -> String {
    let letters = Vec::from_iter(plain(text).chars());
    if letters.len() <= room {
        return String::from_iter(letters);
    }
    letters[..room / 2].iter().chain(&['…']).chain(&letters[letters.len() + 1 + room / 2 - room..]).collect()
}

fn caption(NodeBox { kind, state: (tone, word), .. }: &NodeBox) -> String {
    let state = if *tone == Tone::Good { String::new() } else { format!(" · {word}") };
    fit(kind, 25 - state.chars().count()) + &state
}

/// Draws the nodes in `focus`, with their direct dependencies and dependents.
pub(super) fn drawing(labels: &impl GraphLabels, focus: &[usize], all: &[Edge], discovered: &str) -> Markup {
    let wanted = BTreeSet::from_iter(focus);
    let touching = Vec::from_iter(all.iter().filter(|edge| wanted.contains(&edge.from) || wanted.contains(&edge.to)));
    let neighbours = BTreeSet::from_iter(
        touching.iter().flat_map(|edge| [edge.from, edge.to]).filter(|node| !wanted.contains(node)),
    );
    let nodes = Vec::from_iter(focus.iter().chain(&neighbours).copied().take(MAX_BOXES));
    let index: HashMap<_, _> = nodes.iter().enumerate().map(|(index, node)| (*node, index)).collect();
    let local = |edge: &Edge| Some((*edge, Edge { from: *index.get(&edge.from)?, to: *index.get(&edge.to)?, ..*edge }));
    let (originals, edges): (Vec<_>, Vec<_>) = touching.into_iter().filter_map(local).unzip();

    let boxes = Vec::from_iter(nodes.iter().map(|node| labels.node_box(*node)));
    let steps = Vec::from_iter(BTreeSet::from_iter(boxes.iter().map(|node_box| node_box.step)));
    let columns = Vec::from_iter(boxes.iter().map(|node_box| steps.partition_point(|step| *step < node_box.step)));
    let Layout { corners, paths, size: (width, height) } = layout(&columns, &edges);
    let sort = |edge: Edge| match edge.declared {
        true if labels.blocks(edge) => "blocking",
        true => "declared",
        false => "discovered",
    };
    let sorts = Vec::from_iter(originals.iter().copied().map(sort));
    let blocking = sorts.contains(&"blocking").then_some(("blocking", "Blocking: it is waiting now"));
    html! {
        p.legend {
            @for (sort, words) in [("declared", "Declared: it waits for the other"), ("discovered", discovered)].into_iter().chain(blocking) {
                span { svg width="34" height="10" aria-hidden="true" { path.edge.(sort) d="M0 5H33" marker-end=(format!("url(#{sort})")) {} } (words) }
            }
            span { "Steps are applied from left to right." }
        }
        div.canvas tabindex="0" role="group" aria-label="The graph; the table beneath has the same in words" {
            svg #graph width=(width) height=(height) {
                defs {
                    @for (sort, shape) in [("declared", "M0 0L8 4L0 8z"), ("blocking", "M0 0L8 4L0 8z"), ("discovered", "M1 0L8 4L1 8")] {
                        marker id=(sort) markerUnits="userSpaceOnUse" markerWidth="9" markerHeight="9" refX="8" refY="4" orient="auto" { path d=(shape) {} }
                    }
                }
                @for (column, step) in steps.iter().enumerate() { text.step x=(left(column)) y="16" { (labels.step_title(*step)) } }
                @for ((edge, path), sort) in edges.iter().zip(paths).zip(&sorts) {
                    path.edge.(sort) d=(path) data-ends=(format!("{} {}", edge.from, edge.to)) marker-end=(format!("url(#{sort})")) {
                        title { (plain(&boxes[edge.from].title)) " → " (plain(&boxes[edge.to].title)) }
                    }
                }
                @for (number, (node_box, (x, y))) in boxes.iter().zip(corners).enumerate() {
                    a.node href=(node_box.href) data-key=(node_box.title) data-node=(number) data-row {
                        title { (plain(&node_box.title)) ": " (node_box.state.1) }
                        g transform=(format!("translate({x} {y})")) {
                            rect.(node_box.state.0.class()) width=(WIDTH) height=(HEIGHT) rx="6" {}
                            path.icon.(node_box.state.0.class()) d=(node_box.state.0.shape()) transform="translate(9 14)" {}
                            text.kind x="33" y="17" { (caption(node_box)) }
                            text x="33" y="34" { (fit(&node_box.name, 21)) }
                        }
                    }
                }
            }
        }
        @if focus.len() + neighbours.len() > MAX_BOXES { p.faint { (focus.len() + neighbours.len() - MAX_BOXES) " more neighbours are left out. Search for one to see it." } }
        @if !edges.is_empty() {
            table.rows.edges {
                thead { tr { @for name in ["This", "Needs", "How", if edges.iter().all(|edge| edge.declared) { "" } else { "To declare it" }] { th scope="col" { (name) } } } }
                tbody { @for ((edge, original), sort) in edges.iter().zip(originals).zip(&sorts) {
                    @let [from, to] = [edge.from, edge.to].map(|node| &boxes[node]);
                    tr data-key=(format!("{} {}", from.title, to.title)) {
                        th scope="row" { span.faint { (plain(&from.kind)) " " } (plain(&from.name)) " " (badge(from.state)) }
                        td { span.faint.narrow { "needs " } span.faint { (plain(&to.kind)) " " } (plain(&to.name)) " " (badge(to.state)) }
                        td { span.tag.(sort) { (sort) } }
                        td { @if !edge.declared { (labels.how_to_declare(original)) } }
                    }
                } }
            }
        }
    }
}
