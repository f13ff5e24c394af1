//! Hides known secrets in what a client is shown, which it may later send back.

use std::hash::BuildHasher;
use std::ops::Range;

use serde_json::value::RawValue;

use super::Redactor;
use super::found::REDACTED;
use crate::{JsonText, edit_strings};

const OPENING: &str = "REDACTED:";
const DIGITS: usize = 12;
/// The keys under which a schema or the protocol has names and not data.
const NAME_KEYS: [&str; 3] = ["enum", "required", "type"];
/// The keys under which a list's entry has text that no program relies on.
const PROSE_KEYS: [&str; 5] = ["", "default", "description", "examples", "title"];
const MAX_WORD_BYTES: usize = 14;

impl Redactor {
    /// Puts a placeholder for each known value, however it is escaped. `None` means untouched.
    pub fn mask_known(&self, json: &RawValue) -> Option<Box<RawValue>> {
        self.replace_known(json, |string, secret| {
            let is_name = (string.is_key || NAME_KEYS.contains(&string.key)) && could_be_a_name(secret);
            (!is_name).then(|| self.placeholder(secret.as_bytes()))
        })
    }

    /// Masks what a server says of itself, such as a tool. The mask is the same in every run, as a lock needs.
    ///
    /// A secret that is an ordinary word is masked only in prose, and only if it is among the server's `own`.
    pub fn mask_listed(&self, json: &RawValue, own: &[String]) -> Option<Box<RawValue>> {
        self.replace_known(json, |string, secret| {
            let is_told =
                !string.is_key && PROSE_KEYS.contains(&string.key) && own.iter().any(|it| it == secret);
            (is_told || !could_be_a_name(secret)).then(|| REDACTED.to_owned())
        })
    }

    /// Where the known values are in a file's content, each with the placeholder that a client sees for it.
    pub fn secrets_in(&self, content: &[u8]) -> Vec<(Range<usize>, String)> {
        let mut finds = Vec::new();
        self.known().find(content, &mut finds);
        finds.into_iter().map(|find| (find.range.clone(), self.placeholder(&content[find.range]))).collect()
    }

    /// A file's content as a client is shown it.
    pub fn mask_content(&self, content: &[u8]) -> Vec<u8> {
        let (mut masked, mut copied) = (Vec::with_capacity(content.len()), 0);
        for (range, placeholder) in self.secrets_in(content) {
            masked.extend_from_slice(&content[copied..range.start]);
            masked.extend_from_slice(placeholder.as_bytes());
            copied = range.end;
        }
        masked.extend_from_slice(&content[copied..]);
        masked
    }

    /// The digits come from a random key, so a guess at the secret cannot be tested against them.
    fn placeholder(&self, secret: &[u8]) -> String {
        format!("[{OPENING}{:0DIGITS$x}]", self.placeholder_key.hash_one(secret) >> (64 - 4 * DIGITS))
    }

    fn replace_known(
        &self,
        json: &RawValue,
        mask: impl Fn(&JsonText, &str) -> Option<String>,
    ) -> Option<Box<RawValue>> {
        let known = self.known();
        if !known.might_occur_in_json(json.get().as_bytes()) {
            return None;
        }
        let mut finds = Vec::new();
        edit_strings(json, |string| {
            known.find(string.text.as_bytes(), &mut finds);
            let ranges = finds.drain(..).map(|find| find.range);
            ranges.filter_map(|range| Some((range.clone(), mask(string, &string.text[range])?))).collect()
        })
    }
}

/// The placeholders in the text. Those of another run count, and so do those that have lost their brackets.
pub fn placeholders(text: &str) -> impl Iterator<Item = Range<usize>> {
    memchr::memmem::find_iter(text.as_bytes(), OPENING).filter_map(|start| {
        let end = start + OPENING.len() + DIGITS;
        text.as_bytes().get(end - DIGITS..end).filter(|digits| digits.iter().all(u8::is_ascii_hexdigit))?;
        Some(
            start - usize::from(text[..start].ends_with('['))
                ..end + usize::from(text[end..].starts_with(']')),
        )
    })
}

/// Whether the secret is one or two words, as in `destination`, `created_at` or `mimeType`.
fn could_be_a_name(secret: &str) -> bool {
    let words =
        || secret.split(|c: char| c == '_' || c == '-' || c.is_ascii_uppercase()).filter(|it| !it.is_empty());
    secret.bytes().filter(u8::is_ascii_uppercase).count() <= 2
        && words().count() <= 2
        && words().all(|word| word.len() <= MAX_WORD_BYTES && word.bytes().all(|it| it.is_ascii_lowercase()))
}
