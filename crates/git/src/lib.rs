//! Fetches commits with git2, and reads their files.
//!
//! All network work happens in a helper process, because libgit2 can neither be interrupted nor keep its TLS
//! settings apart for two remotes. The program that uses this crate provides that process, by calling [`serve`].

mod cache;
mod error;
mod helper;
mod refs;
mod remote;
mod snapshot;
mod transfer;
mod web;

pub use cache::Cache;
pub use error::GitError;
pub use helper::{Helper, serve};
pub use refs::Wanted;
pub use remote::{Credentials, Remote};
pub use snapshot::{Commit, FileKind, Snapshot};
pub use web::download;
