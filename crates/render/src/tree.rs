//! The files that a render may read, and following links without leaving them.

use std::io::{self, Read};
use std::path::PathBuf;

use crate::limits;

/// What an entry of a folder is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// A symbolic link.
    Link,
    /// A Git submodule, whose files are not there.
    Submodule,
    /// A device, socket or pipe.
    Other,
}

/// An entry of a folder.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its name.
    pub name: String,
    /// What it is.
    pub kind: EntryKind,
}

/// A commit or a directory. Paths are relative to its root, with `/` between names, and never pass through a link.
pub trait Tree {
    /// What is at `path`, if anything.
    fn kind(&self, path: &str) -> io::Result<Option<EntryKind>>;
    /// The entries of a folder, in any order.
    fn list(&self, folder: &str) -> io::Result<Vec<Entry>>;
    /// A file's bytes or a link's target; `None` if there are more than `limit`.
    fn read(&self, path: &str, limit: usize) -> io::Result<Option<Vec<u8>>>;
}

/// A directory on disk.
pub struct Directory(pub PathBuf);

fn kind_of(type_: std::fs::FileType) -> EntryKind {
    match type_ {
        _ if type_.is_symlink() => EntryKind::Link,
        _ if type_.is_dir() => EntryKind::Folder,
        _ if type_.is_file() => EntryKind::File,
        _ => EntryKind::Other,
    }
}

impl Tree for Directory {
    fn kind(&self, path: &str) -> io::Result<Option<EntryKind>> {
        match self.0.join(path).symlink_metadata() {
            Ok(metadata) => Ok(Some(kind_of(metadata.file_type()))),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        let entry = |entry: io::Result<std::fs::DirEntry>| {
            let entry = entry?;
            Ok(Entry { name: entry.file_name().to_string_lossy().into_owned(), kind: kind_of(entry.file_type()?) })
        };
        self.0.join(folder).read_dir()?.map(entry).collect()
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Option<Vec<u8>>> {
        let path = self.0.join(path);
        if path.is_symlink() {
            return Ok(Some(path.read_link()?.into_os_string().into_encoded_bytes()));
        }
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
        Ok((bytes.len() <= limit).then_some(bytes))
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ResolveError {
    #[error("does not exist")]
    Missing,
    #[error("leads out of the repository")]
    Outside,
    #[error("leads through too many symbolic links")]
    Loop,
    #[error("cannot be read: {0}")]
    Io(#[from] io::Error),
}

pub(crate) fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() || name.is_empty() { format!("{folder}{name}") } else { format!("{folder}/{name}") }
}

/// The folder that `path` is in.
pub(crate) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// The last name of `path`.
pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `path` without empty names and `.`.
pub(crate) fn tidy_path(path: &str) -> String {
    path.split('/').filter(|name| !matches!(*name, "" | ".")).collect::<Vec<_>>().join("/")
}

/// `path` without `..` too, going by its text alone; `None` if it leaves the root.
pub(crate) fn collapse(path: &str) -> Option<String> {
    let mut names = Vec::new();
    for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
        if name == ".." {
            names.pop()?;
        } else {
            names.push(name);
        }
    }
    Some(names.join("/"))
}

/// A path that the spec gives: from `folder` or, with a leading `/`, from the root.
pub(crate) fn from_spec(folder: &str, path: &str) -> String {
    if path.starts_with('/') { path.to_owned() } else { join(folder, path) }
}

/// Resolves a path that a file in `folder` gives. An absolute one would be a path of the machine.
pub(crate) fn resolve_from(tree: &dyn Tree, folder: &str, path: &str) -> Result<(String, EntryKind), ResolveError> {
    if path.starts_with('/') { Err(ResolveError::Outside) } else { resolve(tree, &join(folder, path)) }
}

/// Where `path` really is, if it is a `kind`.
pub(crate) fn find(tree: &dyn Tree, path: &str, kind: EntryKind) -> Option<String> {
    resolve(tree, path).ok().filter(|(_, found)| *found == kind).map(|(location, _)| location)
}

/// Where `path` really is, with links, `.` and `..` resolved, and what is there.
pub(crate) fn resolve(tree: &dyn Tree, path: &str) -> Result<(String, EntryKind), ResolveError> {
    let reversed = |path: &str| path.rsplit('/').map(str::to_owned).collect::<Vec<_>>();
    let (mut done, mut todo) = (Vec::<String>::new(), reversed(path));
    let (mut kind, mut links) = (EntryKind::Folder, 0);
    while let Some(name) = todo.pop() {
        match name.as_str() {
            "" | "." => {}
            _ if kind == EntryKind::Submodule => break,
            _ if kind != EntryKind::Folder => return Err(ResolveError::Missing),
            ".." => drop(done.pop().ok_or(ResolveError::Outside)?),
            _ => {
                done.push(name);
                kind = tree.kind(&done.join("/"))?.ok_or(ResolveError::Missing)?;
            }
        }
        if kind == EntryKind::Link {
            links += 1;
            let target =
                tree.read(&done.join("/"), 4096)?.filter(|_| links <= limits::LINKS).ok_or(ResolveError::Loop)?;
            if target.starts_with(b"/") {
                return Err(ResolveError::Outside);
            }
            done.pop();
            todo.extend(reversed(&String::from_utf8_lossy(&target)));
            kind = EntryKind::Folder;
        }
    }
    Ok((done.join("/"), kind))
}
