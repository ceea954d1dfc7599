//! The webhook's HTTPS server.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::{Method, Request, Response, StatusCode, header};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::review;
use crate::context::Context;

/// A review has the object twice, and the API server takes 3 MiB for one.
const BODY_BYTES: usize = 8 << 20;
/// Larger reviews are answered one at a time, and not on the threads that sources share.
const QUICK_BYTES: usize = 256 << 10;
const CONNECTIONS: usize = 256;
/// With more reviews under way, the next is allowed unread.
const REVIEWS_AT_ONCE: usize = 16;
/// For a handshake, and for a review. The API server waits for one second.
const DEADLINE: Duration = Duration::from_secs(2);
/// Longer than the 90 s for which the API server keeps a connection that it does not use.
const IDLE: Duration = Duration::from_secs(120);

struct Server {
    context: Arc<Context>,
    token: blake3::Hash,
    reviews: Semaphore,
    large_reviews: Arc<Semaphore>,
}

/// Serves forever. API servers send no client certificate, so a request is known to be theirs by the token in its path.
pub(super) async fn serve(listener: TcpListener, tls: Arc<rustls::ServerConfig>, token: String, context: Arc<Context>) {
    let server = Arc::new(Server {
        context,
        token: blake3::hash(token.as_bytes()),
        reviews: Semaphore::new(REVIEWS_AT_ONCE),
        large_reviews: Semaphore::new(1).into(),
    });
    let acceptor = tokio_rustls::TlsAcceptor::from(tls);
    let connections = Arc::new(Semaphore::new(CONNECTIONS));
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        // A connection that is closed costs a write nothing, where one that waits would cost it the timeout.
        let Ok(permit) = connections.clone().try_acquire_owned() else { continue };
        let _ = stream.set_nodelay(true);
        let (server, handshake) = (server.clone(), acceptor.accept(stream));
        tokio::spawn(async move {
            let Ok(Ok(stream)) = timeout(DEADLINE, handshake).await else { return };
            let service = hyper::service::service_fn(async |request| {
                let answer =
                    timeout(DEADLINE, server.answer(request)).await.unwrap_or(Err(StatusCode::REQUEST_TIMEOUT));
                let mut response = Response::new(String::new());
                match answer {
                    Ok(body) => *response.body_mut() = body,
                    Err(status) => *response.status_mut() = status,
                }
                response
                    .headers_mut()
                    .insert(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"));
                Ok::<_, Infallible>(response)
            });
            let mut http = hyper::server::conn::http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(64 << 10);
            let _ = http.serve_connection(TokioIo::new(stream), service).await;
            drop(permit);
        });
    }
}

impl Server {
    /// Any error lets the write go ahead, since the webhook is registered to fail open.
    async fn answer(&self, request: Request<Incoming>) -> Result<String, StatusCode> {
        let token = request.uri().path().rsplit('/').next().unwrap_or_default();
        // Hashes are compared in constant time.
        if blake3::hash(token.as_bytes()) != self.token || request.method() != Method::POST {
            return Err(StatusCode::NOT_FOUND);
        }
        let _permit = self.reviews.try_acquire().map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
        let body = Limited::new(request.into_body(), BODY_BYTES).collect().await;
        let body = body.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?.to_bytes();
        let is_quick = body.len() <= QUICK_BYTES;
        let context = self.context.clone();
        let answer = async move {
            // The parser's error would quote the input, which may be a Secret.
            let review = serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
            Ok(review::answer(&context, review).await.to_string())
        };
        if is_quick {
            return answer.await;
        }
        let permit = self.large_reviews.clone().acquire_owned().await;
        let runtime = tokio::runtime::Handle::current();
        let work = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            runtime.block_on(answer)
        });
        work.await.unwrap_or(Err(StatusCode::INTERNAL_SERVER_ERROR))
    }
}
