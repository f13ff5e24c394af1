//! Writes and merges the maps of an agent's settings files.

use std::path::Path;

use ic_base::Format;
use ic_base::text::escape_in_json;
use serde_json::{Map, Value};

/// Whether an adapter gives this file as a map, and not as text.
pub(super) fn is_map(path: &Path) -> bool {
    Format::of(path) != Format::Json || path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json"))
}

pub(super) fn write(format: Format, keys: &Map<String, Value>) -> String {
    if format == Format::Toml {
        return toml_edit::DocumentMut::from(toml_table(keys).into_table()).to_string();
    }
    // JSON is YAML too, once the characters that YAML forbids or takes for a line break are escaped.
    escape_in_json(&format!("{:#}\n", Value::Object(keys.clone())), |character| {
        matches!(
            character,
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    })
}

fn toml_table(keys: &Map<String, Value>) -> toml_edit::InlineTable {
    keys.iter().filter_map(|(key, value)| Some((key, toml_value(value)?))).collect()
}

/// TOML has no null.
fn toml_value(value: &Value) -> Option<toml_edit::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map(Into::into).or(number.as_f64().map(Into::into))?,
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().filter_map(toml_value).collect(),
        Value::Object(keys) => toml_table(keys).into(),
    })
}

/// Merges maps at every depth. `settle` decides wherever else both have a value.
pub(super) fn merge(below: &mut Value, above: Value, settle: &dyn Fn(&Value, Value) -> Value) {
    match (below, above) {
        (Value::Object(keys), Value::Object(more)) => {
            for (key, value) in more {
                merge(keys.entry(key).or_insert(Value::Null), value, settle);
            }
        }
        (below, above) => *below = settle(below, above),
    }
}

/// Puts `ours` among the agent's own keys, and takes out what is only in `earlier`. A null removes its key.
pub(super) fn update(keys: &mut Map<String, Value>, earlier: &Value, ours: &Map<String, Value>) {
    for (key, was) in earlier.as_object().into_iter().flatten().filter(|(key, _)| !ours.contains_key(*key)) {
        let is_gone = match keys.get_mut(key) {
            Some(Value::Object(inner)) if was.is_object() => {
                update(inner, was, &Map::new());
                inner.is_empty()
            }
            // A value that the agent has changed since is its own.
            now => now.is_some_and(|now| now == was),
        };
        if is_gone {
            keys.shift_remove(key);
        }
    }
    for (key, value) in ours {
        match value {
            Value::Null => drop(keys.shift_remove(key)),
            Value::Object(inner) => {
                let slot = keys.entry(key).or_insert(Value::Null);
                let mut merged = slot.as_object_mut().map(std::mem::take).unwrap_or_default();
                update(&mut merged, &earlier[key], inner);
                *slot = merged.into();
            }
            _ => drop(keys.insert(key.clone(), value.clone())),
        }
    }
}
