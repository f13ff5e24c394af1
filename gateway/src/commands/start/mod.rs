//! `ic-gateway start`: a known agent, configured and confined, with its own permission prompts off.

mod docker;
mod list;
mod native;
mod state;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use ic_audit::Kind;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::mpsc::Receiver;

use self::docker::{Docker, Source};
use self::state::{Record, State};
use super::confined;
use super::extras::Extras;
use super::signals::{self, Caught};
use crate::adapter::{Catalog, Choice, Inside, Mode, Rendered};
use crate::confine::{Private, Variables};
use crate::gateway::Gateway;
use crate::loading::Loaded;
use crate::options::Options;
use crate::outbound::AgentOptions;
use crate::site::Site;
use crate::{container, terminal};

/// Linux takes no argument of more than 128 KiB.
const MAX_TASK_BYTES: usize = 120 << 10;

#[derive(clap::Args)]
#[command(mut_arg("command", |arg| {
    arg.conflicts_with(clap::builder::Resettable::<clap::Id>::Reset)
        .conflicts_with("task")
        .value_name("TASK")
        .help("The task, if it starts with a dash")
}))]
pub(crate) struct Args {
    /// What the agent is to do. Without one it runs interactively
    task: Option<String>,

    /// Which agent [default: `preferredDockerAgent` in config.json, else claude-code]
    #[arg(long, short, value_name = "NAME")]
    agent: Option<String>,

    /// Run interactively, with approvals over the agent's screen [default with a terminal and no task]
    #[arg(long)]
    pty: bool,

    /// Go on with an earlier run in this workspace, by its id or as `last`
    #[arg(long, value_name = "ID")]
    resume: Option<String>,

    /// The agent's model, as NAME or PROVIDER:NAME
    #[arg(long, short, value_name = "MODEL")]
    model: Option<String>,

    /// What confines the agent
    #[arg(long, value_enum, default_value_t)]
    runtime: Runtime,

    /// An image that holds the agent, in place of the adapter's
    #[arg(long, value_name = "IMAGE")]
    image: Option<String>,

    /// List the agents, and start none
    #[arg(long)]
    list_agents: bool,

    /// List them as JSON
    #[arg(long, requires = "list_agents")]
    json: bool,

    #[command(flatten)]
    options: Options,

    #[command(flatten)]
    budget: AgentOptions,

    #[command(flatten)]
    extras: Extras,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Runtime {
    /// Docker if an engine answers, else native
    #[default]
    Auto,
    /// A container
    Docker,
    /// The gateway's own sandbox
    Native,
}

/// A runtime that was found to have what it needs.
enum Ready {
    Native,
    Docker(Box<Docker>),
}

/// A signal came before the agent had started.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
struct Interrupted(i32);

/// All that a runtime needs in order to run the agent once.
struct Job<'a> {
    gateway: &'a Arc<Gateway>,
    args: &'a Args,
    choice: &'a Choice,
    /// If it is `interactive`, give the agent a terminal of its own and pass that to [`terminal::attach`].
    mode: &'a Mode,
    /// The agent's home, which `--resume` keeps, and a temporary folder for this run.
    private: &'a Private,
}

impl Job<'_> {
    /// Renders the adapter for `inside`, and writes its files. `variables` are the gateway's for this agent.
    fn configure(&self, inside: &Inside, variables: &Variables) -> Result<Rendered> {
        let rendered = self.choice.render(Some(self.mode), inside, variables)?;
        rendered.write_files(self.private.home())?;
        Ok(rendered)
    }
}

pub(super) async fn run(args: Args) -> Result<ExitCode> {
    if args.list_agents {
        return list::run(args.json);
    }
    let outcome = start(args).await.or_else(|error| error.downcast().map(|Interrupted(signal)| 128 + signal));
    Ok(crate::exit::of_command(outcome))
}

