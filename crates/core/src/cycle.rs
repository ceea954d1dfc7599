//! Finding things that wait for each other.

use std::collections::HashMap;
use std::hash::Hash;

/// Some cycle that can be reached from `starts`. Its first node is also its last.
pub(crate) fn find<N: Clone + Eq + Hash>(
    starts: impl IntoIterator<Item = N>,
    edges: impl Fn(&N) -> Vec<N>,
) -> Option<Vec<N>> {
    // A chain may be as long as a source is large, so this does not recurse.
    let mut is_open = HashMap::new();
    let (mut path, mut todo) = (Vec::new(), vec![Vec::from_iter(starts).into_iter()]);
    while let Some(rest) = todo.last_mut() {
        match rest.next().map(|node| (is_open.get(&node).copied(), node)) {
            Some((Some(true), node)) => {
                return Some(path.into_iter().skip_while(|other| *other != node).chain([node.clone()]).collect());
            }
            Some((Some(false), _)) => {}
            Some((None, node)) => {
                is_open.insert(node.clone(), true);
                todo.push(edges(&node).into_iter());
                path.push(node);
            }
            None => {
                todo.pop();
                is_open.extend(path.pop().map(|node| (node, false)));
            }
        }
    }
    None
}
