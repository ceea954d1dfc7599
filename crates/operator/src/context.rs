//! What every source's task is given.

use std::sync::Arc;
use std::time::Duration;

use mooring_cluster::Watches;
use mooring_engine::Shared;

use crate::bells::Bells;
use crate::directory::Directory;
use crate::events::Events;
use crate::metrics::Metrics;

pub(crate) struct Context {
    pub(crate) shared: Arc<Shared>,
    pub(crate) watches: Arc<Watches>,

    pub(crate) metrics: Arc<Metrics>,
    pub(crate) events: Events,
    pub(crate) bells: Bells,
    pub(crate) directory: Directory,

    pub(crate) audit_interval: Duration,
}
