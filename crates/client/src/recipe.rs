//! How a source is rendered with what the caller can get hold of.

use std::sync::Arc;

use mooring_api::{GitSource, GitSourceSpec, LocalRef};
use mooring_cluster::Catalog;
use mooring_core::id::{GroupKind, ObjectId, SourceId};
use mooring_core::marks::Key;
use mooring_engine::{Facts, Files, Inputs, Referenced, RenderPool, Settings, Target};
use mooring_git::Remote;
use mooring_render::{Capabilities, Rendered, Supplies};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::{WorkingTree, id_of};

/// What the caller brings to every render.
#[derive(Clone)]
pub struct Extras {
    /// Variables, values, keys and logins. They come after the source's own.
    pub supplies: Supplies,
    /// What charts are told where there is no cluster.
    pub capabilities: Capabilities,
    /// The operator's namespace.
    pub operator_namespace: String,
    /// Is told what is going on.
    pub progress: Arc<dyn Fn(String) + Send + Sync>,
}

/// A working tree, and the GitSource whose settings apply to it.
pub struct Subject {
    /// The files.
    pub tree: WorkingTree,
    /// The settings.
    pub source: GitSource,
    /// Whether the source is a real one, and not made up for a folder.
    pub(crate) is_real: bool,
    /// The file in the tree that the source was read from.
    pub(crate) file: Option<String>,
}

impl Subject {
    /// The folder or file at `path`, with default settings.
    pub fn folder(path: &std::path::Path, namespace: &str) -> Result<Self> {
        let (tree, path) = WorkingTree::around(path)?;
        Ok(Self { source: made_up(&tree, &path, namespace)?, tree, is_real: false, file: None })
    }

    /// The working tree around `path`, as `source` would render it.
    pub fn of(path: &std::path::Path, source: GitSource) -> Result<Self> {
        Ok(Self { tree: WorkingTree::around(path)?.0, source, is_real: true, file: None })
    }

    /// The same, for the GitSource in `file`. Where that has several, `name` says which.
    pub fn from_file(
        path: &std::path::Path,
        file: &std::path::Path,
        (namespace, name): (&str, Option<&str>),
        bench: &RenderPool,
        extras: &Extras,
    ) -> Result<Self> {
        let (home, inside) = WorkingTree::around(file)?;
        let source = read_source(Files::Tree(&home), &made_up(&home, &inside, namespace)?, name, bench, extras)?;
        let subject = Self::of(path, source)?;
        Ok(Self { file: (home.root == subject.tree.root).then_some(inside), ..subject })
    }

    /// Renders without a cluster. Whatever is missing is an error.
    pub fn render(&self, bench: &RenderPool, extras: &Extras) -> Result<Rendered> {
        Recipe::offline(&self.source, extras)?.render(
            bench,
            Files::Tree(&self.tree),
            Facts::Given(extras.capabilities.clone()),
        )
    }
}

/// It has the name that Helm gives a release by default.
pub(crate) fn made_up(tree: &WorkingTree, path: &str, namespace: &str) -> Result<GitSource> {
    let spec = json!({"url": tree.root.to_string_lossy(), "path": path});
    parse_source(json!({"metadata": {"name": "release-name", "namespace": namespace}, "spec": spec}))
}

/// A misspelt field would otherwise be dropped without a word.
pub(crate) fn parse_source(mut object: Value) -> Result<GitSource> {
    let mut unknown = None;
    let spec = serde_ignored::deserialize(object["spec"].take(), |path| {
        unknown = Some(format!("spec.{path}").replace("?.", ""))
    });
    let spec = spec.map_err(|error| format!("its spec cannot be read: {error}"))?;
    unknown.map_or(Ok(()), |path| Err(format!("a GitSource has no field {path}")))?;
    let metadata = serde_json::from_value(object["metadata"].take())
        .map_err(|error| format!("its metadata cannot be read: {error}"))?;
    Ok(GitSource { metadata, spec, status: None })
}

/// The GitSource in the file that `reader` renders.
pub(crate) fn read_source(
    files: Files,
    reader: &GitSource,
    name: Option<&str>,
    bench: &RenderPool,
    extras: &Extras,
) -> Result<GitSource> {
    let mut recipe = Recipe::offline(reader, extras)?;
    recipe.relax();
    let rendered = recipe.render(bench, files, Facts::Given(extras.capabilities.clone()))?;
    let sources = rendered
        .documents
        .iter()
        .filter(|found| found.id.kind.is_git_source() && name.is_none_or(|name| name == &*found.id.name));
    let file = reader.spec.path.as_deref().unwrap_or_default();
    match Vec::from_iter(sources)[..] {
        [] => Err(Error(format!("{file}: there is no GitSource {}", name.unwrap_or("in it")))),
        [only] => {
            let mut source =
                parse_source(only.value()).map_err(|error| format!("{}: {}: {error}", only.origin, only.id))?;
            source.metadata.namespace = source.metadata.namespace.or(reader.metadata.namespace.clone());
            Ok(source)
        }
        _ => Err(Error(format!("{file}: there are several GitSources; name one with --source"))),
    }
}

