//! A plan against another commit's render. It needs no cluster and no key.

use std::collections::{BTreeMap, HashSet};

use mooring_api::{DeletionGuard, DeletionPolicy, GitSource, GitSourceStatus};
use mooring_core::id::{ObjectId, SourceId};
use mooring_core::manifest::Manifest;
use mooring_core::mask::Mask;
use mooring_core::prune::{Published, Retention, guard, retention};
use mooring_core::{hooks, text};
use mooring_engine::{Facts, Files, RenderPool, Target, is_same_repository};

use super::{Action, Plan, Step, hooks_of, refuse_empty};
use crate::error::{Error, Result};
use crate::recipe::{Recipe, made_up, parse_source, read_source};
use crate::{Extras, Subject, id_of};

/// Sources that one tree may lead to.
const SOURCES: usize = 5000;

/// One side of the comparison: a source, and all that it leads to.
#[derive(Default)]
struct Side {
    sources: BTreeMap<SourceId, (GitSource, Target)>,
    /// The sources that cannot be rendered.
    broken: BTreeMap<SourceId, Error>,
    notes: Vec<String>,
}

struct Walk<'a> {
    subject: &'a Subject,
    bench: &'a RenderPool,
    extras: &'a Extras,
}

/// How the subject's working tree differs from its commit `base`. It blocks.
pub fn against_base(subject: &Subject, base: &str, bench: &RenderPool, extras: &Extras) -> Result<Plan> {
    let unknown = || format!("this clone has no commit {base}; fetch it first, as with `git fetch origin BRANCH`");
    let (commit, walk) = (subject.tree.commit(base).ok_or_else(unknown)?, Walk { subject, bench, extras });
    let (files, root) = (Files::Commit(&commit), id_of(&subject.source));
    let mut new = walk.side(subject.source.clone(), Files::Tree(&subject.tree));
    new.broken.remove(&root).map_or(Ok(()), Err)?;
    let read = |file: &String| {
        read_source(files, &made_up(&subject.tree, file, &root.namespace).ok()?, Some(&root.name), bench, extras).ok()
    };
    let old = walk.side(subject.file.as_ref().and_then(read).unwrap_or_else(|| subject.source.clone()), files);
    let errors =
        new.broken.iter().flat_map(|(id, error)| error.0.lines().map(move |line| format!("GitSource {id}: {line}")));
    let mut plan = Plan { errors: errors.collect(), notes: new.notes.clone(), ..Plan::default() };
    let as_new = |(id, error): (&SourceId, &Error)| {
        format!(
            "all of {} counts as new, since {base} gives no render: {}",
            walk.name(id).unwrap_or("it".into()),
            text::line(&error.0, 300)
        )
    };
    plan.notes.extend(old.broken.iter().map(as_new));
    walk.compare(&old, &new, &mut plan);
    Ok(plan.finish())
}

impl Side {
    fn objects(&self) -> BTreeMap<&ObjectId, (&SourceId, &Manifest)> {
        self.sources
            .iter()
            .flat_map(|(source, (_, target))| target.manifests.iter().map(move |(id, it)| (id, (source, &**it))))
            .collect()
    }
}

