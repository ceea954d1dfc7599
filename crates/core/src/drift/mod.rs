//! What counts as a difference between a manifest and a live object, and what to do about one.
//!
//! The API server does every merge. This module prepares the questions for it, and reads its answers.

mod access;
mod additions;
mod apply_body;
mod cede;
mod comparison;
mod exempt;
mod fallback;
mod foresee;
mod ignore;
mod once;
mod plain;
mod rejection;
mod replicas;
mod report;
mod response;
mod spelling;

pub use comparison::{Comparison, Purpose, Surplus, Terms};
pub use fallback::{Reach, without_refused_nulls};
pub use foresee::will_be_drift;
pub use ignore::IgnoreRules;
pub use once::with_marks_of;
pub use plain::is_untouched;
pub use rejection::DriftVersion;
pub use replicas::{
    AUTOSCALERS, Autoscaler, autoscaler_is_in_charge, declared_scale_target, scale_target, without_autoscalers,
};
pub use report::Drift;
pub use response::{Hold, Response, Streak, respond};
