//! `ic-gateway run`: any command, confined, with the proxy and the MCP endpoint as its only ways out.

use std::process::ExitCode;

use anyhow::Result;
use clap::builder::Resettable;
use ic_agent::{ExtraAccess, run_command};
use ic_egress::AgentBudget;
use ic_session::Options;

use crate::exit;

#[derive(clap::Args)]
#[command(mut_arg("command", |arg| {
    arg.conflicts_with(Resettable::<clap::Id>::Reset)
        .last(false)
        .trailing_var_arg(true)
        .required(true)
        .help("The command to confine. Every word after its name is passed to it")
}))]
pub(crate) struct Args {
    /// Give the command this agent's variables and files, as `start` would
    #[arg(long, short, value_name = "NAME")]
    agent: Option<String>,

    #[command(flatten)]
    options: Options,

    #[command(flatten)]
    budget: AgentBudget,

    #[command(flatten)]
    extras: ExtraAccess,
}

pub(super) async fn run(Args { agent, options, budget, extras }: Args) -> Result<ExitCode> {
    Ok(exit::of_command(run_command(options, agent.as_deref(), &budget, &extras).await))
}
