//! Globs over names and argument text, in which `*` matches any characters.

use std::borrow::Cow;
use std::fmt;

use globset::{GlobBuilder, GlobMatcher};
use serde::Deserialize;

pub(crate) const GLOB_CHARACTERS: [char; 5] = ['*', '?', '[', '{', '\\'];
/// globset panics on a glob whose automaton passes its size limit, so larger globs are refused first.
const MAX_GLOB_BYTES: usize = 1024;
const MAX_GLOB_GROUPS: usize = 32;

#[derive(Debug, thiserror::Error)]
pub(crate) enum BadGlob {
    #[error("a glob may have at most {MAX_GLOB_BYTES} bytes and {MAX_GLOB_GROUPS} groups")]
    TooLarge,
    #[error(transparent)]
    Syntax(#[from] globset::Error),
}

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
    type Error = BadGlob;

    fn try_from(text: String) -> Result<Self, BadGlob> {
        Ok(match text.find(GLOB_CHARACTERS) {
            None => Self::Exact(text),
            Some(at) if &text[at..] == "*" => Self::Prefix(text[..at].to_owned()),
            Some(_) => Self::Glob(compile_glob(&text, false)?),
        })
    }
}

pub(crate) fn compile_glob(text: &str, for_paths: bool) -> Result<Box<GlobMatcher>, BadGlob> {
    if text.len() > MAX_GLOB_BYTES || text.matches('{').count() > MAX_GLOB_GROUPS {
        return Err(BadGlob::TooLarge);
    }
    let glob = GlobBuilder::new(text).literal_separator(for_paths).empty_alternates(true).build()?;
    Ok(Box::new(glob.compile_matcher()))
}
