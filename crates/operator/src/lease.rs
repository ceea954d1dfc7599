//! The operator's Lease, which elects a leader and shows users that one is running.
//!
//! Clocks are never compared: a Lease has expired once it has been seen unchanged for its duration.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use mooring_api::names;
use mooring_cluster::{ApiError, Cluster, Fence, Resource, Run};
use mooring_core::id::ObjectId;
use mooring_core::mask::Mask;
use mooring_core::object::Object;
use mooring_core::presence::LEASE_DURATION as DURATION;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

/// How long the leader may start writes after it sent a renewal. The rest of the duration lets in-flight writes finish.
const WRITE_WINDOW: Duration = Duration::from_secs(10);
const RENEW_INTERVAL: Duration = Duration::from_secs(3);
/// How often a standby reads the Lease.
pub(crate) const POLL: Duration = Duration::from_secs(1);

pub(crate) fn resource() -> std::sync::Arc<Resource> {
    Resource::well_known("coordination.k8s.io/v1", "Lease", "leases")
}

pub(crate) fn id(namespace: &str, name: &str) -> ObjectId {
    ObjectId::new(resource().kind.clone(), namespace, name)
}

pub(crate) fn blank(id: &ObjectId) -> Value {
    let metadata = json!({"namespace": id.namespace, "name": id.name, "labels": {"app.kubernetes.io/name": "mooring"}});
    json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata})
}

/// Tells from successive reads whether a Lease is still being renewed.
#[derive(Default)]
pub(crate) struct Observer(Option<(Value, Instant)>);

impl Observer {
    pub(crate) fn is_free(&mut self, lease: Option<&Value>) -> bool {
        let spec = lease.map_or(&Value::Null, |lease| &lease["spec"]);
        let is_released = spec.text("/holderIdentity").is_empty();
        // The holder of a Lease that was just deleted still believes that it leads, so wait a full duration.
        let has_vanished = lease.is_none() && self.0.is_some();
        self.0.take_if(|(seen, _)| seen != spec);
        is_released && !has_vanished
            || self.0.get_or_insert_with(|| (spec.clone(), Instant::now())).1.elapsed() >= DURATION
    }
}

pub(crate) struct Lease {
    cluster: Cluster,
    id: ObjectId,
    holder: String,
    pub(crate) fence: Fence,
}

impl Lease {
    pub(crate) fn new(cluster: Cluster, id: ObjectId) -> Self {
        let holder = format!("{}_{:016x}", std::env::var("HOSTNAME").unwrap_or_default(), fastrand::u64(..));
        Self { cluster, id, holder, fence: Fence::default() }
    }

    async fn read(&self) -> Result<Option<Value>, ApiError> {
        self.cluster.get(&resource(), &self.id).await
    }

    fn is_mine(&self, lease: &Value) -> bool {
        lease["spec"]["holderIdentity"] == self.holder
    }

    /// Acquires or renews the Lease. Fails with a conflict if it has changed since it was read as `seen`.
    async fn take(&self, seen: Option<&Value>) -> Result<Value, ApiError> {
        let begun = Instant::now();
        let now = format!("{:.6}", Timestamp::now());
        let mut spec = seen.map_or(json!({}), |seen| seen["spec"].clone());
        if !seen.is_some_and(|seen| self.is_mine(seen)) {
            let transitions = spec["leaseTransitions"].as_u64().map_or(0, |count| count + 1);
            spec = json!({"holderIdentity": self.holder, "acquireTime": now, "leaseDurationSeconds": DURATION.as_secs(), "leaseTransitions": transitions});
        }
        spec["renewTime"] = now.into();
        let stored = match seen {
            Some(seen) => self.replace(seen, spec).await?,
            None => {
                let mut lease = blank(&self.id);
                lease["metadata"]["annotations"] = self.annotations(&Value::Null);
                lease["spec"] = spec;
                self.cluster.create(&resource(), &lease).await?
            }
        };
        self.fence.open_until(Some(begun + WRITE_WINDOW));
        Ok(stored)
    }

