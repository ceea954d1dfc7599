//! Lays out a graph in columns, so that no line passes behind a box.
//!
//! Each connected component gets a horizontal band of its own. A line reserves a thin slot, called a lane, in every
//! column that it crosses.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use mooring_core::graph::Edge;

pub(crate) const WIDTH: i32 = 208;
pub(crate) const HEIGHT: i32 = 44;
const PITCH: i32 = WIDTH + 96;
const GAP: i32 = 10;
const LANE: i32 = 4;
const BETWEEN_BANDS: i32 = 18;
/// Room for the columns' titles.
const TOP: i32 = 32;
/// The length of the straight end of a line, where its arrowhead goes.
const TIP: i32 = 10;
const MARGIN: i32 = 4;

pub(crate) struct Layout {
    /// The top left corner of each box.
    pub(crate) corners: Vec<(i32, i32)>,
    /// An SVG path for each edge, from the dependent to its dependency.
    pub(crate) paths: Vec<String>,
    pub(crate) size: (i32, i32),
}

pub(crate) fn left(column: usize) -> i32 {
    MARGIN + column as i32 * PITCH
}

/// A box or a lane in a column. In the list of slots, all boxes come before the lanes.
struct Slot {
    column: usize,
    height: i32,
    middle: i32,
    neighbours: Vec<usize>,
}

pub(crate) fn layout(columns: &[usize], edges: &[Edge]) -> Layout {
    let slot = |column, height| Slot { column, height, middle: 0, neighbours: Vec::new() };
    let mut slots = Vec::from_iter(columns.iter().map(|column| slot(*column, HEIGHT)));
    let mut lanes = HashMap::new();
    let mut routes = Vec::new();
    for edge in edges {
        let (start, end) = (columns[edge.from], columns[edge.to]);
        let mut route = vec![edge.from];
        for step in 1..start.abs_diff(end) {
            let column = if start < end { start + step } else { start - step };
            // Lines of the same style that lead to the same box share their lanes.
            route.push(*lanes.entry((edge.to, edge.declared, column)).or_insert_with(|| {
                slots.push(slot(column, LANE));
                slots.len() - 1
            }));
        }
        route.push(edge.to);
        for pair in route.windows(2) {
            slots[pair[0]].neighbours.push(pair[1]);
            slots[pair[1]].neighbours.push(pair[0]);
        }
        routes.push(route);
    }
    let bottom = bands(&slots).into_iter().fold(TOP, |top, band| top + arrange(&mut slots, band, top) + BETWEEN_BANDS);
    Layout {
        corners: slots[..columns.len()].iter().map(|slot| (left(slot.column), slot.middle - HEIGHT / 2)).collect(),
        paths: routes.iter().map(|route| path(&slots, route)).collect(),
        size: (left(columns.iter().max().map_or(0, |last| last + 1)) - 48, bottom - BETWEEN_BANDS),
    }
}

/// The slots of each connected component. Boxes without any edge are grouped into one last band.
fn bands(slots: &[Slot]) -> Vec<Vec<usize>> {
    let mut bands = Vec::new();
    let mut alone = Vec::new();
    let mut seen = vec![false; slots.len()];
    for start in 0..slots.len() {
        let mut band = Vec::new();
        let mut todo = vec![start];
        while let Some(index) = todo.pop() {
            if !std::mem::replace(&mut seen[index], true) {
                band.push(index);
                todo.extend(&slots[index].neighbours);
            }
        }
        band.sort_unstable();
        if band.len() > 1 { bands.push(band) } else { alone.extend(band) }
    }
    bands.extend((!alone.is_empty()).then_some(alone));
    bands
}

/// Stacks a band's slots beneath `top`, each near its neighbours. Returns the band's height.
fn arrange(slots: &mut [Slot], band: Vec<usize>, top: i32) -> i32 {
    let mut columns = BTreeMap::<_, Vec<_>>::new();
    band.into_iter().for_each(|index| columns.entry(slots[index].column).or_default().push(index));
    let height =
        columns.values().map(|column| column.iter().map(|index| slots[*index].height + GAP).sum()).max().unwrap_or(0);
    for round in 0..5 {
        for column in columns.values_mut() {
            let pull = |Slot { neighbours, .. }: &Slot| {
                neighbours.iter().map(|other| slots[*other].middle).sum::<i32>().checked_div(neighbours.len() as i32)
            };
            column.sort_by_cached_key(|index| if round == 0 { None } else { pull(&slots[*index]) });
            let mut next = top;
            for index in column {
                let slot = &mut slots[*index];
                slot.middle = next + slot.height / 2;
                next += slot.height + GAP;
            }
        }
    }
    height
}

fn path(slots: &[Slot], route: &[usize]) -> String {
    let (first, last) = (&slots[route[0]], &slots[route[route.len() - 1]]);
    let rightwards = first.column < last.column;
    // Lines leave a little beneath the middle and arrive a little above it, so that no arrow points at another line.
    let (start, end) = (first.middle + 6, last.middle - 6);
    if first.column == last.column {
        let (x, out) = (left(first.column) + WIDTH, left(first.column) + WIDTH + 36);
        return format!("M{x} {start}C{out} {start} {out} {end} {x} {end}");
    }
    let sides = |slot: &Slot| {
        if rightwards {
            (left(slot.column), left(slot.column) + WIDTH)
        } else {
            (left(slot.column) + WIDTH, left(slot.column))
        }
    };
    let (mut x, mut y) = (sides(first).1, start);
    let mut path = format!("M{x} {y}");
    for slot in route[1..].iter().map(|index| &slots[*index]) {
        let (near, far) = sides(slot);
        let is_lane = slot.height == LANE;
        let (bend, stop, level) =
            if is_lane { (near, far, slot.middle) } else { (near + TIP * (x - near).signum(), near, end) };
        let half = x.midpoint(bend);
        let _ = write!(path, "C{half} {y} {half} {level} {bend} {level}H{stop}");
        (x, y) = (far, level);
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boxes_stay_apart_and_no_line_passes_behind_one() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let columns = Vec::from_iter((0..20).map(|_| random.usize(..5)));
            let edges = Vec::from_iter((0..15).map(|from| Edge {
                from,
                to: random.usize(from + 1..20),
                declared: random.bool(),
            }));
            let Layout { corners, paths, size } = layout(&columns, &edges);
            for (index, (x, y)) in corners.iter().enumerate() {
                assert!(x + WIDTH <= size.0, "seed {seed}");
                assert!(y + HEIGHT <= size.1, "seed {seed}");
                assert!(
                    corners[..index].iter().all(|other| other.0 != *x || other.1.abs_diff(*y) >= HEIGHT as u32),
                    "seed {seed}"
                );
            }
            for (curve, far) in paths.iter().flat_map(|path| path.split('C').filter_map(|part| part.split_once('H'))) {
                let numbers =
                    Vec::from_iter(curve.split(' ').chain([far]).map(|number| number.parse::<i32>().unwrap()));
                let (x, y) = (numbers[4].min(numbers[6]), numbers[5]);
                let is_behind = |corner: &(i32, i32)| corner.0 == x && (corner.1..=corner.1 + HEIGHT).contains(&y);
                assert!(numbers[4].abs_diff(numbers[6]) == TIP as u32 || !corners.iter().any(is_behind), "seed {seed}");
            }
        }
    }
}
