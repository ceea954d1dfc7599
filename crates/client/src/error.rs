//! Why something could not be done.

use mooring_cluster::ApiError;
use mooring_core::conditions::Finding;
use mooring_core::mask::Mask;
use mooring_core::order::Obstacle;
use mooring_engine::{Problem, TargetError};

/// The causes, one to a line, masked.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self(message)
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        let advice = match error.obstacle() {
            Obstacle::Denied => "; ask for that permission, or see -n",
            Obstacle::Other if !error.is_conflict() => "; check --context and --kubeconfig",
            _ => "",
        };
        Self(format!("{}{advice}", error.show(&Mask::default())))
    }
}

impl From<Finding> for Error {
    fn from(finding: Finding) -> Self {
        Self(finding.message)
    }
}

impl From<TargetError> for Error {
    fn from((TargetError::Broken(finding) | TargetError::Passing(finding)): TargetError) -> Self {
        finding.into()
    }
}

impl From<Problem> for Error {
    fn from(Problem { finding, obstacle, .. }: Problem) -> Self {
        match obstacle {
            Obstacle::Denied => Self(format!("{}; a dry run takes the same permission as the write", finding.message)),
            _ => finding.into(),
        }
    }
}
