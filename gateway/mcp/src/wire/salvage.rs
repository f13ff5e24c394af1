//! Finds the id of a message that cannot be parsed or held, so that its sender still gets an answer.
//!
//! It reads a stream because common SDKs write the id last, after the payload that broke the limit.

use super::id::{Id, MAX_ID_BYTES};
use crate::RpcError;

/// A message that could not be accepted, with what is needed to answer it. The connection stays usable.
#[derive(Debug)]
pub struct Rejected {
    pub id: Option<Id>,
    pub is_response: bool,
    pub error: RpcError,
}

/// Scans a message piece by piece for its top-level `id`, and for whether it is a response.
#[derive(Default)]
pub struct Salvage {
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The top-level key or value being read, cut off just past the longest id.
    token: Vec<u8>,
    reading_id: bool,
    id: Option<Id>,
    has_method: bool,
    has_outcome: bool,
}

impl Salvage {
    pub fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.in_string {
                self.in_string = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
                self.keep(byte);
                continue;
            }
            match byte {
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => {
                    self.end_value();
                    self.depth = self.depth.saturating_sub(1);
                }
                b',' => self.end_value(),
                b':' if self.depth == 1 => {
                    let key = self.token.trim_ascii();
                    self.reading_id = key == br#""id""#;
                    self.has_method |= key == br#""method""#;
                    self.has_outcome |= key == br#""result""# || key == br#""error""#;
                    self.token.clear();
                }
                _ => {
                    self.in_string = byte == b'"';
                    self.keep(byte);
                }
            }
        }
    }

    pub fn reject(mut self, error: RpcError) -> Rejected {
        self.end_value();
        Rejected { id: self.id, is_response: self.has_outcome && !self.has_method, error }
    }

    fn keep(&mut self, byte: u8) {
        if self.depth == 1 && self.token.len() <= MAX_ID_BYTES {
            self.token.push(byte);
        }
    }

    fn end_value(&mut self) {
        if self.depth != 1 {
            return;
        }
        if std::mem::take(&mut self.reading_id) && self.id.is_none() {
            self.id = serde_json::from_slice(&self.token).ok().and_then(Id::new);
        }
        self.token.clear();
    }
}
