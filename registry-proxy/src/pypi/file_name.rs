//! The project and the version in the name of a Python distribution.

use crate::Ecosystem;

/// PEP 658 keeps a file's core metadata beside it, under this suffix.
pub(super) const METADATA: &str = ".metadata";
const SOURCES: [&str; 8] = [".tar.gz", ".zip", ".tar.bz2", ".tar.xz", ".tgz", ".tbz", ".tar", ".tar.z"];
/// Tags follow the version in these. Only wheels are still installed, but old projects list the rest.
const BUILT: [&str; 6] = [".whl", ".egg", ".exe", ".msi", ".rpm", ".dmg"];
const PLATFORMS: [&str; 3] = [".win", ".linux", ".macosx"];
const MAX_READINGS: usize = 3;

/// The name without its extension, and whether tags follow the version.
fn stem(file: &str) -> Option<(&str, bool)> {
    let lower = file.to_ascii_lowercase();
    let extension = SOURCES.iter().chain(&BUILT).find(|extension| lower.ends_with(*extension))?;
    Some((&file[..file.len() - extension.len()], BUILT.contains(extension)))
}

pub(crate) fn is_archive(file: &str) -> bool {
    stem(file.strip_suffix(METADATA).unwrap_or(file)).is_some()
}

/// Normalised names, the likeliest first. An old source archive's name may have dashes on both sides of the split.
pub(super) fn projects(file: &str) -> Vec<String> {
    let Some((stem, has_tags)) = stem(file) else { return Vec::new() };
    let starts_version = |dash: &usize| {
        stem[dash + 1..].trim_start_matches(['v', 'V']).starts_with(|c: char| c.is_ascii_digit())
    };
    let mut splits: Vec<_> = stem.match_indices('-').map(|(dash, _)| dash).filter(starts_version).collect();
    if !has_tags {
        splits.reverse();
    }
    splits.into_iter().take(MAX_READINGS).map(|dash| Ecosystem::Pypi.normalise(&stem[..dash])).collect()
}

/// `None` unless `file` is a distribution of `project`, a normalised name.
pub(super) fn version<'a>(project: &str, file: &'a str) -> Option<&'a str> {
    let (stem, has_tags) = stem(file)?;
    let dashes = stem.match_indices('-').map(|(dash, _)| dash).take(project.len());
    let dash = dashes
        .filter(|dash| *dash >= project.len())
        .find(|dash| Ecosystem::Pypi.normalise(&stem[..*dash]) == project)?;
    let rest = &stem[dash + 1..];
    let rest = if has_tags { rest.split('-').next()? } else { rest };
    // A local version, after `+`, may spell a platform too.
    let public = rest.split('+').next()?;
    Some(PLATFORMS.iter().find_map(|platform| public.find(platform)).map_or(rest, |end| &rest[..end]))
}
