//! The questions that wait for an answer, and the answers that are being carried out.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use mooring_client::Proposal;
use mooring_core::id::SourceId;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::accept::Acceptance;

/// How many dialogs can wait for confirmation at once.
const MAX_PENDING: usize = 32;
/// How long a dialog can be confirmed after it was opened.
const CONFIRM_TIMEOUT: Duration = Duration::from_mins(10);

/// What a dialog has shown.
pub(super) enum Question {
    Proposal(Box<Proposal>),
    Acceptance(Acceptance),
}

/// The last ticket number that was issued, and the latest dialogs.
#[derive(Default)]
pub(crate) struct PendingActions(Mutex<(u64, VecDeque<Dialog>)>);

struct Dialog {
    ticket: u64,
    asked: Instant,
    /// `None` once it has been answered.
    question: Option<(SourceId, Question)>,
    is_cancelled: watch::Sender<bool>,
}

impl PendingActions {
    pub(super) fn put(&self, source: SourceId, question: Question) -> u64 {
        let (ticket, dialogs) = &mut *self.0.lock();
        *ticket += 1;
        dialogs.truncate(MAX_PENDING - 1);
        let is_cancelled = watch::Sender::new(false);
        dialogs.push_front(Dialog {
            ticket: *ticket,
            asked: Instant::now(),
            question: Some((source, question)),
            is_cancelled,
        });
        *ticket
    }

    /// The question, once only, and what tells if it is cancelled while it is carried out.
    pub(super) fn take(&self, ticket: u64) -> Option<(SourceId, Question, watch::Receiver<bool>)> {
        let dialogs = &mut self.0.lock().1;
        let dialog =
            dialogs.iter_mut().find(|dialog| dialog.ticket == ticket && dialog.asked.elapsed() < CONFIRM_TIMEOUT)?;
        let (source, question) = dialog.question.take()?;
        Some((source, question, dialog.is_cancelled.subscribe()))
    }

    pub(super) fn cancel(&self, ticket: u64) {
        if let Some(dialog) = self.0.lock().1.iter().find(|dialog| dialog.ticket == ticket) {
            dialog.is_cancelled.send_replace(true);
        }
    }
}
