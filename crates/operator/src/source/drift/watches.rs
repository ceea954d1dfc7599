//! Which watches a source needs for its objects, and what they show.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use mooring_api::GitSourceStatus;
use mooring_cluster::{ApiError, Catalog, Resource, Scope, Subscription, WatchKey, WatchState};
use mooring_core::id::{GroupKind, ObjectId, SourceId};
use mooring_core::manifest::Manifest;
use mooring_core::marks::{Key, source_label};
use mooring_core::observed::ObservedObject;
use mooring_core::order::Obstacle;

use super::TrackedObjects;
use crate::source::object::Source;
use crate::source::renders::Renders;

/// With more unmarked objects than this, their whole kinds are watched instead of each by name.
const WATCHED_BY_NAME: usize = 16;

pub(in crate::source) struct ObjectWatches {
    subscription: Subscription,
    owner: SourceId,
    label: String,
    key: Key,
    /// In Observe mode objects have no label, so whole kinds are watched.
    observes: bool,
    basis: Option<Basis>,
    /// Where the source's kinds are served, in the versions that it uses.
    resources: HashMap<GroupKind, Vec<Arc<Resource>>>,
    /// The watch of each unmarked object.
    direct: HashMap<ObjectId, WatchKey>,
    /// The kinds whose watch last met a 404.
    unserved: HashSet<GroupKind>,
}

/// All that the choice of watches depends on.
struct Basis {
    catalog: Arc<Catalog>,
    /// The generation of the spec, the version of the renders and, in Observe mode, that of the tracked objects.
    versions: (Option<i64>, u64, Option<u64>),
    kinds: Vec<String>,
    unmarked: BTreeSet<ObjectId>,
}

impl ObjectWatches {
    pub(super) fn new(source: &Source) -> Self {
        let label = source_label(source.id());
        Self {
            subscription: Subscription::new(source.destination().watches().clone(), &label),
            owner: source.id().clone(),
            label,
            key: source.key().clone(),
            observes: source.observes(),
            basis: None,
            resources: HashMap::new(),
            direct: HashMap::new(),
            unserved: HashSet::new(),
        }
    }

    pub(super) fn observes(&self) -> bool {
        self.observes
    }

    pub(super) async fn wait(&self) {
        self.subscription.wait().await;
    }

    /// True if each watch has either listed or failed to.
    pub(in crate::source) fn is_settled(&self) -> bool {
        self.basis.is_some() && self.subscription.states().all(|(_, state)| state != WatchState::Starting)
    }

    /// True if the watch of a kind's marked objects shows all of them.
    pub(in crate::source) fn is_up(&self, kind: &GroupKind) -> bool {
        self.marked(kind).and_then(|key| self.subscription.state(&key)) == Some(WatchState::Up)
    }

    /// The kinds whose watch is down, and why. One that is watched in several ways may come twice.
    pub(in crate::source) fn down(&self) -> impl Iterator<Item = (&GroupKind, ApiError)> {
        self.subscription.states().filter_map(|(key, state)| match state {
            WatchState::Down(error) => Some((&key.resource.kind, error)),
            WatchState::Starting | WatchState::Up => None,
        })
    }

    pub(super) fn has_label(&self, seen: &ObservedObject) -> bool {
        seen.label.as_deref() == Some(&self.label)
    }

    fn owns(&self, id: &ObjectId, seen: &ObservedObject) -> bool {
        self.key.verify(id, seen.owner.as_deref()).as_ref() == Some(&self.owner)
    }

    /// What the watch shows of an object, if that is the source's.
    pub(in crate::source) fn owned_object(&self, id: &ObjectId) -> Option<Arc<ObservedObject>> {
        self.subscription.get(&self.marked(&id.kind)?, id).filter(|seen| self.owns(id, seen))
    }

    /// Those of the source's objects of a kind that `wanted` accepts, as far as the watch has seen.
    pub(in crate::source) fn owned(&self, kind: &GroupKind, wanted: impl Fn(&ObjectId) -> bool) -> Vec<ObjectId> {
        let labelled = self.marked(kind).map(|key| self.subscription.labelled(&key)).unwrap_or_default();
        labelled.into_iter().filter(|(id, seen)| wanted(id) && self.owns(id, seen)).map(|(id, _)| id).collect()
    }

    /// The watch of marked objects for a kind, in any version that the source uses.
    fn marked(&self, kind: &GroupKind) -> Option<WatchKey> {
        Some(WatchKey { resource: self.resources.get(kind)?.first()?.clone(), scope: Scope::Marked })
    }

    fn resource(&self, manifest: &Manifest) -> Option<&Arc<Resource>> {
        self.resources.get(&manifest.id.kind)?.iter().find(|resource| resource.api_version == *manifest.api_version)
    }

    /// The watch that shows the object of a manifest.
    fn watch_of(&self, manifest: &Manifest) -> Option<WatchKey> {
        let scope = if self.observes { Scope::All } else { Scope::Marked };
        let usual = || Some(WatchKey { resource: self.resource(manifest)?.clone(), scope });
        self.direct.get(&manifest.id).cloned().or_else(usual)
    }

