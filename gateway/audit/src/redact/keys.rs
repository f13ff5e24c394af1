//! Finds credentials by their form.
//!
//! One vectorised search finds the fixed openings, and only then is the text after one examined. Each form
//! takes in only the characters of a real credential, which limits what an agent can keep out of the log by
//! dressing it up as one.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, Input, MatchKind};

use super::found::{Found, Mask, is_word_break, run_length};

/// What follows an opening.
#[derive(Clone, Copy)]
enum Form {
    /// At least this many letters and digits.
    Alphanumeric(usize),
    /// At least this many letters, digits, `_` and `-`.
    Token(usize),
    /// Three dotted parts, this long in all.
    Dotted(usize),
    /// Any long value, where the opening is a label such as `Bearer`.
    Labelled,
    UrlPassword,
    PrivateKeyBlock,
}

const FORMS: &[(&str, Form)] = &[
    ("sk-", Form::Token(20)),         // Anthropic, OpenAI, OpenRouter
    ("ghp_", Form::Alphanumeric(36)), // GitHub
    ("gho_", Form::Alphanumeric(36)),
    ("ghu_", Form::Alphanumeric(36)),
    ("ghs_", Form::Alphanumeric(36)),
    ("ghr_", Form::Alphanumeric(36)),
    ("github_pat_", Form::Token(22)),
    ("glpat-", Form::Token(20)), // GitLab
    ("xoxa-", Form::Token(20)),  // Slack
    ("xoxb-", Form::Token(20)),
    ("xoxc-", Form::Token(20)),
    ("xoxe-", Form::Token(20)),
    ("xoxp-", Form::Token(20)),
    ("xoxr-", Form::Token(20)),
    ("xoxs-", Form::Token(20)),
    ("xapp-", Form::Token(20)),
    ("AKIA", Form::Alphanumeric(16)), // AWS
    ("ASIA", Form::Alphanumeric(16)),
    ("secret_access_key", Form::Labelled),
    ("SECRET_ACCESS_KEY", Form::Labelled),
    ("SecretAccessKey", Form::Labelled),
    ("AIza", Form::Token(35)), // Google
    ("GOCSPX-", Form::Token(24)),
    ("ya29.", Form::Token(20)),
    ("npm_", Form::Alphanumeric(36)),
    ("pypi-AgE", Form::Token(50)),
    ("sk_live_", Form::Alphanumeric(16)), // Stripe
    ("sk_test_", Form::Alphanumeric(16)),
    ("rk_live_", Form::Alphanumeric(16)),
    ("rk_test_", Form::Alphanumeric(16)),
    ("whsec_", Form::Alphanumeric(24)),
    ("hf_", Form::Alphanumeric(30)),  // Hugging Face
    ("gsk_", Form::Alphanumeric(40)), // Groq
    ("xai-", Form::Alphanumeric(40)),
    ("dckr_pat_", Form::Token(20)), // Docker
    ("eyJ", Form::Dotted(40)),      // JSON Web Token
    ("Bearer ", Form::Labelled),
    ("://", Form::UrlPassword),
    ("PRIVATE KEY", Form::PrivateKeyBlock),
];

static OPENINGS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let openings = FORMS.iter().map(|(opening, _)| opening);
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(openings).expect("a small fixed set")
});

pub(super) fn find(text: &[u8], finds: &mut Vec<Found>) {
    let mut from = 0;
    while let Some(opening) = OPENINGS.find(Input::new(text).range(from..)) {
        let (start, rest) = (opening.start(), &text[opening.end()..]);
        from = opening.end();
        let hidden = match FORMS[opening.pattern().as_usize()].1 {
            Form::UrlPassword => url_password(rest),
            Form::PrivateKeyBlock => private_key_body(rest),
            Form::Labelled => labelled_value(rest),
            _ if !is_word_break(&text[..start]) => None,
            form => {
                let (length, is_key) = key_body(form, rest);
                // Stepping over a body that is no key, too, keeps the search linear.
                from += length;
                finds.extend(is_key.then_some(Found { range: start..from, mask: Mask::Key }));
                continue;
            }
        };
        if let Some(hidden) = hidden {
            finds.push(Found { range: from + hidden.start..from + hidden.end, mask: Mask::Whole });
            from += hidden.end;
        }
    }
}

