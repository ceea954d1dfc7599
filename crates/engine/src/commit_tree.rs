//! A commit as the renderer reads it.

use std::cell::Cell;
use std::io;

use mooring_git::{Commit, FileKind, GitError, Snapshot};
use mooring_render::{Entry, EntryKind, Tree};

pub(crate) struct CommitTree {
    snapshot: Snapshot,
    damaged: Cell<bool>,
}

impl CommitTree {
    pub(crate) fn open(commit: &Commit) -> Result<Self, GitError> {
        Ok(Self { snapshot: commit.open()?, damaged: Cell::new(false) })
    }

    /// Whether something that the commit has could not be read.
    pub(crate) fn is_damaged(&self) -> bool {
        self.damaged.get()
    }

    fn io<T>(&self, result: Result<T, GitError>) -> io::Result<T> {
        result.inspect_err(|_| self.damaged.set(true)).map_err(io::Error::other)
    }
}

fn entry_kind(kind: FileKind) -> EntryKind {
    match kind {
        FileKind::File => EntryKind::File,
        FileKind::Folder => EntryKind::Folder,
        FileKind::Link => EntryKind::Link,
        FileKind::Submodule => EntryKind::Submodule,
    }
}

impl Tree for CommitTree {
    fn kind(&self, path: &str) -> io::Result<Option<EntryKind>> {
        Ok(self.io(self.snapshot.kind(path))?.map(entry_kind))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        let entries = self.io(self.snapshot.list(folder))?.into_iter();
        Ok(entries.map(|(name, kind)| Entry { name, kind: entry_kind(kind) }).collect())
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Option<Vec<u8>>> {
        self.io(self.snapshot.read(path, limit))
    }
}
