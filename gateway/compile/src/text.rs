//! Bounds on text that a model or a server wrote.

use std::fmt::Display;

use ic_audit::printable;
use sha2::{Digest, Sha256};

pub(crate) fn clipped(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// One short line, fit for a terminal.
pub(crate) fn shown(text: impl Display) -> String {
    printable(&clipped(&text.to_string(), 600)).into_owned()
}

/// A sentence to store, which an agent or an approver may later be shown.
pub(crate) fn sentence(text: &str) -> String {
    printable(&clipped(&text.split_whitespace().collect::<Vec<_>>().join(" "), 400)).into_owned()
}

/// Lower-case words joined by hyphens.
pub(crate) fn is_slug(name: &str) -> bool {
    name.len() <= 100
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

pub(crate) fn hash(parts: &[&str]) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hex::encode(hasher.finalize())
}

pub(crate) fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}
