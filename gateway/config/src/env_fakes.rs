//! The stand-in that a confined program reads in place of a `.env`.
//!
//! Loaders disagree about odd lines, and none reports positions, so this has a scanner of its own. It starts
//! from a copy in which everything is fake, and brings back only what it knows to be harmless.

use std::ops::Range;

use crate::secrets::{is_harmless, is_words};

const FILLER: &[u8] = b"fake-";
/// No name under `.invalid` resolves.
const FAKE_HOST: &[u8] = b"fake.invalid/";
const SCHEMES: [&str; 19] = [
    "amqp",
    "amqps",
    "http",
    "https",
    "mariadb",
    "mongodb",
    "mongodb+srv",
    "mssql",
    "mysql",
    "nats",
    "postgres",
    "postgresql",
    "postgresql+asyncpg",
    "redis",
    "rediss",
    "smtp",
    "smtps",
    "ws",
    "wss",
];
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const QUOTES: &[u8] = b"\"'`";

/// The file with a fake of the same length in place of every value that is not plainly harmless.
///
/// Names, quotes and line ends stay. The text of comments is replaced, and a line that is no assignment becomes
/// a comment. The result is exactly as long as `content`.
pub fn env_with_fakes(content: &[u8]) -> Vec<u8> {
    let mut copy = StandIn { real: content, shown: vec![b'#'; content.len()] };
    // In UTF-16 or binary content, even the bytes that look like line ends may belong to a secret.
    if content.contains(&0) {
        copy.comment_out(0..content.len());
        return copy.shown;
    }
    let mut at = if content.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    copy.keep(0..at);
    let mut in_key_block = false;
    while at < content.len() {
        let start = copy.keep_while(at, |byte| byte.is_ascii_whitespace());
        let line = start..copy.end_of_line(start);
        // No line of base64 has a `_`, so one that does ends a block that was cut short.
        in_key_block &= !content[line.clone()].contains(&b'_');
        let assigned = if in_key_block { None } else { copy.line(line.clone()) };
        at = assigned.unwrap_or_else(|| {
            copy.comment_out(line.clone());
            line.end
        });
        let holds = |marker: &[u8]| content[start..at].windows(marker.len()).any(|bytes| bytes == marker);
        in_key_block = (in_key_block || holds(b"-----BEGIN")) && !holds(b"-----END");
    }
    copy.shown
}

struct StandIn<'a> {
    real: &'a [u8],
    shown: Vec<u8>,
}

impl<'a> StandIn<'a> {
    /// Copies an assignment, which may be commented out, and returns where it ends.
    fn line(&mut self, line: Range<usize>) -> Option<usize> {
        let start = self.skip(line.start, |byte| byte == b'#' || is_blank(byte));
        let is_comment = start > line.start;
        let (name, value) = self.assignment(start..line.end)?;
        // In a comment, `hunter2=old` is likelier a note than a variable.
        if is_comment && name.contains(|c: char| c.is_ascii_lowercase()) {
            return None;
        }
        self.keep(line.start..value);
        let closed = self.closing_quote(value, if is_comment { line.end } else { self.real.len() });
        let end = closed.map_or_else(|| self.end_of_bare_value(value..line.end), |quote| quote + 1);
        match &self.real[value..end] {
            [first, .., last] if first == last && QUOTES.contains(first) => {
                self.keep(value..end);
                self.value(name, value + 1..end - 1);
            }
            _ => self.value(name, value..end),
        }
        let comment = self.keep_while(end, is_blank);
        let end = self.end_of_line(comment);
        self.comment_out(comment..end);
        Some(end)
    }

