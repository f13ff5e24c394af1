//! The HTTP headers in which a 2026-07-28 request repeats parts of its body, for routers on the way.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{Object, RpcError};

pub const VERSION: &str = "mcp-protocol-version";
pub const SESSION: &str = "mcp-session-id";
pub const LAST_EVENT_ID: &str = "last-event-id";
pub const METHOD: &str = "mcp-method";
pub const NAME: &str = "mcp-name";
pub const PARAM_PREFIX: &str = "mcp-param-";

const MARK: &str = "x-mcp-header";
const WRAPPER: (&str, &str) = ("=?base64?", "?=");
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

/// Why a tool's `x-mcp-header` markings make it unusable over HTTP.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum MarkingError {
    #[error("`x-mcp-header` is {0:.80}, which is not a header name")]
    NotAName(String),
    #[error("`x-mcp-header` names `{0}` twice")]
    Repeated(String),
    #[error("`x-mcp-header` `{0}` is on a value that is not a string, an integer or a boolean")]
    WrongType(String),
    #[error("`x-mcp-header` `{0}` is not reached through `properties` alone")]
    Unreachable(String),
}

/// Checks every marking in a tool's input schema.
pub fn validate(schema: &RawValue) -> Result<(), MarkingError> {
    markings(schema).map(drop)
}

/// The headers that a request must carry besides [`VERSION`], with lower-case names and encoded values.
/// `schema` is the input schema of the tool that is called; invalid markings count as none.
pub fn routing(method: &str, params: &Object, schema: Option<&RawValue>) -> Vec<(String, String)> {
    let present = |(header, value): (String, Option<Mirrored>)| Some((header, encode(&value?.text)));
    mirrored(method, params, schema).into_iter().filter_map(present).collect()
}

/// Checks a request's headers against its body. `values` gives all that was sent under one name.
pub fn check<'a, Values: Iterator<Item = &'a [u8]>>(
    method: &str,
    params: &Object,
    schema: Option<&RawValue>,
    values: impl Fn(&str) -> Values,
) -> Result<(), RpcError> {
    for (header, expected) in mirrored(method, params, schema) {
        let mut sent = values(&header);
        let fault = match (sent.next(), sent.next(), expected) {
            (None, _, None) => continue,
            (None, _, Some(_)) => "is missing",
            (Some(_), Some(_), _) => "is repeated",
            (Some(_), None, None) => "has no value in the body",
            // A router would not decode the method, so it has only one spelling.
            (Some(sent), None, Some(_)) if header == METHOD && sent != method.as_bytes() => {
                "does not match the body"
            }
            (Some(sent), None, Some(expected)) => match decode(sent) {
                Some(sent) if expected.matches(&sent) => continue,
                Some(_) => "does not match the body",
                None => "is malformed",
            },
        };
        return Err(mismatch(&header, fault));
    }
    Ok(())
}

pub fn mismatch(header: &str, fault: &str) -> RpcError {
    RpcError::new(RpcError::HEADER_MISMATCH, format_args!("Header mismatch: {header} {fault}"))
}

/// Text as a header value: itself if that is unambiguous, else wrapped in base64.
pub fn encode(text: &str) -> String {
    if is_plain(text.as_bytes()) && text.trim_ascii() == text && unwrapped(text).is_none() {
        return text.to_owned();
    }
    format!("{}{}{}", WRAPPER.0, BASE64.encode(text), WRAPPER.1)
}

/// `None` if the value holds a forbidden byte, or wraps anything but UTF-8 in base64.
pub fn decode(value: &[u8]) -> Option<String> {
    let text = std::str::from_utf8(value).ok().filter(|_| is_plain(value))?;
    match unwrapped(text) {
        Some(encoded) => String::from_utf8(BASE64.decode(encoded).ok()?).ok(),
        None => Some(text.to_owned()),
    }
}

fn is_plain(value: &[u8]) -> bool {
    value.iter().all(|byte| matches!(byte, b' '..=b'~' | b'\t'))
}

fn unwrapped(text: &str) -> Option<&str> {
    text.strip_prefix(WRAPPER.0)?.strip_suffix(WRAPPER.1)
}

/// A value of the body, as a header spells it.
struct Mirrored {
    text: String,
    number: Option<f64>,
}

