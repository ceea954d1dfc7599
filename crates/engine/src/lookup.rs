//! Serves Helm's `lookup` function. Helm gets no token. It gets an unguessable loopback URL, which proxies reads to the
//! API server with the source's identity.

use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use mooring_cluster::Cluster;
use mooring_core::mask::Mask;
use mooring_core::object::Object;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::{CancellationToken, DropGuard};

/// The proxy for one render. It stops when this is dropped.
pub(crate) struct LookupProxy {
    pub(crate) url: String,
    secret_values: Arc<Mutex<Mask>>,
    _serving: DropGuard,
}

impl LookupProxy {
    pub(crate) async fn start(reader: Cluster) -> std::io::Result<Self> {
        let mut token = [0; 16];
        getrandom::fill(&mut token).map_err(|error| std::io::Error::other(error.to_string()))?;
        let prefix = format!("/{:032x}", u128::from_be_bytes(token));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}{prefix}", listener.local_addr()?);
        let secret_values = Arc::<Mutex<Mask>>::default();
        let mask = secret_values.clone();
        let serving = CancellationToken::new();
        let answer = async move |uri: Uri, headers: HeaderMap| relay(&reader, &uri, &headers, &mask).await;
        let routes = Router::new().nest_service(&prefix, get(answer));
        tokio::spawn(
            axum::serve(listener, routes).with_graceful_shutdown(serving.clone().cancelled_owned()).into_future(),
        );
        Ok(Self { url, secret_values, _serving: serving.drop_guard() })
    }

    /// The values of the Secrets that Helm has read, to hide in messages.
    pub(crate) fn mask(&self) -> Mask {
        self.secret_values.lock().clone()
    }
}

async fn relay(reader: &Cluster, uri: &Uri, headers: &HeaderMap, secret_values: &Mutex<Mask>) -> Response {
    let is_discovery = matches!(uri.path(), "/api" | "/apis");
    // Other requests drop the Accept header, so the response is plain JSON in which Secrets can be recognized.
    let accept = if is_discovery { headers.get(header::ACCEPT).cloned() } else { None };
    let (head, mut body) = match reader.relay(uri.path().to_owned(), accept).await {
        Ok(answer) => answer.into_parts(),
        Err(error) => return (StatusCode::BAD_GATEWAY, error.show(&secret_values.lock())).into_response(),
    };
    if is_discovery {
        // Helm would leave a stale API group out of `.Capabilities`, so an outage would change the render.
        body =
            String::from_utf8_lossy(&body).replace(r#""freshness":"Stale""#, r#""freshness":"Current""#).into_bytes();
    } else if let Ok(object) = serde_json::from_slice::<Value>(&body) {
        let secrets = match object.text("/kind") {
            "Secret" => std::slice::from_ref(&object),
            "SecretList" => object.list("/items"),
            _ => &[],
        };
        secrets.iter().for_each(|secret| secret_values.lock().add_secret(secret));
    }
    let content_type = head.headers.get(header::CONTENT_TYPE).map(|value| [(header::CONTENT_TYPE, value.clone())]);
    (head.status, content_type, body).into_response()
}
