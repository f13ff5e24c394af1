//! `ic-gateway sessions`: past runs, the newest first.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use ic_base::text::{escape_in_json, is_visible};
use ic_undo::{Record, all_records};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::choice::WorkspaceFlag;
use super::wording::shown;

const MAX_COMMAND_CHARS: usize = 48;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    workspace: WorkspaceFlag,

    /// List the runs of every workspace
    #[arg(long, conflicts_with = "workspace")]
    all: bool,

    /// Print a JSON array of runs
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let workspace = args.workspace.open()?;
    let records = if args.all {
        all_records(&workspace.location.home.snapshots())
    } else {
        workspace.history.records()
    };
    let mut out = io::stdout().lock();
    if args.json {
        let rows = Value::from_iter(records.iter().map(row));
        writeln!(out, "{}", escape_in_json(&format!("{rows:#}"), |it| !is_visible(it)))?;
    } else if records.is_empty() && args.all {
        writeln!(out, "No run is on record.")?;
    } else if records.is_empty() {
        let here = shown(&workspace.location.workspace);
        writeln!(out, "No run in {here} is on record; --all lists every workspace's.")?;
    } else {
        let commands = Vec::from_iter(records.iter().map(|it| shortened(&shown(&it.command))));
        let width = commands.iter().map(|command| command.chars().count()).max().unwrap_or_default();
        for (record, command) in records.iter().zip(commands) {
            let place = if args.all { format!(", in {}", shown(&record.workspace)) } else { String::new() };
            writeln!(
                out,
                "{}  {:>10}  {command:width$}  {}{place}",
                record.id,
                ago(record.started),
                outcome(record)
            )?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn row(record: &Record) -> Value {
    json!({
        "id": record.id,
        "workspace": record.workspace,
        "command": record.command,
        "started": record.started,
        "ended": record.ended,
        "running": record.is_running,
        "exitCode": record.exit_code,
        "changed": record.changed,
        "undoes": record.undoes,
        "problem": record.problem,
    })
}

fn outcome(record: &Record) -> String {
    let end = match record.exit_code {
        Some(code) => format!("exit {code}"),
        None if record.is_running => "running".into(),
        None => "cut short".into(),
    };
    match record.changed {
        Some(counts) => format!("{end}, {counts}"),
        None if record.problem.is_some() => format!("{end}, no snapshot"),
        None => end,
    }
}

fn shortened(command: &str) -> String {
    match command.char_indices().nth(MAX_COMMAND_CHARS) {
        Some((end, _)) => format!("{}...", &command[..end]),
        None => command.into(),
    }
}

fn ago(time: Timestamp) -> String {
    match Timestamp::now().duration_since(time).as_mins() {
        ..1 => "just now".into(),
        minutes @ ..120 => format!("{minutes} min ago"),
        minutes @ ..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} d ago", minutes / 1440),
    }
}
