//! A session's log in parts: `audit-000001.jsonl` and so on, oldest first, then `audit.jsonl` itself.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// The log's name inside a session's folder.
pub const SESSION_LOG_NAME: &str = "audit.jsonl";

pub(crate) fn name(number: u64) -> String {
    format!("audit-{number:06}.jsonl")
}

fn number(name: &str) -> Option<u64> {
    name.strip_prefix("audit-")?.strip_suffix(".jsonl")?.parse().ok()
}

/// The full parts that came before `log`, oldest first. Only a session's log has any.
pub fn earlier_parts(log: &Path) -> Vec<PathBuf> {
    if !log.ends_with(SESSION_LOG_NAME) {
        return Vec::new();
    }
    let beside = fs::read_dir(log.with_file_name(".")).into_iter().flatten().flatten();
    let mut parts: Vec<_> =
        beside.filter_map(|entry| Some((number(entry.file_name().to_str()?)?, entry.file_name()))).collect();
    parts.sort();
    parts.into_iter().map(|(_, name)| log.with_file_name(name)).collect()
}

/// Reads files one after another, each preceded by its earlier parts.
pub struct WholeLog {
    current: Option<File>,
    /// The parts still to read, in reverse order.
    waiting: Vec<Part>,
}

enum Part {
    /// Opened when its turn comes, since there may be thousands.
    Full(PathBuf),
    /// Held open, since its writer may rename it at any moment.
    Last(File),
}

impl WholeLog {
    pub fn open(logs: &[impl AsRef<Path>]) -> io::Result<Self> {
        let mut waiting = Vec::new();
        for log in logs.iter().map(AsRef::as_ref) {
            let (parts, last) = loop {
                let (parts, last) = (earlier_parts(log), File::open(log));
                if parts == earlier_parts(log) {
                    break (parts, last);
                }
            };
            let last = match last {
                // Its writer was killed between two parts.
                Err(cause) if cause.kind() == io::ErrorKind::NotFound && !parts.is_empty() => None,
                last => Some(Part::Last(last?)),
            };
            waiting.extend(parts.into_iter().map(Part::Full).chain(last));
        }
        waiting.reverse();
        Ok(Self { current: None, waiting })
    }
}

impl Read for WholeLog {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.current.as_mut().map_or(Ok(0), |file| file.read(buffer))?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            self.current = Some(match self.waiting.pop() {
                Some(Part::Full(path)) => File::open(path)?,
                Some(Part::Last(file)) => file,
                None => return Ok(0),
            });
        }
    }
}
