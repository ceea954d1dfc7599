//! A semaphore permit that a render can release while it waits for the network.

use std::cell::RefCell;
use std::sync::Arc;

use mooring_render::Aside;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The default value belongs to no semaphore, and so limits nothing.
#[derive(Default)]
pub(crate) struct Permit(RefCell<Option<OwnedSemaphorePermit>>);

impl Permit {
    pub(crate) async fn acquire(pool: &Arc<Semaphore>) -> Self {
        Self(pool.clone().acquire_owned().await.ok().into())
    }

    /// Releases the permit. Dropping the result blocks the thread until the permit is acquired again.
    pub(crate) fn release(&self) -> ReleasedPermit<'_> {
        ReleasedPermit { permit: self, pool: self.0.take().map(|permit| permit.semaphore().clone()) }
    }
}

pub(crate) struct ReleasedPermit<'a> {
    permit: &'a Permit,
    pool: Option<Arc<Semaphore>>,
}

impl Aside for ReleasedPermit<'_> {}

impl Drop for ReleasedPermit<'_> {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.take() {
            self.permit.0.replace(futures::executor::block_on(pool.acquire_owned()).ok());
        }
    }
}
