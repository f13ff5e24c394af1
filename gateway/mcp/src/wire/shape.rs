//! The two checks that a JSON parser leaves to us: nesting depth and repeated keys.

use std::borrow::Cow;

/// Deep enough for any real request, and shallow enough for the schema validator's recursion.
pub(super) const MAX_REQUEST_DEPTH: usize = 100;
/// Nothing of ours recurses into a response, so this limit only spares the receiver.
pub(super) const MAX_RESPONSE_DEPTH: usize = 1000;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum ShapeError {
    #[error("the message is nested more than {0} levels deep")]
    TooDeep(usize),
    #[error("duplicate key {0:?}")]
    Duplicate(String),
    #[error("a key holds an unpaired surrogate")]
    BadKey,
}

/// Checks valid JSON that a policy will judge: with a repeated key, policy and server could read
/// different values.
pub(super) fn check_request(json: &str) -> Result<(), ShapeError> {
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
            b'{' | b'[' if first_key_of_level.len() == MAX_REQUEST_DEPTH => {
                return Err(ShapeError::TooDeep(MAX_REQUEST_DEPTH));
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

/// Checks the depth of valid JSON that is only relayed.
pub(super) fn check_response(json: &str) -> Result<(), ShapeError> {
    let bytes = json.as_bytes();
    if memchr::memchr2_iter(b'{', b'[', bytes).nth(MAX_RESPONSE_DEPTH).is_none() {
        return Ok(());
    }
    let (mut depth, mut at) = (0_usize, 0);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' => at = closing_quote(bytes, at),
            b'{' | b'[' if depth == MAX_RESPONSE_DEPTH => {
                return Err(ShapeError::TooDeep(MAX_RESPONSE_DEPTH));
            }
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        at += 1;
    }
    Ok(())
}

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
            assert_eq!(matches!(check_request(json), Err(ShapeError::Duplicate(_))), repeated, "{json}");
        }
    }

    #[test]
    fn depth_is_limited_exactly() {
        let nested = |depth: usize| format!("{}\"[[\"{}", "[".repeat(depth), "]".repeat(depth));
        assert_eq!(check_request(&nested(MAX_REQUEST_DEPTH)), Ok(()));
        assert!(check_request(&nested(MAX_REQUEST_DEPTH + 1)).is_err());
        assert_eq!(check_response(&nested(MAX_RESPONSE_DEPTH)), Ok(()));
        assert!(check_response(&nested(MAX_RESPONSE_DEPTH + 1)).is_err());
    }
}
