//! What is wrong with the files. No message quotes a value, which may be secret.

use std::fmt;

use mooring_core::manifest::Origin;
use mooring_core::text;

/// One error or note, and where it applies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    origin: Origin,
    message: String,
}

impl Diagnostic {
    /// `message` about `origin`.
    pub fn new(origin: Origin, message: impl Into<String>) -> Self {
        Self { origin, message: message.into() }
    }

    pub(crate) fn at(file: &str, line: u32, message: impl Into<String>) -> Self {
        Self::new(Origin { file: if file.is_empty() { "." } else { file }.into(), line }, message)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::line(&format!("{}: {}", self.origin, self.message), 2000))
    }
}

/// Everything that is wrong, not only the first thing.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
pub struct RenderError(pub Vec<Diagnostic>);

/// A message about a line of the file being read.
#[derive(Debug, PartialEq)]
pub(crate) struct AtLine(pub(crate) u32, pub(crate) String);

impl AtLine {
    pub(crate) fn new(line: u32, message: impl Into<String>) -> Self {
        Self(line, message.into())
    }
}
