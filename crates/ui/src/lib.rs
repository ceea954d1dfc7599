//! The local web UI. It compares the cluster with Git, using the caller's permissions.
//!
//! HTML is rendered here, where `maud` escapes all text. The browser's script only swaps in updates and sends clicks.

mod actions;
mod app;
mod cache;
mod guard;
mod layout;
mod location;
mod routes;
mod summary;
mod views;
mod watched;

use std::net::SocketAddr;
use std::sync::Arc;

use mooring_client::{Session, WorkingTree};
use tokio::net::TcpListener;

use crate::app::App;
use crate::guard::Guard;

/// The web UI's configuration.
pub struct Config {
    /// The caller's cluster.
    pub session: Session,
    /// The working tree that drift can be accepted into.
    pub tree: Option<WorkingTree>,
    /// The only namespace whose sources are shown. `None` for all that the caller may list.
    pub namespace: Option<String>,
    /// A loopback address.
    pub listen: SocketAddr,
    /// True to refuse all actions.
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
    /// The access token cannot be generated.
    #[error("there is no randomness: {0}")]
    Random(getrandom::Error),
    /// The sources cannot be listed.
    #[error(transparent)]
    Cluster(#[from] mooring_client::Error),
}

/// A web UI server that is bound to its address.
pub struct Server {
    listener: TcpListener,
    guard: Guard,
    app: Arc<App>,
}

impl Server {
    /// Binds the address, and checks that the sources can be listed.
    pub async fn bind(config: Config) -> Result<Self, Error> {
        let listen = config.listen;
        if !listen.ip().is_loopback() {
            return Err(Error::NotLoopback(listen));
        }
        let listener = TcpListener::bind(listen).await.map_err(|error| Error::Listen(listen, error))?;
        let guard =
            Guard::new(listener.local_addr().map_err(|error| Error::Listen(listen, error))?).map_err(Error::Random)?;
        Ok(Self { listener, guard, app: App::start(config).await? })
    }

    /// The URL to open. The token in it is the only access control, so keep it secret.
    pub fn url(&self) -> String {
        self.guard.url()
    }

    /// Serves forever. Needs a multi-threaded runtime.
    pub async fn run(self) -> std::io::Result<()> {
        axum::serve(self.listener, self.guard.around(routes::all(self.app))).await
    }
}
