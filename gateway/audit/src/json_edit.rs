//! Edits the strings of JSON, leaving every other byte as it was spelt.

use std::ops::Range;

use serde_json::value::RawValue;

use crate::json_text::{offset_mapper, strings, unescape};

/// One string of a JSON text.
pub struct JsonText<'a> {
    pub text: &'a str,
    pub is_key: bool,
    /// The nearest key that the string stands under, as it is spelt. Empty for a key, and outside any object.
    pub key: &'a str,
}

/// Makes the replacements that `edit` asks for in each string. They must be in order and must not overlap.
///
/// `None` means untouched.
pub fn edit_strings(
    json: &RawValue,
    mut edit: impl FnMut(&JsonText) -> Vec<(Range<usize>, String)>,
) -> Option<Box<RawValue>> {
    let json = json.get();
    let (mut edited, mut copied) = (String::new(), 0);
    let (mut key, mut outer_keys, mut seen) = ("", Vec::new(), 0);
    let mut unescaped = Vec::new();
    for string in strings(json.as_bytes()) {
        for byte in json[seen..string.range.start].bytes() {
            match byte {
                b'{' => outer_keys.push(key),
                b'}' => key = outer_keys.pop().unwrap_or_default(),
                _ => {}
            }
        }
        seen = string.range.end + 1;
        let spelt = &json[string.range.clone()];
        let is_key = json[seen..].trim_ascii_start().starts_with(':');
        if is_key {
            key = spelt;
        }
        unescape(spelt.as_bytes(), &mut unescaped);
        let text = String::from_utf8_lossy(&unescaped);
        let mut offset_in_spelling = offset_mapper(spelt.as_bytes());
        for (range, new) in edit(&JsonText { text: &text, is_key, key: if is_key { "" } else { key } }) {
            let quoted = serde_json::Value::from(new).to_string();
            edited.push_str(&json[copied..string.range.start + offset_in_spelling(range.start)]);
            edited.push_str(&quoted[1..quoted.len() - 1]);
            copied = string.range.start + offset_in_spelling(range.end);
        }
    }
    // Whole characters inside strings were replaced, so this parses. If not, the old text still must not pass.
    (copied > 0).then(|| RawValue::from_string(edited + &json[copied..]).unwrap_or_default())
}
