//! Why a compile stops. In every case the policy on disk is as it was.

use ic_base::Problem;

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

pub(crate) fn cannot_write(path: &std::path::Path, error: &std::io::Error) -> Problem {
    Problem::new(path, format!("cannot be written: {error}"), "check its folder's permissions and free space")
}