pub(crate) struct Recipe {
    pub(crate) remote: Remote,
    base: Inputs,
    pub(crate) supplies: Supplies,
    /// The objects that the spec names and that could not be read.
    pub(crate) unread: Vec<ObjectId>,
    /// Whether Helm values are among them.
    pub(crate) lacks_values: bool,
}

impl Recipe {
    pub(crate) fn offline(source: &GitSource, extras: &Extras) -> Result<Self> {
        Self::new(source, &Referenced::new(), &Catalog::default(), extras)
    }

    /// `objects` lacks those that could not be read. What they would have given is left open.
    pub(crate) fn new(source: &GitSource, objects: &Referenced, catalog: &Catalog, extras: &Extras) -> Result<Self> {
        let (id, whole) = (id_of(source), &source.spec);
        let (spec, unread) = readable_part(whole, &id, objects);
        let (mut supplies, own) =
            (mooring_engine::supplies(&spec, &id.namespace, catalog, objects)?, extras.supplies.clone());
        supplies.vars.extend(own.vars);
        supplies.values.extend(own.values);
        supplies.logins.extend(own.logins);
        supplies.age_keys += &own.age_keys;
        supplies.mask = supplies.mask.with(&own.mask);
        (supplies.more_vars, supplies.keyless) =
            (spec.vars_from != whole.vars_from, spec.decryption != whole.decryption);
        let values = |spec: &GitSourceSpec| spec.helm.as_ref().map(|helm| helm.values_from.len());
        let anonymous = |_| Remote::new(&spec.url, Default::default(), true).map_err(|error| error.to_string());
        Ok(Self {
            remote: mooring_engine::remote(whole, &id.namespace, objects, true).or_else(anonymous)?,
            base: Settings::new(&id, whole, &extras.operator_namespace)?.inputs,
            lacks_values: values(&spec) != values(whole),
            supplies,
            unread,
        })
    }

    /// Lets variables and keys be missing.
    pub(crate) fn relax(&mut self) {
        (self.supplies.more_vars, self.supplies.keyless) = (true, true);
    }

    fn inputs(&self) -> Inputs {
        self.base.with(self.supplies.clone().into(), None)
    }

    fn render(&self, bench: &RenderPool, files: Files, facts: Facts) -> Result<Rendered> {
        Ok(tokio::task::block_in_place(|| bench.render_here(files, &self.remote, &self.inputs(), facts))?)
    }

    pub(crate) fn target(
        &self,
        bench: &RenderPool,
        files: Files,
        facts: Facts,
        is_namespaced: impl Fn(&GroupKind) -> Option<bool>,
    ) -> Result<Target> {
        Ok(Target::place(self.inputs(), self.render(bench, files, facts)?, &Key::absent(), is_namespaced)?)
    }
}

/// The spec without its references to what is not among `objects`, and those.
fn readable_part(spec: &GitSourceSpec, source: &SourceId, objects: &Referenced) -> (GitSourceSpec, Vec<ObjectId>) {
    let (mut spec, mut unread) = (spec.clone(), Vec::new());
    let mut has = |api_version: &str, kind: &str, name: &str| {
        let id = ObjectId::new(GroupKind::of(api_version, kind), &source.namespace, name);
        objects.contains_key(&id) || {
            unread.push(id);
            false
        }
    };
    spec.vars_from.retain(|from| from.object_ref.iter().all(|it| has(&it.api_version, &it.kind, &it.name)));
    let mut has = |kind, name: Option<&LocalRef>| name.is_none_or(|it| has("v1", kind, &it.name));
    spec.vars_from
        .retain(|from| has("ConfigMap", from.config_map_ref.as_ref()) && has("Secret", from.secret_ref.as_ref()));
    spec.decryption.take_if(|keys| !has("Secret", Some(&keys.secret_ref)));
    if let Some(helm) = &mut spec.helm {
        helm.values_from
            .retain(|from| has("ConfigMap", from.config_map_ref.as_ref()) && has("Secret", from.secret_ref.as_ref()));
        helm.repositories
            .iter_mut()
            .for_each(|repository| drop(repository.secret_ref.take_if(|it| !has("Secret", Some(it)))));
    }
    (spec, unread)
}
