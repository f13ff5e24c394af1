//! Arguments as a tree in which numbers keep their spelling, so that `1` and `1.0` stay different calls.

use ic_base::json::Members;
use indexmap::IndexMap;
use serde::{Serialize, Serializer, de};
use serde_json::value::RawValue;

const MAX_DEPTH: usize = 128;

/// Serializes in canonical form: keys sorted, no whitespace, one spelling for each string.
pub(crate) enum JsonTree<'a> {
    Object(IndexMap<String, JsonTree<'a>>),
    Array(Vec<JsonTree<'a>>),
    Text(String),
    /// A number, `true`, `false` or `null`.
    Literal(&'a RawValue),
}

impl<'a> JsonTree<'a> {
    /// Refuses a repeated key, since the approver and the server might each heed a different one.
    pub(crate) fn parse(raw: &'a RawValue) -> serde_json::Result<Self> {
        Self::parse_within(raw, MAX_DEPTH)
    }

    fn parse_within(raw: &'a RawValue, depth: usize) -> serde_json::Result<Self> {
        let depth = depth
            .checked_sub(1)
            .ok_or_else(|| de::Error::custom(format_args!("nested more than {MAX_DEPTH} deep")))?;
        let child = |raw| Self::parse_within(raw, depth);
        let text = raw.get();
        match text.as_bytes().first() {
            Some(b'{') => {
                let mut members = IndexMap::new();
                for (key, raw) in serde_json::from_str::<Members<String>>(text)?.0 {
                    if members.insert(key, child(raw)?).is_some() {
                        return Err(de::Error::custom("a key appears twice"));
                    }
                }
                Ok(Self::Object(members))
            }
            Some(b'[') => serde_json::from_str::<Vec<&RawValue>>(text)?
                .into_iter()
                .map(child)
                .collect::<Result<_, _>>()
                .map(Self::Array),
            Some(b'"') => serde_json::from_str(text).map(Self::Text),
            _ => Ok(Self::Literal(raw)),
        }
    }
}

impl Serialize for JsonTree<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Object(members) => {
                let mut sorted: Vec<_> = members.iter().collect();
                sorted.sort_unstable_by_key(|(key, _)| *key);
                serializer.collect_map(sorted)
            }
            Self::Array(items) => items.serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::Literal(raw) => raw.serialize(serializer),
        }
    }
}
