//! Which watches a source needs, and taking in what they show.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use mooring_api::Reason;
use mooring_cluster::{Catalog, Resource, Scope, Subscription, WatchKey, WatchState};
use mooring_core::conditions::Finding;
use mooring_core::id::{GroupKind, ObjectId, SourceId};
use mooring_core::manifest::Manifest;
use mooring_core::marks::source_label;
use mooring_core::observed::ObservedObject;
use mooring_core::order::Obstacle;

use super::Source;
use crate::context::Context;

/// With more unmarked objects than this, their whole kinds are watched instead of each by name.
const WATCHED_BY_NAME: usize = 16;

pub(super) struct Watching {
    pub(super) subscription: Subscription,
    pub(super) label: String,
    /// What the watches were chosen by. `None` if they have to be chosen again.
    basis: Option<(Arc<Catalog>, BTreeSet<ObjectId>)>,
    /// Where the source's kinds are served, in the versions that it uses.
    resources: HashMap<GroupKind, Vec<Arc<Resource>>>,
    /// The watch of each unmarked object.
    direct: HashMap<ObjectId, WatchKey>,
    /// The kinds whose watch last met a 404.
    unserved: HashSet<GroupKind>,
}

impl Watching {
    pub(super) fn new(context: &Context, source: &SourceId) -> Self {
        let label = source_label(source);
        let subscription = Subscription::new(context.shared.local().watches().clone(), &label);
        Self {
            subscription,
            label,
            basis: None,
            resources: HashMap::new(),
            direct: HashMap::new(),
            unserved: HashSet::new(),
        }
    }

    pub(super) fn invalidate(&mut self) {
        self.basis = None;
    }

    pub(super) fn is_stale(&self) -> bool {
        self.basis.is_none()
    }

    /// Whether each watch has either listed or failed to.
    pub(super) fn is_settled(&self) -> bool {
        !self.is_stale() && self.subscription.states().all(|(_, state)| state != WatchState::Starting)
    }

    pub(super) async fn wait(&self) {
        self.subscription.wait().await;
    }

    /// The watch of marked objects for a kind, in any version that the source uses.
    pub(super) fn marked(&self, kind: &GroupKind) -> Option<WatchKey> {
        Some(WatchKey { resource: self.resources.get(kind)?.first()?.clone(), scope: Scope::Marked })
    }

    fn resource(&self, manifest: &Manifest) -> Option<&Arc<Resource>> {
        self.resources.get(&manifest.id.kind)?.iter().find(|resource| resource.api_version == *manifest.api_version)
    }
}

impl Source {
    /// The watch that shows the object of a manifest.
    fn watch_of(&self, manifest: &Manifest) -> Option<WatchKey> {
        let scope = if self.observes() { Scope::All } else { Scope::Marked };
        let usual = || Some(WatchKey { resource: self.watching.resource(manifest)?.clone(), scope });
        self.watching.direct.get(&manifest.id).cloned().or_else(usual)
    }

    /// Joins the watches that the source needs now, and leaves the others.
    pub(super) fn rewatch(&mut self) {
        let catalog = self.context.shared.discovery.catalog();
        let no_names = BTreeSet::new();
        let unmarked = if self.observes() { &no_names } else { &self.ledger.unmarked };
        if self.watching.basis.as_ref().is_some_and(|(old, names)| Arc::ptr_eq(old, &catalog) && names == unmarked) {
            return;
        }
        let unmarked = unmarked.clone();
        self.watching.basis = Some((catalog.clone(), unmarked.clone()));
        if self.object.spec.suspend {
            return self.watching.subscription.set(HashMap::new());
        }
        if self.syncer.needs_new_render(&catalog) {
            self.fetcher.hurry();
        }
        self.find_references(&catalog);
        let before: Vec<_> =
            self.ledger.manifests().map(|manifest| self.watch_of(manifest).map(|key| key.scope)).collect();
        self.watching.resources = self.resources(&catalog);
        let by_name = unmarked.len() <= WATCHED_BY_NAME;
        let direct = |id: &ObjectId| {
            let resource = self.watching.resource(&self.ledger.get(id)?.manifest)?.clone();
            Some((
                id.clone(),
                WatchKey { resource, scope: if by_name { Scope::Named(id.clone()) } else { Scope::All } },
            ))
        };
        self.watching.direct = unmarked.iter().filter_map(direct).collect();

        let mut wanted: HashMap<_, HashSet<_>> = self.reference_watches().map(|key| (key, HashSet::new())).collect();
        for resource in self.watching.resources.values().flatten().filter(|_| !self.observes()) {
            wanted.entry(WatchKey { resource: resource.clone(), scope: Scope::Marked }).or_default();
        }
        let mut moved = Vec::new();
        for (manifest, before) in self.ledger.manifests().zip(before) {
            let key = self.watch_of(manifest);
            // A change could slip through between one watch and the next.
            if before.is_some() && before.as_ref() != key.as_ref().map(|key| &key.scope) {
                moved.push(manifest.id.clone());
            }
            if let Some(key) = key.filter(|key| key.scope != Scope::Marked) {
                wanted.entry(key).or_default().insert(manifest.id.clone());
            }
        }
        self.watching.subscription.set(wanted);
        moved.iter().for_each(|id| self.ledger.audit(id));
    }

