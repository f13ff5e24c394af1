//! The runtime that puts the agent in a container, with the bridge and the MCP socket as its only ways out.

mod image;

use std::path::Path;

use anyhow::{Context, Result};
use ic_audit::Kind;
use ic_config::{Provider, ServerConfig};
use ic_docker::{Engine, Image, Mount};
use ic_sandbox::START_FAILED;
use secrecy::ExposeSecret;
use serde_json::json;
use tokio::sync::mpsc::Receiver;

pub(super) use self::image::Source;
use super::Job;
use crate::adapter::Inside;
use crate::commands::attendant::Attendant;
use crate::commands::confined::serve_on_terminal;
use crate::commands::extras::users_variable;
use crate::commands::signals::Caught;
use crate::confine::Variables;
use crate::container::{Container, HOME, Plan, Program, View};
use crate::loading::{Findings, Loaded};
use crate::outbound::{Agent, PRINCIPAL};
use crate::plain_file;
use crate::site::Site;
use crate::tenant::Peer;
use crate::terminal::{Redirected, Streams};

const WORKSPACE: &str = "/workspace";
/// Holds the CA's certificate and the package clients' settings, beside which Cargo keeps its cache.
const PROXY_FILES: &str = "/var/lib/ic-gateway";
const MAX_PROXY_FILE_BYTES: u64 = 64 << 10;
const MCP_SOCKET: &str = "mcp.sock";
/// The user's others name paths, programs and locales that the image may lack.
const INHERITED: [&str; 7] = ["TERM", "COLORTERM", "TERM_PROGRAM", "NO_COLOR", "FORCE_COLOR", "TZ", "CI"];

/// An engine that has the agent's image.
pub(super) struct Docker {
    engine: Engine,
    image: Image,
}

/// Gives the workspace its name in the container. The policy is made with that name, so it is read again.
pub(super) fn name_workspace(site: &mut Site, loaded: Loaded) -> Result<Loaded> {
    if site.options.agent_workspace.is_some() {
        return Ok(loaded);
    }
    site.options.agent_workspace = Some(WORKSPACE.into());
    // Its warnings have been given.
    let mut findings = Findings::default();
    let loaded = Loaded::survey(site, &mut findings);
    findings.faults.into_iter().next().map_or(loaded.context("nothing was loaded"), Err)
}

impl Docker {
    /// Pulls or builds the image if the engine lacks it.
    pub(super) async fn prepare(
        engine: Engine,
        source: Source<'_>,
        site: &Site,
        loaded: &Loaded,
    ) -> Result<Self> {
        Ok(Self { image: source.get(&engine, site, &loaded.settings).await?, engine })
    }

    pub(super) async fn run(&self, job: &Job<'_>, mut signals: Receiver<Caught>) -> Result<i32> {
        let mut container = None;
        let prepared = tokio::select! {
            prepared = self.bring_up(job, &mut container) => prepared,
            Some(caught) = signals.recv() => Err(super::Interrupted(caught.number).into()),
        };
        // From here on the agent may be running, so a signal waits to be passed on.
        let code = match (prepared, &mut container) {
            (Ok(prepared), Some(container)) => prepared.run(job, container, signals).await,
            (prepared, _) => prepared.map(|_| START_FAILED),
        };
        if let Some(container) = container {
            container.remove().await;
        }
        code
    }