    fn annotations(&self, seen: &Value) -> Value {
        let mut annotations = seen["metadata"]["annotations"].clone();
        annotations[names::WATCHED_NAMESPACES] = self.cluster.namespaces().join(",").into();
        annotations
    }

    async fn replace(&self, seen: &Value, spec: Value) -> Result<Value, ApiError> {
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": seen.resource_version()},
            {"op": "add", "path": "/metadata/annotations", "value": self.annotations(seen)},
            {"op": "add", "path": "/spec", "value": spec},
        ]);
        self.cluster.patch(&resource(), &self.id, &patch, Run::Real).await
    }

    /// Renews the Lease for ever, whoever holds it. Without an election it only shows that an operator is running.
    pub(crate) async fn keep_showing(&self) {
        let mut known = None;
        let mut last_error = None;
        loop {
            let last = known.take();
            let renew = async { self.take(if last.is_some() { last } else { self.read().await? }.as_ref()).await };
            match timeout(WRITE_WINDOW / 2, renew).await {
                Ok(Ok(stored)) => known = Some(stored),
                Ok(Err(error)) if !error.is_conflict() && last_error.as_ref() != Some(&error) => {
                    tracing::warn!(cause = last_error.insert(error).show(&Mask::default()), "cannot renew {}", self.id)
                }
                _ => {}
            }
            sleep(if known.is_some() { RENEW_INTERVAL } else { POLL }).await;
        }
    }

    /// Waits until this process is the leader. `standing_by` is called each time another leader is seen.
    pub(crate) async fn acquire(&self, standing_by: impl Fn()) {
        let mut observer = Observer::default();
        let mut last_error = None;
        loop {
            let result = match self.read().await {
                Ok(seen) if seen.as_ref().is_some_and(|seen| self.is_mine(seen)) || observer.is_free(seen.as_ref()) => {
                    self.take(seen.as_ref()).await.map(|_| true)
                }
                other => other.map(|_| false),
            };
            match result {
                Ok(true) => {
                    tracing::info!(lease = %self.id, "leading");
                    return;
                }
                Ok(false) => standing_by(),
                Err(error) if error.is_conflict() || last_error.as_ref() == Some(&error) => {}
                Err(error) => {
                    tracing::warn!(cause = last_error.insert(error).show(&Mask::default()), "cannot take {}", self.id)
                }
            }
            sleep(POLL).await;
        }
    }

    /// Renews the Lease, and returns once it is lost. With `may_renew_expired`, renewal goes on after the Lease has
    /// expired. That is safe only without shards, where no other operator can act on the expiry without acquiring this
    /// Lease.
    pub(crate) async fn keep_renewing(&self, may_renew_expired: bool) {
        let mut known = None;
        let mut renewed = Instant::now();
        loop {
            sleep(if known.is_some() { RENEW_INTERVAL } else { POLL }).await;
            let begun = Instant::now();
            let last = known.take();
            let renew = async {
                let seen = if last.is_some() { last } else { self.read().await? };
                if seen.as_ref().is_some_and(|seen| !self.is_mine(seen))
                    || !may_renew_expired && renewed.elapsed() > DURATION
                {
                    return Ok(None);
                }
                self.take(seen.as_ref()).await.map(Some)
            };
            match timeout(WRITE_WINDOW / 2, renew).await {
                Ok(Ok(None)) => {
                    self.fence.open_until(None);
                    return;
                }
                Ok(Ok(stored)) => {
                    known = stored;
                    renewed = begun;
                }
                Ok(Err(error)) if error.is_conflict() => self.fence.open_until(None),
                Ok(Err(error)) => tracing::warn!(cause = error.show(&Mask::default()), "cannot renew {}", self.id),
                Err(_) => tracing::warn!("cannot renew {}: the API server does not answer", self.id),
            }
        }
    }

    /// Releases the Lease, so that a standby can take over immediately.
    pub(crate) async fn release(&self) {
        self.fence.open_until(None);
        let release = async {
            let seen = self.read().await.ok()?.filter(|seen| self.is_mine(seen))?;
            self.replace(&seen, json!({"leaseTransitions": seen["spec"]["leaseTransitions"]})).await.ok()
        };
        let _ = timeout(RENEW_INTERVAL, release).await;
    }
}
