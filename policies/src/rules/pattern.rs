//! Globs over names and argument text, in which `*` matches any characters.

use std::borrow::Cow;
use std::fmt;

use globset::{GlobBuilder, GlobMatcher};
use serde::Deserialize;

pub(crate) const GLOB_CHARACTERS: [char; 5] = ['*', '?', '[', '{', '\\'];

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum Pattern {
    Exact(String),
    /// `text*`, the usual glob, which needs no automaton.
    Prefix(String),
    Glob(Box<GlobMatcher>),
}

impl Pattern {
    pub(crate) fn matches(&self, text: &str) -> bool {
        match self {
            Self::Exact(exact) => text == exact,
            Self::Prefix(prefix) => text.starts_with(prefix),
            Self::Glob(glob) => glob.is_match(text),
        }
    }

    /// As it was written.
    pub(crate) fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Exact(exact) => exact.into(),
            Self::Prefix(prefix) => format!("{prefix}*").into(),
            Self::Glob(glob) => glob.glob().glob().into(),
        }
    }

    pub(crate) fn exact(&self) -> Option<&str> {
        if let Self::Exact(exact) = self { Some(exact) } else { None }
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text().fmt(f)
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Ok(match text.find(GLOB_CHARACTERS) {
            None => Self::Exact(text),
            Some(at) if &text[at..] == "*" => Self::Prefix(text[..at].to_owned()),
            Some(_) => Self::Glob(compile_glob(&text, false)?),
        })
    }
}

pub(crate) fn compile_glob(text: &str, for_paths: bool) -> Result<Box<GlobMatcher>, String> {
    // globset panics on a glob whose automaton passes its size limit.
    const MAX_GLOB_BYTES: usize = 1024;
    if text.len() > MAX_GLOB_BYTES || text.matches('{').count() > 32 {
        return Err(format!("a glob may have at most {MAX_GLOB_BYTES} bytes and 32 groups"));
    }
    let glob = GlobBuilder::new(text).literal_separator(for_paths).empty_alternates(true).build();
    glob.map(|glob| Box::new(glob.compile_matcher())).map_err(|error| error.to_string())
}
