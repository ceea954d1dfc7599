//! Serves Helm's `lookup` function. Helm gets no token. It gets an unguessable loopback URL, which proxies reads to the
//! API server with the source's identity.

use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use mooring_api::names;
use mooring_cluster::Cluster;
use mooring_core::mask::Mask;
use mooring_core::object::Object;
use mooring_core::release::Hidden;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::{CancellationToken, DropGuard};

/// The proxy for one render. It stops when this is dropped.
pub(crate) struct LookupProxy {
    pub(crate) url: String,
    seen: Arc<Mutex<Seen>>,
    _serving: DropGuard,
}

/// What came of a render's lookups.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lookups {
    /// One has found an object of the source itself, whether or not that was hidden.
    pub(crate) met_own_objects: bool,
    was_asked: bool,
    has_failed: bool,
}

impl Lookups {
    /// True if Helm has talked to the cluster without trouble, so that a failure of the render is the chart's.
    pub(crate) fn were_answered(self) -> bool {
        self.was_asked && !self.has_failed
    }
}

/// The source's own objects, and which of them `lookup` does not find.
#[derive(Clone, Default)]
pub(crate) struct OwnObjects {
    /// The value of their label.
    pub(crate) label: String,
    pub(crate) hidden: Hidden,
}

#[derive(Default)]
struct Seen {
    secret_values: Mask,
    lookups: Lookups,
}

impl Seen {
    /// Takes note of an object. Returns false if it is hidden.
    fn shows(&mut self, object: &Value, is_secret: bool, own: &OwnObjects) -> bool {
        if is_secret {
            self.secret_values.add_secret(object);
        }
        let is_own = object.label(names::SOURCE_LABEL) == Some(&own.label);
        self.lookups.met_own_objects |= is_own;
        let created = object.text("/metadata/creationTimestamp").parse::<jiff::Timestamp>();
        !(is_own && matches!((own.hidden, created), (Hidden::Since(since), Ok(created)) if created >= since))
    }
}

impl LookupProxy {
    pub(crate) async fn start(reader: Cluster, own: OwnObjects) -> std::io::Result<Self> {
        let mut token = [0; 16];
        getrandom::fill(&mut token).map_err(|error| std::io::Error::other(error.to_string()))?;
        let prefix = format!("/{:032x}", u128::from_be_bytes(token));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}{prefix}", listener.local_addr()?);
        let seen = Arc::<Mutex<Seen>>::default();
        let shared = seen.clone();
        let serving = CancellationToken::new();
        let answer = async move |uri: Uri, headers: HeaderMap| relay(&reader, &uri, &headers, &own, &shared).await;
        let routes = Router::new().nest_service(&prefix, get(answer));
        tokio::spawn(
            axum::serve(listener, routes).with_graceful_shutdown(serving.clone().cancelled_owned()).into_future(),
        );
        Ok(Self { url, seen, _serving: serving.drop_guard() })
    }

    /// The values of the Secrets that Helm has read, to hide in messages.
    pub(crate) fn mask(&self) -> Mask {
        self.seen.lock().secret_values.clone()
    }

    pub(crate) fn lookups(&self) -> Lookups {
        self.seen.lock().lookups
    }
}

async fn relay(reader: &Cluster, uri: &Uri, headers: &HeaderMap, own: &OwnObjects, seen: &Mutex<Seen>) -> Response {
    let is_discovery = matches!(uri.path(), "/api" | "/apis");
    // Other requests drop the Accept header, so the response is plain JSON in which Secrets can be recognized.
    let accept = if is_discovery { headers.get(header::ACCEPT).cloned() } else { None };
    let answer = reader.relay(uri.path().to_owned(), accept).await;
    let mut seen = seen.lock();
    seen.lookups.was_asked = true;
    seen.lookups.has_failed |=
        !answer.as_ref().is_ok_and(|it| it.status().is_success() || it.status() == StatusCode::NOT_FOUND);
    let (head, mut body) = match answer {
        Ok(answer) => answer.into_parts(),
        Err(error) => return (StatusCode::BAD_GATEWAY, error.show(&seen.secret_values)).into_response(),
    };
    if is_discovery {
        // Helm would leave a stale API group out of `.Capabilities`, so an outage would change the render.
        body =
            String::from_utf8_lossy(&body).replace(r#""freshness":"Stale""#, r#""freshness":"Current""#).into_bytes();
    } else if let Ok(mut object) = serde_json::from_slice::<Value>(&body) {
        let is_secret = matches!(object.text("/kind"), "Secret" | "SecretList");
        let is_list = object.text("/kind").ends_with("List");
        if let Some(items) = object.get_mut("items").and_then(Value::as_array_mut).filter(|_| is_list) {
            if items.extract_if(.., |item| !seen.shows(item, is_secret, own)).count() > 0 {
                body = object.to_string().into_bytes();
            }
        } else if !seen.shows(&object, is_secret, own) {
            return StatusCode::NOT_FOUND.into_response();
        }
    }
    let content_type = head.headers.get(header::CONTENT_TYPE).map(|value| [(header::CONTENT_TYPE, value.clone())]);
    (head.status, content_type, body).into_response()
}
