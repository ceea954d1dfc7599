//! Naming, owning and comparing the fields of an object.

mod between;
mod carry;
mod diff;
mod managed;
mod pairing;
mod path;
mod pattern;
mod set;

pub use between::between;
pub use carry::{accepted, carry, merge_patch};
pub use diff::Difference;
pub(crate) use diff::diff;
pub use managed::People;
pub(crate) use managed::{Entry, ManagedFields, Role};
pub(crate) use pairing::Pairing;
pub use path::FieldPath;
pub(crate) use path::{Scalar, Step};
pub use pattern::{Pattern, PatternError};
pub(crate) use set::{FieldSet, read_step};
