//! `annotate-tools`, `compile-policy` and `refresh-lists`: from a constitution to a policy, with a model.

pub(super) mod args;
mod conclude;
mod failure;
mod models;
mod servers;
mod session;

use std::process::ExitCode;

use anyhow::Result;

use tokio::signal::unix::{SignalKind, signal};

use self::args::CompileCommand;
use self::failure::Interruption;

/// Exits 1 if no policy passed, or if a widening was not accepted.
pub(super) async fn run(command: CompileCommand) -> Result<ExitCode> {
    let mut interruption = Interruption(signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let (folder, proposal, spend) = session::propose(&command, &mut interruption).await?;
    conclude::conclude(command.args(), folder, &proposal, spend, &mut interruption).await
}
