//! Exit codes: 0 for success, 1 for a refusal or a failed check, 2 for bad usage or configuration.

use std::io;
use std::process::ExitCode;

use crate::trust::Untrusted;

/// A fault in how the gateway was started.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Usage(String);

pub(crate) fn usage(message: impl ToString) -> anyhow::Error {
    Usage(message.to_string()).into()
}

/// 0 if `passed`, else 1.
pub(crate) fn check(passed: bool) -> ExitCode {
    ExitCode::from(u8::from(!passed))
}

/// The command's own code, or 125 for a failure of ours.
pub(crate) fn of_command(outcome: anyhow::Result<i32>) -> ExitCode {
    let code = outcome.unwrap_or_else(|error| {
        tracing::error!("{error:#}");
        ic_sandbox::START_FAILED
    });
    ExitCode::from(code as u8)
}

pub(crate) fn report(error: &anyhow::Error) -> ExitCode {
    // Whoever read our output has had enough, as with `| head`. The command did not finish, so it did not pass.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::from(128 + nix::libc::SIGPIPE as u8);
    }
    tracing::error!("{error:#}");
    let is_setup = error.is::<Usage>() || error.is::<ic_config::Problem>() || error.is::<Untrusted>();
    ExitCode::from(if is_setup { 2 } else { 1 })
}
