//! Why a line was not recorded.

use std::io;
use std::path::PathBuf;

use crate::MAX_LINE_BYTES;

/// After any of these, the action that the line describes must not go ahead.
#[derive(Debug, thiserror::Error)]
pub enum AuditError {
    #[error("cannot open the audit log {}: {cause}", path.display())]
    Open { path: PathBuf, cause: io::Error },
    #[error("{} holds something other than an ic-gateway audit log; name a new file", path.display())]
    NotALog { path: PathBuf },
    #[error("cannot write the audit log: {0}")]
    Write(io::Error),
    #[error("cannot write the audit log: another process keeps it locked")]
    Locked,
    #[error("cannot write the audit log: too many lines are waiting for it")]
    QueueFull,
    #[error("cannot write the audit log: its file was deleted")]
    Deleted,
    #[error("cannot seal the audit log in {}: {cause}", folder.display())]
    Seal { folder: PathBuf, cause: io::Error },
    #[error(
        "lines that are missing from the audit log: {missing}{}",
        kept.as_ref().map(|file| format!("; see {}", file.display())).unwrap_or_default()
    )]
    Incomplete { missing: u64, kept: Option<PathBuf> },
    #[error("the audit log is closed")]
    Closed,
    #[error("the audit entry is longer than {} MiB", MAX_LINE_BYTES >> 20)]
    TooLong,
    #[error("the audit entry is malformed: {0}")]
    Fields(#[from] FieldsError),
}

/// A mistake in the fields that a caller passed.
#[derive(Debug, thiserror::Error)]
pub enum FieldsError {
    #[error(transparent)]
    Json(serde_json::Error),
    #[error("the fields are not an object")]
    NotAnObject,
    #[error("the log writes `{0}` itself")]
    Reserved(&'static str),
    #[error("the session has no `sessionId`")]
    NoSessionId,
}

impl From<io::Error> for AuditError {
    fn from(cause: io::Error) -> Self {
        Self::Write(cause)
    }
}

impl From<serde_json::Error> for AuditError {
    fn from(cause: serde_json::Error) -> Self {
        Self::Fields(FieldsError::Json(cause))
    }
}
