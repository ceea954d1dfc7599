//! The connections to the API server. They use HTTP/2 where the server does, because its pings show that a connection
//! has gone silent without any API request. kube's own client has only HTTP/1.1.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderValue, Request, Uri, Version};
use http_body_util::BodyExt;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connect, Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use tower::{BoxError, Service, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;

/// A connection on which nothing has arrived for this long is sent a ping. client-go has the same two times.
const PING_AFTER: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(15);
/// Servers allow 100 or more requests at once on a connection. Beyond their limit, hyper would make a request wait
/// for a watch to end, so more connections are opened before that.
const REQUESTS_PER_CONNECTION: usize = 90;

/// A client, and what is known of its connections.
#[derive(Clone)]
pub(crate) struct Transport {
    pub(crate) client: kube::Client,
    has_pings: Arc<AtomicBool>,
}

impl Transport {
    /// Nothing is sent yet.
    pub(crate) fn new(config: &kube::Config) -> Result<Self, BoxError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let Some(proxy) = &config.proxy_url else { return Self::over(tcp, config) };
        match proxy.scheme_str() {
            Some("http") => Self::over(tunnel(proxy, tcp)?, config),
            Some("https") => Self::over(tunnel(proxy, config.rustls_https_connector_with_connector(tcp)?)?, config),
            _ => Err("the proxy for the API server needs an http:// or https:// URL".into()),
        }
    }

    fn over<C>(connector: C, config: &kube::Config) -> Result<Self, BoxError>
    where
        C: Service<Uri> + Clone + Send + Sync + 'static,
        C::Response: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
        C::Future: Send + 'static,
        C::Error: Into<BoxError>,
    {
        let mut tls = HttpsConnectorBuilder::new().with_tls_config(config.rustls_client_config()?).https_or_http();
        if let Some(name) = &config.tls_server_name {
            tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
        }
        let mut connector = TimeoutConnector::new(tls.enable_all_versions().wrap_connector(connector));
        connector.set_connect_timeout(config.connect_timeout);

        let has_pings = Arc::new(AtomicBool::new(false));
        let pool = Arc::new(Pool { connector, clients: Mutex::default(), has_pings: has_pings.clone() });
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .layer(DecompressionLayer::new().gzip(!config.disable_compression))
            .option_layer(config.auth_layer()?)
            .layer(config.extra_headers_layer()?)
            .service_fn(move |request| pool.clone().send(request));
        Ok(Self { client: kube::Client::new(service, config.default_namespace.clone()), has_pings })
    }

    /// False if the last answer came by HTTP/1.1, as it does through some proxies.
    pub(crate) fn has_pings(&self) -> bool {
        self.has_pings.load(Ordering::Relaxed)
    }
}

fn tunnel<C>(proxy: &Uri, connector: C) -> Result<Tunnel<C>, BoxError> {
    let tunnel = Tunnel::new(proxy.clone(), connector);
    let Some((login, _)) = proxy.authority().and_then(|authority| authority.as_str().rsplit_once('@')) else {
        return Ok(tunnel);
    };
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let login = Vec::from_iter(percent_decode_str(&format!("{user}:{password}")));
    Ok(tunnel.with_auth(HeaderValue::try_from(format!("Basic {}", STANDARD.encode(login)))?))
}

struct Pool<C> {
    connector: C,
    /// Each has at most one HTTP/2 connection for new requests. Every request holds a reference until it has ended.
    clients: Mutex<Vec<Arc<Client<C, Body>>>>,
    has_pings: Arc<AtomicBool>,
}

impl<C: Connect + Clone + Send + Sync + 'static> Pool<C> {
    fn client(&self) -> Arc<Client<C, Body>> {
        let mut clients = self.clients.lock();
        if let Some(client) = clients.iter().find(|client| Arc::strong_count(client) <= REQUESTS_PER_CONNECTION) {
            return client.clone();
        }
        let client = Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .http2_keep_alive_interval(PING_AFTER)
            .http2_keep_alive_timeout(PING_TIMEOUT)
            .http2_keep_alive_while_idle(true)
            .build(self.connector.clone());
        let client = Arc::new(client);
        clients.push(client.clone());
        client
    }

    async fn send(
        self: Arc<Self>,
        request: Request<Body>,
    ) -> Result<http::Response<impl hyper::body::Body<Data = bytes::Bytes, Error = hyper::Error> + use<C>>, BoxError>
    {
        let client = self.client();
        let response = client.request(request).await?;
        self.has_pings.store(response.version() == Version::HTTP_2, Ordering::Relaxed);
        let hold_client = move |frame| {
            let _held = &client;
            frame
        };
        Ok(response.map(|body| body.map_frame(hold_client)))
    }
}
