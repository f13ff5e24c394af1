//! Turns serde's complaints into a cause and a fix.

use serde_json::Value;

/// The valid name that `name` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(name: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |text: &str| text.to_lowercase().replace(['_', '-'], "");
    let name = fold(name);
    valid
        .into_iter()
        .filter(|candidate| name.len() <= 2 * candidate.len() + 2)
        .map(|candidate| (strsim::osa_distance(&name, &fold(candidate)), candidate))
        .filter(|(distance, candidate)| *distance <= (candidate.len() / 3).max(1))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// Returns the cause and the fix. `found` is the value at `path`.
pub(crate) fn explain(message: &str, path: &[&str], found: Option<&Value>) -> (String, String) {
    let place = if path.is_empty() { "the file".to_owned() } else { format!("`{}`", path.join(".")) };
    if let Some(rest) = message.strip_prefix("unknown field `") {
        let (name, fix) = suggest(rest, "remove it");
        return (format!("unknown key `{name}`"), fix);
    }
    if let Some(rest) = message.strip_prefix("unknown variant `") {
        let (name, fix) = suggest(rest, "remove it");
        return (format!("unknown value `{name}` for {place}"), fix);
    }
    if let Some(key) = message.strip_prefix("missing field ") {
        return (format!("{place} lacks the key {key}"), format!("add {key}"));
    }
    // serde quotes the offending value, which may be a secret, so only its kind is reported.
    if let Some(rest) = message.strip_prefix("invalid type: ").or(message.strip_prefix("invalid value: "))
        && let Some((_, expected)) = rest.rsplit_once(", expected ")
    {
        let expected = in_plain_words(expected);
        let quote = expected == "a string" && matches!(found, Some(Value::Number(_) | Value::Bool(_)));
        let fix = if quote { "put the value in quotes".to_owned() } else { format!("write {expected} here") };
        return (format!("{place} has {} where {expected} belongs", kind_of(found)), fix);
    }
    (format!("{place}: {message}"), "correct this value".to_owned())
}

/// `rest` is ``name`, expected one of `a`, `b` ``.
fn suggest<'a>(rest: &'a str, otherwise: &str) -> (&'a str, String) {
    let Some((name, list)) = rest.rsplit_once("`, expected ") else {
        return (rest.rsplit_once('`').map_or(rest, |(name, _)| name), otherwise.to_owned());
    };
    let valid: Vec<&str> = list.split('`').skip(1).step_by(2).collect();
    match nearest(name, valid.iter().copied()) {
        Some(nearest) => (name, format!("did you mean `{nearest}`?")),
        None => (name, format!("use one of `{}`", valid.join("`, `"))),
    }
}

fn in_plain_words(expected: &str) -> &str {
    match expected {
        "a sequence" => "a list",
        "a boolean" => "true or false",
        "path string" => "a string",
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number that is not negative",
        "i32" | "i64" => "a whole number",
        "f32" | "f64" => "a number",
        _ if expected.starts_with("a nonzero u") => "a whole number above 0",
        _ if expected.starts_with("struct ") => "a map",
        _ => expected,
    }
}

fn kind_of(value: Option<&Value>) -> &'static str {
    match value {
        None | Some(Value::Null) => "no value",
        Some(Value::Bool(true)) => "`true`",
        Some(Value::Bool(false)) => "`false`",
        Some(Value::Number(_)) => "a number",
        Some(Value::String(_)) => "a string",
        Some(Value::Array(_)) => "a list",
        Some(Value::Object(_)) => "a map",
    }
}
