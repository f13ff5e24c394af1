//! Reads a part of a file as a type, after checking it against that type's own JSON Schema.
//!
//! So each key and range is declared once, on the type, for both the loader and editors. Checking first
//! also gives every fault its line, which serde cannot do inside an untagged enum or a flattened struct.

use ic_base::{Document, Problem, nearest};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub(crate) enum FlagOr<T> {
    Flag(bool),
    Keys(T),
}

/// The value at `at`, or `None` if it is absent or null.
pub(crate) fn read_checked<T: DeserializeOwned + JsonSchema>(
    document: &Document,
    at: &[&str],
) -> Result<Option<T>, Problem> {
    if document.value_at(at).is_some_and(|value| !value.is_null()) {
        check(document, at, &schema_of::<T>())?;
    }
    document.deserialize_at(at)
}

/// The keys that `T` reads.
pub(crate) fn keys_of<T: JsonSchema>() -> Vec<String> {
    schema_of::<T>()["properties"].as_object().into_iter().flat_map(Map::keys).cloned().collect()
}

/// Marks a map in which an unknown key is a fault, unless it starts with `_` and so is a comment.
pub(crate) fn only_these_keys(schema: &mut Schema) {
    schema.insert("patternProperties".into(), json!({"^_": true}));
    schema.insert("additionalProperties".into(), false.into());
}

pub(crate) fn unknown_key(document: &Document, at: &[&str], key: &str, valid: &[&str]) -> Problem {
    let fix = match nearest(key, valid.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("use one of `{}`", valid.join("`, `")),
    };
    document.problem_at(&[at, &[key]].concat(), format!("unknown key `{key}`"), fix)
}

fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

fn check(document: &Document, at: &[&str], schema: &Value) -> Result<(), Problem> {
    let Some(value) = document.value_at(at) else { return Ok(()) };
    let forms = forms(schema);
    let Some((_, schema)) = forms.iter().find(|(kind, _)| is_of_kind(value, kind)) else {
        // Reading the value as the wrong type fails with the usual message.
        return match forms.iter().map(|form| form.0).min_by_key(|kind| matches!(*kind, "boolean" | "null")) {
            Some("object") => document.deserialize_at::<Map<String, Value>>(at).map(drop),
            Some("array") => document.deserialize_at::<Vec<Value>>(at).map(drop),
            Some("string") => document.deserialize_at::<String>(at).map(drop),
            Some("boolean") => document.deserialize_at::<bool>(at).map(drop),
            Some(_) => document.deserialize_at::<f64>(at).map(drop),
            None => Ok(()),
        };
    };
    match value {
        Value::Object(map) => check_map(document, at, schema, map),
        Value::Array(items) => (0..items.len())
            .try_for_each(|index| check(document, &[at, &[&index.to_string()]].concat(), &schema["items"])),
        _ => match value.as_f64().and_then(|number| range_fault(number, schema)) {
            Some((fault, fix)) => Err(document.problem_at(at, format!("`{}` is {fault}", at.join(".")), fix)),
            None => Ok(()),
        },
    }
}

fn check_map(
    document: &Document,
    at: &[&str],
    schema: &Value,
    map: &Map<String, Value>,
) -> Result<(), Problem> {
    let properties = &schema["properties"];
    for key in map.keys() {
        let is_comment = key.starts_with('_') && schema["patternProperties"].is_object();
        match properties.get(key) {
            Some(property) => check(document, &[at, &[key]].concat(), property)?,
            None if schema["additionalProperties"] == false && !is_comment => {
                let valid = properties.as_object().into_iter().flat_map(Map::keys).map(String::as_str);
                return Err(unknown_key(document, at, key, &valid.collect::<Vec<_>>()));
            }
            None => {}
        }
    }
    let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    required.find(|key| !map.contains_key(*key)).map_or(Ok(()), |key| {
        Err(document.problem_at(
            at,
            format!("`{}` lacks the key `{key}`", at.join(".")),
            format!("add `{key}`"),
        ))
    })
}

/// Each JSON type that the schema accepts, with the part of the schema that describes it.
fn forms(schema: &Value) -> Vec<(&str, &Value)> {
    let kinds = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    let own = kinds.iter().filter_map(|kind| Some((kind.as_str()?, schema)));
    own.chain(schema["anyOf"].as_array().into_iter().flatten().flat_map(forms)).collect()
}

fn is_of_kind(value: &Value, kind: &str) -> bool {
    match value {
        Value::Null => kind == "null",
        Value::Bool(_) => kind == "boolean",
        Value::Number(_) => kind == "number" || kind == "integer",
        Value::String(_) => kind == "string",
        Value::Array(_) => kind == "array",
        Value::Object(_) => kind == "object",
    }
}

/// What is wrong with the number, and the fix. A number that has no maximum is a limit that null lifts.
fn range_fault(number: f64, schema: &Value) -> Option<(&'static str, String)> {
    let is_whole = forms(schema).iter().any(|(kind, _)| *kind == "integer");
    match ["minimum", "maximum", "exclusiveMinimum"].map(|bound| schema[bound].as_f64()) {
        [Some(least), Some(most), _]
            if number < least || number > most || is_whole && number.fract() != 0.0 =>
        {
            let kind = if is_whole { "whole number" } else { "number" };
            Some(("out of range", format!("write a {kind} from {least} to {most}")))
        }
        [Some(least), None, _] if number < least => {
            Some(("too small", format!("write {least} or more, or null for no limit")))
        }
        [_, _, Some(floor)] if number <= floor => {
            Some(("out of range", format!("write a number above {floor}, or null for no limit")))
        }
        _ => None,
    }
}
