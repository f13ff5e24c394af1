//! Finds and unescapes the strings of valid JSON in place.
//!
//! A parse into values would respell numbers, reject lone surrogates and cost several times as much.

use std::ops::Range;

/// The inside of one string, without its quotes.
pub(crate) struct JsonString {
    pub(crate) range: Range<usize>,
    pub(crate) has_escapes: bool,
}

/// Every string of `json` in order, keys included.
pub(crate) fn strings(json: &[u8]) -> impl Iterator<Item = JsonString> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + json.get(at..)?.iter().position(|byte| *byte == b'"')? + 1;
        let mut has_escapes = false;
        at = start;
        loop {
            at += memchr::memchr2(b'"', b'\\', json.get(at..)?)? + 1;
            if json[at - 1] == b'"' {
                return Some(JsonString { range: start..at - 1, has_escapes });
            }
            has_escapes = true;
            at += 1;
        }
    })
}

/// Every string of an object, and whether it is one of that object's own keys.
pub(crate) fn strings_of_object(json: &[u8]) -> impl Iterator<Item = (JsonString, bool)> {
    let (mut depth, mut seen) = (0_isize, 0);
    strings(json).map(move |string| {
        for byte in &json[seen..string.range.start] {
            match byte {
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
        }
        seen = string.range.end + 1;
        (string, depth == 1 && json[seen..].trim_ascii_start().starts_with(b":"))
    })
}

/// Replaces the contents of `text` with what `spelt` stands for. A lone surrogate becomes U+FFFD.
pub(crate) fn unescape(mut spelt: &[u8], text: &mut Vec<u8>) {
    text.clear();
    text.reserve(spelt.len());
    while let Some(at) = memchr::memchr(b'\\', spelt) {
        let (character, length) = escape(&spelt[at..]);
        text.extend_from_slice(&spelt[..at]);
        text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        spelt = spelt.get(at + length..).unwrap_or_default();
    }
    text.extend_from_slice(spelt);
}

/// Maps rising offsets in a string's unescaped text to offsets in its spelling.
pub(crate) fn offset_mapper(spelt: &[u8]) -> impl FnMut(usize) -> usize {
    let (mut in_text, mut in_spelling) = (0, 0);
    move |wanted| {
        while in_text < wanted && in_spelling < spelt.len() {
            let (text_length, spelt_length) = match &spelt[in_spelling..] {
                rest @ [b'\\', ..] => {
                    let (character, length) = escape(rest);
                    (character.len_utf8(), length)
                }
                _ => (1, 1),
            };
            in_text += text_length;
            in_spelling += spelt_length;
        }
        in_spelling
    }
}

/// The character that the escape at the start of `spelt` stands for, and the length of that escape.
fn escape(spelt: &[u8]) -> (char, usize) {
    if let Some(first) = code_unit(spelt) {
        let units = [first].into_iter().chain(code_unit(&spelt[6..]));
        return match char::decode_utf16(units).next() {
            Some(Ok(character)) => (character, 6 * character.len_utf16()),
            _ => (char::REPLACEMENT_CHARACTER, 6),
        };
    }
    let character = match spelt.get(1).copied().unwrap_or(b'\\') {
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        itself => char::from(itself),
    };
    (character, 2)
}

fn code_unit(spelt: &[u8]) -> Option<u16> {
    u16::from_str_radix(str::from_utf8(spelt.strip_prefix(b"\\u")?.get(..4)?).ok()?, 16).ok()
}
