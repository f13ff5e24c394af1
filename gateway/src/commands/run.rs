//! `ic-gateway run`: any command, confined, with the proxy and the MCP endpoint as its only ways out.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use clap::builder::Resettable;
use ic_audit::Kind;
use ic_config::{SandboxConfig, ServerConfig};
use ic_listen::Listeners;
use ic_sandbox::{Launch, START_FAILED};
use nix::libc::SIGHUP;
use serde_json::json;
use tokio::sync::mpsc::Receiver;

use super::signals::{self, Caught};
use crate::confine::{self, Grants, KEY_FILE_FIX, Keeper, Private, Variables};
use crate::gateway::Gateway;
use crate::options::Options;
use crate::outbound::{Agent, AgentOptions, PRINCIPAL};
use crate::site::Site;
use crate::tenant::Peer;

/// What the command takes from the user's environment, beside what a server takes.
const TERMINAL_VARIABLES: [&str; 8] =
    ["COLORTERM", "TERM_PROGRAM", "NO_COLOR", "FORCE_COLOR", "LC_CTYPE", "EDITOR", "PAGER", "CI"];
const START_DEADLINE: Duration = Duration::from_secs(60);
/// A program may be refused in a loop, and only this many refusals are recorded.
const MAX_RECORDED_REFUSALS: usize = 100;

#[derive(clap::Args)]
#[command(mut_arg("command", |arg| arg.conflicts_with(Resettable::<clap::Id>::Reset).required(true).help("The command to confine")))]
pub(crate) struct Args {
    #[command(flatten)]
    options: Options,

    #[command(flatten)]
    agent: AgentOptions,

    /// Pass one more variable on, or set it; repeatable
    #[arg(long, short, value_name = "NAME[=VALUE]")]
    env: Vec<String>,

    /// One more path that the command may read; repeatable
    #[arg(long, value_name = "PATH")]
    allow_read: Vec<PathBuf>,

    /// One more path that the command may write; repeatable
    #[arg(long, value_name = "PATH")]
    allow_write: Vec<PathBuf>,
}

pub(super) async fn run(args: Args) -> Result<ExitCode> {
    let code = start(args).await.unwrap_or_else(|error| {
        tracing::error!("{error:#}");
        START_FAILED
    });
    Ok(ExitCode::from(code as u8))
}

async fn start(mut args: Args) -> Result<i32> {
    let mut options = std::mem::take(&mut args.options);
    if options.audits_to_stdout() {
        bail!("--audit-log - cannot be used with `run`, where stdout is the command's; name a file");
    }
    let command = std::mem::take(&mut options.command);
    options.has_agent = true;
    // From here on a signal must not end the gateway before its log is closed.
    let signals = signals::catch()?;
    let gateway = Gateway::start(Site::open(options)?)?;
    let outcome = confine_and_wait(&gateway, &args, &command, signals).await;
    gateway.shut_down().await;
    outcome
}

async fn confine_and_wait(
    gateway: &Arc<Gateway>,
    args: &Args,
    command: &[String],
    mut signals: Receiver<Caught>,
) -> Result<i32> {
    let name = command.first().context("no command")?;
    let private = Private::of_agent(&gateway.site, &gateway.loaded().policy, name)
        .await
        .context("cannot make the private folders")?;
    let (_listeners, address, endpoint_variables) = open_endpoint(gateway).await?;
    let mut agent = Agent::start(gateway, &args.agent, name, private.temporary(), Some(address)).await?;
    agent.variables.extend(endpoint_variables);
    let tenant = gateway.tenant(PRINCIPAL, Peer::Listener);
    let others_write = tenant.roster.servers().iter().flat_map(|server| server.write_grants()).collect();
    let (launch, key_files) = plan(gateway, args, command, &private, &agent, others_write).await?;

    let (keeper_command, control) = launch.prepare()?;
    let mut child = tokio::process::Command::from(keeper_command).spawn()?;
    let keeper = Keeper::new(control)?;
    let started = tokio::time::timeout(START_DEADLINE, keeper.started())
        .await
        .context("the sandbox did not come up")?;
    let enforced = started.map_err(|reason| {
        let exposed = key_files.iter().find(|file| reason.contains(&format!("hide {} ", file.display())));
        let reason = exposed.map_or(reason, |file| format!("{}; {KEY_FILE_FIX}", cannot_hide(file)));
        anyhow!("`{name}` cannot be started: {reason}")
    })?;
    gateway.note(Kind::Session, &json!({"event": "agent-started", "sandbox": enforced}));
    if enforced.tier == Some(ic_sandbox::Tier::Landlock) {
        key_files.iter().for_each(|file| tracing::warn!("{}", cannot_hide(file)));
        let is_writable = !gateway.loaded().policy.workspace_read_only();
        if key_files.is_empty() && is_writable && gateway.site.workspace.join(".env").is_file() {
            tracing::warn!("the landlock tier cannot hide the workspace's .env; keep secrets out of it");
        }
    }

    let mut blocked = 0;
    let on_blocked = |what: &str| {
        blocked += 1;
        if blocked <= MAX_RECORDED_REFUSALS {
            gateway.note(Kind::Session, &json!({"event": "blocked", "principal": PRINCIPAL, "detail": what}));
        }
    };
    let pass_on_signals = async {
        while let Some(caught) = signals.recv().await {
            if !caught.from_terminal || caught.number == SIGHUP {
                keeper.signal(caught.number);
            }
        }
        std::future::pending().await
    };
    tokio::select! {
        () = keeper.serve(Some(&agent.egress), on_blocked) => {}
        () = pass_on_signals => {}
    }
    let code = child.wait().await?.code().unwrap_or(START_FAILED);
    agent.close().await;
    gateway.note(Kind::Session, &json!({"event": "agent-exited", "code": code}));

    let (calls, refused) = tenant.roster.metrics.calls_and_refusals();
    tracing::info!("tool calls: {calls}, of which {refused} refused");
    agent.summary().iter().for_each(|line| tracing::info!("{line}"));
    if blocked > 0 {
        tracing::info!(
            "other actions that the sandbox refused: {blocked}; `ic-gateway audit tail` shows them"
        );
    }
    Ok(code)
}

