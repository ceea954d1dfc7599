//! What a person can see and do, with their own permissions and the operator's engine. It prints nothing, and what it
//! returns is masked, though not escaped for any screen.
//!
//! Renders block, so its futures need a thread of a multi-threaded runtime.

mod accept;
mod drift;
mod error;
mod events;
mod fields;
mod members;
mod orphans;
mod plan;
mod recipe;
mod renders;
mod session;
mod steering;
mod tree;

pub use accept::{Accepted, Outcome, Wish};
pub use drift::DriftReport;
pub use error::Error;
pub use events::Event;
pub use members::{Health, Inventory, Member};
pub use orphans::{Stray, Strays};
pub use plan::{Action, Plan, Step, against_base};
pub use recipe::{Extras, Subject};
pub use session::{Session, id_of};
pub use steering::{Offer, Rejection, Retreat};
pub use tree::WorkingTree;
