//! Whether a plan's deletions have to wait, because the objects may have moved to a source that cannot be rendered.

use jiff::Timestamp;
use mooring_api::GitSource;
use mooring_core::moves::{Fallback, Neighbour, Reading, doubt, suspected};
use mooring_core::prune::Moves;
use mooring_git::Commit;

use crate::{WorkingTree, id_of};

/// Another GitSource in the namespace, whose objects are not known.
pub(super) struct Sibling {
    pub(super) source: GitSource,
    pub(super) follows_same_ref: bool,
    pub(super) reading: Reading,
}

/// Which objects of `source` may have moved to one of `siblings` between a commit in `since` and the working tree.
/// Without such commits or the tree, every path counts as changed.
pub(super) fn possible_moves(
    source: &GitSource,
    siblings: &[Sibling],
    since: &[&Commit],
    tree: Option<&WorkingTree>,
) -> Moves {
    let id = id_of(source);
    let mut strictest = None;
    let mut path_changed = false;
    for Sibling { source: other, follows_same_ref, reading } in siblings {
        let neighbour = Neighbour { source: other, follows_same_ref: *follows_same_ref, reading };
        let fallback = doubt((&id, &source.spec), None, neighbour, Timestamp::now()).map(|doubt| doubt.otherwise);
        strictest = strictest.max(fallback);
        if fallback == Some(Fallback::WaitIfPathChanged) {
            let path = other.spec.path.as_deref().unwrap_or_default();
            path_changed = path_changed
                || since.is_empty()
                || since.iter().any(|commit| tree.is_none_or(|tree| tree.differs_from(commit, path)));
        }
    }
    suspected(strictest, path_changed)
}
