//! Prints a report in the format that the user chose.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::findings::Report;
use super::{junit, sarif};

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum OutputFormat {
    #[default]
    Text,
    Json,
    Junit,
    Sarif,
}

#[derive(Clone, Copy, Default, clap::Args)]
pub struct Output {
    /// How to print the result
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: OutputFormat,

    /// Short for --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

impl Output {
    pub fn format(self) -> OutputFormat {
        if self.json { OutputFormat::Json } else { self.format }
    }
}

impl Report {
    /// Prints to stdout, and returns 1 if there is an error among the findings.
    pub fn print(&self, output: Output) -> Result<ExitCode> {
        let text = match output.format() {
            OutputFormat::Text => self.text(),
            OutputFormat::Json => serde_json::to_string_pretty(
                &json!({"passed": self.passed(), "summary": self.summary, "findings": self.findings}),
            )?,
            OutputFormat::Junit => junit::render(self)?,
            OutputFormat::Sarif => serde_json::to_string_pretty(&sarif::render(self))?,
        };
        // A reader that stops early must not turn a failed check into a success.
        match writeln!(std::io::stdout(), "{text}") {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(ExitCode::from(u8::from(!self.passed()))),
        }
    }
}
