//! The error for which the gateway exits with code 2.

/// A fault in how the gateway was started.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(String);

pub fn usage(message: impl ToString) -> anyhow::Error {
    Usage(message.to_string()).into()
}
