//! `run`: any command, confined, with the proxy and the MCP endpoint as its only ways out.

use anyhow::{Context, Result};
use ic_confine::{PrivateHome, Resident, real_path};
use ic_egress::AgentBudget;
use ic_serve::Gateway;
use ic_session::Options;

use crate::adapter::Adapters;
use crate::adapter::render::ChosenAgent;
use crate::adapter::servers::{TrustedServers, add_agents_servers};
use crate::extra_access::ExtraAccess;
use crate::job::{AgentCommand, Job, load_for_agent};
use crate::signals::Signals;
use crate::working_copy::run_job;

/// Returns the exit code of `options.command`. With an `agent`, the command gets that adapter's files and variables.
/// A known agent gets them anyway, except those that switch its prompts off.
pub async fn run_command(
    mut options: Options,
    agent: Option<&str>,
    trusted: &TrustedServers,
    budget: &AgentBudget,
    extras: &ExtraAccess,
) -> Result<i32> {
    let words = std::mem::take(&mut options.command);
    let program = words.first().context("no command")?;
    let mut signals = Signals::catch()?;
    let (mut location, mut configuration) = load_for_agent(options)?;
    let extras = &extras.with_saved(&location)?;
    let (adapters, file_name) =
        (Adapters::open(&location.home), program.rsplit('/').next().unwrap_or(program));
    let adapter = match agent {
        Some(name) => Some(adapters.load(name)?),
        None => adapters.recognise(file_name),
    };
    let mut choice = None;
    if let Some(adapter) = adapter {
        configuration = add_agents_servers(&adapter, trusted, &mut location, configuration)?;
        choice = Some(match agent {
            Some(_) => ChosenAgent::new(adapter, None, &location, &configuration)?,
            None => ChosenAgent::recognised(adapter, extras.variables(&location), &location, &configuration)?,
        });
    }
    let (name, resident) = match choice.as_ref().filter(|_| agent.is_some()) {
        Some(choice) => (&choice.adapter.name, Resident::Agent(&choice.adapter.name)),
        None => (program, Resident::Program(file_name)),
    };

    let gateway = Gateway::start_with(location, configuration)?;
    let outcome = async {
        let location = &gateway.session.location;
        let private =
            PrivateHome::of(location, &gateway.session.configuration().policy, resident, false).await;
        let here = &location.environment.current_dir;
        let job = Job {
            gateway: &gateway,
            command: AgentCommand { name, words: &words, choice: choice.as_ref(), mode: None },
            budget,
            extras,
            private: private.context("cannot make the private folders")?.into(),
            cwd: if real_path(here).starts_with(&location.workspace) { here } else { &location.workspace },
            terminal: crate::terminal::for_command(),
        };
        run_job(&job, None, &mut signals).await
    };
    let outcome = outcome.await;
    gateway.shut_down().await;
    outcome
}
