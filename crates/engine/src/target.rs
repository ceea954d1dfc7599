//! From a commit to the objects that the cluster should have.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use mooring_api::Reason;
use mooring_cluster::Catalog;
use mooring_core::conditions::{Finding, MESSAGE_BYTES};
use mooring_core::id::{GroupKind, ObjectId, Revision};
use mooring_core::manifest::Manifest;
use mooring_core::marks::Key;
use mooring_core::mask::Mask;
use mooring_core::order::defined_kind;
use mooring_core::text;
use mooring_git::{Commit, FileKind, GitError, Snapshot};
use mooring_render::{Diagnostic, Entry, EntryKind, RenderError, Rendered, Tree};

use crate::{Inputs, Shared};

/// Status lists every kind and every Job, and has to stay small.
const KINDS: usize = 400;
const JOBS: usize = 1000;
const NOTES: usize = 10;

/// What one commit, rendered with one set of inputs, asks for.
pub struct Target {
    /// The commit.
    pub revision: Revision,
    /// How it was rendered.
    pub inputs: Inputs,
    /// Its objects.
    pub manifests: BTreeMap<ObjectId, Arc<Manifest>>,
    /// The kinds and API versions among them.
    pub versions: BTreeSet<(GroupKind, Arc<str>)>,
    /// A keyed hash of all of them.
    pub digest: String,
    /// The values of its Secrets.
    pub mask: Mask,
    /// What was skipped.
    pub notes: Vec<String>,
    /// Kinds that nothing was known of, and that were taken to have namespaces.
    guessed: BTreeSet<GroupKind>,
}

/// Why a commit gives no target.
#[derive(Debug)]
pub enum TargetError {
    /// The commit is at fault, and will be until it or the inputs change.
    Broken(Finding),
    /// Trying again may help.
    Passing(Finding),
    /// The clone is damaged.
    Damaged(Finding),
}

/// A Git failure as status shows it.
pub fn git_finding(error: &GitError, mask: &Mask) -> Finding {
    let reason = match error {
        GitError::InvalidUrl(_) => Reason::InvalidSpec,
        GitError::Authentication(_) => Reason::AuthenticationFailed,
        GitError::RefNotFound(_) => Reason::RefNotFound,
        GitError::Unreachable(_) => Reason::Unreachable,
        GitError::Cache(_) => Reason::CacheFailed,
    };
    Finding::new(reason, mask.show(&error.to_string(), 1000))
}

impl Target {
    /// Renders `commit`, and gives each object its namespace.
    pub async fn build(shared: &Shared, commit: Commit, inputs: Inputs) -> Result<Self, TargetError> {
        let revision = Revision::new(&commit.id());
        let options = inputs.render.clone();
        let rendered = shared.compute(move || render(&commit, &options)).await??;
        if rendered.documents.is_empty() && !inputs.allow_empty {
            let (commit, path) = (revision.short(), &inputs.render.path);
            let message = format!(
                "commit {commit} has no objects under '{path}'; check spec.path, include and exclude, \
                 or set spec.allowEmpty if that is meant"
            );
            return Err(TargetError::Broken(Finding::new(Reason::EmptyRender, message)));
        }
        let mut catalog = shared.discovery.catalog();
        if catalog.is_empty()
            || rendered.documents.iter().any(|document| catalog.versions(&document.id.kind).is_empty())
        {
            let unavailable = |error: mooring_cluster::ApiError| {
                TargetError::Passing(Finding::new(
                    error.reason(),
                    format!("discovery failed: {}", error.show(&rendered.mask)),
                ))
            };
            catalog = shared.discovery.refresh().await.map_err(unavailable)?;
        }
        let key = shared.key.clone();
        shared.compute(move || Self::place(revision, inputs, rendered, &catalog, &key)).await?
    }

    fn place(
        revision: Revision,
        inputs: Inputs,
        rendered: Rendered,
        catalog: &Catalog,
        key: &Key,
    ) -> Result<Self, TargetError> {
        let Rendered { documents, notes, mask } = rendered;
        let defined: HashMap<_, _> =
            documents.iter().filter(|d| d.id.kind.is_crd()).map(|d| defined_kind(&d.value())).collect();
        let (mut manifests, mut guessed, mut errors) = (BTreeMap::new(), BTreeSet::new(), Vec::new());
        for document in documents {
            let kind = &document.id.kind;
            let known =
                catalog.versions(kind).first().map(|resource| resource.namespaced).or(defined.get(kind).copied());
            guessed.extend(known.is_none().then(|| kind.clone()));
            let namespace = match (known.unwrap_or(true), &*document.id.namespace) {
                (false, _) => String::new(),
                (true, "") => inputs.default_namespace.clone(),
                (true, written) => written.to_owned(),
            };
            let manifest = Arc::new(Manifest::new(document, &namespace, key));
            if let Some(other) = manifests.insert(manifest.id.clone(), manifest.clone()) {
                let message = format!("{} is also declared at {}; keep one", other.id, other.origin);
                errors.push(Diagnostic::new(manifest.origin.clone(), message));
            }
        }
        if !errors.is_empty() {
            return Err(RenderError(errors).into());
        }
        let versions: BTreeSet<_> = manifests.values().map(|m| (m.id.kind.clone(), m.api_version.clone())).collect();
        if versions.len() > KINDS || manifests.keys().filter(|id| id.kind.is_job()).count() > JOBS {
            let message = format!("there are more than {KINDS} kinds or {JOBS} Jobs; split the source");
            return Err(TargetError::Broken(Finding::new(Reason::RenderFailed, message)));
        }
        let more = (notes.len() > NOTES).then(|| format!("and {} more; mooring render shows all", notes.len() - NOTES));
        let notes = notes.iter().take(NOTES).map(|note| text::line(&note.to_string(), 300)).chain(more).collect();
        let digest = key.render_digest(manifests.values().map(|manifest| &manifest.digest));
        Ok(Self { revision, inputs, manifests, versions, digest, mask, notes, guessed })
    }

    /// Whether a kind has since turned out to have no namespaces, so that the target has to be built again.
    pub fn is_outdated(&self, catalog: &Catalog) -> bool {
        self.guessed.iter().any(|kind| catalog.versions(kind).first().is_some_and(|resource| !resource.namespaced))
    }
}

impl From<RenderError> for TargetError {
    fn from(RenderError(errors): RenderError) -> Self {
        Self::Broken(Finding::new(Reason::RenderFailed, text::list(errors.iter(), "; ", MESSAGE_BYTES - 512)))
    }
}

fn render(commit: &Commit, options: &mooring_render::Options) -> Result<Rendered, TargetError> {
    let damaged = |error: GitError| TargetError::Damaged(git_finding(&error, &Mask::default()));
    let tree = CommitTree { snapshot: commit.open().map_err(damaged)?, damaged: AtomicBool::new(false) };
    mooring_render::render(&tree, options).map_err(|error| match tree.damaged.into_inner() {
        true => TargetError::Damaged(Finding::new(Reason::CacheFailed, error.to_string())),
        false => error.into(),
    })
}

struct CommitTree {
    snapshot: Snapshot,
    damaged: AtomicBool,
}

impl CommitTree {
    fn io<T>(&self, result: Result<T, GitError>) -> io::Result<T> {
        result.inspect_err(|_| self.damaged.store(true, Ordering::Relaxed)).map_err(io::Error::other)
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