fn cannot_hide(file: &Path) -> String {
    format!(
        "{} holds a real key, and the landlock tier cannot hide a file in a writable folder",
        file.display()
    )
}

/// Serves MCP on loopback, to the holder of a token that lasts for this run.
async fn open_endpoint(gateway: &Arc<Gateway>) -> Result<(Listeners, SocketAddr, Variables)> {
    let listeners = crate::listeners::with_defaults(gateway);
    let token = format!("icg_{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple());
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

/// `writable` are the folders that servers may write. Also returns the files with keys that only a mount hides.
async fn plan(
    gateway: &Gateway,
    args: &Args,
    command: &[String],
    private: &Private,
    agent: &Agent,
    mut writable: Vec<PathBuf>,
) -> Result<(Launch, Vec<PathBuf>)> {
    let site = &gateway.site;
    let users = |name: &str| Some((name.to_owned(), site.environment.get(name)?.to_owned()));
    let mut variables = confine::inherited(site);
    variables.extend(TERMINAL_VARIABLES.into_iter().filter_map(users));
    variables.extend(private.variables());
    // Loopback is the sandbox's own, apart from the addresses that the gateway answers on there.
    variables.extend(["NO_PROXY", "no_proxy"].map(|name| (name.into(), "localhost,127.0.0.1,::1".into())));
    variables.extend(args.env.iter().filter_map(|item| match item.split_once('=') {
        Some((name, value)) => Some((name.into(), value.into())),
        None => users(item),
    }));
    variables.extend(agent.variables.clone());

    let absolute = |paths: &[PathBuf]| paths.iter().map(|path| site.absolute(path)).collect();
    let config = SandboxConfig {
        allow_read: absolute(&args.allow_read),
        allow_write: absolute(&args.allow_write),
        ..SandboxConfig::default()
    };
    let policy = gateway.loaded().policy.clone();
    let mut grants = Grants::new(site, &policy, &config, Vec::new());
    grants.note_other_writers(writable.clone());
    writable.extend(config.allow_write.iter().cloned());
    let path = variables.get("PATH").map(String::as_str);
    let program = confine::resolve_agent(site, &policy, &writable, command, path)
        .await
        .map_err(|reason| anyhow!(reason))?;
    variables.extend(program.variables);
    // The executable is there for `ic-gateway connect`.
    grants.let_read(program.readable.into_iter().chain([site.executable.clone()]));
    grants.let_read(confine::certificate_files(&variables));
    let mut confinement = grants.into_confinement(private.folders(), agent.egress.network());
    confinement.keep_terminal = true;
    let mut keys = agent.model_keys();
    keys.extend(gateway.loaded().servers.iter().flat_map(ServerConfig::secret_values));
    let key_files =
        confine::hide_key_files(site, &policy, &keys, &mut confinement).map_err(|reason| anyhow!(reason))?;
    let here = &site.environment.current_dir;
    let launch = Launch {
        program: program.path,
        args: program.args.into_iter().map(Into::into).collect(),
        env: confine::to_env(variables),
        cwd: if confine::real(here).starts_with(&site.workspace) { here } else { &site.workspace }.clone(),
        confinement: Some(confinement),
    };
    Ok((launch, key_files))
}
