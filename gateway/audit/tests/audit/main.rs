//! The audit log through its public interface, on real files.

#![allow(clippy::unwrap_used)]

mod limits;
mod reading;
mod redaction;
mod rotation;
mod sealing;
mod writing;

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use ic_audit::{AuditLog, Destination, Kind, Redactor, Report, verify};
use serde_json::json;
use serde_json::value::RawValue;

/// A log's path in a temporary folder.
struct LogFile {
    path: PathBuf,
    _folder: tempfile::TempDir,
}

impl LogFile {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { path: folder.path().join("audit.jsonl"), _folder: folder }
    }

    /// A closed session: the first line, calls numbered 1 to 3, and the closing line.
    fn with_session() -> Self {
        let file = Self::new();
        let log = file.share();
        for n in 1..=3 {
            log.record(Kind::Call, &json!({"n": n})).unwrap();
        }
        log.close().unwrap();
        file
    }

    fn share(&self) -> AuditLog {
        AuditLog::open(Destination::Shared(self.path.clone()), &json!({}), patterns()).unwrap()
    }

    fn text(&self) -> String {
        fs::read_to_string(&self.path).unwrap()
    }

    fn append(&self, text: &str) {
        fs::File::options().append(true).open(&self.path).unwrap().write_all(text.as_bytes()).unwrap();
    }

    fn report(&self) -> Report {
        verify(fs::File::open(&self.path).unwrap()).unwrap()
    }
}

fn patterns() -> Redactor {
    Redactor::new(true, [""; 0])
}

fn raw(json: &str) -> &RawValue {
    serde_json::from_str(json).unwrap()
}
