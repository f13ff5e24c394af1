//! Lines about what has already happened, which wait in memory while the log takes none.

use std::collections::VecDeque;
use std::path::PathBuf;

use crate::AuditError;
use crate::chain::{Kind, MAX_HEADER_BYTES};
use crate::sink::Sink;

const MAX_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(crate) struct Backlog {
    lines: VecDeque<(Kind, Vec<u8>)>,
    bytes: usize,
    /// Lines that could not even wait.
    lost: u64,
}

impl Backlog {
    pub(crate) fn missing(&self) -> u64 {
        self.lost + self.lines.len() as u64
    }

    pub(crate) fn lose(&mut self) {
        self.lost += 1;
    }

    /// `line` is as [`Sink::append`] takes it. It gains `delayedFrom`, since its `timestamp` will be a later one.
    pub(crate) fn keep(&mut self, kind: Kind, line: &[u8]) {
        let (room, members) = (&line[..MAX_HEADER_BYTES], &line[MAX_HEADER_BYTES + 1..]);
        let comma = if members.trim_ascii() == b"}" { "" } else { "," };
        let time = format!(r#"{{"delayedFrom":"{:.3}"{comma}"#, jiff::Timestamp::now());
        let line = [room, time.as_bytes(), members].concat();
        if self.bytes + line.len() > MAX_BYTES {
            return self.lose();
        }
        self.bytes += line.len();
        self.lines.push_back((kind, line));
    }

    /// Writes them in order, up to the first that fails.
    pub(crate) fn flush(&mut self, sink: &mut Sink) -> Result<(), AuditError> {
        while let Some((kind, line)) = self.lines.front_mut() {
            let (written, is_taken) = sink.offer(*kind, line);
            if is_taken {
                self.bytes -= line.len();
                self.lines.pop_front();
                sink.count_missing(self.missing());
            }
            written?;
        }
        Ok(())
    }

    /// For the end of a session. Gives the file in home that took the lines.
    pub(crate) fn set_aside(&self, sink: &Sink) -> Option<PathBuf> {
        let mut text = Vec::new();
        for (kind, line) in &self.lines {
            text.extend(format!(r#"{{"kind":"{}","#, kind.name()).bytes());
            text.extend(line[MAX_HEADER_BYTES + 1..].iter().chain(b"\n"));
        }
        sink.sealer.as_ref().filter(|_| !text.is_empty())?.set_aside(&text).ok()
    }
}
