//! Turns a commit into the desired state of the cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use mooring_api::{Reason, Renderer};
use mooring_cluster::Catalog;
use mooring_core::conditions::{Finding, MESSAGE_BYTES};
use mooring_core::hooks::is_instance;
use mooring_core::id::{GroupKind, ObjectId, Revision};
use mooring_core::manifest::{Document, Manifest};
use mooring_core::marks::Key;
use mooring_core::mask::Mask;
use mooring_core::order::defined_kind;
use mooring_core::sequence::Sequence;
use mooring_core::{select, text};
use mooring_git::{Commit, GitError, Remote};
use mooring_render::{Diagnostic, Fault, RenderError, Rendered};
use parking_lot::Mutex;

use crate::commit_tree::ReadSet;
use crate::parse_cache::ManifestsByFile;
use crate::render_pool::Render;
use crate::{Agent, Inputs};

/// The API versions that were passed to Helm. `None` if no chart was rendered.
pub(crate) type Apis = Option<Arc<BTreeSet<String>>>;

/// Status lists every kind and every Job, and has to stay small.
const MAX_KINDS: usize = 400;
const MAX_JOBS: usize = 1000;
const MAX_HOOKS: usize = 1000;
const MAX_NOTES: usize = 10;

/// The desired state: one commit, rendered with one set of inputs.
#[derive(Clone)]
pub struct Target {
    /// The commit.
    pub revision: Revision,
    /// The inputs that it was rendered with.
    pub inputs: Inputs,
    /// The renderer that was used.
    pub renderer: Renderer,
    /// Its objects.
    pub manifests: Arc<BTreeMap<ObjectId, Arc<Manifest>>>,
    /// Its hooks. They run during a rollout, and are not checked for drift.
    pub hooks: Arc<[Arc<Manifest>]>,
    /// The order in which its objects are applied.
    pub sequence: Arc<Sequence>,
    /// The kinds and API versions of all objects and hooks.
    pub versions: BTreeSet<(GroupKind, Arc<str>)>,
    /// A keyed hash of all objects and hooks.
    pub digest: String,
    /// The values of its Secrets, and the fields of other objects that have one.
    pub mask: Mask,
    /// Notes for the user, such as which files were skipped.
    pub notes: Vec<String>,
    /// The objects that Git marks to be neither written nor pruned.
    skipped: Arc<BTreeSet<ObjectId>>,
    /// Kinds that neither the cluster nor a rendered CRD defines. They were assumed to be namespaced.
    assumed_namespaced: BTreeSet<GroupKind>,
    apis: Arc<Mutex<Apis>>,
    read_set: Arc<ReadSet>,
    files: Arc<ManifestsByFile>,
    /// `None` if the files did not come from a commit.
    origin: Option<(Remote, Commit)>,
}

/// Why a commit could not be fetched or rendered.
#[derive(Clone, Debug, PartialEq)]
pub enum TargetError {
    /// The commit is invalid. Retrying does not help until the commit or the inputs change.
    Broken(Finding),
    /// The failure is transient, or lies with the server; see [`Self::retry`].
    Passing(Finding),
}

/// Converts a Git error to the reason and message that status shows.
pub fn git_finding(error: &GitError) -> Finding {
    let reason = match error {
        GitError::InvalidUrl(_) => Reason::InvalidSpec,
        GitError::Authentication(_) => Reason::AuthenticationFailed,
        GitError::RefNotFound(_) => Reason::RefNotFound,
        GitError::Untrusted(_) => Reason::UntrustedServer,
        GitError::RepositoryNotFound(_) => Reason::RepositoryNotFound,
        GitError::TooLarge(_) => Reason::RepositoryTooLarge,
        GitError::Unverified(_) => Reason::VerificationFailed,
        GitError::Unreachable(_) => Reason::Unreachable,
        GitError::Cache(_) => Reason::CacheFailed,
    };
    Finding::new(reason, error.to_string())
}

impl Target {
    /// Renders `commit`, and gives each object its namespace. An `earlier` target is reused if none of the files that
    /// it read has changed in `commit`.
    pub async fn build(
        agent: &Agent,
        remote: &Remote,
        commit: Commit,
        inputs: Inputs,
        earlier: &[Arc<Self>],
    ) -> Result<Arc<Self>, TargetError> {
        let candidates: Vec<_> = earlier
            .iter()
            .filter(|target| target.inputs == inputs && target.remote() == Some(remote))
            .cloned()
            .collect();
        if let Some(same) = candidates.iter().find(|target| target.commit() == Some(&commit)) {
            return Ok(same.clone());
        }
        let files = candidates.last().map(|latest| latest.files.clone()).unwrap_or_default();
        let pool = &agent.shared.workbench;
        let own = commit.clone();
        let signers = inputs.signers.clone();
        let examine = move || {
            let snapshot = own.open()?;
            signers.map(|signers| snapshot.verify(&signers)).transpose()?;
            Ok(candidates.into_iter().find(|target| target.read_set.matches(&snapshot)))
        };
        match pool.compute(examine).await? {
            Err(error) => Err(pool.failed(remote, &error).await),
            Ok(Some(same)) => Ok(Arc::new(Self {
                revision: Revision::new(commit.id()),
                origin: Some((remote.clone(), commit)),
                ..(*same).clone()
            })),
            Ok(None) => Self::render(agent, remote, commit, inputs, files).await.map(Arc::new),
        }
    }

