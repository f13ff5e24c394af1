//! `annotate-tools`, `compile-policy` and `refresh-lists`: from a constitution to a policy, with a model.

mod conclude;
mod models;
mod servers;
mod session;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use futures_util::FutureExt;
use ic_model::ModelId;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::options::SandboxOptions;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Give each argument of the servers' tools its roles
    AnnotateTools {
        /// Only this server
        #[arg(long, value_name = "NAME", required_unless_present = "all", conflicts_with = "all")]
        server: Option<String>,

        /// Every server in the config
        #[arg(long)]
        all: bool,

        #[command(flatten)]
        args: Args,
    },
    /// Compile a constitution, written in plain language, into a policy
    CompilePolicy {
        /// Only this server; the others keep their rules
        #[arg(long, value_name = "NAME")]
        server: Option<String>,

        /// Start no server: use the stored annotations, and look up no list
        #[arg(long)]
        no_mcp: bool,

        #[command(flatten)]
        args: Args,
    },
    /// Fill a compiled policy's lists again
    RefreshLists {
        /// Only this list
        #[arg(long, value_name = "NAME")]
        list: Option<String>,

        /// Start no server: lists that need a look-up keep their values
        #[arg(long)]
        no_mcp: bool,

        #[command(flatten)]
        args: Args,
    },
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The server list: mcp-servers.json, or a client's own config file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// [default: <home>/constitution.md or the built-in one, then <home>/constitution-user.md]
    #[arg(long, value_name = "FILE")]
    constitution: Option<PathBuf>,

    /// The policy's folder [default: <home>/generated]
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,

    /// Invariants that the policy must keep; repeatable [always: <home>/invariants.yaml]
    #[arg(long, value_name = "FILE")]
    invariants: Vec<PathBuf>,

    /// Scenarios that the policy must pass; repeatable
    #[arg(long, value_name = "FILE")]
    scenarios: Vec<PathBuf>,

    /// anthropic:NAME, openai:NAME, google:NAME or openrouter:NAME [default: `policyModelId` in config.json]
    #[arg(long, value_name = "PROVIDER:MODEL")]
    model: Option<ModelId>,

    /// Send no further request once the estimated cost reaches this many US dollars [default: 5]
    #[arg(long, value_name = "USD", value_parser = crate::outbound::dollars)]
    max_cost: Option<f64>,

    /// How long one request to the model may take
    #[arg(long, value_name = "SECONDS", default_value_t = 600, value_parser = clap::value_parser!(u64).range(1..=1800))]
    model_timeout: u64,

    /// Ask the model again, whatever is cached
    #[arg(long)]
    no_cache: bool,

    /// Accept a policy that permits more than the current one
    #[arg(long, short)]
    yes: bool,

    /// Print the diff, the files and the cost as JSON
    #[arg(long)]
    json: bool,

    /// The folder that stands for the workspace in checks and look-ups [default: the current folder]
    #[arg(long, short, value_name = "DIR")]
    workspace: Option<PathBuf>,

    /// Where to record model requests and look-ups [default: a new file under <home>/sessions]
    #[arg(long, value_name = "FILE")]
    audit_log: Option<PathBuf>,

    #[command(flatten)]
    sandbox: SandboxOptions,
}

impl Command {
    fn args(&self) -> &Args {
        let (Self::AnnotateTools { args, .. }
        | Self::CompilePolicy { args, .. }
        | Self::RefreshLists { args, .. }) = self;
        args
    }
}

/// Exits 1 if no policy passed, or if a widening was not accepted.
pub(super) async fn run(command: Command) -> Result<ExitCode> {
    let mut interruption = Interruption(signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let (folder, proposal, spend) = session::propose(&command, &mut interruption).await?;
    conclude::conclude(command.args(), folder, &proposal, spend, &mut interruption).await
}

const INTERRUPTED: &str = "interrupted; the policy is unchanged";

/// Caught, so that the servers are stopped and the log is closed.
struct Interruption(Signal, Signal);

impl Interruption {
    async fn wait(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }

    /// Whether one came while nothing waited for it.
    async fn has_come(&mut self) -> bool {
        // Signals are delivered when the runtime next polls for events, which a yield lets it do.
        tokio::task::yield_now().await;
        self.wait().now_or_never().is_some()
    }
}

/// Keeps what decides the exit code.
fn fault(error: ic_compile::Error) -> anyhow::Error {
    match error {
        ic_compile::Error::File(problem) => problem.into(),
        ic_compile::Error::Usage(message) => crate::exit::usage(message),
        ic_compile::Error::Failed(message) => anyhow::anyhow!("{message}\nThe policy is unchanged."),
    }
}