impl Mirrored {
    fn text(text: String) -> Self {
        Self { text, number: None }
    }

    fn of(value: &RawValue) -> Option<Self> {
        let json = value.get();
        match json.as_bytes().first()? {
            b'"' => serde_json::from_str(json).ok().map(Self::text),
            b't' | b'f' => Some(Self::text(json.to_owned())),
            // Past the safe range two different numbers could compare equal, so there the spelling counts.
            _ => Some(match json.parse::<f64>().ok()? {
                number if number.abs() <= MAX_SAFE_INTEGER => {
                    Self { text: number.to_string(), number: Some(number) }
                }
                _ => Self::text(json.to_owned()),
            }),
        }
    }

    fn matches(&self, sent: &str) -> bool {
        sent == self.text || self.number.is_some_and(|number| sent.parse() == Ok(number))
    }
}

/// Each header that has a meaning for this request, with the body's value if it has one.
fn mirrored(method: &str, params: &Object, schema: Option<&RawValue>) -> Vec<(String, Option<Mirrored>)> {
    let mut headers = vec![(METHOD.to_owned(), Some(Mirrored::text(method.to_owned())))];
    let name_key = match method {
        "tools/call" | "prompts/get" => "name",
        "resources/read" => "uri",
        "tasks/get" | "tasks/update" | "tasks/cancel" => "taskId",
        _ => return headers,
    };
    headers.push((NAME.to_owned(), params.string(name_key).map(Mirrored::text)));
    let marked = schema.filter(|_| method == "tools/call").and_then(|schema| markings(schema).ok());
    for Marking { name, path } in marked.unwrap_or_default() {
        let value = params.get("arguments").and_then(|arguments| value_at(arguments, &path));
        headers.push((format!("{PARAM_PREFIX}{name}"), value));
    }
    headers
}

fn value_at(value: &RawValue, path: &[String]) -> Option<Mirrored> {
    match path.split_first() {
        Some((key, rest)) => value_at(Object::parse(value)?.get(key)?, rest),
        None => Mirrored::of(value),
    }
}

struct Marking {
    /// In lower case.
    name: String,
    path: Vec<String>,
}

/// A schema that is too deep to parse has none.
fn markings(schema: &RawValue) -> Result<Vec<Marking>, MarkingError> {
    let mut found = Vec::new();
    if schema.get().contains(MARK) {
        collect(&serde_json::from_str(schema.get()).unwrap_or_default(), Some(&[]), &mut found)?;
    }
    Ok(found)
}

/// `path` is `None` once the way from the root has left `properties`.
fn collect(schema: &Value, path: Option<&[&str]>, found: &mut Vec<Marking>) -> Result<(), MarkingError> {
    let Some(keywords) = schema.as_object() else {
        return schema.as_array().into_iter().flatten().try_for_each(|element| collect(element, None, found));
    };
    for (keyword, value) in keywords {
        match keyword.as_str() {
            MARK => found.push(marking(schema, path, found)?),
            "const" | "default" | "enum" | "examples" => {}
            "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => {
                for (key, member) in value.as_object().into_iter().flatten() {
                    let parent = path.filter(|_| keyword == "properties");
                    let path = parent.map(|parent| [parent, &[key.as_str()]].concat());
                    collect(member, path.as_deref(), found)?;
                }
            }
            _ => collect(value, None, found)?,
        }
    }
    Ok(())
}

