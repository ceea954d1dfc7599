//! The Git repository: one branch, with a folder of manifests for each team.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use mooring_core::id::{GroupKind, ObjectId, Revision};
use mooring_core::marks::Key;
use mooring_core::select::Rendered;

pub const FOLDERS: usize = 3;
/// Names below [`FOLDERS`] never leave the folder with their number, so that no folder is empty.
pub const NAMES: u8 = 40;

/// The name of an object. No commit has the same name in two folders.
pub type Name = u8;

pub fn holds_data(name: Name) -> bool {
    name % 8 == 7
}

pub fn object_id(name: Name) -> ObjectId {
    let kind = if holds_data(name) { "PersistentVolumeClaim" } else { "ConfigMap" };
    ObjectId::new(GroupKind::new("", kind), "team", &name.to_string())
}

/// The annotation `mooring.dev/prune`.
#[derive(Clone, Copy, Debug, Default, Hash, PartialEq)]
pub enum Mark {
    #[default]
    None,
    Confirm,
    Keep,
}

#[derive(Clone, Copy, Debug, Default, Hash, PartialEq)]
pub enum Flaw {
    #[default]
    None,
    /// It is applied, and fails.
    Crashes,
    /// It is applied, and never becomes ready.
    Hangs,
    /// Its dry run fails.
    Rejected,
}

#[derive(Clone, Copy, Debug, Default, Hash, PartialEq)]
pub struct Object {
    pub version: u8,
    pub mark: Mark,
    pub flaw: Flaw,
}

/// A PreSync and a PostSync hook.
#[derive(Clone, Copy, Debug, Default, Hash, PartialEq)]
pub struct Hooks {
    pub first_fails: bool,
    pub second_fails: bool,
}

#[derive(Clone, Debug, Default, Hash, PartialEq)]
pub struct Folder {
    pub objects: BTreeMap<Name, Object>,
    pub hooks: Option<Hooks>,
    /// One of its files cannot be parsed.
    pub is_broken: bool,
}

pub type Commit = [Rc<Folder>; FOLDERS];

pub fn revision(commit: usize) -> Revision {
    Revision::new(&format!("{commit:02x}").repeat(20))
}

pub fn commit_of(revision: &str) -> usize {
    usize::from_str_radix(&revision[..2], 16).unwrap()
}

/// A folder at one commit, with a source's variable filled in.
pub struct Render {
    pub revision: Revision,
    pub digest: String,
    pub folder: Rc<Folder>,
    pub var: u8,
}

impl Render {
    pub fn new(commit: usize, folder: &Rc<Folder>, var: u8, key: &Key) -> Option<Rc<Self>> {
        let mut hasher = DefaultHasher::new();
        (folder, var).hash(&mut hasher);
        let digest = key.render_digest([&key.manifest_digest(&hasher.finish().to_le_bytes())]);
        (!folder.is_broken).then(|| Rc::new(Self { revision: revision(commit), digest, folder: folder.clone(), var }))
    }

    pub fn rendered(&self) -> Rendered<'_> {
        Rendered { revision: &self.revision, digest: &self.digest, release: None }
    }

    pub fn declares(&self, name: Name) -> bool {
        self.folder.objects.contains_key(&name)
    }

    pub fn names(&self) -> impl Iterator<Item = Name> {
        self.folder.objects.keys().copied()
    }
}
