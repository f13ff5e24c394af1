//! The entries of `deniedPackages` and `allowedPackages`.

use std::path::PathBuf;

use globset::{Glob, GlobBuilder, GlobSet};

use super::range::{BadRange, Range};
use crate::Ecosystem;
use crate::ecosystem::is_word;

#[derive(Debug, thiserror::Error)]
pub enum RulesError {
    /// `list` is `deniedPackages` or `allowedPackages`, and `index` counts from 0.
    #[error(
        "{entry:?} in {list}: {problem}; write an entry like left-pad, @scope/*, npm:lodash@<4.17.21 or pypi:requests>=2,<3"
    )]
    Pattern { list: &'static str, index: usize, entry: String, problem: BadPattern },
    #[error("the folder of OSV advisories, {0:?}, is not a folder")]
    OsvFolder(PathBuf),
}

#[derive(Debug, thiserror::Error)]
pub enum BadPattern {
    #[error("the prefix is not npm:, pypi:, cargo: or apt:")]
    Prefix,
    #[error("it does not begin with a package's name or a glob")]
    Name,
    #[error("{}", .0.kind())]
    Glob(#[from] globset::Error),
    #[error(transparent)]
    Range(#[from] BadRange),
}

pub(super) struct Pattern {
    pub(super) text: String,
    pub(super) range: Option<Range>,
}

pub(super) struct Patterns {
    entries: Vec<Pattern>,
    /// For each ecosystem, its globs and the entry that each came from.
    globs: Vec<(Ecosystem, GlobSet, Vec<usize>)>,
}

impl Patterns {
    pub(super) fn parse(list: &'static str, texts: &[String]) -> Result<Self, RulesError> {
        let fault = |index: usize, problem| RulesError::Pattern {
            list,
            index,
            entry: texts.get(index).cloned().unwrap_or_default(),
            problem,
        };
        let (mut entries, mut all) = (Vec::new(), Vec::new());
        for (index, text) in texts.iter().enumerate() {
            let (pattern, globs) = parse_entry(text.trim()).map_err(|problem| fault(index, problem))?;
            entries.push(pattern);
            all.extend(globs.into_iter().map(|(ecosystem, glob)| (ecosystem, glob, index)));
        }
        let mut globs = Vec::new();
        for ecosystem in Ecosystem::ALL {
            let own = all.iter().filter(|(own, ..)| *own == ecosystem);
            let (own, indices): (Vec<_>, _) = own.map(|(_, glob, index)| (glob, *index)).unzip();
            globs.push((ecosystem, GlobSet::new(own).map_err(|error| fault(0, error.into()))?, indices));
        }
        Ok(Self { entries, globs })
    }

    /// The entries whose glob matches, whatever their range.
    pub(super) fn naming(&self, ecosystem: Ecosystem, name: &str) -> Vec<&Pattern> {
        let own = self.globs.iter().filter(|(own, ..)| *own == ecosystem);
        let name = ecosystem.normalise(name);
        own.flat_map(|(_, set, indices)| set.matches(&name).into_iter().map(|at| &self.entries[indices[at]]))
            .collect()
    }
}

fn parse_entry(text: &str) -> Result<(Pattern, Vec<(Ecosystem, Glob)>), BadPattern> {
    let (only, rest) = match text.split_once(':') {
        Some((prefix, rest)) => {
            let named = Ecosystem::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(prefix.trim()));
            (Some(named.ok_or(BadPattern::Prefix)?), rest.trim())
        }
        None => (None, text),
    };
    let (name, range) = rest.split_at(range_start(rest));
    if !is_word(name, "@/-_.+*?[]{},!^") || name.starts_with('!') {
        return Err(BadPattern::Name);
    }
    let range = range.trim();
    let range = match range.strip_prefix('@').unwrap_or(range).trim() {
        "" if range.is_empty() => None,
        "*" => None,
        range => Some(Range::parse(only, range)?),
    };
    let applies =
        |it: &Ecosystem| only.is_none_or(|only| only == *it) && (*it != Ecosystem::Apt || range.is_none());
    let mut globs = Vec::new();
    for ecosystem in Ecosystem::ALL.into_iter().filter(applies) {
        let glob = GlobBuilder::new(&ecosystem.normalise(name)).literal_separator(true).build();
        globs.push((ecosystem, glob?));
    }
    Ok((Pattern { text: text.into(), range }, globs))
}

/// Where the version range starts. A scope's `@`, and the `!` or `^` that negates a class, are part of the glob.
fn range_start(text: &str) -> usize {
    let mut previous = None;
    let starts = |c: char| {
        let starts = match c {
            '@' => !matches!(previous, None | Some('{' | ',')),
            '!' | '^' => !matches!(previous, None | Some('[')),
            _ => c.is_whitespace() || "<>=~".contains(c),
        };
        previous = Some(c);
        starts
    };
    text.find(starts).unwrap_or(text.len())
}