impl Walk<'_> {
    fn name(&self, source: &SourceId) -> Option<String> {
        (self.subject.is_real || *source != id_of(&self.subject.source)).then(|| source.to_string())
    }

    fn side(&self, root: GitSource, files: Files) -> Side {
        let (mut side, mut seen, mut todo) = (Side::default(), HashSet::new(), vec![root]);
        while let Some(source) = todo.pop().filter(|_| seen.len() < SOURCES) {
            let id = id_of(&source);
            if !seen.insert(id.clone()) {
                continue;
            }
            match self.render(&source, files, &mut side.notes) {
                Ok(Some(target)) => {
                    for child in target.manifests.values().filter(|manifest| manifest.id.kind.is_git_source()) {
                        match parse_source(child.value()) {
                            Ok(child) => todo.push(child),
                            Err(error) => drop(side.broken.insert(
                                SourceId::new(&child.id.namespace, &child.id.name),
                                Error(format!("{}: {error}", child.origin)),
                            )),
                        }
                    }
                    side.sources.insert(id, (source, target));
                }
                Ok(None) => {
                    side.notes.push(format!("the GitSource {id} follows another repository or ref, and is left out"))
                }
                Err(error) => drop(side.broken.insert(id, error)),
            }
        }
        side
    }

    /// `None` for a source that this repository does not decide.
    fn render(&self, source: &GitSource, files: Files, notes: &mut Vec<String>) -> Result<Option<Target>> {
        let (Subject { tree, source: root, is_real, .. }, spec) = (self.subject, &source.spec);
        let (is_root, wanted) = (id_of(source) == id_of(root), spec.git_ref.clone().unwrap_or_default());
        let fixed = wanted.commit.as_ref().or(wanted.tag.as_ref()).filter(|_| !is_root).map(|name| tree.commit(name));
        let own_branch = root.spec.git_ref.as_ref().and_then(|own| own.branch.as_ref());
        let is_elsewhere = !(is_same_repository(&spec.url, &root.spec.url) || tree.has_remote(&spec.url))
            || wanted.semver.is_some()
            || wanted.branch.as_ref().zip(own_branch).is_some_and(|(one, other)| one != other);
        if !is_root && (is_elsewhere || matches!(fixed, Some(None))) {
            return Ok(None);
        }
        (self.extras.progress)(format!("Rendering {}", spec.path.as_deref().unwrap_or(".")));
        let mut recipe = Recipe::offline(source, self.extras)?;
        if is_root && !is_real {
            recipe.relax();
        }
        let files = fixed.as_ref().and_then(Option::as_ref).map_or(files, Files::Commit);
        let target = recipe.target(self.bench, files, Facts::Given(self.extras.capabilities.clone()), |kind| {
            kind.seems_cluster_scoped().then_some(false)
        })?;
        notes.extend(recipe.lacks_values.then(|| format!("{} is rendered without its helm.valuesFrom", id_of(source))));
        notes.extend_from_slice(&target.notes);
        refuse_empty(target, spec).map(Some)
    }

    fn compare(&self, old: &Side, new: &Side, plan: &mut Plan) {
        let mask = [old, new]
            .iter()
            .flat_map(|side| side.sources.values())
            .fold(Mask::default(), |mask, (_, target)| mask.with(&target.mask));
        let (before, after) = (old.objects(), new.objects());
        let mut add = |source: &SourceId, step: Step| plan.changes.push(Step { source: self.name(source), ..step });
        for (id, (source, manifest)) in &after {
            match before.get(id) {
                Some((_, earlier)) if earlier.digest == manifest.digest => plan.unchanged += 1,
                earlier => add(source, Step::between(earlier.map(|(_, it)| it.value()).as_ref(), manifest, &mask)),
            }
        }
        for (id, (_, target)) in &new.sources {
            let earlier = old.sources.get(id).map(|(_, earlier)| &earlier.digest);
            for hooks::Step { hook, .. } in
                hooks_of(target, earlier.is_none()).iter().filter(|_| earlier != Some(&target.digest))
            {
                let was = old
                    .sources
                    .get(id)
                    .and_then(|(_, it)| it.hooks.iter().find(|it| it.id == hook.id))
                    .map(|it| it.value());
                add(id, Step { action: Action::Run, shape: None, ..Step::between(was.as_ref(), hook, &mask) });
            }
        }
        for (id, (source, target)) in old.sources.iter().filter(|(id, _)| !new.broken.contains_key(id)) {
            let leaving: Vec<_> =
                target.manifests.values().filter(|manifest| !after.contains_key(&manifest.id)).collect();
            let is_declared = after
                .keys()
                .any(|it| it.kind.is_git_source() && (&it.namespace, &it.name) == (&id.namespace, &id.name));
            let stay = match new.sources.get(id) {
                Some((now, _)) => (!now.spec.prune).then_some("spec.prune is false"),
                None if is_declared => continue,
                None => (source.spec.deletion_policy == DeletionPolicy::Orphan)
                    .then_some("its source goes, and leaves its objects"),
            };
            let mut status = GitSourceStatus::default();
            status.objects = Some(target.manifests.len() as u32);
            for manifest in &leaving {
                let (object, value) = (manifest.id.to_ref(&manifest.api_version), manifest.value());
                let mass =
                    Published::new(&status).is_mass(&manifest.id, leaving.len()).then_some(DeletionGuard::MassDeletion);
                let step = match stay.or((retention(&value) == Some(Retention::Keep)).then_some("it is marked to keep"))
                {
                    Some(why) => Step::new(Action::Keep, object).noting(why),
                    None => Step::leaving(
                        object,
                        Some(&value),
                        guard(&manifest.id, &value, &HashSet::new(), &self.extras.operator_namespace).or(mass),
                    ),
                };
                add(id, Step { file: Some(manifest.origin.file.to_string()), ..step });
            }
        }
    }
}
