//! `ic-gateway sandbox`: confines one command, with srt's flags and settings file.

mod bounds;
mod hosts;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use ic_agent::Signals;
use ic_base::text::printable;
use ic_config::trust::{Run, TrustStore};
use ic_config::{Environment, Home, SrtSettings};
use ic_confine::Keeper;
use ic_sandbox::{Enforced, Event, Launch};
use ic_session::{SandboxOptions, SandboxPolicy, finish_run};

use self::hosts::Hosts;

const DEFAULT_SETTINGS: &str = "~/.srt-settings.json";
/// A command that ends sooner does not wait for its record to reach the disk.
const FLUSH_AFTER: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// srt's settings file [default: ~/.srt-settings.json, else no writing and no network]
    #[arg(long, short, value_name = "SRT_SETTINGS")]
    settings: Option<PathBuf>,

    /// A command line for the shell
    #[arg(short = 'c', value_name = "STRING", conflicts_with = "command", allow_hyphen_values = true)]
    script: Option<OsString>,

    /// Print the tier and all that it cannot stop
    #[arg(long, short)]
    debug: bool,

    #[command(flatten)]
    options: SandboxOptions,

    /// A program and its arguments
    #[arg(value_name = "COMMAND", trailing_var_arg = true, required_unless_present = "script")]
    command: Vec<OsString>,
}

/// Exits with the command's code, or 125 if it did not run.
pub(super) async fn run(args: Args) -> ExitCode {
    crate::exit::of_command(confine(args).await)
}

async fn confine(args: Args) -> Result<i32> {
    let mut signals = Signals::catch()?;
    let environment = Environment::capture()?;
    let home = Home::open(&environment)?;
    let default = || Some(environment.absolute(DEFAULT_SETTINGS, "/".as_ref())).filter(|file| file.exists());
    let file = args.settings.as_ref().map(|file| environment.absolute(file, &environment.current_dir));
    let file = file.or_else(default);
    let settings = file.as_ref().map(|file| SrtSettings::load(file, &environment)).transpose()?;
    let SrtSettings { sandbox: config, warnings } = settings.unwrap_or_default();
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));

    let hosts = Hosts::new(&config, &environment)?;
    let mut confinement = bounds::of(config, file, &home, &environment.current_dir);
    confinement.network = hosts.as_ref().map(Hosts::network).unwrap_or_default();
    let folders = confinement.write.iter().filter(|path| path.is_dir());
    let runs: Vec<Run> =
        folders.map(|folder| TrustStore::new(&home, folder).begin_run()).collect::<Result<_, _>>()?;

    let outcome = async {
        let temporary = bounds::temporary_folder().context("cannot make a temporary folder")?;
        confinement.write.push(temporary.path().to_owned());
        let mut launch = launch(&args, temporary.path(), environment.current_dir.clone());
        confinement.tier = args.options.sandbox_tier.into();
        let confined = Launch { confinement: Some(confinement), ..launch.clone() };
        let (mut child, keeper, enforced) = match Keeper::spawn(&confined, None, Duration::MAX).await {
            Err(obstacle) if args.options.sandbox_policy == SandboxPolicy::Warn => {
                tracing::warn!("the command runs UNCONFINED, because {obstacle}");
                launch.env.retain(|(name, _)| name != "SANDBOX_RUNTIME");
                Keeper::spawn(&launch, None, Duration::MAX).await?
            }
            started => started?,
        };
        report(&enforced, args.debug);
        let on_event = |event| match (event, &hosts) {
            (Event::Connection { stream, to }, Some(hosts)) => hosts.accept(stream, to),
            (Event::Blocked { what }, _) if args.debug => tracing::info!("refused {}", printable(&what)),
            _ => {}
        };
        let flush = async {
            tokio::time::sleep(FLUSH_AFTER).await;
            runs.iter().for_each(|run| drop(tokio::task::spawn_blocking(run.flush())));
        };
        let pass_on_signals = async {
            loop {
                let caught = signals.next().await;
                // An unconfined command has a session of its own, which the terminal does not reach.
                if !caught.from_terminal || enforced.tier.is_none() || !bounds::uses_terminal() {
                    keeper.signal(caught.number);
                }
            }
        };
        tokio::select! {
            () = keeper.serve(None, on_event) => {}
            _ = futures_util::future::join(flush, pass_on_signals) => {}
        }
        child.wait().await?.code().context("the keeper was killed")
    };
    let outcome = outcome.await;
    runs.into_iter().for_each(finish_run);
    outcome
}

fn launch(args: &Args, temporary: &Path, cwd: PathBuf) -> Launch {
    let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
    let mut words = match &args.script {
        Some(script) => vec![shell.into(), "-c".into(), script.clone()],
        None => args.command.clone(),
    }
    .into_iter();
    let ours: [(OsString, OsString); 2] =
        [("TMPDIR".into(), temporary.into()), ("SANDBOX_RUNTIME".into(), "1".into())];
    let mut env: Vec<_> =
        std::env::vars_os().filter(|(name, _)| ours.iter().all(|it| it.0 != *name)).collect();
    env.extend(ours);
    Launch {
        program: words.next().unwrap_or_default().into(),
        args: words.collect(),
        env,
        cwd,
        confinement: None,
    }
}

/// A path that the settings name and the tier does not honour is always worth a line.
fn report(enforced: &Enforced, debug: bool) {
    if let Some(tier) = enforced.tier.filter(|_| debug) {
        tracing::info!("tier {tier}, Landlock ABI {}", enforced.abi);
    }

    for gap in enforced.gaps.iter().filter(|gap| debug || gap.is_unmet_request()) {
        tracing::warn!("{}", printable(&gap.to_string()));
    }
}
