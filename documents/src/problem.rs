//! A fault in a file, worded for the person who edits it.

use std::fmt::{self, Write};
use std::path::PathBuf;

/// What is wrong with a file, where, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub file: PathBuf,
    /// Counted from 1. `None` when the fault concerns the whole file.
    pub line: Option<usize>,
    pub cause: String,
    pub fix: String,
}

impl Problem {
    /// A problem with the file as a whole.
    pub fn new(file: impl Into<PathBuf>, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { file: file.into(), line: None, cause: cause.into(), fix: fix.into() }
    }

    #[must_use]
    pub fn on_line(self, line: impl Into<Option<usize>>) -> Self {
        Self { line: line.into(), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_inert(f, &self.file.to_string_lossy())?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        f.write_str(": ")?;
        write_inert(f, &self.cause)?;
        f.write_str("\n  fix: ")?;
        write_inert(f, &self.fix)
    }
}

impl std::error::Error for Problem {}

/// Messages quote keys from files that an agent may have written, and they end up on a terminal.
fn write_inert(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    text.chars().try_for_each(|c| match c {
        '"' | '\'' | '\\' => f.write_char(c),
        _ => write!(f, "{}", c.escape_debug()),
    })
}