    fn resources(&self, catalog: &Catalog) -> HashMap<GroupKind, Vec<Arc<Resource>>> {
        let versions: BTreeSet<_> = self.syncer.targets().flat_map(|target| &target.versions).collect();
        let mut resources: HashMap<_, Vec<_>> = HashMap::new();
        let used = versions.into_iter().filter_map(|(kind, version)| catalog.resource(kind, Some(version)));
        for resource in used.filter(|resource| resource.watchable) {
            resources.entry(resource.kind.clone()).or_default().push(resource);
        }
        for resource in self.status.kinds.iter().filter_map(|kind| catalog.resource(&GroupKind::parse(kind), None)) {
            resources.entry(resource.kind.clone()).or_insert_with(|| vec![resource]);
        }
        resources
    }

    pub(super) fn take_notices(&mut self) {
        let notices = self.watching.subscription.take();
        if self.reference_watches().any(|key| notices.listed.contains(&key) || notices.changed.contains_key(&key)) {
            self.notice_references();
        }
        self.notice_unserved();
        for (key, changed) in &notices.changed {
            changed.iter().for_each(|(id, version)| self.look(key, id, Some(*version)));
        }
        for key in &notices.listed {
            let held = self.ledger.manifests().map(|manifest| &manifest.id).filter(|id| id.kind == key.resource.kind);
            let marked = self.watching.subscription.labelled(key).into_iter().map(|(id, _)| id);
            let ids: BTreeSet<_> =
                held.cloned().chain(marked).chain(self.syncer.leftovers_of(&key.resource.kind)).collect();
            ids.iter().for_each(|id| self.look(key, id, None));
        }
    }

    /// A version that is no longer served tells nothing of its objects. Comparing them finds out what became of it.
    fn notice_unserved(&mut self) {
        let is_unserved =
            |state: &WatchState| matches!(state, WatchState::Down(error) if error.obstacle() == Obstacle::NoKind);
        let unserved: HashSet<_> = self
            .watching
            .subscription
            .states()
            .filter(|(_, state)| is_unserved(state))
            .map(|(key, _)| key.resource.kind.clone())
            .collect();
        for kind in unserved.difference(&self.watching.unserved) {
            let held: Vec<_> =
                self.ledger.manifests().map(|manifest| &manifest.id).filter(|id| id.kind == *kind).cloned().collect();
            held.iter().for_each(|id| self.ledger.audit(id));
        }
        self.watching.unserved = unserved;
    }

    /// Takes in what a watch shows of one object. `changed_at` is `None` after a list, when versions prove nothing:
    /// etcd may have been restored.
    fn look(&mut self, key: &WatchKey, id: &ObjectId, changed_at: Option<Option<u64>>) {
        let sighting = self.watching.subscription.get(key, id);
        match self.ledger.get(id) {
            Some(held) if self.watch_of(&held.manifest).as_ref() == Some(key) => {
                let version = changed_at.and_then(|version| sighting.as_ref().map_or(version, |seen| seen.version));
                let has_check = self.agent.as_ref().is_ok_and(|agent| agent.settings.health_checks.covers(&id.kind));
                self.ledger.sight(id, sighting.as_deref(), version, has_check);
            }
            None if key.scope == Scope::Marked => self.notice_undeclared(id, sighting.as_deref()),
            _ => {}
        }
    }

    pub(super) fn owns(&self, id: &ObjectId, sighting: &ObservedObject) -> bool {
        self.context.shared.key.verify(id, sighting.owner.as_deref()).as_ref() == Some(&self.id)
    }

    /// What the watch of marked objects shows of an object, if that is the source's.
    pub(super) fn owned_sighting(&self, id: &ObjectId) -> Option<Arc<ObservedObject>> {
        self.watching.subscription.get(&self.watching.marked(&id.kind)?, id).filter(|sighting| self.owns(id, sighting))
    }

    /// Whether the live object says that this very manifest was applied to it.
    pub(super) fn shows_digest_of(&self, manifest: &Manifest) -> bool {
        self.owned_sighting(&manifest.id).is_some_and(|sighting| sighting.digest == Some(manifest.digest))
    }

    /// The source's objects of a kind, as far as its watch has seen.
    pub(super) fn owned(&self, kind: &GroupKind) -> impl Iterator<Item = (ObjectId, Arc<ObservedObject>)> {
        let labelled = self.watching.marked(kind).map(|key| self.watching.subscription.labelled(&key));
        labelled.into_iter().flatten().filter(|(id, sighting)| self.owns(id, sighting))
    }

    /// The kinds whose watch is down, and why.
    pub(super) fn blind_kinds(&self) -> Vec<(GroupKind, Finding)> {
        let references: Vec<_> = self.reference_watches().collect();
        let states = self.watching.subscription.states().filter(|(key, _)| !references.contains(key));
        let down = states.filter_map(|(key, state)| {
            let WatchState::Down(error) = state else { return None };
            let kind = key.resource.kind.clone();
            // The same words throughout one outage, or status would be written at every attempt.
            let cause = if error.reason() == Reason::ClusterUnavailable {
                "the API server does not answer".into()
            } else {
                error.show(&self.mask)
            };
            Some((kind.clone(), Finding::new(Reason::WatchDown, format!("cannot watch {kind}: {cause}"))))
        });
        let mut down: Vec<_> = down.collect();
        down.sort_by(|a, b| a.0.cmp(&b.0));
        down.dedup_by(|a, b| a.0 == b.0);
        down
    }
}
