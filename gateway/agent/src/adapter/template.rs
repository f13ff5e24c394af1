//! Fills in `{{placeholders}}`. It works on parsed values and in one pass, so a value is never read as syntax.

use std::collections::BTreeMap;

use serde_json::Value;

pub(crate) const NAMES: [&str; 13] = [
    "task",
    "conversation",
    "model",
    "provider",
    "key",
    "keyTail",
    "home",
    "workspace",
    "orientation",
    "mcpCommand",
    "mcpArgs",
    "projectServers",
    "projectRemoteServers",
];

/// The placeholders that have a value: a string, or a list of strings.
#[derive(Default)]
pub(crate) struct Values(pub(crate) BTreeMap<&'static str, Value>);

/// Splits off the first placeholder: the text before it, its name and the text after it.
fn split(text: &str) -> Option<(&str, &str, &str)> {
    text.match_indices('{').find_map(|(start, _)| {
        let rest = text[start..].strip_prefix("{{")?.trim_start_matches(' ');
        let (name, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?);
        let after = rest.trim_start_matches(' ').strip_prefix("}}")?;
        (!name.is_empty()).then_some((&text[..start], name, after))
    })
}

fn names_in(text: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(split(text), |(_, _, after)| split(after)).map(|(_, name, _)| name)
}

pub(crate) fn names(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => names_in(text).collect(),
        Value::Array(items) => items.iter().flat_map(names).collect(),
        Value::Object(map) => map.iter().flat_map(|(key, value)| names_in(key).chain(names(value))).collect(),
        _ => Vec::new(),
    }
}

pub(crate) fn mentions(value: &Value, name: &str) -> bool {
    names(value).contains(&name)
}

impl Values {
    /// `None` if a placeholder has no value. A list becomes words that are quoted as for a shell.
    pub(crate) fn text(&self, mut template: &str) -> Option<String> {
        let mut text = String::new();
        while let Some((before, name, after)) = split(template) {
            text.push_str(before);
            match self.0.get(name)? {
                Value::Array(words) => {
                    text += &shlex::try_join(words.iter().filter_map(Value::as_str)).ok()?
                }
                value => text += value.as_str()?,
            }
            template = after;
        }
        Some(text + template)
    }

    pub(crate) fn scalar(&self, template: &Value) -> Option<String> {
        match template {
            Value::Null => None,
            Value::String(text) => self.text(text),
            other => Some(other.to_string()),
        }
    }

    /// An item or a key with a placeholder that has no value is left out. A key that is a list stands for each
    /// of its items.
    pub(crate) fn value(&self, template: &Value) -> Option<Value> {
        Some(match template {
            Value::String(text) => {
                self.list(template).cloned().map(Value::from).or_else(|| self.text(text).map(Value::from))?
            }
            Value::Array(items) => items
                .iter()
                .flat_map(|item| self.list(item).cloned().unwrap_or_else(|| Vec::from_iter(self.value(item))))
                .collect(),
            Value::Object(map) => map
                .iter()
                .flat_map(|(key, value)| {
                    let keys = self.words(&key.as_str().into()).into_iter().flatten();
                    keys.filter_map(|key| Some((key, self.value(value)?)))
                })
                .collect(),
            other => other.clone(),
        })
    }

    /// A nested list is a group, which is left out as a whole if a placeholder in it has no value.
    pub(crate) fn words(&self, template: &Value) -> Option<Vec<String>> {
        match template.as_array() {
            Some(group) => {
                Some(group.iter().map(|item| self.words(item)).collect::<Option<Vec<_>>>()?.concat())
            }
            None => match self.list(template) {
                Some(words) => Some(words.iter().filter_map(Value::as_str).map(str::to_owned).collect()),
                None => Some(vec![self.scalar(template)?]),
            },
        }
    }

    /// The list for which `template` stands, if it is just that one placeholder.
    fn list(&self, template: &Value) -> Option<&Vec<Value>> {
        let ("", name, "") = split(template.as_str()?)? else { return None };
        self.0.get(name)?.as_array()
    }
}
