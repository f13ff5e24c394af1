//! Exit codes: 0 for success, 1 for a refusal or a failed check, 2 for bad usage or configuration.

use std::io;
use std::process::ExitCode;

use ic_agent::Interrupted;
use ic_session::{Untrusted, Usage};

/// 0 if `passed`, else 1.
pub(crate) fn check(passed: bool) -> ExitCode {
    ExitCode::from(u8::from(!passed))
}

/// The command's own code, or 125 for a failure of ours.
pub(crate) fn of_command(outcome: anyhow::Result<i32>) -> ExitCode {
    let code = outcome.unwrap_or_else(|error| {
        if let Some(Interrupted(signal)) = error.downcast_ref() {
            return 128 + signal;
        }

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
