//! A commit as the renderer reads it, and a record of what was read.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use mooring_git::{Commit, Content, FileKind, GitError, Remote, Snapshot};
use mooring_render::{Entry, EntryKind, Tree};

/// Submodules in one render, at any depth.
const SUBMODULES: usize = 200;
const GITMODULES: &str = ".gitmodules";

/// What a render saw, by path. The content counts only where it was read; that of a folder stands for all beneath it.
#[derive(Default)]
pub(crate) struct Footprint(BTreeMap<String, (Option<FileKind>, Option<Content>)>);

impl Footprint {
    fn covers(&self, path: &str) -> bool {
        let above = path.match_indices('/').map(|(at, _)| &path[..at]);
        above.chain(["", path]).any(|path| self.0.get(path).is_some_and(|(_, content)| content.is_some()))
    }

    /// Whether a render of `snapshot` would see the same.
    pub(crate) fn matches(&self, snapshot: &Snapshot) -> bool {
        self.0.iter().all(|(path, (kind, content))| {
            snapshot.look(path).is_ok_and(|now| {
                *kind == now.map(|now| now.0) && (content.is_none() || *content == now.map(|now| now.1))
            })
        })
    }
}

/// Fetches a submodule: from the repository that names it, its URL and its commit.
pub(crate) type FetchSubmodule<'a> = dyn Fn(&Remote, &str, &str) -> Result<(Remote, Commit), GitError> + 'a;

/// The commit itself, or a submodule.
struct Part {
    remote: Remote,
    snapshot: Snapshot,
}

/// A submodule, which is fetched when something in it is first looked at.
struct Mount {
    parent: Rc<Part>,
    /// Its path in the parent.
    place: String,
    opened: OnceCell<Result<Rc<Part>, GitError>>,
}

pub(crate) struct CommitTree<'a> {
    root: Rc<Part>,
    fetch: Option<&'a FetchSubmodule<'a>>,
    mounts: RefCell<BTreeMap<String, Rc<Mount>>>,
    pub(crate) footprint: RefCell<Footprint>,
    /// The first failure to read what the commit has, and the repository that it was about.
    pub(crate) trouble: OnceCell<(Remote, GitError)>,
}

impl<'a> CommitTree<'a> {
    pub(crate) fn open(
        remote: &Remote,
        commit: &Commit,
        fetch: Option<&'a FetchSubmodule<'a>>,
    ) -> Result<Self, GitError> {
        let root = Rc::new(Part { remote: remote.clone(), snapshot: commit.open()? });
        Ok(Self { root, fetch, mounts: RefCell::default(), footprint: RefCell::default(), trouble: OnceCell::new() })
    }

    fn io<T>(&self, part: &Part, result: Result<T, GitError>) -> io::Result<T> {
        result
            .inspect_err(|error| drop(self.trouble.set((part.remote.clone(), error.clone()))))
            .map_err(io::Error::other)
    }

    /// Looks at a path of a part, and records that.
    fn look(&self, part: &Rc<Part>, path: &str, with_content: bool) -> io::Result<Option<FileKind>> {
        let (found, footprint) = (self.io(part, part.snapshot.look(path))?, &mut self.footprint.borrow_mut());
        if Rc::ptr_eq(part, &self.root) && !footprint.covers(path) {
            footprint.0.insert(
                path.to_owned(),
                (found.map(|found| found.0), found.filter(|_| with_content).map(|found| found.1)),
            );
        }
        Ok(found.map(|found| found.0))
    }