    /// The name in `export NAME = value`, and where the value starts.
    fn assignment(&self, line: Range<usize>) -> Option<(&'a str, usize)> {
        let start = match self.real[line.clone()].strip_prefix(b"export") {
            Some([next, ..]) if is_blank(*next) => self.skip(line.start + "export".len(), is_blank),
            _ => line.start,
        };
        let end = self.skip(start, |byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
        let name = str::from_utf8(&self.real[start..end]).ok()?;
        let equals = self.skip(end, is_blank);
        if self.real.get(equals) != Some(&b'=') || !name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        {
            return None;
        }
        // The last line of a key in base64 reads as a name with no value.
        let could_be_padding = !self.real[equals..line.end].iter().any(u8::is_ascii_alphanumeric);
        let has_lower_case = name.contains(|c: char| c.is_ascii_lowercase());
        let is_name = match (name.contains('_'), has_lower_case) {
            (true, false) => true,
            (false, true) => is_words(name) && name.len() % 4 < 2,
            _ => is_words(name),
        };
        (is_name || !could_be_padding).then(|| (name, self.skip(equals + 1, is_blank)))
    }

    /// The quote that closes a value which opens with one, if only a comment follows it.
    fn closing_quote(&self, opening: usize, limit: usize) -> Option<usize> {
        let quote = *self.real.get(opening).filter(|byte| QUOTES.contains(byte))?;
        let mut at = opening + 1;
        while *self.real[..limit].get(at)? != quote {
            at += if self.real[at] == b'\\' { 2 } else { 1 };
        }
        let next = self.real.get(self.skip(at + 1, is_blank));
        next.is_none_or(|byte| b"#\r\n".contains(byte)).then_some(at)
    }

    fn end_of_bare_value(&self, rest: Range<usize>) -> usize {
        let starts_comment = |at: &usize| self.real[*at] == b'#' && is_blank(self.real[at - 1]);
        let end = rest.clone().find(starts_comment).unwrap_or(rest.end);
        end - self.real[rest.start..end].iter().rev().take_while(|byte| is_blank(**byte)).count()
    }

    fn value(&mut self, name: &str, value: Range<usize>) {
        let text = str::from_utf8(&self.real[value.clone()]).unwrap_or_default();
        let is_one_line = !text.is_empty() && !text.contains(char::is_control);
        if is_one_line && (is_harmless(name, text) || is_reference(text)) {
            return self.keep(value);
        }
        self.fill(value.clone());
        for at in value.clone().filter(|at| is_line_end(self.real[*at])) {
            self.shown[at] = self.real[at];
        }
        if let Some((scheme, rest)) =
            text.split_once("://").filter(|it| is_one_line && SCHEMES.contains(&it.0))
        {
            let host = value.end - rest.len();
            self.keep(value.start..value.start + scheme.len() + "://".len());
            self.fill(host..value.end);
            if rest.len() >= FAKE_HOST.len() {
                self.shown[host..host + FAKE_HOST.len()].copy_from_slice(FAKE_HOST);
                self.fill(host + FAKE_HOST.len()..value.end);
            }
        }
    }

    fn comment_out(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.shown[range.start] = b'#';
            self.fill(range.start + 1..range.end);
        }
    }

    fn fill(&mut self, range: Range<usize>) {
        self.shown[range].iter_mut().zip(FILLER.iter().cycle()).for_each(|(byte, fake)| *byte = *fake);
    }

    fn keep(&mut self, range: Range<usize>) {
        self.shown[range.clone()].copy_from_slice(&self.real[range]);
    }

    fn keep_while(&mut self, start: usize, wanted: impl Fn(u8) -> bool) -> usize {
        let end = self.skip(start, wanted);
        self.keep(start..end);
        end
    }

    fn skip(&self, start: usize, wanted: impl Fn(u8) -> bool) -> usize {
        start + self.real[start..].iter().take_while(|byte| wanted(**byte)).count()
    }

    fn end_of_line(&self, start: usize) -> usize {
        self.skip(start, |byte| !is_line_end(byte))
    }
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

fn is_line_end(byte: u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// `${OTHER}` names a value without being one.
fn is_reference(text: &str) -> bool {
    let name = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    name.is_some_and(|name| name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_'))
}