fn marking(property: &Value, path: Option<&[&str]>, earlier: &[Marking]) -> Result<Marking, MarkingError> {
    let (mark, stated) = (&property[MARK], &property["type"]);
    let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    let name = mark.as_str().filter(|name| !name.is_empty() && name.bytes().all(is_token));
    let name = name.ok_or_else(|| MarkingError::NotAName(mark.to_string()))?.to_ascii_lowercase();
    let listed = stated.as_array().map_or(std::slice::from_ref(stated), Vec::as_slice);
    let types: Vec<_> = listed.iter().map(Value::as_str).filter(|kind| *kind != Some("null")).collect();
    let primitive = |kind: &Option<&str>| matches!(kind, Some("string" | "integer" | "boolean"));
    match path {
        None | Some([]) => Err(MarkingError::Unreachable(name)),
        _ if types.is_empty() || !types.iter().all(primitive) => Err(MarkingError::WrongType(name)),
        _ if earlier.iter().any(|marking| marking.name == name) => Err(MarkingError::Repeated(name)),
        Some(path) => Ok(Marking { name, path: path.iter().map(|key| (*key).to_owned()).collect() }),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::raw;

    fn schema() -> Box<RawValue> {
        raw(&json!({"properties": {
            "region": {"type": "string", "x-mcp-header": "Region"},
            "page": {"properties": {"size": {"type": ["integer", "null"], "x-mcp-header": "Size"}}},
            "x-mcp-header": {"type": "string", "default": {"x-mcp-header": ""}},
        }}))
    }

    #[test]
    fn values_are_wrapped_only_when_they_must_be() {
        for (text, value) in [
            ("us west", "us west"),
            ("é", "=?base64?w6k=?="),
            (" a", "=?base64?IGE=?="),
            ("a\nb", "=?base64?YQpi?="),
            ("=?base64??=", "=?base64?PT9iYXNlNjQ/Pz0=?="),
        ] {
            assert_eq!((&*encode(text), decode(value.as_bytes()).as_deref()), (value, Some(text)));
        }
        assert_eq!((decode(b"=?base64?!?="), decode("é".as_bytes())), (None, None));
    }

    #[test]
    fn a_schema_that_is_too_deep_to_parse_is_not_searched() {
        let nested =
            |depth| format!(r#"{}{{"x-mcp-header":"A"}}{}"#, r#"{"not":"#.repeat(depth), "}".repeat(depth));
        let checked = |depth| validate(&RawValue::from_string(nested(depth)).unwrap());
        assert_eq!((checked(100), checked(900)), (Err(MarkingError::Unreachable("a".into())), Ok(())));
    }

    #[test]
    fn each_rule_for_markings_is_enforced() {
        let marked = |kind: &str, name: &str| json!({"type": kind, "x-mcp-header": name});
        let fault = |properties| validate(&raw(&json!({"properties": properties}))).unwrap_err();
        assert_eq!(validate(&schema()), Ok(()));
        assert_eq!(fault(json!({"a": marked("string", "a b")})), MarkingError::NotAName("\"a b\"".into()));
        assert_eq!(fault(json!({"a": marked("number", "A")})), MarkingError::WrongType("a".into()));
        assert_eq!(
            fault(json!({"a": marked("string", "A"), "b": marked("boolean", "a")})),
            MarkingError::Repeated("a".into())
        );
        assert_eq!(
            fault(json!({"a": {"anyOf": [marked("string", "A")]}})),
            MarkingError::Unreachable("a".into())
        );
    }

    #[test]
    fn headers_must_say_what_the_body_says() {
        let params: Object =
            serde_json::from_str(r#"{"name":"é","arguments":{"region":null,"page":{"size":4.0e1}}}"#)
                .unwrap();
        let agreeing = routing("tools/call", &params, Some(&schema()));
        let spelt: Vec<_> = agreeing.iter().map(|(name, value)| format!("{name}: {value}")).collect();
        assert_eq!(spelt, ["mcp-method: tools/call", "mcp-name: =?base64?w6k=?=", "mcp-param-size: 40"]);
        for (header, values, agrees) in [
            ("mcp-param-size", &["40.0"][..], true),
            ("mcp-param-other", &["x"], true),
            ("mcp-param-size", &["41"], false),
            ("mcp-param-size", &["40", "41"], false),
            ("mcp-param-region", &["eu"], false),
            ("mcp-name", &[], false),
            ("mcp-method", &["tools/list"], false),
        ] {
            let mut sent: Vec<_> = agreeing.iter().map(|(name, value)| (&**name, &**value)).collect();
            sent.retain(|(name, _)| *name != header);
            sent.extend(values.iter().map(|value| (header, *value)));
            let outcome = check("tools/call", &params, Some(&schema()), |wanted| {
                let named = sent.iter().filter(|(name, _)| *name == wanted);
                named.map(|(_, value)| value.as_bytes()).collect::<Vec<_>>().into_iter()
            });
            assert_eq!(outcome.is_ok(), agrees, "{header}: {values:?}");
        }
    }
}
