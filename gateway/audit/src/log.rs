//! The writer: turns fields into a redacted line and appends it to the chain.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::chain::{FORMAT_VERSION, HEADER_KEYS, Kind, MAX_HEADER_BYTES};
use crate::json_text::strings_of_object;
use crate::sink::{Destination, Sink};
use crate::{AuditError, MAX_LINE_BYTES, Redactor};

/// A thread keeps its buffer between lines unless one made it larger than this.
const KEPT_BUFFER_BYTES: usize = 4 << 20;

thread_local! {
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Proof that a line reached the log. Only [`AuditLog::record`] makes one.
#[derive(Debug)]
pub struct Recorded(u64);

impl Recorded {
    pub fn seq(&self) -> u64 {
        self.0
    }
}

/// One session's handle on a log.
pub struct AuditLog {
    /// `None` once closed.
    sink: Mutex<Option<Sink>>,
    redactor: Redactor,
    start_seq: u64,
    /// The fields of the first line, which open each later part too.
    opening: Map<String, Value>,
    part_bytes: u64,
}

impl AuditLog {
    /// Opens the log and writes the session's first line: `session`, plus `event: "start"` and `version`.
    pub fn open(
        destination: Destination,
        session: &impl Serialize,
        redactor: Redactor,
    ) -> Result<Self, AuditError> {
        let mut first: Map<String, Value> = serde_json::from_value(serde_json::to_value(session)?)?;
        first.shift_insert(0, "version".into(), FORMAT_VERSION.into());
        first.shift_insert(0, "event".into(), "start".into());
        let sink = Mutex::new(Some(Sink::open(destination)?));
        let mut log = Self { sink, redactor, start_seq: 0, opening: first, part_bytes: u64::MAX };
        log.start_seq = log.record(Kind::Session, &log.opening)?.seq();
        log.opening.insert("event".into(), "continued".into());
        Ok(log)
    }

    /// Makes a [`Destination::Private`] log go on in a new file whenever it has reached this size.
    #[must_use]
    pub fn in_parts_of(self, part_bytes: u64) -> Self {
        Self { part_bytes, ..self }
    }

    /// Appends one line. `fields` must serialize as an object with no `seq`, `prevHash`, `timestamp` or `kind`.
    ///
    /// The line is with the kernel on return, so it outlives this process but not a power cut.
    pub fn record(&self, kind: Kind, fields: &impl Serialize) -> Result<Recorded, AuditError> {
        let mut line = BUFFER.take();
        let written = self.encode(fields, &mut line).and_then(|()| self.append(kind, &mut line));
        if line.capacity() <= KEPT_BUFFER_BYTES {
            BUFFER.set(line);
        }
        written.map(Recorded)
    }

    /// Writes the closing line (`event: "end"`) and syncs the file. A second call does nothing.
    pub fn close(&self) -> Result<(), AuditError> {
        let Some(mut sink) = self.sink().take() else { return Ok(()) };
        let mut line = Vec::new();
        self.encode(&json!({"event": "end", "startSeq": self.start_seq}), &mut line)?;
        let written = sink.append(Kind::Session, &mut line);
        let synced = sink.sync();
        written.and(synced)
    }

    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    fn append(&self, kind: Kind, line: &mut Vec<u8>) -> Result<u64, AuditError> {
        let mut sink = self.sink();
        let sink = sink.as_mut().ok_or(AuditError::Closed)?;
        if sink.private_length().is_some_and(|length| length >= self.part_bytes) {
            let mut opening = Vec::new();
            // If no part can be started, this one grows, and the next line tries again.
            let _ = self.encode(&self.opening, &mut opening).map(|()| sink.start_part(&mut opening));
        }
        sink.append(kind, line)
    }

    fn sink(&self) -> MutexGuard<'_, Option<Sink>> {
        self.sink.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fills `line` with room for the header, then the redacted object. This needs no lock.
    fn encode(&self, fields: &impl Serialize, line: &mut Vec<u8>) -> Result<(), AuditError> {
        line.clear();
        line.resize(MAX_HEADER_BYTES, 0);
        serde_json::to_writer(&mut *line, fields)?;
        within_limit(line)?;
        let object = &mut line[MAX_HEADER_BYTES..];
        if !object.starts_with(b"{") {
            return Err(AuditError::Fields("the fields are not an object".into()));
        }
        // In valid JSON a raw CR or LF can only be white space inside a raw value.
        if let Some(first) = memchr::memchr2(b'\r', b'\n', object) {
            object[first..]
                .iter_mut()
                .filter(|byte| matches!(byte, b'\r' | b'\n'))
                .for_each(|byte| *byte = b' ');
        }
        let mut reserved = None;
        let masked = self.redactor.mask_json(
            object,
            strings_of_object(object).filter_map(|(string, is_top_level_key)| {
                if is_top_level_key {
                    let key = &object[string.range.clone()];
                    reserved = reserved.or(HEADER_KEYS.into_iter().find(|name| name.as_bytes() == key));
                }
                // Our own field names stay readable even if a configured secret happens to spell one.
                (!is_top_level_key).then_some(string)
            }),
        );
        if let Some(key) = reserved {
            return Err(AuditError::Fields(format!("the log writes `{key}` itself")));
        }
        if let Some(masked) = masked {
            line.truncate(MAX_HEADER_BYTES);
            line.extend_from_slice(&masked);
        }
        within_limit(line)
    }
}

fn within_limit(line: &[u8]) -> Result<(), AuditError> {
    if line.len() < MAX_LINE_BYTES { Ok(()) } else { Err(AuditError::TooLong) }
}
