//! Reads the end of a log, and what is appended to it later.

use std::fs::{self, File};
use std::io::{self, BufReader, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::lines::{LineEnding, content, read_line, start_of_line, too_long};
use crate::{SESSION_LOG_NAME, earlier_parts};

/// The most recently written `<sessions>/<id>/audit.jsonl`, if there is one.
pub fn newest_session_log(sessions: &Path) -> io::Result<Option<PathBuf>> {
    let folders = match fs::read_dir(sessions) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        folders => folders?,
    };
    let logs = folders.filter_map(|folder| {
        let log = folder.ok()?.path().join(SESSION_LOG_NAME);
        Some((log.metadata().ok()?.modified().ok()?, log))
    });
    Ok(logs.max().map(|(_, log)| log))
}

/// A position in a log that may still be growing.
pub struct Tail {
    reader: BufReader<File>,
    next_line_at: u64,
    path: PathBuf,
    /// Once the open file is full, the part that follows it.
    next_part: Option<File>,
}

impl Tail {
    /// Starts before the last `entries` finished lines, without reading the rest of the file.
    pub fn open(path: &Path, entries: usize) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let mut start = file.metadata()?.len();
        let mut last_byte = [b'\n'];
        file.read_at(&mut last_byte, start.saturating_sub(1))?;
        for _ in 0..entries.saturating_add(usize::from(last_byte != [b'\n'])) {
            if start == 0 {
                break;
            }
            start = start_of_line(&file, start)?;
        }
        file.seek(SeekFrom::Start(start))?;
        Ok(Self { reader: BufReader::new(file), next_line_at: start, path: path.to_owned(), next_part: None })
    }

    /// The next finished line, or `None` if there is none yet. To follow the log, wait and ask again.
    pub fn next_entry(&mut self) -> io::Result<Option<String>> {
        let mut line = Vec::new();
        loop {
            match read_line(&mut self.reader, &mut line)? {
                LineEnding::Newline => self.next_line_at += line.len() as u64,
                LineEnding::TooLong => return Err(too_long()),
                LineEnding::EndOfFile => {
                    if let Some(next) = self.next_part.take() {
                        (self.reader, self.next_line_at) = (BufReader::new(next), 0);
                        continue;
                    }
                    // Another program's rotation empties the file in place.
                    if self.reader.get_ref().metadata()?.len() < self.next_line_at {
                        self.next_line_at = 0;
                    }
                    // A writer may yet finish a half-written line or take it back, so it is read afresh.
                    self.reader.seek(SeekFrom::Start(self.next_line_at))?;
                    self.next_part = self.find_next_part()?;
                    if self.next_part.is_none() {
                        return Ok(None);
                    }
                    // The full file may have gained lines since it was last read.
                    continue;
                }
            }
            if !content(&line).is_empty() {
                return Ok(Some(String::from_utf8_lossy(content(&line)).into_owned()));
            }
        }
    }

    fn find_next_part(&self) -> io::Result<Option<File>> {
        let open = self.reader.get_ref().metadata()?.ino();
        let is_open = |path: &PathBuf| path.metadata().is_ok_and(|found| found.ino() == open);
        if is_open(&self.path) {
            return Ok(None);
        }
        let (last, parts) = (File::open(&self.path).ok(), earlier_parts(&self.path));
        Ok(match parts.iter().position(is_open).and_then(|at| parts.get(at + 1)) {
            Some(next) => Some(File::open(next)?),
            None => last,
        })
    }
}
