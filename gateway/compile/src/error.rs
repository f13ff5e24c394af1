//! Why a compile stops. In every case the policy on disk is as it was.

use ic_base::Problem;
use ic_model::AskError;

/// Every text in here is safe to print.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] Problem),
    /// A fault in the flags or the settings.
    #[error("{0}")]
    Usage(String),
    /// The model gave no usable answer, or its rules failed their checks.
    #[error("{0}")]
    Failed(String),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl From<AskError> for Error {
    fn from(error: AskError) -> Self {
        match error {
            AskError::NoKey { .. } => Self::Usage(format!("{error}, or choose another model with --model")),
            AskError::TooLarge { .. } => {
                Self::Failed(format!("{error}; offer fewer tools with `includeTools`"))
            }
            AskError::BudgetSpent { .. } => {
                Self::Failed(format!("{error}; raise --max-cost, and the answers so far are reused"))
            }
            AskError::Failed { .. } => Self::Failed(error.to_string()),
        }
    }
}
