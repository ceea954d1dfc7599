//! Fetching, rendering and planning for one source. It holds no state between calls, and writes no status.

mod agent;
mod occupancy;
mod peers;
mod plan;
mod problem;
mod prune;
mod repair;
mod settings;
mod target;
mod verdict;

pub use agent::{Agent, Shared};
pub use peers::Peers;
pub use plan::{Action, Change};
pub use problem::Problem;
pub use prune::{Fate, Leftover};
pub use repair::Written;
pub use settings::{Inputs, Settings};
pub use target::{Target, TargetError, git_finding};
pub use verdict::{Assessment, Question, Verdict};
