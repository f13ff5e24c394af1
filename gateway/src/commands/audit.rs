//! `ic-gateway audit`: reading the log and checking its chain.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use ic_audit::{SealState, Tail, newest_session_log, summarize, verify_files};
use ic_config::{Environment, Home};
use ic_session::usage;

use crate::exit;

const POLL_PAUSE: Duration = Duration::from_millis(200);

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show the end of a log
    Tail {
        /// An audit log [default: the newest session's log]
        file: Option<PathBuf>,
        /// The same as FILE, spelt as the other commands spell it
        #[arg(long, value_name = "FILE", conflicts_with = "file")]
        audit_log: Option<PathBuf>,
        /// How many entries to show
        #[arg(short = 'n', long, default_value_t = 20)]
        lines: usize,
        /// Go on showing entries as they are written
        #[arg(short, long)]
        follow: bool,
        /// Print the entries as they are stored
        #[arg(long)]
        json: bool,
    },
    /// Check a log's hash chain and its seal; exits 1 if either is broken or lines are missing
    Verify {
        /// Several files are read as one log, in the order given [default: the newest session's log]
        #[arg(value_name = "FILE")]
        files: Vec<PathBuf>,
        /// Also exit 1 unless this home sealed all of the log
        #[arg(long)]
        require_seal: bool,
        /// Print the report as JSON
        #[arg(long)]
        json: bool,
    },
}

pub(super) async fn run(command: Command) -> Result<ExitCode> {
    let mut out = std::io::stdout();
    match command {
        Command::Tail { file, audit_log, lines, follow, json } => {
            let file = named_or_newest(file.or(audit_log))?;
            let mut tail = Tail::open(&file, lines).map_err(unreadable(&file))?;
            loop {
                match tail.next_entry()? {
                    Some(entry) => writeln!(out, "{}", if json { entry } else { summarize(&entry) })?,
                    None if follow => tokio::time::sleep(POLL_PAUSE).await,
                    None => return Ok(ExitCode::SUCCESS),
                }
            }
        }
        Command::Verify { mut files, require_seal, json } => {
            if files.is_empty() {
                files.push(named_or_newest(None)?);
            }
            let names = files.iter().map(|file| file.as_os_str()).collect::<Vec<_>>().join(", ".as_ref());
            let home = Home::locate(&Environment::capture()?);
            let report = verify_files(&files, home.root()).map_err(unreadable(names.as_ref()))?;
            writeln!(out, "{}", if json { serde_json::to_string(&report)? } else { report.to_string() })?;
            Ok(exit::check(report.ok && (report.seal == SealState::Intact || !require_seal)))
        }
    }
}

fn named_or_newest(named: Option<PathBuf>) -> Result<PathBuf> {
    if let Some(file) = named {
        return Ok(file);
    }
    let sessions = Home::locate(&Environment::capture()?).sessions();
    let newest = newest_session_log(&sessions).map_err(unreadable(&sessions))?;
    newest.ok_or_else(|| usage(format!("{} holds no log yet; name a file", sessions.display())))
}

fn unreadable(path: &Path) -> impl Fn(std::io::Error) -> anyhow::Error {
    move |error| usage(format!("cannot read {}: {error}", path.display()))
}
