//! Work on a source's input that may take long. It must not hold up the threads that all sources share.

use std::future::poll_fn;
use std::pin::pin;

use tokio::runtime::{Handle, RuntimeFlavor};

use crate::Agent;

impl Agent {
    /// Runs `work` under the tenant's limit, and has another thread take over this one's tasks while it computes.
    pub(crate) async fn long_work<T>(&self, work: impl Future<Output = T>) -> T {
        let _permit = self.tenant_permit(&self.shared.long_work).await;
        if Handle::current().runtime_flavor() != RuntimeFlavor::MultiThread {
            return work.await;
        }
        let mut work = pin!(work);
        poll_fn(|context| tokio::task::block_in_place(|| work.as_mut().poll(context))).await
    }
}
