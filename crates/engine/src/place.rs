//! A render's place in a pool, which it gives up while it waits for a server.

use std::cell::RefCell;
use std::sync::Arc;

use mooring_render::Aside;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The default is a place in no pool.
#[derive(Default)]
pub(crate) struct Place(RefCell<Option<OwnedSemaphorePermit>>);

impl Place {
    pub(crate) async fn take(pool: &Arc<Semaphore>) -> Self {
        Self(pool.clone().acquire_owned().await.ok().into())
    }

    /// Gives the place up. Dropping the result blocks until there is one again.
    pub(crate) fn leave(&self) -> Away<'_> {
        Away(self, self.0.take().map(|permit| permit.semaphore().clone()))
    }
}

pub(crate) struct Away<'a>(&'a Place, Option<Arc<Semaphore>>);

impl Aside for Away<'_> {}

impl Drop for Away<'_> {
    fn drop(&mut self) {
        if let Some(pool) = self.1.take() {
            self.0.0.replace(futures::executor::block_on(pool.acquire_owned()).ok());
        }
    }
}
