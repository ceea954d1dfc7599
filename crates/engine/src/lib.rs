//! Fetching, rendering and planning for one source. It holds no state between calls, and writes no status.

mod agent;
mod commit_tree;
mod diagnosis;
mod git_access;
mod hook;
mod lean;
mod lookup;
mod occupancy;
mod peers;
mod place;
mod plan;
mod problem;
mod prune;
mod recall;
mod references;
mod repair;
mod replace;
mod scan;
mod settings;
mod shares;
mod surroundings;
mod survey;
mod target;
mod verdict;
mod workbench;

pub use agent::{Agent, Shared};
pub use git_access::{follow_the_same, is_same_repository, remote, signers};
pub use hook::HookState;
pub use lean::lean;
pub use peers::{Declaration, Peers, Reading};

pub use plan::{Action, Change};
pub use problem::Problem;
pub use prune::{Fate, Leftover};
pub use references::{Reference, Referenced, supplies};
pub use repair::Written;
pub use settings::{Inputs, Settings};
pub use surroundings::Facts;
pub use survey::{Survey, survey};
pub use target::{Target, TargetError, git_finding};
pub use verdict::{Assessment, Question, Verdict};
pub use workbench::{Allowances, Files, Workbench};
