//! Bounds on text that a model or a server wrote.

use ic_base::text::printable;
use ic_model::text::clipped;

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

pub(crate) fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}
