//! Arguments as a tree in which numbers keep their spelling, so that `1` and `1.0` stay different calls.

use std::fmt;

use indexmap::IndexMap;
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

const MAX_DEPTH: usize = 128;

/// Serializes in canonical form: keys sorted, no whitespace, one spelling for each string.
pub(crate) enum Json<'a> {
    Object(IndexMap<String, Json<'a>>),
    Array(Vec<Json<'a>>),
    Text(String),
    /// A number, `true`, `false` or `null`.
    Literal(&'a RawValue),
}

impl<'a> Json<'a> {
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
            Some(b'{') => serde_json::Deserializer::from_str(text)
                .deserialize_map(UniqueMembers)?
                .into_iter()
                .map(|(key, raw)| Ok((key, child(raw)?)))
                .collect::<Result<_, _>>()
                .map(Self::Object),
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

impl Serialize for Json<'_> {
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

struct UniqueMembers;

impl<'de> Visitor<'de> for UniqueMembers {
    type Value = IndexMap<String, &'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = IndexMap::new();
        while let Some((key, value)) = map.next_entry()? {
            if members.insert(key, value).is_some() {
                return Err(de::Error::custom("a key appears twice"));
            }
        }
        Ok(members)
    }
}
