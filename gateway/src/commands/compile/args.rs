//! The flags of the three commands that compile.

use std::path::PathBuf;

use ic_egress::dollars;
use ic_model::ModelId;
use ic_session::SandboxOptions;

#[derive(clap::Subcommand)]
pub(crate) enum CompileCommand {
    /// Give each argument of the servers' tools its roles
    AnnotateTools {
        /// Only this server
        #[arg(long, value_name = "NAME", required_unless_present = "all", conflicts_with = "all")]
        server: Option<String>,

        /// Every server in the config
        #[arg(long)]
        all: bool,

        #[command(flatten)]
        args: CompileArgs,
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
        args: CompileArgs,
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
        args: CompileArgs,
    },
}

#[derive(clap::Args)]
pub(crate) struct CompileArgs {
    /// The server list: mcp-servers.json, or a client's own config file
    #[arg(long, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,

    /// The rules in plain language [default: <home>/constitution.md or the built-in one, then <home>/constitution-user.md]
    #[arg(long, value_name = "FILE")]
    pub(super) constitution: Option<PathBuf>,

    /// The policy's folder [default: <home>/generated]
    #[arg(long, value_name = "DIR")]
    pub(super) output_dir: Option<PathBuf>,

    /// Invariants that the policy must keep; repeatable [always: <home>/invariants.yaml]
    #[arg(long, value_name = "FILE")]
    pub(super) invariants: Vec<PathBuf>,

    /// Scenarios that the policy must pass; repeatable
    #[arg(long, value_name = "FILE")]
    pub(super) scenarios: Vec<PathBuf>,

    /// anthropic:NAME, openai:NAME, google:NAME or openrouter:NAME [default: `policyModelId` in config.json]
    #[arg(long, value_name = "PROVIDER:MODEL")]
    pub(super) model: Option<ModelId>,

    /// Send no further request once the estimated cost reaches this many US dollars [default: 5]
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub(super) max_cost: Option<f64>,

    /// How long one request to the model may take
    #[arg(long, value_name = "SECONDS", default_value_t = 600, value_parser = clap::value_parser!(u64).range(1..=1800))]
    pub(super) model_timeout: u64,

    /// Ask the model again, whatever is cached
    #[arg(long)]
    pub(super) no_cache: bool,

    /// Accept a policy that permits more than the current one
    #[arg(long, short)]
    pub(super) yes: bool,

    /// Print the diff, the files and the cost as JSON
    #[arg(long)]
    pub(super) json: bool,

    /// The folder that stands for the workspace in checks and look-ups [default: the current folder]
    #[arg(long, short, value_name = "DIR")]
    pub(super) workspace: Option<PathBuf>,

    /// Where to record model requests and look-ups [default: a new file under <home>/sessions]
    #[arg(long, value_name = "FILE")]
    pub(super) audit_log: Option<PathBuf>,

    #[command(flatten)]
    pub(super) sandbox: SandboxOptions,
}

impl CompileCommand {
    pub(super) fn args(&self) -> &CompileArgs {
        let (Self::AnnotateTools { args, .. }
        | Self::CompilePolicy { args, .. }
        | Self::RefreshLists { args, .. }) = self;
        args
    }
}
