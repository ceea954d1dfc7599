//! Deleting what the source owns and no longer declares. The decisions are those of `mooring_core::prune`; this module
//! gathers the facts for them and carries them out.

mod deletions;
mod pass;
mod undeclared;

use mooring_api::Reason;
use mooring_cluster::ApiError;
use mooring_core::conditions::Finding;
use mooring_core::mask::Mask;

pub(super) use self::pass::{Pass, PassStep, PassSummary};
pub(super) use self::undeclared::Undeclared;

/// Objects that are read or deleted in one reconcile.
const BATCH: usize = 128;

fn failure(what: impl std::fmt::Display, error: &ApiError, mask: &Mask) -> Finding {
    let reason = if error.reason() == Reason::Forbidden { Reason::Forbidden } else { Reason::DeletionFailed };
    Finding::new(reason, format!("cannot {what}: {}", error.show(mask)))
}