    async fn render(
        agent: &Agent,
        remote: &Remote,
        commit: Commit,
        inputs: Inputs,
        earlier: Arc<ManifestsByFile>,
    ) -> Result<Self, TargetError> {
        let shared = &agent.shared;
        let revision = Revision::new(commit.id());
        let Render { rendered, apis, read_set } = agent.render(remote, &commit, &inputs, earlier).await?;
        if rendered.documents.is_empty() && rendered.kept.is_empty() && !inputs.allow_empty {
            let commit = revision.short();
            let path = &inputs.render.path;
            let message = format!(
                "commit {commit} has no objects under '{path}'; check spec.path, include and exclude, \
                 or set spec.allowEmpty if that is meant"
            );
            return Err(TargetError::Broken(Finding::new(Reason::EmptyRender, message)));
        }
        let mut catalog = agent.destination.discovery.catalog();
        if catalog.is_empty()
            || rendered.documents.iter().any(|document| catalog.versions(&document.id.kind).is_empty())
        {
            let unavailable = |error: mooring_cluster::ApiError| {
                TargetError::Passing(Finding::new(
                    error.reason(),
                    format!("discovery failed: {}", error.show(&rendered.mask)),
                ))
            };
            catalog = agent.destination.discovery.refresh().await.map_err(unavailable)?;
        }
        let key = shared.key.clone();
        let origin = (remote.clone(), commit);
        let place = move || Self::place(inputs, rendered, &key, |kind| catalog.is_namespaced(kind));
        let placed = shared.workbench.compute(place).await??;
        Ok(Self { revision, origin: Some(origin), apis: Arc::new(apis.into()), read_set: read_set.into(), ..placed })
    }

    /// Renders the same commit again, to get fresh generated values such as a chart's random passwords.
    pub async fn again(&self, agent: &Agent) -> Result<Self, TargetError> {
        let Some((remote, commit)) = self.origin.clone() else { return Ok(self.clone()) };
        Self::render(agent, &remote, commit, self.inputs.clone(), Arc::default()).await
    }

    /// Gives each rendered object its namespace, and checks for duplicates, limits and ordering errors. The result has
    /// an empty revision and no commit.
    pub fn place(
        inputs: Inputs,
        rendered: Rendered,
        key: &Key,
        is_namespaced: impl Fn(&GroupKind) -> Option<bool>,
    ) -> Result<Self, TargetError> {
        let Rendered { renderer, documents, kept, files, mut notes, skipped, mut mask } = rendered;
        let mut defined = HashMap::new();
        if documents.iter().any(|document| is_namespaced(&document.id.kind).is_none()) {
            let kept = kept.iter().filter(|manifest| manifest.id.kind.is_crd()).map(|crd| crd.value());
            let crds = documents.iter().filter(|document| document.id.kind.is_crd()).map(|crd| crd.value()).chain(kept);
            defined.extend(crds.map(|crd| defined_kind(&crd)));
        }
        let mut manifests = BTreeMap::new();
        let mut assumed_namespaced = BTreeSet::new();
        let mut errors = Vec::new();
        let scope = |kind: &GroupKind| is_namespaced(kind).or(defined.get(kind).copied());
        let namespace_of = |id: &ObjectId| match (scope(&id.kind).unwrap_or(true), &*id.namespace) {
            (false, _) => String::new(),
            (true, "") => inputs.render.namespace.clone(),
            (true, written) => written.to_owned(),
        };
        let skipped =
            BTreeSet::from_iter(skipped.into_iter().map(|id| ObjectId { namespace: namespace_of(&id).into(), ..id }));
        let place = |document: Document| {
            let kind = &document.id.kind;
            assumed_namespaced.extend(scope(kind).is_none().then(|| kind.clone()));
            let namespace = namespace_of(&document.id);
            Arc::new(Manifest::new(document, &namespace, key))
        };
        for manifest in kept.into_iter().chain(documents.into_iter().map(place)) {
            if let Some(other) = manifests.insert(manifest.id.clone(), manifest.clone()) {
                // Sorted, so that the message does not depend on which of the two came from the cache.
                let (first, second) = ((&other.origin).min(&manifest.origin), (&other.origin).max(&manifest.origin));
                errors.push(Diagnostic::new(
                    second.clone(),
                    format!("{} is also declared at {first}; keep one", other.id),
                ));
            }
        }
        if !errors.is_empty() {
            return Err(RenderError(errors).into());
        }
        mask.add_fields(manifests.values().map(|manifest| &**manifest));
        let files = Arc::new(ManifestsByFile::new(files, manifests.values()));
        let versions: BTreeSet<_> = manifests.values().map(|m| (m.id.kind.clone(), m.api_version.clone())).collect();
        let digest = key.render_digest(manifests.values().map(|manifest| &manifest.digest));
        let hooks: Vec<_> = manifests
            .extract_if(.., |_, manifest| manifest.directives().hook.is_some())
            .map(|(_, hook)| hook)
            .collect();
        if versions.len() > MAX_KINDS
            || hooks.len() > MAX_HOOKS
            || manifests.keys().filter(|id| id.kind.is_job()).count() > MAX_JOBS
        {
            let message = format!(
                "there are more than {MAX_KINDS} kinds, {MAX_JOBS} Jobs or {MAX_HOOKS} hooks; split the source"
            );
            return Err(TargetError::Broken(Finding::new(Reason::RenderFailed, message)));
        }
        for manifest in manifests.values().filter(|manifest| !manifest.generated.is_empty()) {
            let fields = text::list(manifest.generated.iter().map(|path| path.show(&mask, 100)), ", ", 150);
            notes.push(Diagnostic::new(
                manifest.origin.clone(),
                format!("{} keeps its generated {fields}", manifest.id),
            ));
        }
        let more = (notes.len() > MAX_NOTES).then(|| format!("and {} more notes", notes.len() - MAX_NOTES));
        let notes = notes.iter().take(MAX_NOTES).map(|note| text::line(&note.to_string(), 300)).chain(more).collect();
        let sequence = Sequence::new(&manifests, &hooks).map_err(|errors| {
            RenderError(errors.into_iter().map(|(origin, message)| Diagnostic::new(origin, message)).collect())
        })?;
        Ok(Self {
            revision: Revision::new(""),
            inputs,
            renderer,
            manifests: manifests.into(),
            hooks: hooks.into(),
            sequence: sequence.into(),
            versions,
            digest,
            mask,
            notes,
            skipped: skipped.into(),
            assumed_namespaced,
            apis: Arc::default(),
            read_set: Arc::default(),
            files,
            origin: None,
        })
    }

