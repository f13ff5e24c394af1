//! One command in the sandbox, with the proxy and the MCP endpoint: what `run` and `start` share.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use ic_audit::Kind;
use ic_config::ServerConfig;
use ic_listen::Listeners;
use ic_sandbox::{Launch, START_FAILED};
use nix::libc::SIGHUP;
use serde_json::json;
use tokio::process::Child;
use tokio::sync::mpsc::Receiver;

use super::attendant::Attendant;
use super::extras::{Extras, users_variable};
use super::signals::Caught;
use crate::adapter::Inside;
use crate::confine::{self, Grants, Keeper, Private, Variables};
use crate::gateway::Gateway;
use crate::options::Options;
use crate::outbound::{Agent, AgentOptions, PRINCIPAL};
use crate::registries::trim_npm_roots;
use crate::site::Site;
use crate::tenant::Peer;
use crate::terminal::{Redirected, Streams};

/// What the command takes from the user's environment, beside what a server takes.
const TERMINAL_VARIABLES: [&str; 8] =
    ["COLORTERM", "TERM_PROGRAM", "NO_COLOR", "FORCE_COLOR", "LC_CTYPE", "EDITOR", "PAGER", "CI"];
const START_DEADLINE: Duration = Duration::from_secs(60);
/// How long the terminal has to take the last output of a command that has ended.
const DRAIN_DEADLINE: Duration = Duration::from_secs(10);

pub(super) fn open_site(options: Options) -> Result<Site> {
    if options.audits_to_stdout() {
        bail!(
            "--audit-log - cannot be used with `run` or `start`, where stdout is the command's; name a file"
        );
    }
    Site::open(Options { has_agent: true, ..options })
}

pub(super) struct Confined<'a> {
    pub(super) gateway: &'a Arc<Gateway>,
    /// Approvals are bound to it.
    pub(super) name: &'a str,
    pub(super) budget: &'a AgentOptions,
    pub(super) extras: &'a Extras,
    pub(super) private: &'a Private,
    pub(super) cwd: &'a Path,
    pub(super) terminal: Terminal,
}

/// Which terminal the command can reach.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Terminal {
    Users,
    /// One of its own, with the picker over it.
    Own,
    /// None. What it prints for the user's is filtered.
    OutputOnly,
}

