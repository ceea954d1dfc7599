//! A cluster that sources apply to, with all that they share about it.

use std::sync::Arc;

use mooring_cluster::{Cluster, Discovery, Watches};
use tokio::sync::Semaphore;

use crate::Peers;
use crate::scan::Scans;
use crate::shares::Shares;

/// Objects that all sources together apply, audit or prune at once. Corrections do not count, and so never queue.
const BULK_REQUESTS: usize = 64;
const BULK_REQUESTS_PER_TENANT: usize = 16;

/// Where a source's objects go. GitSources, their status and their Secrets are read through [`crate::Shared`] instead.
pub struct Destination {
    pub(crate) cluster: Cluster,
    pub(crate) discovery: Discovery,
    pub(crate) peers: Peers,
    pub(crate) scans: Scans,
    pub(crate) bulk_permits: Semaphore,
    pub(crate) tenant_permits: Shares,
    watches: Arc<Watches>,
}

impl Destination {
    /// Nothing is sent yet.
    pub(crate) fn new(cluster: Cluster) -> Self {
        Self {
            discovery: Discovery::new(cluster.clone()),
            watches: Watches::new(cluster.clone()),
            cluster,
            peers: Peers::default(),
            scans: Scans::default(),
            bulk_permits: Semaphore::new(BULK_REQUESTS),
            tenant_permits: Shares::new(BULK_REQUESTS_PER_TENANT),
        }
    }

    /// The kinds that it serves.
    pub fn discovery(&self) -> &Discovery {
        &self.discovery
    }

    /// What each source declares in it.
    pub fn peers(&self) -> &Peers {
        &self.peers
    }

    /// Its watches, which all sources share.
    pub fn watches(&self) -> &Arc<Watches> {
        &self.watches
    }
}