    /// The repository that it is from.
    pub fn remote(&self) -> Option<&Remote> {
        self.origin.as_ref().map(|(remote, _)| remote)
    }

    /// The commit that it is from.
    pub fn commit(&self) -> Option<&Commit> {
        self.origin.as_ref().map(|(_, commit)| commit)
    }

    pub(crate) fn skips(&self, id: &ObjectId) -> bool {
        self.skipped.contains(id)
    }

    /// True if `id` is one of its objects, even one that is skipped, or an object created for one of its hooks.
    pub fn declares(&self, id: &ObjectId) -> bool {
        self.manifests.contains_key(id) || self.skips(id) || self.hooks.iter().any(|hook| is_instance(&hook.id, id))
    }

    /// True if the same commit may render differently later, once a missing kind or variable is available.
    pub fn is_provisional(&self) -> bool {
        !self.assumed_namespaced.is_empty() || self.awaiting().next().is_some()
    }

    /// Its revision and digest.
    pub fn rendered(&self) -> select::Rendered<'_> {
        select::Rendered { revision: &self.revision, digest: &self.digest }
    }

    /// The author and the subject of its commit, without the values in `mask`.
    pub fn credit(&self, mask: &Mask) -> (String, String) {
        self.commit().map(|commit| (mask.hide(&commit.author), mask.hide(&commit.subject))).unwrap_or_default()
    }

    /// Its objects and hooks that wait for a variable.
    pub fn awaiting(&self) -> impl Iterator<Item = &Arc<Manifest>> {
        self.manifests.values().chain(&*self.hooks).filter(|manifest| manifest.awaits.is_some())
    }

    /// True if the cluster's API versions have changed since they were passed to Helm.
    pub fn has_old_capabilities(&self, catalog: &Catalog) -> bool {
        self.apis.lock().as_ref().is_some_and(|apis| apis != catalog.apis())
    }

    /// True if `later` is the same render apart from generated values. This target can then stay in use and keep its
    /// generated values, and it takes over the API versions recorded in `later`.
    pub fn absorbs(&self, later: &Self) -> bool {
        let same = self.revision == later.revision
            && self.digest == later.digest
            && self.inputs == later.inputs
            && self.origin == later.origin;
        if same {
            let apis = later.apis.lock().clone();
            *self.apis.lock() = apis;
        }
        same
    }

    /// True if a kind that was assumed to be namespaced is cluster-scoped, so the target has to be built again.
    pub fn is_outdated(&self, catalog: &Catalog) -> bool {
        self.assumed_namespaced.iter().any(|kind| catalog.is_namespaced(kind) == Some(false))
    }
}

pub(crate) fn render_reason(error: &RenderError) -> Reason {
    if error.fault() == Fault::Program { Reason::ProgramMissing } else { Reason::RenderFailed }
}

impl From<RenderError> for TargetError {
    fn from(error: RenderError) -> Self {
        let finding = Finding::new(render_reason(&error), text::list(error.0.iter(), "; ", MESSAGE_BYTES - 512));
        match error.fault() {
            Fault::Input => Self::Broken(finding),
            Fault::Passing | Fault::Program => Self::Passing(finding),
        }
    }
}