    /// The part that has what lies in the folder `folder`, and the folder's path in there.
    fn enter<'p>(&self, folder: &'p str) -> io::Result<(Rc<Part>, &'p str)> {
        let ends = folder.match_indices('/').map(|(at, _)| at).chain([folder.len()]);
        let innermost =
            ends.filter_map(|end| Some((self.mounts.borrow().get(&folder[..end])?.clone(), end))).next_back();
        let Some((mount, end)) = innermost else { return Ok((self.root.clone(), folder)) };
        self.look(&mount.parent, &mount.place, true)?;
        self.look(&mount.parent, GITMODULES, true)?;
        let part = self.io(&mount.parent, mount.opened.get_or_init(|| self.mount(&mount)).clone())?;
        Ok((part, folder[end..].trim_start_matches('/')))
    }

    fn locate(&self, path: &str) -> io::Result<(Rc<Part>, String)> {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        self.enter(folder).map(|(part, folder)| (part, join(folder, name)))
    }

    fn mount(&self, Mount { parent, place, .. }: &Mount) -> Result<Rc<Part>, GitError> {
        let refuse = |cause: &str| GitError::InvalidUrl(format!("the submodule {place} {cause}"));
        if self.mounts.borrow().values().filter(|mount| mount.opened.get().is_some()).count() >= SUBMODULES {
            return Err(refuse(&format!("is one of more than {SUBMODULES}")));
        }
        let settings = parent.snapshot.look(GITMODULES)?.filter(|(kind, _)| *kind == FileKind::File);
        let settings =
            settings.map(|_| parent.snapshot.read(GITMODULES, 1 << 20)).transpose()?.flatten().unwrap_or_default();
        let found =
            (submodule_url(&String::from_utf8_lossy(&settings), place), parent.snapshot.look(place)?, self.fetch);
        let (Some(url), Some((_, id)), Some(fetch)) = found else { return Err(refuse("has no url in .gitmodules")) };
        let (remote, commit) = fetch(&parent.remote, &url, &id.to_string())?;
        Ok(Rc::new(Part { remote, snapshot: commit.open()? }))
    }

    /// What the renderer is told of the entry at `path`, which is at `place` in `parent`.
    fn present(&self, kind: FileKind, path: impl FnOnce() -> (String, String), parent: &Rc<Part>) -> EntryKind {
        match kind {
            FileKind::File => EntryKind::File,
            FileKind::Folder => EntryKind::Folder,
            FileKind::Link => EntryKind::Link,
            FileKind::Submodule if self.fetch.is_none() => EntryKind::Submodule,
            FileKind::Submodule => {
                let (path, place) = path();
                let mount = || Rc::new(Mount { parent: parent.clone(), place, opened: OnceCell::new() });
                self.mounts.borrow_mut().entry(path).or_insert_with(mount);
                EntryKind::Folder
            }
        }
    }
}

fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

/// libgit2 would follow an `include` in this file to any other on the machine.
fn submodule_url(gitmodules: &str, place: &str) -> Option<String> {
    let lines: Vec<_> = gitmodules.lines().map(str::trim).collect();
    let setting = |section: &[&str], wanted: &str| {
        let (_, value) = section
            .iter()
            .filter_map(|line| line.split_once('='))
            .rfind(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?;
        Some(value.trim().trim_matches('"').to_owned())
    };
    let mut sections = lines.split(|line| line.starts_with('['));
    setting(
        sections.find(|section| setting(section, "path").is_some_and(|path| path.trim_end_matches('/') == place))?,
        "url",
    )
}

impl Tree for CommitTree<'_> {
    fn kind(&self, path: &str) -> io::Result<Option<EntryKind>> {
        let (part, place) = self.locate(path)?;
        Ok(self.look(&part, &place, false)?.map(|kind| self.present(kind, || (path.to_owned(), place), &part)))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        let (part, place) = self.enter(folder)?;
        self.look(&part, place, true)?;
        let entry = |(name, kind): (String, FileKind)| Entry {
            kind: self.present(kind, || (join(folder, &name), join(place, &name)), &part),
            name,
        };
        Ok(self.io(&part, part.snapshot.list(place))?.into_iter().map(entry).collect())
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Option<Vec<u8>>> {
        let (part, place) = self.locate(path)?;
        if !self.footprint.borrow().covers(path) {
            self.look(&part, &place, true)?;
        }
        self.io(&part, part.snapshot.read(&place, limit))
    }
}
