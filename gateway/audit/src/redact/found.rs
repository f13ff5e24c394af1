//! What the searches for secrets share: a found secret, its mask, and tests for where a word ends.

use std::ops::Range;

pub(super) const REDACTED: &str = "[REDACTED]";

/// A shorter value is not treated as a secret: hiding `true` or `8080` everywhere would ruin logs and results.
pub const MIN_SECRET_BYTES: usize = 8;

/// A stretch of text to hide.
pub(super) struct Found {
    pub(super) range: Range<usize>,
    pub(super) mask: Mask,
}

/// What replaces a secret. Only masks of ASCII secrets keep any characters, so none needs escaping in JSON.
#[derive(Clone, Copy)]
pub(super) enum Mask {
    Whole,
    Key,
    Card,
    SocialSecurity,
}

impl Mask {
    pub(super) fn write(self, found: &[u8], out: &mut Vec<u8>) {
        let (first_four, last_four) = (found.iter().take(4), &found[found.len().saturating_sub(4)..]);
        match self {
            Self::Whole => out.extend(REDACTED.as_bytes()),
            Self::Key => out.extend(first_four.chain(b"...").chain(last_four)),
            Self::SocialSecurity => out.extend(b"***-**-".iter().chain(last_four)),
            Self::Card => {
                let digits = found.iter().copied().filter(u8::is_ascii_digit);
                let hidden = digits.clone().count() - 8;
                out.extend(first_four.chain(b" ").chain(std::iter::repeat_n(&b'*', hidden)).chain(b" "));
                out.extend(digits.skip(4 + hidden));
            }
        }
    }
}

/// Whether a word can start after `before`. Text that was itself escaped has `\n` or `%20` for a break.
pub(super) fn is_word_break(before: &[u8]) -> bool {
    match before {
        [] | [.., b'\\', b'n' | b'r' | b't'] => true,
        [.., b'%', high, low] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => true,
        [.., last] => !last.is_ascii_alphanumeric(),
    }
}

/// How many bytes at the start of `text` are `wanted`.
pub(super) fn run_length(text: &[u8], wanted: impl Fn(u8) -> bool) -> usize {
    text.iter().take_while(|byte| wanted(**byte)).count()
}
