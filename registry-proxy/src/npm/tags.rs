//! Moves the dist-tags that pointed at held versions.

use std::cell::LazyCell;

use indexmap::IndexMap;
use semver::Version;

/// Tags past this many lose their version instead of moving, which bounds the search.
const MAX_MOVED: usize = 256;

/// Moves each tag of a held version down to one that passed, or drops the tag if there is none. A tag never moves up,
/// since a higher version may be one that the publisher has not promoted.
pub(super) fn repair<'a>(
    tags: &'a IndexMap<String, String>,
    is_held: impl Fn(&str) -> bool,
    survivors: impl Iterator<Item = &'a str>,
) -> IndexMap<&'a str, &'a str> {
    let survivors = LazyCell::new(|| {
        survivors.filter_map(|text| Some((Version::parse(text).ok()?, text))).collect::<Vec<_>>()
    });
    let mut searches = 0;
    let mut moved = |tag: &str, original: &str| {
        searches += usize::from(tag != "latest");
        let original = Version::parse(original).ok().filter(|_| tag == "latest" || searches <= MAX_MOVED)?;
        let highest = |fits: &dyn Fn(&Version) -> bool| {
            let below = survivors.iter().filter(|(version, _)| *version <= original && fits(version));
            below.max().map(|(_, text)| *text)
        };
        let in_line =
            || highest(&|version| version.major == original.major && channel(version) == channel(&original));
        if tag == "latest" { highest(&|version| version.pre.is_empty()).or_else(in_line) } else { in_line() }
    };
    let repaired = tags.iter().filter_map(|(tag, version)| {
        Some((tag.as_str(), if is_held(version) { moved(tag, version)? } else { version.as_str() }))
    });
    repaired.collect()
}

/// The word that a prerelease begins with, such as `beta`. `None` for a stable version.
fn channel(version: &Version) -> Option<&str> {
    version.pre.split(|c: char| !c.is_ascii_alphabetic()).next().filter(|_| !version.pre.is_empty())
}
