//! What is wrong with the files. Mooring's own messages quote no value, and those of programs are masked.

use std::fmt;

use mooring_core::manifest::Origin;
use mooring_core::mask::Mask;
use mooring_core::text;

/// What has to change for a render to succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// The files or the inputs.
    Input,
    /// Perhaps nothing: a server or the disk failed.
    Passing,
    /// A program has to be installed.
    Program,
}

/// One error or note, and where it applies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    origin: Origin,
    message: String,
    fault: Fault,
}

impl Diagnostic {
    /// `message` about `origin`.
    pub fn new(origin: Origin, message: impl Into<String>) -> Self {
        Self { origin, message: message.into(), fault: Fault::Input }
    }

    pub(crate) fn blame(self, fault: Fault) -> Self {
        Self { fault, ..self }
    }

    pub(crate) fn masked(self, mask: &Mask) -> Self {
        Self { message: mask.show(&self.message, 2000), ..self }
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

impl RenderError {
    /// What has to change.
    pub fn fault(&self) -> Fault {
        self.0.iter().map(|error| error.fault).max().unwrap_or(Fault::Input)
    }
}

impl From<Diagnostic> for RenderError {
    fn from(error: Diagnostic) -> Self {
        Self(vec![error])
    }
}

/// A message about a line of the file being read.
#[derive(Debug, PartialEq)]
pub(crate) struct AtLine(pub(crate) u32, pub(crate) String);

impl AtLine {
    pub(crate) fn new(line: u32, message: impl Into<String>) -> Self {
        Self(line, message.into())
    }

    /// For a text that has no file's name.
    pub(crate) fn describe(self) -> String {
        format!("line {}: {}", self.0, self.1)
    }

    pub(crate) fn of(self, file: &str) -> Diagnostic {
        Diagnostic::at(file, self.0, self.1)
    }
}

/// A failure whose place only the caller knows.
#[derive(Debug)]
pub(crate) struct Failure(pub(crate) Fault, pub(crate) String);

impl Failure {
    pub(crate) fn passing(message: impl Into<String>) -> Self {
        Self(Fault::Passing, message.into())
    }

    /// The same failure, as the reason why `what` does not work.
    pub(crate) fn about(self, what: impl fmt::Display) -> Self {
        Self(self.0, format!("{what}: {}", self.1))
    }

    pub(crate) fn at(self, file: &str, line: u32) -> Diagnostic {
        Diagnostic::at(file, line, self.1).blame(self.0)
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self(Fault::Input, message)
    }
}

impl From<&str> for Failure {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::passing(format!("{error}; check the disk behind --cache-dir"))
    }
}

impl From<Diagnostic> for Failure {
    fn from(error: Diagnostic) -> Self {
        Self(error.fault, format!("{}: {}", error.origin, error.message))
    }
}
