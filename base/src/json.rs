//! Reads JSON from the wire without changing its spelling, and makes the checks that a parser leaves out.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// An object's members in order, repeats included, with each value still JSON text.
///
/// `K` is [`Key`] or `String` for decoded keys, or `&RawValue` for keys as they were spelt.
/// An object with more than `MAX` members is refused.
pub struct Members<'a, K, const MAX: usize = { usize::MAX }>(pub Vec<(K, &'a RawValue)>);

/// A decoded key, which is borrowed unless it was spelt with an escape.
#[derive(Deserialize)]
pub struct Key<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl<K, const MAX: usize> Default for Members<'_, K, MAX> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de: 'a, 'a, K: Deserialize<'de>, const MAX: usize> Deserialize<'de> for Members<'a, K, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(MembersVisitor(MAX, PhantomData)).map(Self)
    }
}

struct MembersVisitor<K>(usize, PhantomData<K>);

impl<'de, K: Deserialize<'de>> Visitor<'de> for MembersVisitor<K> {
    type Value = Vec<(K, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some(member) = map.next_entry()? {
            if members.len() == self.0 {
                return Err(A::Error::custom("too many items"));
            }
            members.push(member);
        }
        Ok(members)
    }
}

/// Where `part`, which must have been borrowed from `text`, lies in it.
pub fn span(text: &str, part: &RawValue) -> Range<usize> {
    let start = part.get().as_ptr().addr() - text.as_ptr().addr();
    start..start + part.get().len()
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ShapeError {
    #[error("the message is nested more than {0} levels deep")]
    TooDeep(usize),
    #[error("duplicate key {0:?}")]
    Duplicate(String),
    #[error("a key holds an unpaired surrogate")]
    BadKey,
}

/// Checks valid JSON for its depth, and for a key that is repeated in any object and in any spelling.
/// With a repeated key, the gateway and the receiver could each read a different value.
#[inline]
pub fn check_keys_and_depth(json: &str, max_depth: usize) -> Result<(), ShapeError> {
    let bytes = json.as_bytes();
    let mut keys: Vec<Cow<str>> = Vec::new();
    let mut first_key_of_level = Vec::new();
    let mut last_string = "";
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' => {
                let end = closing_quote(bytes, at);
                last_string = json.get(at..=end).unwrap_or_default();
                at = end;
            }
            b':' => keys.push(unescaped(last_string)?),
            b'{' | b'[' if first_key_of_level.len() == max_depth => {
                return Err(ShapeError::TooDeep(max_depth));
            }
            b'{' | b'[' => first_key_of_level.push(keys.len()),
            b'}' | b']' => {
                let first = first_key_of_level.pop().unwrap_or_default();
                let level = &mut keys[first..];
                level.sort_unstable();
                if let Some(pair) = level.windows(2).find(|pair| pair[0] == pair[1]) {
                    return Err(ShapeError::Duplicate(pair[0].chars().take(80).collect()));
                }
                keys.truncate(first);
            }
            _ => {}
        }
        at += 1;
    }
    Ok(())
}

/// Checks valid JSON for its depth alone.
#[inline]
pub fn check_depth(json: &str, max_depth: usize) -> Result<(), ShapeError> {
    let bytes = json.as_bytes();
    if memchr::memchr2_iter(b'{', b'[', bytes).nth(max_depth).is_none() {
        return Ok(());
    }
    let (mut depth, mut at) = (0_usize, 0);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' => at = closing_quote(bytes, at),
            b'{' | b'[' if depth == max_depth => {
                return Err(ShapeError::TooDeep(max_depth));
            }
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        at += 1;
    }
    Ok(())
}

#[inline]
fn closing_quote(bytes: &[u8], opening: usize) -> usize {
    let mut at = opening + 1;
    while let Some(offset) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += offset;
        if bytes[at] == b'"' {
            return at;
        }
        at += 2;
    }
    bytes.len()
}

fn unescaped(quoted: &str) -> Result<Cow<'_, str>, ShapeError> {
    if quoted.contains('\\') {
        serde_json::from_str(quoted).map(Cow::Owned).map_err(|_| ShapeError::BadKey)
    } else {
        Ok(Cow::Borrowed(quoted.trim_matches('"')))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_keys_are_found_at_any_depth_and_in_any_spelling() {
        for (json, repeated) in [
            (r#"{"a":1,"b":{"a":2},"c":[{"a":1},{"a":1}],"d":"\"a\":"}"#, false),
            (r#"{"a":1,"b":{"c":1},"a":2}"#, true),
            (r#"{"x":[{"path":1,"p\u0061th":2}]}"#, true),
            (r#"{"a\\":1,"a\\" :2}"#, true),
        ] {
            assert_eq!(
                matches!(check_keys_and_depth(json, 100), Err(ShapeError::Duplicate(_))),
                repeated,
                "{json}"
            );
        }
    }

    #[test]
    fn depth_is_limited_exactly() {
        let nested = |depth: usize| format!("{}\"[[\"{}", "[".repeat(depth), "]".repeat(depth));
        assert_eq!(check_keys_and_depth(&nested(100), 100), Ok(()));
        assert!(check_keys_and_depth(&nested(101), 100).is_err());
        assert_eq!(check_depth(&nested(1000), 1000), Ok(()));
        assert!(check_depth(&nested(1001), 1000).is_err());
    }
}
