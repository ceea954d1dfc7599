//! `mooring ui`.

use std::net::SocketAddr;

use mooring_ui::{Config, Server};

use crate::setup::{Connection, Means, Setup};
use crate::terminal::{aside, say};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Where the page is served; only loopback addresses are taken, and port 0 is any free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// Only look: the page offers no action, and takes none
    #[arg(long)]
    read_only: bool,
    #[command(flatten)]
    means: Means,
}

impl Arguments {
    pub(crate) async fn run(self, setup: &Setup) -> anyhow::Result<()> {
        let Connection { session, tree, .. } = setup.connect(&self.means, None).await?;
        let (namespace, Self { listen, read_only, .. }) = (setup.global.namespace.clone(), self);
        let server = Server::bind(Config { session: session.silent(), tree, namespace, listen, read_only }).await?;
        say(server.url())?;
        aside("note", "whoever has this address acts as you; Ctrl-C stops the page");
        Ok(server.run().await?)
    }
}
