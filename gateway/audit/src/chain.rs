//! The line format: the four fields that open every line and tie it to the one before.

use std::io::{self, Write};

use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

/// The `version` in the first line of each session.
pub const FORMAT_VERSION: u64 = 2;

/// Keys that the log writes itself. A second one in a line would win in most JSON readers.
pub(crate) const HEADER_KEYS: [&str; 4] = ["seq", "prevHash", "timestamp", "kind"];

/// No header is longer than this.
pub(crate) const MAX_HEADER_BYTES: usize = 192;

/// What a line is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Session,
    Intent,
    Call,
    Approval,
    Egress,
    Package,
    Model,
    Server,
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Session => "session",
            Self::Intent => "intent",
            Self::Call => "call",
            Self::Approval => "approval",
            Self::Egress => "egress",
            Self::Package => "package",
            Self::Model => "model",
            Self::Server => "server",
        }
    }
}

/// The SHA-256 of a line without its line ending, in lower-case hex.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct LineHash([u8; 64]);

impl LineHash {
    pub(crate) fn of(line: &[u8]) -> Self {
        let mut digits = [0; 64];
        hex::encode_to_slice(Sha256::digest(line), &mut digits).expect("32 bytes are 64 hex digits");
        Self(digits)
    }

    pub(crate) fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("hex digits are ASCII")
    }
}

/// The last line of a chain, which the next must follow.
#[derive(Clone, Copy)]
pub(crate) struct ChainEnd {
    pub(crate) seq: u64,
    pub(crate) hash: LineHash,
}

impl ChainEnd {
    pub(crate) const EMPTY: Self = Self { seq: 0, hash: LineHash([b'0'; 64]) };

    pub(crate) fn next_seq(&self) -> u64 {
        self.seq.saturating_add(1)
    }

    pub(crate) fn after(&self, line: &[u8]) -> Self {
        Self { seq: self.next_seq(), hash: LineHash::of(line) }
    }

    /// Writes the next line up to, but without, the comma or brace after `kind`.
    pub(crate) fn write_next_header(&self, kind: Kind, out: &mut impl Write) -> io::Result<()> {
        let (seq, hash, now, kind) =
            (self.next_seq(), self.hash.as_str(), jiff::Timestamp::now(), kind.name());
        write!(out, r#"{{"seq":{seq},"prevHash":"{hash}","timestamp":"{now:.3}","kind":"{kind}""#)
    }
}

/// The fields of a line that the chain depends on.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ChainFields<'a> {
    pub(crate) seq: u64,
    pub(crate) prev_hash: &'a str,
    #[serde(rename = "timestamp")]
    _timestamp: &'a str,
    pub(crate) kind: &'a str,
    // These stay raw because other kinds of line use the same names for other things.
    event: Option<&'a RawValue>,
    version: Option<&'a RawValue>,
    start_seq: Option<&'a RawValue>,
    torn_lines: Option<&'a RawValue>,
    last_whole_hash: Option<&'a RawValue>,
    missing_lines: Option<&'a RawValue>,
    session_id: Option<&'a RawValue>,
    seal_key: Option<&'a RawValue>,
    request_id: Option<&'a RawValue>,
}

/// The lines that the log writes about itself.
pub(crate) enum Marker<'a> {
    Start {
        version: u64,
    },
    /// Opens each part of a log but the first.
    Continued {
        version: u64,
    },
    End {
        start_seq: u64,
        missing_lines: u64,
    },
    Recovered {
        torn_lines: u64,
        last_whole_hash: &'a str,
    },
}

impl<'a> ChainFields<'a> {
    /// Reads a whole entry; a torn or foreign line gives `None`.
    pub(crate) fn parse(line: &'a [u8]) -> Option<Self> {
        serde_json::from_str(str::from_utf8(line).ok().filter(|text| text.starts_with('{'))?).ok()
    }

    pub(crate) fn session_id(&self) -> String {
        typed(self.session_id).unwrap_or_default()
    }

    pub(crate) fn seal_key(&self) -> Option<&'a str> {
        typed(self.seal_key)
    }

    pub(crate) fn request_id(&self) -> Option<&'a str> {
        typed(self.request_id)
    }

    pub(crate) fn marker(&self) -> Option<Marker<'a>> {
        match (self.kind, typed(self.event)?) {
            ("session", "start") => Some(Marker::Start { version: typed(self.version)? }),
            ("session", "continued") => Some(Marker::Continued { version: typed(self.version)? }),
            ("session", "end") => self.start_seq.map(|_| Marker::End {
                start_seq: typed(self.start_seq).unwrap_or(0),
                missing_lines: typed(self.missing_lines).unwrap_or(0),
            }),
            ("session", "recovered") => Some(Marker::Recovered {
                torn_lines: typed(self.torn_lines)?,
                last_whole_hash: typed(self.last_whole_hash)?,
            }),
            _ => None,
        }
    }
}

fn typed<'a, T: Deserialize<'a>>(field: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(field?.get()).ok()
}

/// Whether an interrupted write could have left `line`. After a power cut, unwritten blocks read as zeros.
pub(crate) fn could_be_torn(line: &[u8]) -> bool {
    line.iter().zip(br#"{"seq":"#).all(|(found, wanted)| found == wanted || *found == 0)
}
