//! Makes untrusted text safe to show in a terminal.

use std::borrow::Cow;

/// Shows control characters, and so escape sequences and line breaks, as escapes such as `\n` and `\u{1b}`.
/// Characters that are invisible or reorder text are escaped too. Letters of any script and emoji stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.chars().all(is_visible) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_visible(character) {
            shown.push(character);
        } else {
            shown.extend(character.escape_default());
        }
    }
    Cow::Owned(shown)
}

/// Whether a terminal draws the character and does nothing else with it.
pub fn is_visible(character: char) -> bool {
    match character {
        '\0'..='\u{7f}' => !character.is_ascii_control(),
        // Fillers, joiners, variation selectors and the blank Braille cell count as graphic but draw nothing.
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}' => false,
        '\u{2800}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{ffa0}' | '\u{e0000}'..='\u{e0fff}' => false,
        // The standard library has the Unicode tables. It spares a combining mark only after another character.
        _ => String::from_iter(['a', character]).escape_debug().count() == 2,
    }
}

/// Rewrites each character of JSON text that `must_escape` picks as `\uXXXX`, which leaves its value the same.
///
/// Line feeds are kept, because in JSON text they only occur between values.
pub fn escape_in_json(json: &str, must_escape: impl Fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if character != '\n' && must_escape(character) {
            escaped.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            escaped.push(character);
        }
    }
    escaped
}
