//! The requests that the webhook has seen, and how they reach the replica that works on their source.
//!
//! A review goes to any replica of any shard. One that does not work on the source stores the request before it
//! answers, so the request is there by the time that its change can be seen. It is stored in an annotation of an Event
//! in the operator's namespace, one for each object, because Events expire by themselves.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mooring_cluster::{ApiError, Query, Resource};
use mooring_core::attribution::{MachineUsers, Write, Writes};
use mooring_core::id::ObjectId;
use mooring_core::marks::Key;
use mooring_core::mask::Mask;
use mooring_core::object::Object;
use mooring_core::observed::Detail;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Notify, Semaphore};

use crate::backoff::this_second;
use crate::context::Context;

/// The most objects whose requests are kept in memory.
const OBJECTS: usize = 2000;
const LABEL: &str = "mooring.dev/writes";
const ANNOTATION: &str = "mooring.dev/write-";
/// A request for a source of this replica is stored only if its drift is still there after this long.
const STORE_AFTER: Duration = Duration::from_secs(1);
const STORES_WAITING: usize = 1000;

pub(crate) struct WriteLog {
    machine_users: MachineUsers,
    /// By the name of each object's Event, with the time of the last addition.
    objects: Mutex<HashMap<String, (Writes, Instant)>>,
    waiting: Arc<Semaphore>,
    /// Is told of drift that no request explains, as happens when the API server cannot reach the webhook.
    pub(crate) unexplained: Notify,
}

fn events() -> Arc<Resource> {
    Resource::well_known("v1", "Event", "events")
}

fn event_name(key: &Key, id: &ObjectId) -> String {
    format!("mooring-writes-{}", key.manifest_digest(format!("writes {} {id}", id.kind).as_bytes()))
}

/// Many more identities may write Events than may say who did something, so each request is signed.
fn signature(key: &Key, event: &str, json: &str) -> String {
    key.manifest_digest(format!("write {event} {json}").as_bytes()).to_string()
}

impl WriteLog {
    pub(super) fn new(machine_users: MachineUsers) -> Self {
        let waiting = Arc::new(Semaphore::new(STORES_WAITING));
        Self { machine_users, objects: Mutex::default(), waiting, unexplained: Notify::new() }
    }

    pub(crate) fn machine_users(&self) -> &MachineUsers {
        &self.machine_users
    }

    fn insert(&self, name: &str, write: Write) {
        let mut objects = self.objects.lock();
        if objects.len() >= OBJECTS && !objects.contains_key(name) {
            let oldest = objects.iter().min_by_key(|(_, (_, added))| *added).map(|(name, _)| name.clone());
            oldest.and_then(|oldest| objects.remove(&oldest));
        }
        let (writes, added) = objects.entry(name.to_owned()).or_insert_with(|| (Writes::default(), Instant::now()));
        writes.add(write);
        *added = Instant::now();
    }

    /// Takes note of a request. `is_local` says that this replica works on the object's source.
    pub(super) async fn add(&self, context: &Arc<Context>, id: &ObjectId, write: Write, is_local: bool) {
        let name = event_name(&context.shared.key, id);
        if !is_local {
            return store(context, &name, id, &write).await;
        }
        self.insert(&name, write.clone());
        let Ok(permit) = self.waiting.clone().try_acquire_owned() else { return };
        let (context, id) = (context.clone(), id.clone());
        tokio::spawn(async move {
            tokio::time::sleep(STORE_AFTER).await;
            if context.writes.as_ref().is_some_and(|log| log.known(&context, &id).contains(&write)) {
                store(&context, &name, &id, &write).await;
            }
            drop(permit);
        });
    }

    fn take_event(&self, key: &Key, event: &Value) {
        let annotations = event["metadata"]["annotations"].as_object().into_iter().flatten();
        let signed = annotations.filter_map(|(_, text)| text.as_str()?.split_once(' '));
        let genuine = signed.filter(|(signed, json)| *signed == signature(key, event.name(), json));
        genuine.filter_map(|(_, json)| serde_json::from_str(json).ok()).for_each(|it| self.insert(event.name(), it));
    }

    /// Reads the requests from before this replica began to work.
    pub(crate) async fn load(&self, context: &Context) {
        let shared = &context.shared;
        let query = Query { namespace: shared.namespace.clone(), labels: Some(LABEL.to_owned()), ..Query::default() };
        let each = |event| self.take_event(&shared.key, &event);
        if let Err(error) = shared.cluster.list(&events(), &query, Detail::Metadata, each).await {
            tracing::warn!(cause = error.show(&Mask::default()), "cannot read who made the latest changes");
        }
    }

    /// The requests for an object that this replica knows of.
    pub(crate) fn known(&self, context: &Context, id: &ObjectId) -> Writes {
        self.objects.lock().get(&event_name(&context.shared.key, id)).map(|(it, _)| it.clone()).unwrap_or_default()
    }

    /// Reads the requests for an object that other replicas have seen, if there may be any.
    pub(crate) async fn refresh(&self, context: &Context, id: &ObjectId) {
        if context.shard.name.is_none() {
            return;
        }
        let shared = &context.shared;
        let event = ObjectId::new(events().kind.clone(), &shared.namespace, &event_name(&shared.key, id));
        if let Ok(Some(event)) = shared.cluster.get(&events(), &event).await {
            self.take_event(&shared.key, &event);
        }
    }

    /// Forgets the requests that an object's being in sync at `version` has made irrelevant.
    pub(crate) fn in_sync_at(&self, context: &Context, id: &ObjectId, version: u64) {
        if let Some((writes, _)) = self.objects.lock().get_mut(&event_name(&context.shared.key, id)) {
            writes.in_sync_at(version);
        }
    }
}

async fn store(context: &Context, name: &str, id: &ObjectId, write: &Write) {
    let shared = &context.shared;
    let json = json!(write).to_string();
    let slot = write.version.unwrap_or_default() % Writes::LIMIT as u64;
    let annotations = json!({format!("{ANNOTATION}{slot}"): format!("{} {json}", signature(&shared.key, name, &json))});
    let event = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"namespace": shared.namespace, "name": name, "labels": {LABEL: ""}, "annotations": annotations},
        "involvedObject": {"apiVersion": "v1", "kind": "Namespace", "name": shared.namespace, "namespace": shared.namespace},
        "type": "Normal",
        "reason": "WriteSeen",
        "source": {"component": "mooring"},
        "message": format!("{} asked to change {id}", write.user),
        "lastTimestamp": this_second(),
    });
    if let Err(error) = create_or_update(context, &event).await {
        tracing::warn!(cause = error.show(&Mask::default()), "cannot store who changed {id}");
    }
}

async fn create_or_update(context: &Context, event: &Value) -> Result<Value, ApiError> {
    let id = ObjectId::new(events().kind.clone(), event.namespace(), event.name());
    match context.unfenced.create(&events(), event).await {
        Err(error) if error.is_conflict() => context.unfenced.amend(&events(), &id, event).await,
        result => result,
    }
}
