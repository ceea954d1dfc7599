//! The caller's working tree, and changes to it that have not been saved yet.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use mooring_api::GitSource;
use mooring_core::text;
use mooring_engine::is_same_repository;
use mooring_git::{Commit, FileKind, Snapshot, remotes_beside};
use mooring_render::{Directory, Entry, EntryKind, Tree};

use crate::error::{Error, Result};

/// A larger file is not compared with a commit, and counts as changed.
const MAX_COMPARED_BYTES: usize = 64 << 20;

/// The root folder of a checked-out repository.
#[derive(Clone)]
pub struct WorkingTree {
    pub(crate) root: PathBuf,
    /// New file contents by path, which renders see and [`Self::save`] writes.
    drafts: BTreeMap<String, Vec<u8>>,
}

fn io_error(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::new(format!("{}: {error}", text::line(&path.to_string_lossy(), 1000)))
}

impl WorkingTree {
    /// The working tree that contains `path`, and `path` relative to it. Outside a repository, the root is its folder.
    pub fn around(path: &Path) -> Result<(Self, String)> {
        let path = path.canonicalize().map_err(io_error(path))?;
        let folder = if path.is_dir() { &path } else { path.parent().unwrap_or(&path) };
        let root = folder.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(folder);
        let inside = path.strip_prefix(root).unwrap_or(&path).to_string_lossy().into_owned();
        Ok((Self { root: root.to_owned(), drafts: BTreeMap::new() }, inside))
    }

    pub(crate) fn commit(&self, revision: &str) -> Option<Commit> {
        Commit::beside(&self.root, revision)
    }

    pub(crate) fn has_remote(&self, url: &str) -> bool {
        remotes_beside(&self.root).iter().any(|remote| is_same_repository(remote, url))
    }

    /// True if the files at or under `path` differ from those in `commit`, or cannot be read.
    pub(crate) fn differs_from(&self, commit: &Commit, path: &str) -> bool {
        let path = Vec::from_iter(path.split('/').filter(|name| !matches!(*name, "" | "."))).join("/");
        commit.open().ok().and_then(|snapshot| self.equals(&snapshot, &path)) != Some(true)
    }

    /// `None` if something cannot be read.
    fn equals(&self, snapshot: &Snapshot, path: &str) -> Option<bool> {
        let committed = snapshot.look(path).ok()?.map(|(kind, _)| kind);
        Some(match (committed, self.kind(path).ok()?) {
            // Git does not record an empty folder, so a folder that only one side has is compared entry by entry.
            (Some(FileKind::Folder) | None, Some(EntryKind::Folder)) => {
                let mut names: BTreeSet<_> = self.list(path).ok()?.into_iter().map(|entry| entry.name).collect();
                if committed.is_some() {
                    names.extend(snapshot.list(path).ok()?.into_iter().map(|(name, _)| name));
                }
                names.remove(".git");
                let child = |name| format!("{path}/{name}").trim_start_matches('/').to_owned();
                names.iter().all(|name| self.equals(snapshot, &child(name)) == Some(true))
            }
            (Some(FileKind::File), Some(EntryKind::File)) | (Some(FileKind::Link), Some(EntryKind::Link)) => {
                snapshot.read(path, MAX_COMPARED_BYTES).ok()?? == self.read(path, MAX_COMPARED_BYTES).ok()??
            }
            (Some(FileKind::Submodule), _) | (None, None) => true,
            _ => false,
        })
    }

    /// Why this does not seem to be a clone of the source's repository.
    pub fn mismatch(&self, source: &GitSource) -> Option<String> {
        let mut revisions =
            source.status.iter().flat_map(|status| status.fetched_revision.iter().chain(&status.synced_revision));
        let is_clone = source.spec.url.is_empty()
            || source.spec.url.starts_with("oci://")
            || self.has_remote(&source.spec.url)
            || revisions.any(|revision| self.commit(revision).is_some());
        let root = text::line(&self.root.to_string_lossy(), 1000);
        (!is_clone).then(|| format!("{root} has neither the source's repository as a remote nor its commit"))
    }