    /// The container is left in `slot`, so that the caller can wait for its removal whatever happens.
    async fn bring_up(&self, job: &Job<'_>, slot: &mut Option<Container>) -> Result<Prepared> {
        let (gateway, name) = (job.gateway, &job.choice.adapter.name);
        let launch = |view| {
            let (image, home) = (self.image.clone(), job.private.home().to_owned());
            Container::start(gateway, &self.engine, Plan { image, role: format!("agent {name}"), view, home })
        };
        // The container comes up while the proxy does. Only a key from an unusual place changes its masks.
        let guessed = view(job, Vec::new())?;
        *slot = Some(launch(guessed.clone())?);
        let mut agent = Agent::start(gateway, &job.args.budget, name, job.private.temporary(), None).await?;
        let exact = view(job, agent.model_keys())?;
        if let Some(container) = slot.take_if(|_| exact != guessed) {
            container.remove().await;
            *slot = Some(launch(exact)?);
        }
        let container = slot.as_mut().context("no container")?;

        let listeners = crate::listeners::with_defaults(gateway);
        let (socket, socket_inside) = container.offer_socket(MCP_SOCKET);
        listeners.bind_unix_for(&socket, PRINCIPAL).await.context("cannot make the MCP socket")?;
        gateway.tenant(PRINCIPAL, Peer::Listener);

        let address = format!("unix:{}", socket_inside.display());
        move_proxy_files(job.private.temporary(), &agent.variables)?;
        agent.variables.insert("IC_GATEWAY_URL".into(), address.clone());
        let inside = Inside {
            home: HOME.into(),
            workspace: workspace(&gateway.site).to_owned(),
            mcp: container.own_command().iter().cloned().chain(["connect".into(), address]).collect(),
        };
        let rendered = job.configure(&inside, &agent.variables)?;
        agent.variables = INHERITED.iter().filter_map(|name| users_variable(&gateway.site, name)).collect();
        agent.variables.extend(job.args.extras.variables(&gateway.site));
        agent.variables.extend(rendered.variables);

        let (streams, theirs) = Streams::open(job.mode.interactive, Redirected::Pipe)?;
        let program = Program {
            command: rendered.command,
            variables: agent.variables.clone(),
            cwd: inside.workspace,
            streams: theirs,
            network: agent.egress.network(),
        };
        container.come_up().await.with_context(|| cannot_start(job))?;
        Ok(Prepared { agent, program, streams, _listeners: listeners })
    }
}

fn cannot_start(job: &Job<'_>) -> String {
    format!("`{}` cannot be started", job.choice.adapter.name)
}

fn workspace(site: &Site) -> &Path {
    site.options.agent_workspace.as_deref().unwrap_or(WORKSPACE.as_ref())
}

/// A file that a variable names may itself name another in `folder`.
fn move_proxy_files(folder: &Path, variables: &Variables) -> std::io::Result<()> {
    let old = folder.to_string_lossy();
    for file in variables.values().map(Path::new).filter(|file| file.starts_with(folder)) {
        let text =
            plain_file::read(file, MAX_PROXY_FILE_BYTES).ok().and_then(|it| String::from_utf8(it).ok());
        if let Some(text) = text.filter(|text| text.contains(&*old)) {
            plain_file::replace(file, &text.replace(&*old, PROXY_FILES), 0o644)?;
        }
    }
    Ok(())
}

/// Files that hold one of `keys`, or a key that the settings know, are masked.
fn view(job: &Job<'_>, mut keys: Vec<String>) -> Result<View> {
    let (site, loaded) = (&job.gateway.site, job.gateway.loaded());
    let usual = Provider::ALL.into_iter().filter_map(|provider| loaded.settings.api_key(provider));
    keys.extend(usual.map(|key| key.expose_secret().to_owned()));
    keys.extend(loaded.servers.iter().flat_map(ServerConfig::secret_values));
    let extras = job.args.extras.as_config(site);
    let mut view = View::of_agent(site, &loaded.policy, &extras, &keys, workspace(site))?;
    view.add_own(Mount::writable(job.private.temporary(), PROXY_FILES))?;
    Ok(view)
}

struct Prepared {
    agent: Agent,
    program: Program,
    streams: Streams,
    _listeners: ic_listen::Listeners,
}

impl Prepared {
    async fn run(
        self,
        job: &Job<'_>,
        container: &mut Container,
        mut signals: Receiver<Caught>,
    ) -> Result<i32> {
        let Self { agent, program, streams, _listeners } = self;
        let keeper = container.run(program).await.with_context(|| cannot_start(job))?;
        job.gateway
            .note(Kind::Session, &json!({"event": "agent-started", "container": container.describe()}));
        let mut attendant = Attendant::new(job.gateway, &agent, &job.choice.adapter.name, container.guard());
        let pass_on_signals = async {
            // A container is in no process group of the terminal's, so it needs those signals too.
            while let Some(caught) = signals.recv().await {
                keeper.signal(caught.number);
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
            Streams::Terminal(pty) => serve_on_terminal(serve, pty.attach(job.gateway), &keeper).await,
            Streams::Relayed(relay) => {
                serve.await;
                tokio::select! {
                    () = relay.drained() => {}
                    _ = signals.recv() => {}
                }
            }
        }
        // The agent has run, so its home is kept for --resume even if the container was killed.
        let code = container.finish().await.unwrap_or_else(|error| {
            tracing::error!("{error:#}");
            START_FAILED
        });
        attendant.report(code).await;
        Ok(code)
    }
}
