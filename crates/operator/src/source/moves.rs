//! Making sure that an object which has left this source has not gone to another in the same commit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mooring_api::{ConditionType, DeletionGuard, GitSource, GitSourceSpec, Mode, names};
use mooring_core::id::SourceId;
use mooring_core::manifest::Manifest;
use mooring_engine::{Reading, Target, follow_the_same};
use mooring_git::RepositoryId;

use super::Source;

/// For how long deletions wait for a sibling to render the commit, before it counts as unable to.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

/// A source in the same namespace and on the same ref, of which it is not known what it declares at this commit.
pub(super) struct Sibling {
    pub(super) id: SourceId,
    pub(super) path: String,
    /// Whether that may be known soon.
    pub(super) pending: bool,
}

impl Source {
    fn is_sibling(&self, id: &SourceId, spec: &GitSourceSpec) -> bool {
        id.namespace == self.id.namespace && spec.mode != Mode::Observe && follow_the_same(spec, &self.object.spec)
    }

    pub(super) fn unknown_siblings(&self) -> Vec<Sibling> {
        let Some(commit) = self.status.fetched_revision.as_deref() else { return Vec::new() };
        let (mut unknown, mut renders) = (Vec::new(), Vec::from_iter(self.syncer.newest.clone()));
        let living = self.context.sources.matching(|id, other| {
            *id != self.id && other.metadata.deletion_timestamp.is_none() && self.is_sibling(id, &other.spec)
        });
        for (id, other) in living.iter().cloned() {
            let declared = self
                .context
                .shared
                .peers
                .of(&id)
                .filter(|declared| declared.generation == other.metadata.generation)
                .unwrap_or_default();
            let pending = match &declared.reading {
                _ if !self.context.shard.selects(&other) => match self.is_pending_elsewhere(&id, &other, commit) {
                    Some(pending) => pending,
                    None => continue,
                },
                Reading::Rendered(revision) if revision.as_str() == commit => {
                    renders.extend(declared.wants);
                    continue;
                }
                Reading::Unable(revision) => revision.as_ref().is_some_and(|revision| revision.as_str() != commit),
                Reading::Rendered(_) | Reading::Pending => true,
            };
            unknown.push(Sibling { id, path: other.spec.path.clone().unwrap_or_default(), pending });
        }
        let declares_sources = |render: &&Arc<Target>| {
            render.revision.as_str() == commit && render.versions.iter().any(|(kind, _)| kind.is_git_source())
        };
        let children = renders.iter().filter(declares_sources).flat_map(|render| render.manifests.values());
        unknown.extend(children.filter_map(|manifest| self.sibling_to_be(manifest, &living)));
        unknown
    }

    /// Of a sibling in another shard there is only its status. If its dry runs have passed, it wants nothing from here.
    fn is_pending_elsewhere(&self, id: &SourceId, other: &GitSource, commit: &str) -> Option<bool> {
        self.context.sources.follow(id, &self.nudge);
        let Some(status) =
            other.status.as_ref().filter(|status| Some(status.observed_generation) == other.metadata.generation)
        else {
            return Some(true);
        };
        let is = |revision: &Option<String>| revision.as_deref() == Some(commit);
        let reason = |type_| status.condition(type_).map_or("Progressing", |condition| &condition.reason);
        let synced = reason(ConditionType::Synced);
        if (is(&status.applying_revision) || is(&status.synced_revision))
            && ["Succeeded", "Progressing", "DeletionHeld"].contains(&synced)
        {
            return None;
        }
        let is_stuck = other.spec.suspend || !["Succeeded", "Progressing"].contains(&reason(ConditionType::Fetched));
        Some(!is_stuck && (!is(&status.fetched_revision) || synced == "Progressing"))
    }

    /// The commit may also create a sibling, or point one at another path. This goes by the same `living`
    /// siblings as the rest: one that turned up between two looks would be missed by both.
    fn sibling_to_be(&self, manifest: &Manifest, living: &[(SourceId, Arc<GitSource>)]) -> Option<Sibling> {
        let id = manifest.id.kind.is_git_source().then(|| SourceId::new(&manifest.id.namespace, &manifest.id.name))?;
        self.context.sources.follow(&id, &self.nudge);
        let live = living.binary_search_by(|(other, _)| other.cmp(&id)).ok().map(|at| &living[at].1);
        if live.and_then(|live| live.metadata.annotations.as_ref()?.get(names::DIGEST).cloned())
            == Some(manifest.digest.to_string())
        {
            return None;
        }
        let spec: GitSourceSpec = serde_json::from_value(manifest.value()["spec"].take()).ok()?;
        self.is_sibling(&id, &spec).then(|| Sibling { id, path: spec.path.unwrap_or_default(), pending: true })
    }

    /// Whether `rival` is about to render the commit, which may take the object from it.
    pub(super) fn may_let_go(&self, rival: &SourceId) -> bool {
        self.unknown_siblings().iter().any(|sibling| sibling.pending && sibling.id == *rival)
    }

    /// Has every source on the repository ask for its ref now.
    pub(super) fn ring_siblings(&self) {
        let (context, path) = (self.context.clone(), RepositoryId::of(&self.object.spec.url).map(|id| id.path));
        context.triggers.fire(path.as_deref(), Instant::now());
        if context.shard.is_one_of_several() {
            tokio::spawn(async move { crate::relay::pass_on(&context, path.as_deref()).await });
        }
    }

    pub(super) fn has_held_moves(&self) -> bool {
        self.status.pending_deletions.iter().any(|deletion| deletion.reason == DeletionGuard::Move)
    }
}
