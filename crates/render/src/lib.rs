//! Turns a tree of files into Kubernetes objects, reading them as kubectl does. It reads nothing outside the tree.

mod error;
mod file;
mod limits;
mod object;
mod plain;
mod select;
mod tree;
mod yaml;

pub use error::{Diagnostic, RenderError};
pub use plain::{Options, Rendered, render};
pub use tree::{Directory, Entry, EntryKind, Tree};
pub use yaml::to_yaml;
