//! Keeping a process from writing once it may no longer be the only one.

use std::sync::Arc;
use std::time::Instant;

/// Until when a process may write. It is looked at as each request leaves, so it also holds after a long pause.
#[derive(Clone, Default)]
pub struct Fence(Arc<parking_lot::Mutex<Option<Instant>>>);

impl Fence {
    /// Opens it until `end` or, with `None`, shuts it.
    pub fn open_until(&self, end: Option<Instant>) {
        *self.0.lock() = end;
    }

    /// Whether writes get past it now.
    pub fn is_open(&self) -> bool {
        self.0.lock().is_some_and(|end| Instant::now() < end)
    }
}
