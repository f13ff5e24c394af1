//! `ic-gateway run`: any command, confined, with the proxy and the MCP endpoint as its only ways out.

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::builder::Resettable;

use super::confined::{self, Confined, Terminal};
use super::extras::Extras;
use super::signals;
use crate::adapter::{Catalog, Choice, Inside};
use crate::confine::{self, Private, Variables};
use crate::gateway::Gateway;
use crate::loading::Loaded;
use crate::options::Options;
use crate::outbound::AgentOptions;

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
    budget: AgentOptions,

    #[command(flatten)]
    extras: Extras,
}

pub(super) async fn run(args: Args) -> Result<ExitCode> {
    Ok(crate::exit::of_command(start(args).await))
}

async fn start(Args { agent, mut options, mut budget, extras }: Args) -> Result<i32> {
    let command = std::mem::take(&mut options.command);
    let program = command.first().context("no command")?;
    // From here on a signal must not end the gateway before its log is closed.
    let signals = signals::catch()?;
    let site = confined::open_site(options)?;
    let loaded = Loaded::read(&site)?;
    let choose = |name: String| Choice::new(Catalog::open(&site.home).load(&name)?, None, &site, &loaded);
    let choice = agent.map(choose).transpose()?;
    budget.unasked_domains.extend(choice.iter().flat_map(|it| it.adapter.unasked_domains.clone()));

    let gateway = Gateway::start_with(site, loaded)?;
    let outcome = async {
        let site = &gateway.site;
        // A plain run of the same program must not find its prompts switched off.
        let owner = choice.as_ref().map_or(program.clone(), |it| format!("agent\n{}", it.adapter.name));
        let private = Private::of_agent(site, &gateway.loaded().policy, &owner)
            .await
            .context("cannot make the private folders")?;
        let here = &site.environment.current_dir;
        let confined = Confined {
            gateway: &gateway,
            name: choice.as_ref().map_or(program, |choice| &choice.adapter.name),
            budget: &budget,
            extras: &extras,
            private: &private,
            cwd: if confine::real(here).starts_with(&site.workspace) { here } else { &site.workspace },
            terminal: Terminal::Users,
        };
        let configure = |inside: &Inside, variables: &Variables| {
            let Some(choice) = &choice else { return Ok((command.clone(), variables.clone())) };
            let rendered = choice.render(None, inside, variables)?;
            rendered.write_files(private.home())?;
            Ok((command.clone(), rendered.variables))
        };
        confined.run(configure, signals).await
    };
    let outcome = outcome.await;
    gateway.shut_down().await;
    outcome
}
