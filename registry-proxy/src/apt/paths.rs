//! The paths in a Debian archive: which are indexes, and which package a file belongs to.

use crate::ecosystem::is_word;

const MAX_FOLDERS: usize = 8;
const MAX_SEGMENT_BYTES: usize = 200;
pub(super) const INDEXES: [&str; 5] = ["InRelease", "Release", "Release.gpg", "Packages", "Sources"];
/// A language, an architecture or a size follows each.
const INDEX_FAMILIES: [&str; 6] =
    ["Translation-", "Contents-", "Components-", "Commands-", "CID-Index-", "icons-"];
const COMPRESSIONS: [&str; 6] = [".gz", ".xz", ".bz2", ".lzma", ".lz4", ".zst"];
pub(super) const BINARIES: [&str; 3] = [".deb", ".udeb", ".ddeb"];
/// The parts of a source package, without their compression.
const SOURCES: [&str; 5] = [".dsc", ".orig.tar", ".debian.tar", ".tar", ".diff"];

/// The validated path of an index.
pub(crate) struct Index(pub(super) String);

impl Index {
    pub(crate) fn of(rest: &str) -> Option<Self> {
        let is_index = match segments(rest)?.as_slice() {
            [.., "by-hash", "SHA256" | "SHA512" | "SHA1" | "MD5Sum", hash] => {
                [32, 40, 64, 128].contains(&hash.len()) && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
            }
            [.., folder, patch] if folder.strip_suffix(".diff").is_some_and(is_index_name) => {
                *patch == "Index"
                    || uncompressed(patch).chars().all(|c| c.is_ascii_digit() || "TF-.".contains(c))
            }
            [.., "i18n", "Index"] => true,
            [.., file] => is_index_name(uncompressed(file)),
            [] => false,
        };
        is_index.then(|| Self(rest.into()))
    }
}

fn is_index_name(name: &str) -> bool {
    let is_variant = |variant: &str| {
        let variant =
            variant.strip_suffix(".yml").or_else(|| variant.strip_suffix(".tar")).unwrap_or(variant);
        let variant = variant.strip_suffix(".json").unwrap_or(variant);
        variant.len() <= 32 && is_word(variant, "-_@")
    };
    INDEXES.contains(&name)
        || INDEX_FAMILIES.iter().any(|family| name.strip_prefix(family).is_some_and(is_variant))
}

pub(super) fn uncompressed(file: &str) -> &str {
    COMPRESSIONS.iter().find_map(|extension| file.strip_suffix(extension)).unwrap_or(file)
}

pub(super) fn segments(rest: &str) -> Option<Vec<&str>> {
    let segments: Vec<_> = rest.split('/').collect();
    let is_plain =
        |it: &&str| it.len() <= MAX_SEGMENT_BYTES && is_word(it, "-_.+~:@") && !it.starts_with('.');
    (segments.len() <= MAX_FOLDERS + 1 && segments.iter().all(is_plain)).then_some(segments)
}

/// The name and the version in `NAME_VERSION_ARCH.deb`, or in a part of a source package.
pub(super) fn release(file: &str) -> Option<(&str, &str)> {
    let (name, rest) = file.split_once('_')?;
    let version = match BINARIES.iter().find_map(|extension| rest.strip_suffix(extension)) {
        Some(rest) => rest.split_once('_').filter(|(_, architecture)| is_word(architecture, "-"))?.0,
        None => {
            let rest = uncompressed(rest.strip_suffix(".asc").unwrap_or(rest));
            SOURCES.iter().find_map(|extension| rest.strip_suffix(extension))?.split(".orig-").next()?
        }
    };
    Some((name, version))
}
