//! The files of a fetched commit, read straight from the object database.

use std::path::{Path, PathBuf};

use git2::{ErrorCode, Oid, Repository};

use crate::GitError;

/// A commit that is in the cache.
#[derive(Clone, Debug, PartialEq)]
pub struct Commit {
    clone: PathBuf,
    id: Oid,
}

impl Commit {
    /// The commit `id`, if the clone has it.
    pub(crate) fn find(clone: &Path, id: &str) -> Option<Self> {
        let id = Repository::open_bare(clone).ok()?.find_commit_by_prefix(id).ok()?.id();
        Some(Self { clone: clone.to_owned(), id })
    }

    /// The full id.
    pub fn id(&self) -> String {
        self.id.to_string()
    }

    /// Opens the commit for reading. This and all reading blocks.
    pub fn open(&self) -> Result<Snapshot, GitError> {
        let repository = Repository::open_bare(&self.clone).map_err(GitError::cache)?;
        let root = repository.find_commit(self.id).map_err(GitError::cache)?.tree_id();
        Ok(Snapshot { repository, root })
    }
}

/// What an entry of a tree is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// A file, executable or not.
    File,
    /// A tree.
    Folder,
    /// A symbolic link, whose content is its target.
    Link,
    /// A submodule.
    Submodule,
}

impl FileKind {
    fn of(mode: i32) -> Self {
        match mode {
            0o040000 => Self::Folder,
            0o120000 => Self::Link,
            0o160000 => Self::Submodule,
            _ => Self::File,
        }
    }
}

/// An open commit. Paths start at its root.
pub struct Snapshot {
    repository: Repository,
    root: Oid,
}

impl Snapshot {
    fn entry(&self, path: &str) -> Result<(Oid, FileKind), git2::Error> {
        if path.is_empty() {
            return Ok((self.root, FileKind::Folder));
        }
        let entry = self.repository.find_tree(self.root)?.get_path(Path::new(path))?;
        Ok((entry.id(), FileKind::of(entry.filemode())))
    }

    /// What is at `path`, if anything.
    pub fn kind(&self, path: &str) -> Result<Option<FileKind>, GitError> {
        match self.entry(path) {
            Ok((_, kind)) => Ok(Some(kind)),
            // An object that is missing from a damaged clone is "not found" too, but in another class.
            Err(error) if error.code() == ErrorCode::NotFound && error.class() == git2::ErrorClass::Tree => Ok(None),
            Err(_) if path.contains('\0') => Ok(None),
            Err(error) => Err(GitError::cache(error)),
        }
    }

    /// The entries of a folder.
    pub fn list(&self, folder: &str) -> Result<Vec<(String, FileKind)>, GitError> {
        let tree = self.entry(folder).and_then(|(id, _)| self.repository.find_tree(id)).map_err(GitError::cache)?;
        Ok(tree
            .iter()
            .map(|entry| (String::from_utf8_lossy(entry.name_bytes()).into(), FileKind::of(entry.filemode())))
            .collect())
    }

    /// The content of a file or link; `None` if it has more than `limit` bytes.
    pub fn read(&self, path: &str, limit: usize) -> Result<Option<Vec<u8>>, GitError> {
        let read = |(id, _)| {
            let (size, _) = self.repository.odb()?.read_header(id)?;
            (size <= limit).then(|| Ok(self.repository.find_blob(id)?.content().to_vec())).transpose()
        };
        self.entry(path).and_then(read).map_err(GitError::cache)
    }
}
