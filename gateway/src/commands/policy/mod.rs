//! `ic-gateway policy`: decisions without servers.

mod check;
pub(super) mod diff;
mod eval;
mod explain;

mod replay;

mod schema;
mod selection;
mod suggest;
mod test;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Decide calls: JSON Lines {server, tool, arguments, method?} in, {decision, rule, reason} out
    Eval(eval::Args),
    /// Show what NEW permits that OLD does not, and the reverse; exits 1 unless nothing widens
    Diff(diff::Args),
    /// Prove a policy's invariants, and find rules that do not do what they seem to
    Check(check::Args),
    /// Check that calls get the decisions that scenario files expect
    Test(test::Args),
    /// Show how one call is decided: its roles, values, rules and guards
    Explain(explain::Args),
    /// List the calls of an audit log that a policy decides differently
    Replay(replay::Args),
    /// Print the narrowest policy that allows the calls that ran in an audit log
    Suggest(suggest::Args),
    /// Print the JSON Schema of a policy, a scenario file, a server list or config.json
    Schema(schema::Args),
}

pub(super) async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Eval(args) => eval::run(args).await,
        Command::Diff(args) => diff::run(args),
        Command::Check(args) => check::run(args),
        Command::Test(args) => test::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Suggest(args) => suggest::run(args),
        Command::Schema(args) => schema::run(&args),
    }
}
