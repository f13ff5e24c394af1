//! Writes a suggested policy for a person to read. Logged text is only ever a quoted string, with
//! whatever a terminal or an editor would not show spelt out.

use ic_base::text::printable;
use serde_json::Value;

const HEADING: &str =
    "# Suggested from an audit log. It allows what the agent did, wise or not: review every rule.\n";
/// YAML reads these as something other than text.
const RESERVED: [&str; 12] =
    ["null", "true", "false", "y", "n", "yes", "no", "on", "off", "nan", "inf", "infinity"];

pub fn render_yaml(policy: &Value) -> String {
    let mut text = HEADING.to_owned();
    for (key, value) in members(policy) {
        text += &match value {
            Value::Array(rules) if !rules.is_empty() => {
                let rule = |rule| format!("  - {}\n", pairs(rule).join("\n    "));
                format!("{key}:\n{}", rules.iter().map(rule).collect::<String>())
            }
            Value::Object(_) => format!("{key}:\n  {}\n", pairs(value).join("\n  ")),
            _ => format!("{key}: {}\n", flow(value)),
        };
    }
    text
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn pairs(object: &Value) -> Vec<String> {
    members(object).map(|(key, value)| format!("{}: {}", string(key), flow(value))).collect()
}

fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => string(text),
        Value::Array(elements) => format!("[{}]", elements.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(_) => format!("{{{}}}", pairs(value).join(", ")),
        _ => value.to_string(),
    }
}

fn string(text: &str) -> String {
    let is_word = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || matches!(it, '-' | '_'));
    if is_word && !RESERVED.iter().any(|word| word.eq_ignore_ascii_case(text)) {
        return text.to_owned();
    }
    let spell = |character: char| match character.to_string() {
        plain if matches!(character, '"' | '\\') => format!("\\{plain}"),
        plain if printable(&plain) == plain => plain,
        _ if character <= '\u{ffff}' => format!("\\u{:04x}", u32::from(character)),
        _ => format!("\\U{:08x}", u32::from(character)),
    };
    format!("\"{}\"", text.chars().map(spell).collect::<String>())
}
