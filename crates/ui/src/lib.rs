//! The local web page: the cluster against Git, with the caller's permissions.
//!
//! Pages are made here, where `maud` escapes all text. The browser's script only swaps in newer ones, and sends clicks.

mod actions;
mod app;
mod feed;
mod guard;
mod layout;
mod place;
mod routes;
mod standing;
mod views;

use std::net::SocketAddr;
use std::sync::Arc;

use mooring_client::{Session, WorkingTree};
use tokio::net::TcpListener;

use crate::app::App;
use crate::guard::Guard;

/// What is served, and where.
pub struct Config {
    /// The caller's cluster.
    pub session: Session,
    /// The working tree that drift can be accepted into.
    pub tree: Option<WorkingTree>,
    /// The only namespace whose sources are shown. Without it, all that the caller may list.
    pub namespace: Option<String>,
    /// A loopback address.
    pub listen: SocketAddr,
    /// Whether actions are refused.
    pub read_only: bool,
}

/// Why the page cannot be served.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The address can be reached from other machines.
    #[error(
        "{0} is no loopback address, and the page acts with your permissions; to see it from elsewhere, use an SSH tunnel"
    )]
    NotLoopback(SocketAddr),
    /// The address is taken or forbidden.
    #[error("cannot listen on {0}: {1}; see --listen")]
    Listen(SocketAddr, std::io::Error),
    /// No token can be made.
    #[error("there is no randomness: {0}")]
    Random(getrandom::Error),
    /// The sources cannot be listed.
    #[error(transparent)]
    Cluster(#[from] mooring_client::Error),
}

/// A page that has its address.
pub struct Server {
    listener: TcpListener,
    guard: Guard,
    app: Arc<App>,
}

impl Server {
    /// Takes the address, and makes sure that the sources can be listed.
    pub async fn bind(config: Config) -> Result<Self, Error> {
        let listen =
            Some(config.listen).filter(|listen| listen.ip().is_loopback()).ok_or(Error::NotLoopback(config.listen))?;
        let listener = TcpListener::bind(listen).await.map_err(|error| Error::Listen(listen, error))?;
        let guard =
            Guard::new(listener.local_addr().map_err(|error| Error::Listen(listen, error))?).map_err(Error::Random)?;
        Ok(Self { listener, guard, app: App::start(config).await? })
    }

    /// Where it is. The token in it is all that keeps others out.
    pub fn url(&self) -> String {
        self.guard.url()
    }

    /// Serves for ever, on a multi-threaded runtime.
    pub async fn run(self) -> std::io::Result<()> {
        axum::serve(self.listener, self.guard.around(routes::all(self.app))).await
    }
}