    /// Where `path` is once links are followed. It need not exist.
    fn resolve(&self, path: &str) -> Result<String> {
        let full = self.root.join(path.trim_start_matches('/'));
        let real =
            full.ancestors().find_map(|part| Some(part.canonicalize().ok()?.join(full.strip_prefix(part).ok()?)));
        let inside = real.as_deref().and_then(|real| real.strip_prefix(&self.root).ok());
        let inside = inside.filter(|inside| inside.iter().all(|name| name != ".." && name != ".git"));
        Ok(inside
            .ok_or_else(|| format!("{path} leads out of the working tree"))?
            .to_string_lossy()
            .trim_end_matches('/')
            .into())
    }

    pub(crate) fn kind_of(&self, path: &str) -> Option<EntryKind> {
        self.kind(&self.resolve(path).ok()?).ok()?
    }

    pub(crate) fn bytes(&self, path: &str) -> Result<Vec<u8>> {
        let real = self.resolve(path)?;
        self.drafts
            .get(&real)
            .cloned()
            .map_or_else(|| std::fs::read(self.root.join(real)).map_err(io_error(path.as_ref())), Ok)
    }

    pub(crate) fn draft(&mut self, path: &str, bytes: Vec<u8>) -> Result<()> {
        self.drafts.insert(self.resolve(path)?, bytes);
        Ok(())
    }

    /// An unused path for a new YAML file in `folder`.
    pub(crate) fn unused_path(&self, folder: &str, stem: &str) -> Result<String> {
        let stem = stem.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
        let stem = format!("{:.200}", stem.trim_start_matches('.'));
        let folder = self.resolve(folder)?;
        let path = |name: String| format!("{folder}/{name}.yaml").trim_start_matches('/').to_owned();
        let mut paths = [path(stem.clone())].into_iter().chain((2..).map(|number| path(format!("{stem}-{number}"))));
        Ok(paths.find(|path| !matches!(self.kind(path), Ok(Some(_)))).unwrap_or_default())
    }

    /// Writes the changed files, each one atomically.
    pub fn save(&self) -> Result<()> {
        let write = |path: &Path, bytes| {
            let folder = path.parent().unwrap_or(path);
            std::fs::create_dir_all(folder)?;
            let Ok(old) = path.metadata() else { return std::fs::File::create_new(path)?.write_all(bytes) };
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(bytes)?;
            file.as_file().set_permissions(old.permissions())?;
            Ok(file.persist(path).map(drop)?)
        };
        self.drafts
            .iter()
            .try_for_each(|(path, bytes)| write(&self.root.join(path), bytes).map_err(io_error(path.as_ref())))
    }

    fn drafted_in(&self, folder: &str) -> impl Iterator<Item = Entry> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        self.drafts.keys().filter_map(move |path| path.strip_prefix(&prefix)).map(|rest| match rest.split_once('/') {
            Some((name, _)) => Entry { name: name.to_owned(), kind: EntryKind::Folder },
            None => Entry { name: rest.to_owned(), kind: EntryKind::File },
        })
    }
}

impl Tree for WorkingTree {
    fn kind(&self, path: &str) -> io::Result<Option<EntryKind>> {
        let drafted =
            self.drafts.get(path).map(|_| EntryKind::File).or(self.drafted_in(path).next().map(|_| EntryKind::Folder));
        Ok(Directory(self.root.clone()).kind(path)?.or(drafted))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        let stored =
            if self.root.join(folder).exists() { Directory(self.root.clone()).list(folder)? } else { Vec::new() };
        let entries: BTreeMap<_, _> =
            self.drafted_in(folder).chain(stored).map(|entry| (entry.name.clone(), entry)).collect();
        Ok(entries.into_values().collect())
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Option<Vec<u8>>> {
        self.drafts
            .get(path)
            .map_or_else(|| Directory(self.root.clone()).read(path, limit), |bytes| Ok(Some(bytes.clone())))
    }
}
