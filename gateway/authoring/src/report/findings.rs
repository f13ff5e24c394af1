//! What a check found.

use std::path::{Path, PathBuf};

use ic_base::text::printable;
use serde::Serialize;
use serde_json::{Map, Value, json};

/// Only an error fails the command.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// A check that held. Text and SARIF leave it out.
    Pass,
    Note,
    Warning,
    Error,
}

impl Level {
    pub fn as_str(self) -> &'static str {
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
pub struct Finding {
    pub level: Level,
    /// The kind of finding, such as `scenario`. SARIF calls it the rule.
    pub code: &'static str,
    pub message: String,
    pub file: Option<PathBuf>,
    pub line: Option<usize>,
    /// Lines that follow the message.
    pub details: Vec<String>,
    /// More members of its JSON object.
    #[serde(flatten)]
    pub data: Map<String, Value>,
}

impl Finding {
    pub fn new(level: Level, code: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { level, code, message, file: None, line: None, details: Vec::new(), data: Map::new() }
    }

    /// A file under the current folder is named relative to it, as CI systems expect.
    pub fn at(self, file: &Path, line: impl Into<Option<usize>>) -> Self {
        let here = std::env::current_dir().unwrap_or_default();
        let file = file.strip_prefix(here).or_else(|_| file.strip_prefix(".")).unwrap_or(file);
        Self { file: Some(file.to_string_lossy().into_owned().into()), line: line.into(), ..self }
    }

    pub fn detail(mut self, line: impl Into<String>) -> Self {
        self.details.push(line.into());
        self
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.data.insert(key.to_owned(), json!(value));
        self
    }

    /// The message and its details, one to a line.
    pub fn lines(&self) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
        [&self.message].into_iter().chain(&self.details).map(|line| printable(line))
    }

    pub(crate) fn full_text(&self) -> String {
        self.lines().collect::<Vec<_>>().join("\n")
    }

    pub fn place(&self) -> Option<String> {
        let file = printable(self.file.as_ref()?.to_str()?);
        Some(self.line.map_or_else(|| file.to_string(), |line| format!("{file}:{line}")))
    }
}

pub struct Report {
    /// Such as `policy test`.
    pub command: &'static str,
    pub findings: Vec<Finding>,
    /// The last line of the text form.
    pub summary: String,
}

impl Report {
    pub fn passed(&self) -> bool {
        self.findings.iter().all(|finding| finding.level != Level::Error)
    }

    pub(crate) fn remarks(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.level != Level::Pass)
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        for finding in self.remarks() {
            let place = finding.place().map(|place| place + ": ").unwrap_or_default();
            let lines = finding.lines().collect::<Vec<_>>().join("\n  ");
            text += &format!("{place}{}[{}]: {lines}\n", finding.level.as_str(), finding.code);
        }
        text + &printable(&self.summary)
    }
}
