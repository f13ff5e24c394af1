//! A log in a temporary folder.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use ic_audit::{AuditLog, Destination, Kind, Redactor, Report, verify};
use serde_json::json;
use serde_json::value::RawValue;

/// A log's path in a temporary folder.
pub(crate) struct LogFile {
    pub(crate) path: PathBuf,
    _folder: tempfile::TempDir,
}

impl LogFile {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { path: folder.path().join("audit.jsonl"), _folder: folder }
    }

    /// A closed session: the first line, calls numbered 1 to 3, and the closing line.
    pub(crate) fn with_session() -> Self {
        let file = Self::new();
        let log = file.share();
        for n in 1..=3 {
            log.record(Kind::Call, &json!({"n": n})).wait().unwrap();
        }
        log.close().unwrap();
        file
    }

    pub(crate) fn share(&self) -> AuditLog {
        AuditLog::open(Destination::Shared(self.path.clone()), &json!({}), patterns()).unwrap()
    }

    pub(crate) fn text(&self) -> String {
        fs::read_to_string(&self.path).unwrap()
    }

    pub(crate) fn append(&self, text: &str) {
        fs::File::options().append(true).open(&self.path).unwrap().write_all(text.as_bytes()).unwrap();
    }

    pub(crate) fn report(&self) -> Report {
        verify(fs::File::open(&self.path).unwrap()).unwrap()
    }
}

pub(crate) fn patterns() -> Redactor {
    Redactor::new(true, [""; 0])
}

pub(crate) fn raw(json: &str) -> &RawValue {
    serde_json::from_str(json).unwrap()
}
