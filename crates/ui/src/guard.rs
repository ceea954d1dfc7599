//! Rejects requests from other sites in the same browser, and from other users of the machine.
//!
//! The token is in the path and not in a cookie, since a browser sends cookies to every port of a host.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

pub(crate) struct Guard {
    address: SocketAddr,
    token: String,
}

impl Guard {
    pub(crate) fn new(address: SocketAddr) -> Result<Self, getrandom::Error> {
        let mut token = [0; 16];
        getrandom::fill(&mut token).map(|()| Self { address, token: hex::encode(token) })
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}/{}/", self.address, self.token)
    }

    /// Wraps `routes` in the checks. The first segment of each of their paths must be the token.
    pub(crate) fn around(self, routes: Router) -> Router {
        routes.layer(middleware::from_fn_with_state(Arc::new(self), check_request))
    }

    fn refusal(&self, request: &Request) -> Option<&'static str> {
        let text = |name| request.headers().get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
        let host = text(header::HOST).unwrap_or_default();
        // Any other host name would allow DNS rebinding. The port is not checked, since a tunnel may change it.
        let is_local = |name: &str| {
            name == "localhost"
                || name.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
        };
        if !host.parse::<Authority>().is_ok_and(|authority| is_local(authority.host())) {
            return Some("This page answers only to localhost and loopback addresses.");
        }
        // BLAKE3 hashes are compared in constant time, which strings are not.
        let token = request.uri().path().split('/').nth(1).unwrap_or_default();
        if blake3::hash(token.as_bytes()) != blake3::hash(self.token.as_bytes()) {
            return Some("Open the whole address that `mooring ui` has printed. It is another at each start.");
        }
        let is_own = text(header::ORIGIN)
            .map_or(request.method() == Method::GET, |origin| origin.strip_prefix("http://") == Some(host));
        (!is_own).then_some("This page takes requests only from itself.")
    }
}

async fn check_request(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.refusal(&request) {
        Some(why) => (StatusCode::FORBIDDEN, why).into_response(),
        None => next.run(request).await,
    };
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (header::HeaderName::from_static(name), HeaderValue::from_static(value))));
    response
}
