//! What one watch has seen, and who wants to hear of it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use mooring_core::id::ObjectId;
use mooring_core::object::Object;
use mooring_core::observed::ObservedObject;
use serde_json::Value;

use super::subscription::Inbox;
use super::{Scope, WatchKey, WatchState};

pub(super) struct Subscriber {
    pub(super) inbox: Arc<Inbox>,
    /// For a watch that does not go by the label: the objects that it wants.
    pub(super) names: HashSet<ObjectId>,
}

pub(super) struct Store {
    key: WatchKey,
    /// The worst of `parts`, which has the state in each namespace that is watched apart.
    pub(super) state: WatchState,
    parts: Vec<WatchState>,
    seen: HashMap<ObjectId, Arc<ObservedObject>>,
    /// The ids in `seen` by their label, so that no source looks through the objects of the others.
    by_label: HashMap<Box<str>, HashSet<ObjectId>>,
    /// By their source's label. A source that is made again may briefly be there twice.
    pub(super) subscribers: HashMap<Arc<str>, Vec<Subscriber>>,
    /// Whether a list has been completed since subscribers were last told so.
    relisted: bool,
}

impl Store {
    pub(super) fn new(key: WatchKey) -> Self {
        Self {
            key,
            state: WatchState::Starting,
            parts: Vec::new(),
            seen: HashMap::new(),
            by_label: HashMap::new(),
            subscribers: HashMap::new(),
            relisted: false,
        }
    }

    fn id(&self, object: &Value) -> ObjectId {
        ObjectId::new(self.key.resource.kind.clone(), object.namespace(), object.name())
    }

    fn everyone(&self) -> impl Iterator<Item = &Subscriber> {
        self.subscribers.values().flatten()
    }

    pub(super) fn is_wanted(&self, id: &ObjectId) -> bool {
        self.key.scope != Scope::All || self.everyone().any(|subscriber| subscriber.names.contains(id))
    }

    pub(super) fn get(&self, id: &ObjectId) -> Option<Arc<ObservedObject>> {
        self.seen.get(id).cloned()
    }

    pub(super) fn labelled(&self, label: &str) -> Vec<(ObjectId, Arc<ObservedObject>)> {
        let ids = self.by_label.get(label).into_iter().flatten();
        ids.filter_map(|id| Some((id.clone(), self.get(id)?))).collect()
    }

    pub(super) fn forget(&mut self, id: &ObjectId) -> Option<Arc<ObservedObject>> {
        let before = self.seen.remove(id)?;
        if let Some(label) = &before.label
            && self.by_label.get_mut(label).is_some_and(|ids| ids.remove(id) && ids.is_empty())
        {
            self.by_label.remove(label);
        }
        Some(before)
    }

    /// Records a version of an object, and returns its id if it is kept.
    pub(super) fn put(&mut self, object: &Value) -> Option<ObjectId> {
        let id = Some(self.id(object)).filter(|id| self.is_wanted(id))?;
        let sighting = Arc::new(ObservedObject::of(&id.kind, object, self.key.resource.detail));
        if self.seen.get(&id).is_none_or(|before| before.label != sighting.label) {
            if let Some(before) = self.forget(&id) {
                self.tell(&id, before.label.as_deref(), sighting.version);
            }
            if let Some(label) = &sighting.label {
                self.by_label.entry(label.clone()).or_default().insert(id.clone());
            }
        }
        self.tell(&id, sighting.label.as_deref(), sighting.version);
        self.seen.insert(id.clone(), sighting);
        Some(id)
    }

    pub(super) fn remove(&mut self, object: &Value) {
        let id = self.id(object);
        let before = self.forget(&id);
        self.tell(
            &id,
            before.as_ref().and_then(|before| before.label.as_deref()),
            object.resource_version().parse().ok(),
        );
    }

    /// Forgets what a complete list did not have: a list says nothing of deletions.
    pub(super) fn sweep(&mut self, namespace: &str, listed: &HashSet<ObjectId>) {
        let is_gone = |id: &&ObjectId| !listed.contains(id) && (namespace.is_empty() || *id.namespace == *namespace);
        let gone: Vec<_> = self.seen.keys().filter(is_gone).cloned().collect();
        gone.iter().for_each(|id| drop(self.forget(id)));
        self.relisted = true;
    }

    fn tell(&self, id: &ObjectId, label: Option<&str>, version: Option<u64>) {
        let tell = |subscriber: &Subscriber| subscriber.inbox.changed(&self.key, id, version);
        match self.key.scope {
            Scope::Marked => label.and_then(|label| self.subscribers.get(label)).into_iter().flatten().for_each(tell),
            Scope::All => self.everyone().filter(|subscriber| subscriber.names.contains(id)).for_each(tell),
            Scope::Named(_) => self.everyone().for_each(tell),
        }
    }

    pub(super) fn expect_parts(&mut self, count: usize) {
        self.parts = vec![WatchState::Starting; count];
    }

    /// Returns whether that is news.
    pub(super) fn set_state(&mut self, part: usize, state: WatchState) -> bool {
        self.parts[part] = state;
        let badness = |state: &&WatchState| (matches!(state, WatchState::Down(_)), **state == WatchState::Starting);
        let state = self.parts.iter().max_by_key(badness).cloned().unwrap_or_default();
        let news = std::mem::discriminant(&self.state) != std::mem::discriminant(&state);
        let listed = state == WatchState::Up && std::mem::take(&mut self.relisted);
        self.state = state;
        if news || listed {
            self.everyone().for_each(|subscriber| subscriber.inbox.state_changed(listed.then_some(&self.key)));
        }
        news
    }
}