/// Whatever can be checked is checked before the first file is made.
async fn start(mut args: Args) -> Result<i32> {
    let mut options = std::mem::take(&mut args.options);
    let mode = mode(&args, std::mem::take(&mut options.command))?;
    // From here on a signal must not end the gateway before its log is closed.
    let mut signals = signals::catch()?;
    let mut site = confined::open_site(options)?;
    let mut loaded = Loaded::read(&site)?;

    let earlier = args.resume.as_deref().map(|id| State::resume(&site, id)).transpose()?;
    if let Some(earlier) = &earlier {
        earlier.check(args.agent.as_deref(), args.runtime)?;
        args.agent = Some(earlier.record.agent.clone());
        args.runtime = earlier.record.runtime;
        args.model = args.model.or(earlier.record.model.clone());
        args.image = args.image.or(earlier.record.image.clone());
    }
    let name = args.agent.as_ref().unwrap_or(&loaded.settings.agents.preferred);
    let adapter = Catalog::open(&site.home).load(name)?;
    adapter.arguments(&mode).map_err(|reason| anyhow!(reason))?;
    let choice = Choice::new(adapter, args.model.as_deref(), &site, &loaded)?;
    args.budget.unasked_domains.clone_from(&choice.adapter.unasked_domains);
    // A pull or a build takes minutes.
    let ready = tokio::select! {
        ready = choose_runtime(&args, &choice, &site, &loaded) => ready?,
        Some(caught) = signals.recv() => return Err(Interrupted(caught.number).into()),
    };
    if ready.kind() == Runtime::Docker {
        loaded = docker::name_workspace(&mut site, loaded)?;
    }

    let gateway = Gateway::start_with(site, loaded)?;
    let outcome = async {
        let record = || Record::new(&gateway.site, &choice.adapter.name, ready.kind(), &args);
        let state = earlier.map_or_else(|| State::create(&gateway, record()), Ok)?;
        let private =
            Private::in_folder(&gateway.site, &gateway.loaded().policy, state.folder(), false).await?;
        let job = Job { gateway: &gateway, args: &args, choice: &choice, mode: &mode, private: &private };
        let fields = json!({
            "event": "agent-chosen", "agent": choice.adapter.name, "runtime": ready.kind(), "resumeId": state.id,
        });
        gateway.note(Kind::Session, &fields);
        Ok::<_, anyhow::Error>((ready.run(&job, signals).await, state))
    };
    let outcome = outcome.await;
    gateway.shut_down().await;
    let (code, state) = outcome?;
    match &code {
        Ok(_) if choice.adapter.can_resume() => {
            tracing::info!("to go on: ic-gateway start --resume {}", state.id)
        }
        _ if mode.resumed => {}
        _ => state.discard(),
    }
    code
}

/// `after_dashes` is what follows `--`.
fn mode(args: &Args, after_dashes: Vec<String>) -> Result<Mode> {
    let task = args.task.clone().or((!after_dashes.is_empty()).then(|| after_dashes.join(" ")));
    match &task {
        Some(task) if task.trim().is_empty() => bail!("the task is empty; say what to do, or leave it out"),
        Some(task) if task.len() > MAX_TASK_BYTES => {
            bail!(
                "the task is over {} KiB; put it in a file, and name that in the task",
                MAX_TASK_BYTES >> 10
            )
        }
        None if !args.pty && !terminal::is_present() => {
            bail!("there is no task and no terminal; give a task, as in `ic-gateway start \"fix the tests\"`")
        }
        _ if args.pty && !terminal::is_present() => {
            bail!("--pty needs a terminal on stdin and stdout; leave it out and give a task")
        }
        _ => Ok(Mode { interactive: args.pty || task.is_none(), task, resumed: args.resume.is_some() }),
    }
}

/// Settles `auto`, and checks that the runtime has what it needs.
async fn choose_runtime(args: &Args, choice: &Choice, site: &Site, loaded: &Loaded) -> Result<Ready> {
    if args.runtime == Runtime::Native && args.image.is_some() {
        bail!("--image needs a container; leave out --runtime native");
    }
    if args.runtime != Runtime::Native {
        let is_choice = args.runtime == Runtime::Auto && args.image.is_none();
        let found = async {
            let source = Source::of(&choice.adapter, args.image.as_deref())?;
            anyhow::Ok((source, container::connect(site).await?))
        };
        match found.await {
            Ok((source, engine)) => {
                if is_choice {
                    tracing::info!("runtime docker, because engine {} answers", engine.version());
                }
                return Ok(Ready::Docker(Box::new(Docker::prepare(engine, source, site, loaded).await?)));
            }
            Err(obstacle) if is_choice => {
                let obstacle = obstacle.to_string();
                let cause = obstacle.rsplit_once("; ").map_or(&*obstacle, |(cause, _fix)| cause);
                tracing::info!("runtime native, because {cause}");
            }
            Err(obstacle) if args.image.is_some() || args.resume.is_some() => return Err(obstacle),
            Err(obstacle) => bail!("{obstacle}, or pass --runtime native"),
        }
    }
    native::check(&choice.adapter, &args.extras, site, loaded).await?;
    Ok(Ready::Native)
}

impl Ready {
    fn kind(&self) -> Runtime {
        match self {
            Self::Native => Runtime::Native,
            Self::Docker(_) => Runtime::Docker,
        }
    }

    /// Gives the agent's exit code. An error means that it never ran, so a new home is removed.
    async fn run(self, job: &Job<'_>, signals: Receiver<Caught>) -> Result<i32> {
        match self {
            Self::Native => native::run(job, signals).await,
            Self::Docker(docker) => docker.run(job, signals).await,
        }
    }
}
