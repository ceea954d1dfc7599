//! A semaphore permit that a render can release while it waits for the network.

use std::cell::RefCell;
use std::sync::Arc;

use mooring_render::Aside;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The default value belongs to no semaphore, and so limits nothing.
#[derive(Default)]
pub(crate) struct Place(RefCell<Option<OwnedSemaphorePermit>>);

impl Place {
    pub(crate) async fn take(pool: &Arc<Semaphore>) -> Self {
        Self(pool.clone().acquire_owned().await.ok().into())
    }

    /// Releases the permit. Dropping the result blocks the thread until the permit is acquired again.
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
