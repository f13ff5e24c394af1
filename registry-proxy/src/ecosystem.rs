//! The four kinds of registry, and how each spells a package's name.

use std::fmt;

use serde::Serialize;

/// npm's limit. The others' names are shorter in practice.
const MAX_NAME_BYTES: usize = 214;
const MAX_CRATE_NAME_BYTES: usize = 64;
const MAX_VERSION_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ecosystem {
    Npm,
    Pypi,
    Cargo,
    Apt,
}

impl Ecosystem {
    pub const ALL: [Self; 4] = [Self::Npm, Self::Pypi, Self::Cargo, Self::Apt];

    /// Its key in `packageInstall.registries`, and its prefix in a pattern.
    pub fn name(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Pypi => "pypi",
            Self::Cargo => "cargo",
            Self::Apt => "apt",
        }
    }

    /// The spelling under which rules compare a name.
    pub(crate) fn normalise(self, name: &str) -> String {
        let name = name.to_ascii_lowercase();
        match self {
            Self::Npm | Self::Apt => name,
            Self::Cargo => name.replace('_', "-"),
            Self::Pypi => {
                let mut dashed = name.replace(['_', '.'], "-").chars().collect::<Vec<_>>();
                dashed.dedup_by(|next, last| *next == '-' && *last == '-');
                dashed.into_iter().collect()
            }
        }
    }

    /// A valid name can be put into a URL, a header or a terminal as it is.
    pub(crate) fn is_name(self, name: &str) -> bool {
        let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
        name.len() <= MAX_NAME_BYTES
            && match self {
                Self::Npm => {
                    let is_part = |part: &str| is_word(part, "-_.~!*'()") && !part.starts_with('.');
                    match name.strip_prefix('@').and_then(|scoped| scoped.split_once('/')) {
                        Some((scope, own)) => is_part(scope) && is_part(own),
                        None => is_part(name) && name != "-" && !name.starts_with('_'),
                    }
                }
                Self::Pypi => starts_well && is_word(name, "-_."),
                Self::Cargo => is_word(name, "-_") && name.len() <= MAX_CRATE_NAME_BYTES,
                Self::Apt => starts_well && is_word(name, "-+."),
            }
    }
}

impl fmt::Display for Ecosystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Whether `text` is ASCII letters, digits and `marks`, and not empty.
pub(crate) fn is_word(text: &str, marks: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

/// Whether `text` has the length and the characters of a version in any ecosystem.
pub(crate) fn is_version(text: &str) -> bool {
    text.len() <= MAX_VERSION_BYTES && is_word(text, "-_.+!~:")
}
