//! Work that runs beside the reconciler, and the time at which something is next due.

use futures::FutureExt;
use jiff::Timestamp;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

/// One background task at a time. Dropping or replacing it aborts the task.
#[derive(Default)]
pub(super) enum Job<T> {
    #[default]
    Idle,
    Running(AbortOnDropHandle<T>),
    Ended(Result<T, Panicked>),
}

/// The task has ended without a result. The cause is in the log.
pub(super) struct Panicked;

impl<T: Send + 'static> Job<T> {
    pub(super) fn start(&mut self, work: impl Future<Output = T> + Send + 'static) {
        *self = Self::Running(AbortOnDropHandle::new(tokio::spawn(work.in_current_span())));
    }

    /// True if nothing runs, and no result waits to be taken.
    pub(super) fn is_idle(&self) -> bool {
        matches!(self, Self::Idle)
    }

    /// Returns when the running task ends, and never if none runs. It can be cancelled without losing the result.
    pub(super) async fn wait(&mut self) {
        let Self::Running(task) = self else { return std::future::pending().await };
        *self = Self::Ended(task.await.map_err(|_| Panicked));
    }

    /// The result, if the task has ended.
    pub(super) fn take(&mut self) -> Option<Result<T, Panicked>> {
        self.wait().now_or_never();
        match std::mem::take(self) {
            Self::Ended(result) => Some(result),
            other => {
                *self = other;
                None
            }
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Due {
    #[default]
    Now,
    At(Timestamp),
    /// Only an event can make it due again.
    Never,
}

impl Due {
    pub(super) fn has_come(self, now: Timestamp) -> bool {
        self.time().is_some_and(|time| time <= now)
    }

    /// When the reconciler has to wake for it.
    pub(super) fn time(self) -> Option<Timestamp> {
        match self {
            Self::Now => Some(Timestamp::UNIX_EPOCH),
            Self::At(time) => Some(time),
            Self::Never => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_result_is_taken_once_and_only_after_the_task_has_ended() {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let mut job = Job::default();
        job.start(receiver);
        assert!(job.take().is_none());
        sender.send(7).unwrap();
        job.wait().await;
        assert!(!job.is_idle());
        assert!(matches!(job.take(), Some(Ok(Ok(7)))));
        assert!(job.is_idle());
    }
}
