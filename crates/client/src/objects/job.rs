//! Slow work beside the watches, which is done again when its input changes.

use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::LocalBoxFuture;

use crate::error::Result;

/// After a run, the next one waits this many times as long as that one took, to limit the load on the servers.
const REST_FACTOR: u32 = 3;
const RETRY: Duration = Duration::from_secs(30);

pub(super) struct Job<'a, T> {
    /// The input of the run that was started last.
    key: Option<String>,
    running: Option<LocalBoxFuture<'a, (Result<T>, Duration)>>,
    result: Option<Result<T>>,
    ended: Instant,
    took: Duration,
}

impl<'a, T> Job<'a, T> {
    pub(super) fn new() -> Self {
        Self { key: None, running: None, result: None, ended: Instant::now(), took: Duration::ZERO }
    }

    /// Starts `work` unless there is a result for this key. Returns true if there is.
    pub(super) fn want(&mut self, key: String, work: impl Future<Output = Result<T>> + 'a) -> bool {
        if self.running.is_some() {
            return false;
        }
        let is_retry_due = matches!(self.result, Some(Err(_))) && self.ended.elapsed() >= RETRY;
        if self.key.as_ref() == Some(&key) && !is_retry_due {
            return true;
        }
        self.key = Some(key);
        let not_before = self.ended + self.took * REST_FACTOR;
        let timed = async move {
            tokio::time::sleep_until(not_before.into()).await;
            let begun = Instant::now();
            (work.await, begun.elapsed())
        };
        self.running = Some(timed.boxed_local());
        false
    }

    /// The result of the last run that has ended.
    pub(super) fn result(&self) -> Option<&Result<T>> {
        self.result.as_ref()
    }

    /// Does the work until it ends. Never returns if there is none.
    pub(super) async fn run(&mut self) {
        let Some(running) = &mut self.running else { return std::future::pending().await };
        let (result, took) = running.await;
        self.running = None;
        self.result = Some(result);
        self.ended = Instant::now();
        self.took = took;
    }
}
