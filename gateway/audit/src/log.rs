//! The writer: turns fields into a redacted line and appends it to the chain.

use std::cell::Cell;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::backlog::Backlog;
use crate::chain::{FORMAT_VERSION, HEADER_KEYS, Kind, MAX_HEADER_BYTES};
use crate::json_text::strings_of_object;
use crate::seal::{Sealer, Seals};
use crate::sink::{Destination, Sink};
use crate::{AuditError, MAX_LINE_BYTES, Redactor};

/// A thread keeps its buffer between lines unless one made it larger than this.
const KEPT_BUFFER_BYTES: usize = 4 << 20;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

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
    writer: Mutex<Option<Writer>>,
    redactor: Redactor,
    start_seq: u64,
    /// The fields of the first line, which open each later part too.
    opening: Map<String, Value>,
    part_bytes: u64,
}

struct Writer {
    sink: Sink,
    backlog: Backlog,
    is_retrying: bool,
}

impl AuditLog {
    /// Opens the log and writes the session's first line: `session`, plus `event: "start"` and `version`.
    pub fn open(
        destination: Destination,
        session: &impl Serialize,
        redactor: Redactor,
    ) -> Result<Self, AuditError> {
        Self::start(
            Sink::open(destination)?,
            serde_json::from_value(serde_json::to_value(session)?)?,
            redactor,
        )
    }

    /// The same, and seals each line with the key in `home`. `session` must hold a `sessionId` that is new there.
    pub fn open_sealed(
        destination: Destination,
        session: &impl Serialize,
        redactor: Redactor,
        home: &Path,
    ) -> Result<Self, AuditError> {
        let mut first: Map<String, Value> = serde_json::from_value(serde_json::to_value(session)?)?;
        let id = first.get("sessionId").and_then(Value::as_str);
        let id = id.ok_or_else(|| AuditError::Fields("the session has no `sessionId`".into()))?;
        let mut sink = Sink::open(destination)?;
        let sealer = Sealer::create(home, id)
            .map_err(|cause| AuditError::Seal { folder: Seals::folder_in(home), cause })?;
        first.insert("sealKey".into(), sealer.key_id().into());
        sink.sealer = Some(sealer);
        Self::start(sink, first, redactor)
    }

    fn start(sink: Sink, mut first: Map<String, Value>, redactor: Redactor) -> Result<Self, AuditError> {
        first.shift_insert(0, "version".into(), FORMAT_VERSION.into());
        first.shift_insert(0, "event".into(), "start".into());
        let writer = Mutex::new(Some(Writer { sink, backlog: Backlog::default(), is_retrying: false }));
        let mut log = Self { writer, redactor, start_seq: 0, opening: first, part_bytes: u64::MAX };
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
        let written = self.with_line(fields, |line, encoded| {
            encoded?;
            let mut writer = self.writer();
            let writer = writer.as_mut().ok_or(AuditError::Closed)?;
            self.make_way(writer)?;
            writer.sink.append(kind, line)
        });
        written.map(Recorded)
    }

    /// The same for something that has already happened. After an error the line waits until the log takes lines
    /// again, and is counted as missing until then.
    pub fn note(self: &Arc<Self>, kind: Kind, fields: &impl Serialize) -> Result<(), AuditError> {
        self.with_line(fields, |line, encoded| {
            let mut writer = self.writer();
            let writer = writer.as_mut().ok_or(AuditError::Closed)?;
            let can_wait = encoded.is_ok();
            let (written, is_taken) = match encoded.and_then(|()| self.make_way(writer)) {
                Ok(()) => writer.sink.offer(kind, line),
                Err(error) => (Err(error), false),
            };
            if !is_taken {
                if can_wait {
                    writer.backlog.keep(kind, line)
                } else {
                    writer.backlog.lose()
                }
                writer.sink.count_missing(writer.backlog.missing());
                if !writer.is_retrying {
                    let log = Arc::downgrade(self);
                    writer.is_retrying = std::thread::Builder::new().spawn(move || retry(&log)).is_ok();
                }
            }
            written.map(drop)
        })
    }

    /// Writes the closing line (`event: "end"`) and syncs the file. A second call does nothing.
    pub fn close(&self) -> Result<(), AuditError> {
        let Some(Writer { mut sink, mut backlog, .. }) = self.writer().take() else { return Ok(()) };
        let kept = backlog.flush(&mut sink).err().and_then(|_| backlog.set_aside(&sink));
        let (mut fields, missing) = (json!({"event": "end", "startSeq": self.start_seq}), backlog.missing());
        if missing > 0 {
            fields["missingLines"] = missing.into();
        }
        let written =
            self.with_line(&fields, |line, encoded| encoded.and_then(|()| sink.append(Kind::Session, line)));
        let synced = sink.close(written.is_ok());
        if missing > 0 { Err(AuditError::Incomplete { missing, kept }) } else { written.and(synced) }
    }

    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    /// Does what comes before a new line: the lines that wait, and a new part if this one is full.
    fn make_way(&self, Writer { sink, backlog, .. }: &mut Writer) -> Result<(), AuditError> {
        if sink.private_length().is_some_and(|length| length >= self.part_bytes) {
            let mut opening = Vec::new();
            // If no part can be started, this one grows, and the next line tries again.
            let _ = self.encode(&self.opening, &mut opening).map(|()| sink.start_part(&mut opening));
        }
        backlog.flush(sink)
    }

    fn writer(&self) -> MutexGuard<'_, Option<Writer>> {
        self.writer.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Encodes into the thread's buffer, and gives `write` that and how the encoding ended.
    fn with_line<T>(
        &self,
        fields: &impl Serialize,
        write: impl FnOnce(&mut Vec<u8>, Result<(), AuditError>) -> T,
    ) -> T {
        let mut line = BUFFER.take();
        let encoded = self.encode(fields, &mut line);
        let outcome = write(&mut line, encoded);
        if line.capacity() <= KEPT_BUFFER_BYTES {
            BUFFER.set(line);
        }
        outcome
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

/// Writes the backlog as soon as that works, even if the gateway is idle by then.
fn retry(log: &Weak<AuditLog>) {
    loop {
        std::thread::sleep(RETRY_PAUSE);
        let Some(log) = log.upgrade() else { return };
        let mut writer = log.writer();
        let Some(writer) = writer.as_mut() else { return };
        // Waiting for another process's lock again and again would hold up every caller.
        if matches!(writer.backlog.flush(&mut writer.sink), Ok(()) | Err(AuditError::Locked)) {
            writer.is_retrying = false;
            return;
        }
    }
}

fn within_limit(line: &[u8]) -> Result<(), AuditError> {
    if line.len() < MAX_LINE_BYTES { Ok(()) } else { Err(AuditError::TooLong) }
}
