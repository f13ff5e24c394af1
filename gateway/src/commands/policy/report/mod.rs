//! What a check found, as text, JSON, JUnit XML or SARIF.

mod junit;
mod sarif;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use ic_audit::printable;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::exit;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
    Junit,
    Sarif,
}

#[derive(Clone, Copy, Default, clap::Args)]
pub(crate) struct Output {
    /// How to print the result
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,

    /// Short for --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

impl Output {
    pub(crate) fn format(self) -> Format {
        if self.json { Format::Json } else { self.format }
    }
}

/// Only an error fails the command.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Level {
    /// A check that held. Text and SARIF leave it out.
    Pass,
    Note,
    Warning,
    Error,
}

impl Level {
    fn as_str(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

/// Its texts may be untrusted: each format makes them inert.
#[derive(Serialize)]
pub(crate) struct Finding {
    pub(crate) level: Level,
    /// The kind of finding, such as `scenario`. SARIF calls it the rule.
    pub(crate) code: &'static str,
    pub(crate) message: String,
    pub(crate) file: Option<PathBuf>,
    pub(crate) line: Option<usize>,
    /// Lines that follow the message.
    pub(crate) details: Vec<String>,
    /// More members of its JSON object.
    #[serde(flatten)]
    pub(crate) data: Map<String, Value>,
}

impl Finding {
    pub(crate) fn new(level: Level, code: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { level, code, message, file: None, line: None, details: Vec::new(), data: Map::new() }
    }

    /// A file under the current folder is named relative to it, as CI systems expect.
    pub(crate) fn at(self, file: &Path, line: impl Into<Option<usize>>) -> Self {
        let here = std::env::current_dir().unwrap_or_default();
        let file = file.strip_prefix(here).or_else(|_| file.strip_prefix(".")).unwrap_or(file);
        Self { file: Some(file.to_string_lossy().into_owned().into()), line: line.into(), ..self }
    }

    pub(crate) fn detail(mut self, line: impl Into<String>) -> Self {
        self.details.push(line.into());
        self
    }

    pub(crate) fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.data.insert(key.to_owned(), json!(value));
        self
    }

    /// The message and its details, one to a line.
    fn lines(&self) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
        [&self.message].into_iter().chain(&self.details).map(|line| printable(line))
    }

    fn full_text(&self) -> String {
        self.lines().collect::<Vec<_>>().join("\n")
    }

    fn place(&self) -> Option<String> {
        let file = printable(self.file.as_ref()?.to_str()?);
        Some(self.line.map_or_else(|| file.to_string(), |line| format!("{file}:{line}")))
    }
}

pub(crate) struct Report {
    /// Such as `policy test`.
    pub(crate) command: &'static str,
    pub(crate) findings: Vec<Finding>,
    /// The last line of the text form.
    pub(crate) summary: String,
}

impl Report {
    pub(crate) fn passed(&self) -> bool {
        self.findings.iter().all(|finding| finding.level != Level::Error)
    }

    /// Prints to stdout, and returns 1 if there is an error among the findings.
    pub(crate) fn print(&self, output: Output) -> Result<ExitCode> {
        let text = match output.format() {
            Format::Text => self.text(),
            Format::Json => serde_json::to_string_pretty(
                &json!({"passed": self.passed(), "summary": self.summary, "findings": self.findings}),
            )?,
            Format::Junit => junit::render(self)?,
            Format::Sarif => serde_json::to_string_pretty(&sarif::render(self))?,
        };
        // A reader that stops early must not turn a failed check into a success.
        match writeln!(std::io::stdout(), "{text}") {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(exit::check(self.passed())),
        }
    }

    fn remarks(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.level != Level::Pass)
    }

    fn text(&self) -> String {
        let mut text = String::new();
        for finding in self.remarks() {
            let place = finding.place().map(|place| place + ": ").unwrap_or_default();
            let lines = finding.lines().collect::<Vec<_>>().join("\n  ");
            text += &format!("{place}{}[{}]: {lines}\n", finding.level.as_str(), finding.code);
        }
        text + &printable(&self.summary)
    }
}