/// Whether a key may start with these four bytes, which its mask keeps.
pub(super) fn starts_a_key(kept: &[u8]) -> bool {
    let keys = FORMS
        .iter()
        .filter(|(_, form)| matches!(form, Form::Alphanumeric(_) | Form::Token(_) | Form::Dotted(_)));
    keys.map(|(opening, _)| opening.as_bytes())
        .any(|opening| opening.starts_with(kept) || kept.starts_with(opening))
}

fn is_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

/// The length of the body at the start of `rest`, and whether it is a key's.
fn key_body(form: Form, rest: &[u8]) -> (usize, bool) {
    match form {
        Form::Alphanumeric(shortest) => {
            let length = run_length(rest, |byte| byte.is_ascii_alphanumeric());
            (length, length >= shortest)
        }
        Form::Token(shortest) => {
            let body = &rest[..run_length(rest, is_token)];
            // Plain words, as in `sk-learn-pipeline-for-images`, are a name and not a key.
            let is_words = body.iter().all(|byte| byte.is_ascii_lowercase() || matches!(byte, b'-' | b'_'))
                && body.split(|byte| !byte.is_ascii_lowercase()).all(|word| word.len() < 16);
            (body.len(), body.len() >= shortest && !is_words)
        }
        Form::Dotted(shortest) => {
            let body = &rest[..run_length(rest, |byte| is_token(byte) || byte == b'.')];
            (body.len(), body.len() >= shortest && memchr::memchr_iter(b'.', body).count() >= 2)
        }
        Form::Labelled | Form::UrlPassword | Form::PrivateKeyBlock => (0, false),
    }
}

fn labelled_value(rest: &[u8]) -> Option<Range<usize>> {
    let start = run_length(rest, |byte| b" \t=:\"'\\".contains(&byte));
    let length =
        run_length(&rest[start..], |byte| is_token(byte) || is_base64(byte) || b".~".contains(&byte));
    (length >= 20).then_some(start..start + length)
}

fn url_password(rest: &[u8]) -> Option<Range<usize>> {
    let authority = &rest[..run_length(rest, |byte| byte > b' ' && !b"/?#\\\"<>`|;".contains(&byte))];
    let end = memchr::memrchr(b'@', authority)?;
    let start = memchr::memchr(b':', &authority[..end])? + 1;
    (start < end).then_some(start..end)
}

/// The base64 lines after a PEM or PGP header. The block may be cut short, indented, or escaped once more.
fn private_key_body(rest: &[u8]) -> Option<Range<usize>> {
    const HEADERS: [&[u8]; 4] = [b"Proc-Type:", b"DEK-Info:", b"Version:", b"Comment:"];
    const MAX_HEADER_LINE_BYTES: usize = 100;
    const FULL_LINE_BYTES: usize = 16;

    let body = rest.strip_prefix(b" BLOCK").unwrap_or(rest).strip_prefix(b"-----")?;
    let mut at = after_line_breaks(rest, rest.len() - body.len());
    for _ in HEADERS {
        if HEADERS.iter().any(|header| rest[at..].starts_with(header)) {
            let line = &rest[at..rest.len().min(at + MAX_HEADER_LINE_BYTES)];
            at = after_line_breaks(rest, at + run_length(line, |byte| !b"\n\\".contains(&byte)));
        }
    }
    let (mut hidden, mut short_lines) = (at..at, 0);
    // Only the last line and PGP's checksum are short.
    while short_lines <= 2 {
        let length = run_length(&rest[at..], is_base64);
        let next = after_line_breaks(rest, at + length);
        if length == 0 {
            break;
        } else if length >= FULL_LINE_BYTES || rest[next..].starts_with(b"-----END") {
            (hidden.end, short_lines) = (at + length, 0);
        } else {
            short_lines += 1;
        }
        at = next;
    }
    (!hidden.is_empty()).then_some(hidden)
}

fn after_line_breaks(text: &[u8], mut at: usize) -> usize {
    loop {
        match &text[at..] {
            [b'\\', b'n' | b'r', ..] => at += 2,
            [byte, ..] if byte.is_ascii_whitespace() => at += 1,
            _ => return at,
        }
    }
}
