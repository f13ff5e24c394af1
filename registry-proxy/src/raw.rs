//! Reads JSON as places in its text, and writes it again with some parts left out.

use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use ic_base::json::{Members, span};
use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::answer::Pieces;

/// Versions or files of one package.
pub(crate) const MAX_ITEMS: usize = 200_000;

pub(crate) type Span = Range<usize>;

/// What is wrong with a registry's document. None of these quotes the registry's text.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(crate) enum BadMetadata {
    #[error("it is not UTF-8 text")]
    NotUtf8,
    #[error("it is not JSON (line {line}, column {column})")]
    NotJson { line: usize, column: usize },
    #[error("it has a missing, repeated or mistyped part, or too many (line {line}, column {column})")]
    WrongShape { line: usize, column: usize },
    #[error("it has `{0}` twice")]
    Repeated(&'static str),
    #[error("it lists no `{0}`")]
    Missing(&'static str),
    #[error("`{0}` is not an object")]
    NotAnObject(&'static str),
    #[error("it lists more than {0} {1}")]
    ListsTooMany(usize, &'static str),
    #[error("the registry links to more than {0} other hosts")]
    TooManyHosts(usize),
    #[error("it cannot be decompressed")]
    Compression,
    #[error("it is neither JSON nor HTML")]
    NotAPage,
    #[error("a file in it has no name or no URL")]
    UnnamedFile,
    #[error("config.json is larger than {} KiB", .0 >> 10)]
    LargeCargoConfig(usize),
    #[error("config.json has no `dl`")]
    NoDownloadTemplate,
    #[error("the `dl` of config.json is not a URL with the crate's name in its path or query")]
    BadDownloadTemplate,
    #[error("it has more than {MAX_ITEMS} lines")]
    TooManyLines,
    #[error("no line of it is a release of this crate")]
    NoRelease,
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, BadMetadata> {
    serde_json::from_str(text).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        if error.is_data() {
            BadMetadata::WrongShape { line, column }
        } else {
            BadMetadata::NotJson { line, column }
        }
    })
}

pub(crate) fn text_of(bytes: &[u8]) -> Result<&str, BadMetadata> {
    str::from_utf8(bytes).map_err(|_| BadMetadata::NotUtf8)
}

pub(crate) struct Member {
    pub(crate) key: String,
    /// From the start of the key to the end of the value.
    pub(crate) whole: Span,
    pub(crate) value: Span,
}

pub(crate) type Object<'a> = Members<'a, &'a RawValue, MAX_ITEMS>;

/// Finds where each member of `object`, which was borrowed from `text`, lies in it.
pub(crate) fn located(object: Object<'_>, text: &str) -> Result<Vec<Member>, BadMetadata> {
    let member = |(key, value): (&RawValue, &RawValue)| {
        let value = span(text, value);
        Ok(Member { key: parse(key.get())?, whole: span(text, key).start..value.end, value })
    };
    object.0.into_iter().map(member).collect()
}

/// The members of the object at `at` in `text`.
pub(crate) fn members(text: &str, at: Span) -> Result<Vec<Member>, BadMetadata> {
    located(parse(&text[at])?, text)
}

/// The member named `key`. A repeated one is refused, because a client and the gate might each read a different copy.
pub(crate) fn only<'a>(members: &'a [Member], key: &'static str) -> Result<Option<&'a Member>, BadMetadata> {
    let mut named = members.iter().filter(|member| member.key == key);
    let first = named.next();
    if named.next().is_some() { Err(BadMetadata::Repeated(key)) } else { Ok(first) }
}

pub(crate) struct Array<'a>(pub(crate) Vec<&'a RawValue>);

impl<'de> Deserialize<'de> for Array<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Items;
        impl<'de> Visitor<'de> for Items {
            type Value = Array<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an array")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
                let mut all = Vec::new();
                while let Some(item) = items.next_element()? {
                    if all.len() == MAX_ITEMS {
                        return Err(A::Error::custom("too many items"));
                    }
                    all.push(item);
                }
                Ok(Array(all))
            }
        }
        deserializer.deserialize_seq(Items)
    }
}

/// What becomes of one item of a list.
pub(crate) enum ItemEdit {
    Kept(Span),
    Replaced(String),
    Dropped,
}

impl ItemEdit {
    pub(crate) fn kept_if(is_kept: bool, span: &Span) -> Self {
        if is_kept { Self::Kept(span.clone()) } else { Self::Dropped }
    }
}

/// Writes the items of one list in `raw` with `separator` between them. Neighbours that are kept make one piece.
pub(crate) fn join(
    out: &mut Pieces,
    raw: &Bytes,
    separator: &'static str,
    item_edits: impl Iterator<Item = ItemEdit>,
) {
    let (mut run, mut is_first) = (None::<Span>, true);
    let mut write = |piece: Bytes| {
        if !std::mem::take(&mut is_first) {
            out.push(separator);
        }
        out.push(piece);
    };
    for edit in item_edits.chain([ItemEdit::Dropped]) {
        if let ItemEdit::Kept(span) = edit {
            run = Some(run.map_or(span.start, |run| run.start)..span.end);
            continue;
        }
        if let Some(run) = run.take() {
            write(raw.slice(run));
        }
        if let ItemEdit::Replaced(text) = edit {
            write(text.into());
        }
    }
}
