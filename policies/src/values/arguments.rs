//! A request's arguments, both parsed and as they were spelt.

use indexmap::IndexMap;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::Verdict;
use crate::verdict::quoted;

#[derive(Debug, thiserror::Error)]
pub enum ArgumentsError {
    #[error("the arguments must be a JSON object")]
    NotAnObject,
    #[error("the arguments cannot be read: {0}")]
    Unreadable(#[from] serde_json::Error),
}

#[derive(Debug, Clone)]
pub struct Arguments {
    value: Value,
    raw: Box<str>,
}

/// A new string for one top-level argument, or for one element of it.
#[derive(Debug)]
pub(crate) struct Edit<'a> {
    pub key: &'a str,
    pub element: Option<usize>,
    pub text: String,
}

impl Arguments {
    /// Absent and `null` arguments count as an empty object.
    pub fn parse(raw: Option<&RawValue>) -> Result<Self, ArgumentsError> {
        let raw = raw.map(RawValue::get).filter(|raw| *raw != "null").unwrap_or("{}");
        if !raw.starts_with('{') {
            return Err(ArgumentsError::NotAnObject);
        }
        let value = serde_json::from_str(raw)?;
        Ok(Self { value, raw: raw.into() })
    }

    pub(crate) fn of(members: Map<String, Value>) -> Self {
        let value = Value::Object(members);
        Self { raw: value.to_string().into(), value }
    }

    /// Always an object.
    pub fn value(&self) -> &Value {
        &self.value
    }

    pub(crate) fn raw(&self) -> &str {
        &self.raw
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.value.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
    }

    pub(crate) fn get(&self, key: &str) -> Result<Option<&Value>, Verdict> {
        self.value.as_object().map_or(Ok(None), |object| member(object, key))
    }

    /// The arguments with `edits` applied and every other byte kept. A key that is absent goes at the end.
    pub(crate) fn edited(&self, edits: &[Edit]) -> Option<Box<RawValue>> {
        let members = raw_members(&self.raw)?;
        let mut elements = IndexMap::new();
        let mut splices = Vec::with_capacity(edits.len());
        let mut is_empty = members.is_empty();
        for edit in edits {
            let text = Value::from(edit.text.as_str()).to_string();
            let Some(&member) = members.get(edit.key) else {
                let comma = if std::mem::take(&mut is_empty) { "" } else { "," };
                splices.push((self.raw.rfind('}')?, 0, format!("{comma}{}:{text}", Value::from(edit.key))));
                continue;
            };
            let old = match edit.element {
                None => member,
                Some(index) => *elements
                    .entry(edit.key)
                    .or_insert_with(|| raw_elements(member.get()))
                    .as_ref()?
                    .get(index)?,
            };
            splices.push((old.get().as_ptr().addr() - self.raw.as_ptr().addr(), old.get().len(), text));
        }
        splices.sort_by_key(|(start, ..)| *start);
        let mut output = String::with_capacity(self.raw.len() + 128);
        let mut copied = 0;
        for (start, length, text) in splices {
            output.push_str(self.raw.get(copied..start)?);
            output.push_str(&text);
            copied = start + length;
        }
        output.push_str(self.raw.get(copied..)?);
        RawValue::from_string(output).ok()
    }
}

pub(crate) fn raw_members(object: &str) -> Option<IndexMap<String, &RawValue>> {
    serde_json::from_str(object).ok()
}

pub(crate) fn raw_elements(array: &str) -> Option<Vec<&RawValue>> {
    serde_json::from_str(array).ok()
}

/// Looks up a key that the policy reads. Some servers match keys in any letter case, so another spelling
/// of it could carry a value that was never judged.
pub(crate) fn member<'a>(object: &'a Map<String, Value>, key: &str) -> Result<Option<&'a Value>, Verdict> {
    let mut found = None;
    for (given, value) in object {
        if given == key {
            found = Some(value);
        } else if same_ignoring_case(given, key) {
            let reason = format!("The argument {} differs from `{key}` only in letter case.", quoted(given));
            return Err(Verdict::deny("structural-ambiguous-argument", reason));
        }
    }
    Ok(found)
}

fn same_ignoring_case(one: &str, other: &str) -> bool {
    fn fold(text: &str) -> impl Iterator<Item = char> {
        text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
    }
    if one.is_ascii() && other.is_ascii() {
        one.eq_ignore_ascii_case(other)
    } else {
        fold(one).eq(fold(other))
    }
}
