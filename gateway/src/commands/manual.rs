//! `completions` and `man`: what shells and `man` need, made from the command line's own definition.

use std::io::{self, Write as _};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory as _;

use super::Cli;

#[derive(clap::Args)]
pub(crate) struct Completions {
    /// The shell to write a script for
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub(crate) struct Man {
    /// Write a page for each command into this folder, in place of printing the main page
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub(super) fn completions(Completions { shell }: Completions) -> Result<ExitCode> {
    // The generator panics if a write fails, as it does under `| head`.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "ic-gateway", &mut script);
    // For bash it spells the hyphen in our name in two ways, so nothing after a subcommand would complete.
    let script = String::from_utf8(script)?.replace("ic__subcmd__gateway", "ic__gateway");
    io::stdout().write_all(script.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn man(Man { output }: Man) -> Result<ExitCode> {
    let command = Cli::command().disable_help_subcommand(true);
    match output {
        Some(folder) => std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(command, &folder))
            .with_context(|| format!("cannot write the pages in {}", folder.display()))?,
        None => clap_mangen::Man::new(command).render(&mut io::stdout())?,
    }
    Ok(ExitCode::SUCCESS)
}
