//! The operations behind the command line and the web UI. They use the operator's engine with the caller's own
//! permissions. Nothing is printed. Results have secret values masked, but are not escaped for a terminal or for HTML.
//!
//! Renders block, so the futures have to run on a multi-threaded Tokio runtime.

mod accept;
mod deprecated;
mod drift;
mod error;
mod events;
mod fields;
mod members;
mod orphans;
mod plan;
mod recipe;
mod renders;
mod requests;
mod session;
mod tree;

pub use accept::{Accepted, Outcome, Wish};
#[allow(deprecated)]
pub use deprecated::{Stray, Strays};
pub use drift::{DriftReport, ToleratedObject};
pub use error::Error;
pub use events::Event;
pub use members::{Health, Inventory, Member};
pub use orphans::{OrphanReport, UnownedObject};
pub use plan::{Action, Plan, Step, against_base};
pub use recipe::{Extras, Subject};
pub use requests::{Offer, Rejection, Retreat};
pub use session::{Session, id_of};
pub use tree::WorkingTree;
