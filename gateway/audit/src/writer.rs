//! Writes one session's lines: the first, the last, and those between, in order. Every method here may block.

use serde_json::{Map, Value, json};

use crate::backlog::Backlog;
use crate::chain::{FORMAT_VERSION, Kind};
use crate::encode::encode;
use crate::sink::Sink;
use crate::{AuditError, Redactor};

pub(crate) struct Writer {
    pub(crate) sink: Sink,
    /// A private log continues in a new file once it has reached this size.
    pub(crate) part_bytes: u64,
    pub(crate) backlog: Backlog,
    redactor: Redactor,
    start_seq: u64,
    /// The fields of the session's first line, which are repeated at the start of each later part.
    opening: Map<String, Value>,
}

impl Writer {
    /// Writes the session's first line.
    pub(crate) fn start(
        mut sink: Sink,
        mut opening: Map<String, Value>,
        redactor: Redactor,
    ) -> Result<Self, AuditError> {
        opening.shift_insert(0, "version".into(), FORMAT_VERSION.into());
        opening.shift_insert(0, "event".into(), "start".into());
        let mut line = Vec::new();
        encode(&opening, &redactor, &mut line)?;
        let start_seq = sink.append(Kind::Session, &mut line)?;
        opening.insert("event".into(), "continued".into());
        Ok(Self { sink, part_bytes: u64::MAX, backlog: Backlog::default(), redactor, start_seq, opening })
    }

    /// Appends an encoded line and returns its `seq`. After an error the line is not tried again.
    pub(crate) fn record(&mut self, kind: Kind, line: &mut Vec<u8>) -> Result<u64, AuditError> {
        self.flush_backlog()?;
        self.sink.append(kind, line)
    }

    /// Like [`Self::record`], but a line that cannot be written joins the backlog.
    pub(crate) fn note(&mut self, kind: Kind, line: &mut Vec<u8>) -> Result<u64, AuditError> {
        let (written, is_taken) = match self.flush_backlog() {
            Ok(()) => self.sink.offer(kind, line),
            Err(error) => (Err(error), false),
        };
        if !is_taken {
            self.backlog.keep(kind, line);
            self.sink.count_missing(self.backlog.missing());
        }
        written
    }

    /// Counts lines that will never be written.
    pub(crate) fn count_lost(&mut self, lines: u64) {
        self.backlog.lose(lines);
        self.sink.count_missing(self.backlog.missing());
    }

    /// Starts a new part if this one is full, then writes the lines that failed earlier.
    pub(crate) fn flush_backlog(&mut self) -> Result<(), AuditError> {
        if self.sink.private_length().is_some_and(|length| length >= self.part_bytes) {
            let mut line = Vec::new();
            // If no part can be started, this one grows, and the next line tries again.
            let _ =
                encode(&self.opening, &self.redactor, &mut line).map(|()| self.sink.start_part(&mut line));
        }
        self.backlog.flush(&mut self.sink)
    }

    /// Writes the closing line and syncs the file.
    pub(crate) fn close(self) -> Result<(), AuditError> {
        let Self { mut sink, mut backlog, redactor, start_seq, .. } = self;
        let kept = backlog.flush(&mut sink).err().and_then(|_| backlog.set_aside(&sink));
        let (mut fields, missing) = (json!({"event": "end", "startSeq": start_seq}), backlog.missing());
        if missing > 0 {
            fields["missingLines"] = missing.into();
        }
        let mut line = Vec::new();
        let written =
            encode(&fields, &redactor, &mut line).and_then(|()| sink.append(Kind::Session, &mut line));
        let synced = sink.close(written.is_ok());
        if missing > 0 { Err(AuditError::Incomplete { missing, kept }) } else { written.and(synced) }
    }
}
