//! Reads JSON as places in its text, and writes it again with some parts left out.

use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::answer::Pieces;

/// Versions or files of one package.
pub(crate) const MAX_ITEMS: usize = 200_000;

pub(crate) type Span = Range<usize>;

/// Where `part`, which was borrowed from `text`, lies in it.
pub(crate) fn span(text: &str, part: &RawValue) -> Span {
    let start = part.get().as_ptr().addr() - text.as_ptr().addr();
    start..start + part.get().len()
}

pub(crate) fn text_of(bytes: &[u8]) -> Result<&str, String> {
    str::from_utf8(bytes).map_err(|_| "it is not UTF-8 text".into())
}

/// Leaves out serde's message, which quotes the registry's text.
pub(crate) fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|error| {
        let fault = if error.is_data() {
            "has a missing, repeated or mistyped part, or too many"
        } else {
            "is not JSON"
        };
        format!("it {fault} (line {}, column {})", error.line(), error.column())
    })
}

pub(crate) struct Member {
    pub(crate) key: String,
    /// From the start of the key to the end of the value.
    pub(crate) whole: Span,
    pub(crate) value: Span,
}

/// An object's keys and values, in order and with any repeats.
#[derive(Default)]
pub(crate) struct Object<'a>(pub(crate) Vec<(&'a RawValue, &'a RawValue)>);

impl Object<'_> {
    pub(crate) fn members(self, text: &str) -> Result<Vec<Member>, String> {
        let member = |(key, value): (&RawValue, &RawValue)| {
            let value = span(text, value);
            Ok(Member { key: parse(key.get())?, whole: span(text, key).start..value.end, value })
        };
        self.0.into_iter().map(member).collect()
    }
}

/// The members of the object at `at` in `text`.
pub(crate) fn members(text: &str, at: Span) -> Result<Vec<Member>, String> {
    parse::<Object<'_>>(&text[at])?.members(text)
}

/// The one member named `key`. Two would leave a client and the gate to choose differently.
pub(crate) fn only<'a>(members: &'a [Member], key: &str) -> Result<Option<&'a Member>, String> {
    let mut named = members.iter().filter(|member| member.key == key);
    let first = named.next();
    if named.next().is_some() { Err(format!("it has `{key}` twice")) } else { Ok(first) }
}

pub(crate) struct Array<'a>(pub(crate) Vec<&'a RawValue>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries;
        impl<'de> Visitor<'de> for Entries {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                bounded(|| map.next_entry()).map(Object)
            }
        }
        deserializer.deserialize_map(Entries)
    }
}

impl<'de> Deserialize<'de> for Array<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Items;
        impl<'de> Visitor<'de> for Items {
            type Value = Array<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an array")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
                bounded(|| items.next_element()).map(Array)
            }
        }
        deserializer.deserialize_seq(Items)
    }
}

pub(crate) fn bounded<T, E: Error>(mut next: impl FnMut() -> Result<Option<T>, E>) -> Result<Vec<T>, E> {
    let mut all = Vec::new();
    while let Some(item) = next()? {
        if all.len() == MAX_ITEMS {
            return Err(E::custom("too many items"));
        }
        all.push(item);
    }
    Ok(all)
}

/// What becomes of one item of a list.
pub(crate) enum Fate {
    Kept(Span),
    Replaced(String),
    Dropped,
}

impl Fate {
    pub(crate) fn kept_if(is_kept: bool, span: &Span) -> Self {
        if is_kept { Self::Kept(span.clone()) } else { Self::Dropped }
    }
}

/// Writes the items of one list in `raw` with `separator` between them. Neighbours that are kept make one piece.
pub(crate) fn join(
    out: &mut Pieces,
    raw: &Bytes,
    separator: &'static str,
    fates: impl Iterator<Item = Fate>,
) {
    let (mut run, mut is_first) = (None::<Span>, true);
    let mut write = |piece: Bytes| {
        if !std::mem::take(&mut is_first) {
            out.push(separator);
        }
        out.push(piece);
    };
    for fate in fates.chain([Fate::Dropped]) {
        if let Fate::Kept(span) = fate {
            run = Some(run.map_or(span.start, |run| run.start)..span.end);
            continue;
        }
        if let Some(run) = run.take() {
            write(raw.slice(run));
        }
        if let Fate::Replaced(text) = fate {
            write(text.into());
        }
    }
}
