//! Recognises what redaction leaves behind, for those who read a log.

use super::keys::starts_a_key;

/// Whether the text holds something shaped like a mask. Text that merely imitates one counts too.
pub fn is_redacted(text: &str) -> bool {
    let bytes = text.as_bytes();
    let ends_a_key = |at: usize| at >= 4 && bytes.len() >= at + 7 && starts_a_key(&bytes[at - 4..at]);
    let ends_a_card = |at: usize| at >= 4 && bytes[at - 4..at].iter().all(u8::is_ascii_digit);
    text.contains("[REDACTED]")
        || text.contains("***-**-")
        || memchr::memchr_iter(b'.', bytes).any(|at| bytes[at..].starts_with(b"...") && ends_a_key(at))
        || text.match_indices(" *****").any(|(at, _)| ends_a_card(at))
}
