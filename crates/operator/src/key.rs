//! The Secret that contains the key for signing ownership marks.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mooring_api::{Reason, names};
use mooring_cluster::{ApiError, Cluster, Resource};
use mooring_core::id::ObjectId;
use mooring_core::marks::Key;
use mooring_core::mask::{Mask, decode_base64};
use mooring_core::object::Object;
use serde_json::{Value, json};

use crate::context::Context;
use crate::{Error, backoff};

const KEY_BYTES: usize = 32;

/// The random bytes that the key is made from.
pub(crate) struct KeyMaterial(Vec<u8>);

impl KeyMaterial {
    pub(crate) fn key(&self) -> Key {
        Key::new(&self.0)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Recreates the Secret whenever it is deleted. Returns if it contains a different key, as after a restore from
    /// backup.
    pub(crate) async fn keep_secret(self, context: &Context) {
        let secrets = Resource::well_known("v1", "Secret", "secrets");
        let namespace = &context.shared.namespace;
        let mut watch =
            context.follow(secrets.clone(), ObjectId::new(secrets.kind.clone(), namespace, names::KEY_SECRET));
        loop {
            let mut secret = watch.next().await;
            let mut failures = 0;
            while secret.is_none() {
                // The Secret is immutable, so replacing it starts with a deletion. Leave time for the new one to be
                // created.
                failures += 1;
                tokio::time::sleep(backoff::pause(failures)).await;
                tracing::warn!("the key Secret is gone; putting it back");
                secret = read_or_create(&context.unfenced, namespace, &STANDARD.encode(&self.0)).await.ok();
            }
            if secret.is_some_and(|secret| decode_base64(secret.text("/data/key")).as_ref() != Some(&self.0)) {
                return;
            }
        }
    }
}

/// Reads the key, or generates it at the first start. Retries while the API server is unavailable.
pub(crate) async fn load(cluster: &Cluster, namespace: &str) -> Result<KeyMaterial, Error> {
    let fail = |cause: String| Error::Key(format!("the key Secret {namespace}/{}: {cause}", names::KEY_SECRET));
    let mut fresh = [0; KEY_BYTES];
    getrandom::fill(&mut fresh).map_err(|error| fail(format!("no randomness: {error}")))?;
    let fresh = STANDARD.encode(fresh);
    let mut mask = Mask::default();
    mask.add(&fresh);
    let mut failures = 0;
    loop {
        match read_or_create(cluster, namespace, &fresh).await {
            Ok(secret) => {
                let material = decode_base64(secret.text("/data/key")).filter(|material| material.len() >= KEY_BYTES);
                let unusable =
                    || fail(format!("data.key has fewer than {KEY_BYTES} bytes; restore the Secret, or delete it"));
                return material.map(KeyMaterial).ok_or_else(unusable);
            }
            Err(error) if error.reason() == Reason::ClusterUnavailable => {
                tracing::warn!(cause = error.show(&mask), "cannot read the key yet");
                failures += 1;
                tokio::time::sleep(backoff::pause(failures)).await;
            }
            Err(error) => {
                return Err(fail(format!("{}; check --namespace and the operator's permissions", error.show(&mask))));
            }
        }
    }
}

async fn read_or_create(cluster: &Cluster, namespace: &str, fresh: &str) -> Result<Value, ApiError> {
    let secrets = Resource::well_known("v1", "Secret", "secrets");
    if let Some(secret) =
        cluster.get(&secrets, &ObjectId::new(secrets.kind.clone(), namespace, names::KEY_SECRET)).await?
    {
        return Ok(secret);
    }
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": namespace, "name": names::KEY_SECRET, "labels": {"app.kubernetes.io/name": "mooring"}},
        "immutable": true,
        "data": {"key": fresh},
    });
    cluster.create(&secrets, &secret).await
}
