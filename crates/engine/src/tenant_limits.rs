//! A concurrency limit for each tenant namespace, so that one tenant cannot use up a pool that all sources share.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use tokio::sync::Semaphore;

pub(crate) struct TenantLimits {
    size: usize,
    by_namespace: parking_lot::Mutex<HashMap<Arc<str>, Weak<Semaphore>>>,
}

impl TenantLimits {
    pub(crate) fn new(size: usize) -> Self {
        Self { size, by_namespace: Default::default() }
    }

    /// The semaphore of a namespace. It is freed once nobody uses it.
    pub(crate) fn of(&self, namespace: &Arc<str>) -> Arc<Semaphore> {
        let mut semaphores = self.by_namespace.lock();
        semaphores.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let semaphore = Arc::new(Semaphore::new(self.size));
            semaphores.retain(|_, semaphore| semaphore.strong_count() > 0);
            semaphores.insert(namespace.clone(), Arc::downgrade(&semaphore));
            semaphore
        })
    }
}
