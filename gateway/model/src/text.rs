//! Shortens and hashes the text of questions and answers.

use std::fmt::Display;

use ic_base::text::printable;
use sha2::{Digest, Sha256};

pub fn clipped(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// One short line, fit for a terminal.
pub fn shown(text: impl Display) -> String {
    printable(&clipped(&text.to_string(), 600)).into_owned()
}

/// A SHA-256 in hex. Each part is hashed with its length, so moving text between parts changes the result.
pub fn hash(parts: &[&str]) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hex::encode(hasher.finalize())
}
