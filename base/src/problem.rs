//! A fault in a file, worded for the person who edits it.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::text::printable;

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

    pub fn cannot_write(path: &Path, error: &io::Error) -> Self {
        Self::new(
            path,
            format!("cannot be written: {error}"),
            "check its folder's permissions and free space",
        )
    }

    #[must_use]
    pub fn on_line(self, line: impl Into<Option<usize>>) -> Self {
        Self { line: line.into(), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.file.to_string_lossy()))?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        write!(f, ": {}\n  fix: {}", printable(&self.cause), printable(&self.fix))
    }
}

impl std::error::Error for Problem {}
