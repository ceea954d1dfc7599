//! What counts as a difference between a manifest and a live object, and what to do about one.
//!
//! The API server does every merge. This module prepares the questions for it, and reads its answers.

mod apply_body;
mod comparison;
mod exempt;
mod fallback;
mod ignore;
mod replicas;
mod report;
mod response;

pub use comparison::{Comparison, Purpose, Surplus, Terms};
pub use fallback::Reach;
pub use ignore::IgnoreRules;
pub use replicas::{Autoscaler, autoscaler_is_in_charge};
pub use report::Drift;
pub use response::{Hold, Response, Streak, respond};
