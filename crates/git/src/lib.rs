//! Fetches commits with git2, and reads their files.
//!
//! All network work happens in a helper process, because libgit2 can neither be interrupted nor keep its TLS
//! settings apart for two remotes. The program that uses this crate provides that process, by calling [`serve`].

mod allowed_signers;
mod cache;
mod credentials;
mod error;
mod github_app;
mod helper;
mod known_hosts;
mod ls_refs;
mod packs;
mod raw;
mod refs;
mod remote;
mod signature;
mod snapshot;
mod ssh_pattern;
mod start;
mod sweep;
mod transfer;
mod web;

pub use cache::Cache;
pub use credentials::Credentials;
pub use error::GitError;
pub use github_app::{App as GitHubApp, Token as AppToken};
pub use helper::{Helper, serve};
pub use refs::Wanted;
pub use remote::{Remote, RepositoryId, login_in, remotes_beside};
pub use signature::Signers;
pub use snapshot::{Commit, Content, FileKind, Snapshot};
pub use start::start;
pub use web::download;
