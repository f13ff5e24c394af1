//! `ic-gateway policy`: decisions without servers.

mod eval;
pub(super) mod offline;
pub(super) mod report;
mod test;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Decide calls: JSON Lines {server, tool, arguments, method?} in, {decision, rule, reason} out
    Eval(eval::Args),
    /// Check that calls get the decisions that scenario files expect
    Test(test::Args),
}

pub(super) async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Eval(args) => eval::run(args).await,
        Command::Test(args) => test::run(args),
    }
}
