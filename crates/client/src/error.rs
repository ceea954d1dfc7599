//! Why something could not be done.

use mooring_api::Reason;
use mooring_cluster::ApiError;
use mooring_core::conditions::Finding;
use mooring_core::mask::Mask;
use mooring_core::order::Obstacle;
use mooring_engine::{FilesError, Problem, TargetError};

/// A failure. Its text has one cause on each line, with secret values masked.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub(crate) message: String,
    reason: Option<Reason>,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), reason: None }
    }

    pub(crate) fn with_reason(reason: Reason, message: impl Into<String>) -> Self {
        Self { message: message.into(), reason: Some(reason) }
    }

    /// Puts `context` before the message, and keeps the reason.
    pub(crate) fn context(self, context: impl std::fmt::Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }

    /// The reason that a GitSource's condition would give for the same failure. It is `None` for failures that the
    /// operator cannot have, such as a mistyped argument.
    pub fn reason(&self) -> Option<Reason> {
        self.reason
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self::new(message)
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        let advice = match error.obstacle() {
            Obstacle::Denied => "; ask for that permission, or see -n",
            Obstacle::Other if !error.is_conflict() => "; check --context and --kubeconfig",
            _ => "",
        };
        Self::with_reason(error.reason(), format!("{}{advice}", error.show(&Mask::default())))
    }
}

impl From<Finding> for Error {
    fn from(finding: Finding) -> Self {
        Self::with_reason(finding.reason, finding.message)
    }
}

impl From<TargetError> for Error {
    fn from(error: TargetError) -> Self {
        error.finding().clone().into()
    }
}

impl From<FilesError> for Error {
    fn from(error: FilesError) -> Self {
        Self::with_reason(error.reason(), error.to_string())
    }
}

impl From<Problem> for Error {
    fn from(Problem { finding, obstacle, .. }: Problem) -> Self {
        let advice = match obstacle {
            Obstacle::Denied => "; a dry run takes the same permission as the write",
            _ => "",
        };
        Self::with_reason(finding.reason, finding.message + advice)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_of_a_cause_survives_conversion_and_context() {
        let finding = |reason| Finding::new(reason, "no");
        let denied = Problem { finding: finding(Reason::Forbidden), obstacle: Obstacle::Denied, rival: None };
        let error = Error::from(denied).context("app.yaml");
        assert_eq!(error.reason(), Some(Reason::Forbidden));
        assert_eq!(error.to_string(), "app.yaml: no; a dry run takes the same permission as the write");

        let reason = |error: Error| error.reason();
        assert_eq!(reason(TargetError::Broken(finding(Reason::EmptyRender)).into()), Some(Reason::EmptyRender));
        assert_eq!(reason(FilesError::Unreadable(finding(Reason::CacheFailed)).into()), Some(Reason::CacheFailed));
        assert_eq!(reason(ApiError::contended().into()), Some(Reason::ClusterUnavailable));
        assert_eq!(reason("a mistyped name".to_owned().into()), None);
    }
}
