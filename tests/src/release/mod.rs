//! Recordings of releases: what a release stored in a cluster, and its interface.
//!
//! `tests/data/releases/README.md` describes the files.

mod interface;
mod manifests;
mod snapshot;
mod states;

use std::fs;
use std::path::{Path, PathBuf};

pub use interface::interface;
pub use snapshot::{Restored, restore};

use crate::{World, tools};

/// The folder that has a folder for each recorded release.
pub fn folder() -> PathBuf {
    tools::root().join("tests/data/releases")
}

/// The folders of all recorded releases. There is at least one.
pub fn recordings() -> Vec<PathBuf> {
    let entries = fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path());
    let recordings = Vec::from_iter(entries.filter(|path| path.is_dir()));
    assert!(!recordings.is_empty(), "no release is recorded in {}", folder().display());
    recordings
}

/// Records `binary` in `folder`. From then on, this process runs that binary instead of the built one.
pub fn record(binary: PathBuf, folder: &Path) {
    tools::RELEASED_BINARY.set(binary).expect("a process can record only one release");
    let interface = String::from_iter(interface().into_iter().map(|line| line + "\n"));
    let world = World::start("");
    let sources = states::reach_all(&world);
    world.operator.stop("TERM");
    snapshot::save(&world, &sources, folder);
    fs::write(folder.join("interface.txt"), interface).unwrap();
}