impl Confined<'_> {
    /// `configure` is given the gateway's variables, and returns the command and the variables to set.
    pub(super) async fn run(
        &self,
        configure: impl FnOnce(&Inside, &Variables) -> Result<(Vec<String>, Variables)>,
        mut signals: Receiver<Caught>,
    ) -> Result<i32> {
        let Self { gateway, name, private, .. } = *self;
        let (_listeners, address, endpoint_variables) = open_endpoint(gateway).await?;
        let mut agent = Agent::start(gateway, self.budget, name, private.temporary(), Some(address)).await?;
        agent.variables.extend(endpoint_variables);
        trim_npm_roots(&gateway.site, self.cwd, &mut agent.variables);
        let inside = Inside {
            home: private.home().to_owned(),
            workspace: gateway.site.workspace.clone(),
            // The address and the token are in the environment, so the files are right for every run that shares them.
            mcp: vec![gateway.site.executable.to_string_lossy().into_owned(), "connect".into()],
        };
        let (command, variables) = configure(&inside, &agent.variables)?;
        agent.variables = variables;
        let tenant = gateway.tenant(PRINCIPAL, Peer::Listener);
        let others_write = tenant.roster.servers().iter().flat_map(|server| server.write_grants()).collect();
        let launch = self.plan(&command, &agent, others_write).await?;

        let (mut child, keeper, streams) = self.spawn(&launch)?;
        let started = tokio::time::timeout(START_DEADLINE, keeper.started())
            .await
            .context("the sandbox did not come up")?;
        let enforced = started.map_err(|reason| anyhow!("`{name}` cannot be started: {reason}"))?;
        gateway.note(Kind::Session, &json!({"event": "agent-started", "sandbox": enforced}));

        let guard = launch.confinement.and_then(|confinement| confinement.guard).unwrap_or_default();
        let mut attendant = Attendant::new(gateway, &agent, name, guard);
        let pass_on_signals = async {
            while let Some(caught) = signals.recv().await {
                if self.terminal != Terminal::Users || !caught.from_terminal || caught.number == SIGHUP {
                    keeper.signal(caught.number);
                }
            }
            std::future::pending().await
        };
        let serve = async {
            tokio::select! {
                () = attendant.serve(&keeper) => {}
                () = pass_on_signals => {}
            }
        };
        match streams {
            Some(Streams::Terminal(pty)) => serve_on_terminal(serve, pty.attach(gateway), &keeper).await,
            Some(Streams::Relayed(relay)) => {
                serve.await;
                tokio::select! {
                    () = relay.drained() => {}
                    _ = signals.recv() => {}
                }
            }
            None => serve.await,
        }
        let code = child.wait().await?.code().unwrap_or(START_FAILED);
        attendant.report(code).await;
        Ok(code)
    }

    fn spawn(&self, launch: &Launch) -> Result<(Child, Keeper, Option<Streams>)> {
        let (mut command, control) = launch.prepare()?;
        let mut streams = None;
        if self.terminal != Terminal::Users {
            let (ours, [stdin, stdout, stderr]) =
                Streams::open(self.terminal == Terminal::Own, Redirected::Original)?;
            command.stdin(stdin).stdout(stdout).stderr(stderr);
            streams = Some(ours);
        }
        Ok((tokio::process::Command::from(command).spawn()?, Keeper::new(control)?, streams))
    }

    /// `writable` are the folders that servers may write.
    async fn plan(&self, command: &[String], agent: &Agent, mut writable: Vec<PathBuf>) -> Result<Launch> {
        let (gateway, site) = (self.gateway, &self.gateway.site);
        let mut variables = confine::inherited(site);
        variables.extend(TERMINAL_VARIABLES.into_iter().filter_map(|name| users_variable(site, name)));
        variables.extend(self.private.variables());
        // Loopback is the sandbox's own, apart from the addresses that the gateway answers on there.
        variables
            .extend(["NO_PROXY", "no_proxy"].map(|name| (name.into(), "localhost,127.0.0.1,::1".into())));
        variables.extend(self.extras.variables(site));
        variables.extend(agent.variables.clone());

        let config = self.extras.as_config(site);
        let policy = gateway.loaded().policy.clone();
        let mut grants = Grants::new(site, &policy, &config, Vec::new());
        grants.note_other_writers(writable.clone());
        writable.extend(config.allow_write.iter().cloned());
        let path = variables.get("PATH").map(String::as_str);
        let program = confine::resolve_agent(site, &policy, &writable, command, path)
            .await
            .map_err(|reason| anyhow!(reason))?;
        variables.extend(program.variables);
        grants.guard_files_in(&program.readable);
        // The executable is there for `ic-gateway connect`.
        grants.let_read(program.readable.into_iter().chain([site.executable.clone()]));
        grants.let_read(confine::certificate_files(&variables));
        let mut confinement = grants.into_confinement(self.private.folders(), agent.egress.network());
        confinement.keep_terminal = self.terminal != Terminal::OutputOnly;
        confinement.own_terminal = self.terminal == Terminal::Own;
        let mut keys = agent.model_keys();
        keys.extend(gateway.loaded().servers.iter().flat_map(ServerConfig::secret_values));
        confine::hide_key_files(site, &policy, &keys, &mut confinement).map_err(|reason| anyhow!(reason))?;
        Ok(Launch {
            program: program.path,
            args: program.args.into_iter().map(Into::into).collect(),
            env: confine::to_env(variables),
            cwd: self.cwd.to_owned(),
            confinement: Some(confinement),
        })
    }
}

/// Returns once the command has ended and its last output is shown. It is ended if the user's terminal fails.
pub(super) async fn serve_on_terminal(
    serve: impl Future<Output = ()>,
    attached: impl Future<Output = Result<()>>,
    keeper: &Keeper,
) {
    let (mut serve, mut attached) = (std::pin::pin!(serve), std::pin::pin!(attached));
    tokio::select! {
        () = &mut serve => drop(tokio::time::timeout(DRAIN_DEADLINE, attached).await),
        result = &mut attached => {
            if let Err(error) = result {
                tracing::error!("{error:#}");
                keeper.terminate();
            }
            serve.await;
        }
    }
}

/// Serves MCP on loopback, to the holder of a token that lasts for this run.
async fn open_endpoint(gateway: &Arc<Gateway>) -> Result<(Listeners, SocketAddr, Variables)> {
    let listeners = crate::listeners::with_defaults(gateway);
    let token = crate::tokens::generate();
    gateway.audit.redactor().add_secrets([&token]);
    listeners.set_tokens([(PRINCIPAL, &*token)])?;
    let url = listeners.bind(&ic_listen::Address::Tcp { host: "127.0.0.1".into(), port: 0 }).await?;
    let address = url::Url::parse(&url)?.authority().parse()?;
    Ok((
        listeners,
        address,
        Variables::from([("IC_GATEWAY_URL".into(), url), ("IC_GATEWAY_TOKEN".into(), token)]),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::confine::testing::around;

    #[tokio::test(start_paused = true)]
    async fn the_terminal_has_10_seconds_for_the_last_output() {
        let (_never_run, control) = Launch::default().prepare().unwrap();
        let keeper = Keeper::new(control).unwrap();
        for (delay, in_time) in around(10) {
            let mut is_shown = false;
            let attached = async {
                tokio::time::sleep(delay).await;
                is_shown = true;
                Ok(())
            };
            serve_on_terminal(async {}, attached, &keeper).await;
            assert_eq!(is_shown, in_time);
        }
    }
}
