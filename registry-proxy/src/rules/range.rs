//! Versions and ranges of them, as each ecosystem writes them.

use std::cmp::Ordering;

use pep440_rs::VersionSpecifiers;

use crate::Ecosystem;
use crate::ecosystem::is_word;

#[derive(Debug, thiserror::Error)]
pub enum BadRange {
    #[error("apt packages are judged by name alone")]
    Apt,
    #[error("{text:?} is not a range of versions in the syntax of {syntax}")]
    Syntax { text: String, syntax: &'static str },
}

/// Whether a doubtful version counts as inside a range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RangeReading {
    /// For a denial: prereleases count, and so does a version that cannot be read.
    Wide,
    /// For an exemption: only what the ecosystem's own client would pick.
    Narrow,
}

/// A range of versions, parsed in each ecosystem's syntax that accepts its text.
pub(super) struct Range {
    npm: Option<nodejs_semver::Range>,
    pypi: Option<VersionSpecifiers>,
    cargo: Option<semver::VersionReq>,
}

impl Range {
    pub(super) fn parse(only: Option<Ecosystem>, text: &str) -> Result<Self, BadRange> {
        let wanted = |ecosystem| !text.is_empty() && only.is_none_or(|only| only == ecosystem);
        let range = Self {
            npm: wanted(Ecosystem::Npm).then(|| npm_range(text)).flatten(),
            pypi: wanted(Ecosystem::Pypi).then(|| pypi_range(text)).flatten(),
            cargo: wanted(Ecosystem::Cargo).then(|| cargo_range(text)).flatten(),
        };
        match (&range, only) {
            (_, Some(Ecosystem::Apt)) => Err(BadRange::Apt),
            (Self { npm: None, pypi: None, cargo: None }, _) => {
                let syntax = only.map_or("npm, pypi or cargo", Ecosystem::name);
                Err(BadRange::Syntax { text: text.into(), syntax })
            }
            _ => Ok(range),
        }
    }

    /// An entry with no prefix that is written in another ecosystem's syntax is read in that syntax.
    pub(super) fn covers(&self, ecosystem: Ecosystem, version: &str, reading: RangeReading) -> bool {
        let is_wide = reading == RangeReading::Wide;
        let read_as = |syntax| match syntax {
            Ecosystem::Npm => self.npm.as_ref().map(|range| {
                let version = nodejs_semver::Version::parse(version).ok()?;
                Some(range.satisfies_with_prerelease(&version, is_wide))
            }),
            Ecosystem::Pypi => self.pypi.as_ref().map(|range| Some(range.contains(&version.parse().ok()?))),
            Ecosystem::Cargo => self.cargo.as_ref().map(|range| {
                let version = semver::Version::parse(version).ok()?;
                let release = semver::Version::new(version.major, version.minor, version.patch);
                let is_pin =
                    range.comparators.iter().all(|it| it.op == semver::Op::Exact && it.patch.is_some());
                Some(range.matches(&version) || (is_wide && !is_pin && range.matches(&release)))
            }),
            Ecosystem::Apt => None,
        };
        let verdict =
            read_as(ecosystem).unwrap_or_else(|| Ecosystem::ALL.into_iter().find_map(|it| read_as(it)?));
        verdict.unwrap_or(is_wide)
    }
}

/// npm's parser skips what it cannot read, which would quietly change a rule.
fn npm_range(text: &str) -> Option<nodejs_semver::Range> {
    let is_comparator = |word: &str| {
        let operators = ["<=", ">=", "~>", "<", ">", "=", "^", "~"];
        let version = operators.iter().find_map(|it| word.strip_prefix(it)).unwrap_or(word);
        let release = version.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
        let is_number = |part: &str| matches!(part, "x" | "X" | "*") || part.parse::<u64>().is_ok();
        version.is_empty()
            || word == "-"
            || (is_word(version, ".-+*")
                && release.split('.').count() <= 3
                && release.split('.').all(is_number))
    };
    let is_set = |set: &str| !set.trim().is_empty() && set.split_whitespace().all(is_comparator);
    text.split("||").all(is_set).then(|| nodejs_semver::Range::parse(text).ok())?
}

fn pypi_range(text: &str) -> Option<VersionSpecifiers> {
    let is_bare = text.starts_with(|c: char| c.is_ascii_digit());
    if is_bare { format!("=={text}").parse().ok() } else { text.parse().ok() }
}

/// A whole version stands for itself, as in `cargo install NAME@VERSION`.
fn cargo_range(text: &str) -> Option<semver::VersionReq> {
    if semver::Version::parse(text).is_ok() { format!("={text}").parse().ok() } else { text.parse().ok() }
}

/// `None` if either cannot be read.
pub(super) fn compare(ecosystem: Ecosystem, left: &str, right: &str) -> Option<Ordering> {
    fn by<V: Ord + std::str::FromStr>(left: &str, right: &str) -> Option<Ordering> {
        Some(left.parse::<V>().ok()?.cmp(&right.parse().ok()?))
    }
    match ecosystem {
        Ecosystem::Npm | Ecosystem::Cargo => by::<nodejs_semver::Version>(left, right),
        Ecosystem::Pypi => by::<pep440_rs::Version>(left, right),
        Ecosystem::Apt => None,
    }
}
