//! Receives push webhooks. A delivery only triggers a fetch, so a forged one could do no more than polling does.

mod delivery;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::{Method, Request, Response, StatusCode};
use mooring_cluster::Resource;
use mooring_core::id::ObjectId;
use mooring_core::mask::{Mask, decode_base64};
use mooring_core::text;
use tokio::net::TcpListener;
use tokio::sync::{Mutex, Semaphore};

use self::delivery::Proof;
use crate::context::Context;

/// The largest payload that GitHub sends.
const BODY_BYTES: usize = 25 << 20;
/// The memory limit for the bodies of all concurrent deliveries.
const BUFFER_BYTES: usize = 64 << 20;
const CONNECTIONS: usize = 256;
/// The time limit for a whole connection. Git hosting providers time out after the same time.
const DEADLINE: Duration = Duration::from_secs(10);
/// How long the tokens are cached, so that unauthenticated requests cannot flood the API server with reads.
const TOKEN_CACHE_TTL: Duration = Duration::from_secs(2);

type Refusal = (StatusCode, &'static str);
type Tokens = Arc<[Vec<u8>]>;

struct Receiver {
    context: Arc<Context>,
    secret: String,
    tokens: Mutex<Option<(Instant, Tokens)>>,
    buffer: Semaphore,
}

/// Serves forever. Each entry of the Secret named `secret` is an accepted token.
pub(crate) async fn serve(listener: TcpListener, context: Arc<Context>, secret: String) {
    let receiver =
        Arc::new(Receiver { context, secret, tokens: Mutex::default(), buffer: Semaphore::new(BUFFER_BYTES) });
    let connections = Arc::new(Semaphore::new(CONNECTIONS));
    loop {
        let permit = connections.clone().acquire_owned().await;
        let receiver = receiver.clone();
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        tokio::spawn(async move {
            let service = hyper::service::service_fn(async |request| {
                let (status, message) = receiver
                    .receive(request)
                    .await
                    .map_or_else(|(status, message)| (status, message.to_owned()), |message| (StatusCode::OK, message));
                let mut response = Response::new(message + "\n");
                *response.status_mut() = status;
                Ok::<_, Infallible>(response)
            });
            let mut http = hyper::server::conn::http1::Builder::new();
            let connection = http
                .keep_alive(false)
                .max_buf_size(64 << 10)
                .serve_connection(hyper_util::rt::TokioIo::new(stream), service);
            let _ = tokio::time::timeout(DEADLINE, connection).await;
            drop(permit);
        });
    }
}

impl Receiver {
    async fn receive(&self, request: Request<Incoming>) -> Result<String, Refusal> {
        const TOO_LARGE: Refusal = (StatusCode::PAYLOAD_TOO_LARGE, "the body is larger than 25 MiB");
        if request.method() != Method::POST {
            return Err((StatusCode::METHOD_NOT_ALLOWED, "this takes push webhooks, by POST"));
        }
        let proof = Proof::find(request.headers())
            .ok_or((StatusCode::UNAUTHORIZED, "there is no signature; give the webhook a secret"))?;
        let mut incoming = request.into_body();
        let mut body = Vec::new();
        let mut buffer_permits = Vec::new();
        if incoming.size_hint().lower() > BODY_BYTES as u64 {
            return Err(TOO_LARGE);
        }
        while let Some(frame) = incoming.frame().await {
            let bytes =
                frame.map_err(|_| (StatusCode::BAD_REQUEST, "the body was cut short"))?.into_data().unwrap_or_default();
            if body.len() + bytes.len() > BODY_BYTES {
                return Err(TOO_LARGE);
            }
            let more = self
                .buffer
                .try_acquire_many(bytes.len() as u32)
                .map_err(|_| (StatusCode::TOO_MANY_REQUESTS, "too many deliveries are under way"))?;
            match buffer_permits.first_mut() {
                Some(buffer_permits) => tokio::sync::SemaphorePermit::merge(buffer_permits, more),
                None => buffer_permits.push(more),
            }
            body.extend_from_slice(&bytes);
        }
        let tokens = self.tokens().await;
        if tokens.is_empty() {
            return Err((StatusCode::SERVICE_UNAVAILABLE, "the operator has no token; see its log"));
        }
        let read = tokio::task::spawn_blocking(move || {
            tokens.iter().any(|token| proof.holds(token, &body)).then(|| delivery::repositories(&body))
        });
        let genuine = read.await.ok().flatten().ok_or((StatusCode::UNAUTHORIZED, "the signature or token is wrong"))?;
        let paths = genuine.ok_or((StatusCode::BAD_REQUEST, "the body is not the JSON of a push"))?;
        // Announce before fetching. The announcement may overwrite another Pod's before this one has seen it, and the
        // fetch that follows then covers both pushes.
        let is_relayed = self.context.shard.name.is_some();
        if is_relayed {
            crate::relay::pass_on(&self.context, paths.iter().map(String::as_str)).await;
        }
        let sources = self.context.triggers.fire(paths.iter().map(String::as_str), Instant::now());
        tracing::info!(repository = text::list(paths.iter(), ", ", 200), sources, "webhook received");
        Ok(format!(
            "fetching for {}{}",
            text::count(sources, "source"),
            if is_relayed { " here, and passed on" } else { "" }
        ))
    }

    async fn tokens(&self) -> Tokens {
        let mut known = self.tokens.lock().await;
        if let Some((_, tokens)) = known.as_ref().filter(|(read, _)| read.elapsed() < TOKEN_CACHE_TTL) {
            return tokens.clone();
        }
        let shared = &self.context.shared;
        let secrets = Resource::well_known("v1", "Secret", "secrets");
        let id = ObjectId::new(secrets.kind.clone(), &shared.namespace, &self.secret);
        let read = shared.cluster.get(&secrets, &id).await;
        let entries = read.iter().flatten().filter_map(|secret| secret["data"].as_object()).flatten();
        let tokens = entries.filter_map(|(_, text)| Some(decode_base64(text.as_str()?)?.trim_ascii().to_vec()));
        let tokens: Tokens = tokens.filter(|token| !token.is_empty()).collect();
        if tokens.is_empty() {
            tracing::warn!(
                cause = read.err().map(|error| error.show(&Mask::default())),
                "webhooks are refused until {id} has a token"
            );
        }
        known.insert((Instant::now(), tokens)).1.clone()
    }
}