    /// Chooses the watches again if anything has changed that they depend on. Returns true if so.
    pub(super) fn update(
        &mut self,
        source: &Source,
        renders: &Renders,
        status: &GitSourceStatus,
        tracked: &mut TrackedObjects,
    ) -> bool {
        self.observes = source.observes();
        let catalog = source.destination().discovery().catalog();
        let versions =
            (source.object().metadata.generation, renders.version(), self.observes.then(|| tracked.membership()));
        let none = BTreeSet::new();
        let unmarked = if self.observes { &none } else { tracked.unmarked() };
        let is_current = self.basis.as_ref().is_some_and(|basis| {
            Arc::ptr_eq(&basis.catalog, &catalog)
                && basis.versions == versions
                && basis.kinds == status.kinds
                && basis.unmarked == *unmarked
        });
        if is_current {
            return false;
        }
        let basis = Basis { catalog, versions, kinds: status.kinds.clone(), unmarked: unmarked.clone() };
        if source.spec().suspend {
            self.subscription.set(HashMap::new());
        } else {
            self.choose(&basis, renders, tracked);
        }
        self.basis = Some(basis);
        true
    }

    fn choose(&mut self, basis: &Basis, renders: &Renders, tracked: &mut TrackedObjects) {
        let before: Vec<_> = tracked.manifests().map(|manifest| self.watch_of(manifest).map(|key| key.scope)).collect();
        self.resources = resources(basis, renders);
        let direct = |id: &ObjectId| {
            let scope = if basis.unmarked.len() <= WATCHED_BY_NAME { Scope::Named(id.clone()) } else { Scope::All };
            Some((id.clone(), WatchKey { resource: self.resource(tracked.manifest(id)?)?.clone(), scope }))
        };
        self.direct = basis.unmarked.iter().filter_map(direct).collect();

        let mut wanted = HashMap::<_, HashSet<_>>::new();
        if !self.observes {
            for resource in self.resources.values().flatten() {
                wanted.entry(WatchKey { resource: resource.clone(), scope: Scope::Marked }).or_default();
            }
        }
        let mut moved = Vec::new();
        for (manifest, before) in tracked.manifests().zip(before) {
            let key = self.watch_of(manifest);
            // A change could slip through between one watch and the next.
            if before.is_some() && before.as_ref() != key.as_ref().map(|key| &key.scope) {
                moved.push(manifest.id.clone());
            }
            if let Some(key) = key.filter(|key| key.scope != Scope::Marked) {
                wanted.entry(key).or_default().insert(manifest.id.clone());
            }
        }
        self.subscription.set(wanted);
        moved.iter().for_each(|id| tracked.audit(id));
    }

    /// Passes what the watches have shown on to `tracked`. Returns the other marked objects that may have changed.
    pub(super) fn take_notices<'a>(
        &mut self,
        source: &Source,
        tracked: &mut TrackedObjects,
        undeclared: impl Iterator<Item = &'a ObjectId> + Clone,
        now: Timestamp,
    ) -> Vec<ObjectId> {
        let notices = self.subscription.take();
        self.audit_unserved(tracked);
        let mut untracked = Vec::new();
        // `changed_at` is `None` after a list, when versions prove nothing: etcd may have been restored.
        let mut take = |tracked: &mut TrackedObjects,
                        key: &WatchKey,
                        id: &ObjectId,
                        changed_at: Option<Option<u64>>| {
            match tracked.manifest(id) {
                Some(manifest) if self.watch_of(manifest).as_ref() == Some(key) => {
                    let seen = self.subscription.get(key, id);
                    let version = changed_at.and_then(|version| seen.as_ref().map_or(version, |seen| seen.version));
                    let has_check =
                        source.agent().is_ok_and(|agent| agent.has_to_read_health(&id.kind, seen.as_deref()));
                    tracked.take_observed(id, seen.as_deref(), (version, has_check), now);
                }
                None if key.scope == Scope::Marked => untracked.push(id.clone()),
                _ => {}
            }
        };
        for (key, changed) in &notices.changed {
            changed.iter().for_each(|(id, version)| take(tracked, key, id, Some(*version)));
        }
        for key in &notices.listed {
            let kind = &key.resource.kind;
            let mut ids: BTreeSet<_> = self.subscription.labelled(key).into_iter().map(|(id, _)| id).collect();
            ids.extend(tracked.manifests().map(|manifest| &manifest.id).filter(|id| id.kind == *kind).cloned());
            ids.extend(undeclared.clone().filter(|id| id.kind == *kind).cloned());
            ids.iter().for_each(|id| take(tracked, key, id, None));
        }
        untracked
    }

    /// A version that is no longer served tells nothing of its objects. Comparing them finds out what became of it.
    fn audit_unserved(&mut self, tracked: &mut TrackedObjects) {
        let gone = self.down().filter(|(_, error)| error.obstacle() == Obstacle::NoKind);
        let unserved: HashSet<_> = gone.map(|(kind, _)| kind.clone()).collect();
        for kind in unserved.difference(&self.unserved) {
            let ids = tracked.manifests().map(|manifest| &manifest.id).filter(|id| id.kind == *kind);
            Vec::from_iter(ids.cloned()).iter().for_each(|id| tracked.audit(id));
        }
        self.unserved = unserved;
    }
}

fn resources(Basis { catalog, kinds, .. }: &Basis, renders: &Renders) -> HashMap<GroupKind, Vec<Arc<Resource>>> {
    let versions: BTreeSet<_> = renders.all().flat_map(|target| &target.versions).collect();
    let mut resources: HashMap<_, Vec<_>> = HashMap::new();
    let used = versions.into_iter().filter_map(|(kind, version)| catalog.resource(kind, Some(version)));
    for resource in used.filter(|resource| resource.watchable) {
        resources.entry(resource.kind.clone()).or_default().push(resource);
    }
    for resource in kinds.iter().filter_map(|kind| catalog.resource(&GroupKind::parse(kind), None)) {
        resources.entry(resource.kind.clone()).or_insert_with(|| vec![resource]);
    }
    resources
}
