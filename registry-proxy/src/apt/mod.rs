//! Debian archives. The indexes are signed, so they pass unchanged, and packages are judged by their files' names.
//!
//! apt checks each file against the digest in those indexes itself.

mod listing;

use std::time::Duration;

use hyper::{Method, Response, StatusCode};
use ic_mitm::Body;
use url::Url;

pub(crate) use self::listing::Suites;
use crate::download::{Download, Wanted};
use crate::ecosystem::is_word;
use crate::refused::{Outcome, Refused};
use crate::visit::Visit;
use crate::{Event, Rule, Step};

const MAX_FOLDERS: usize = 8;
const MAX_SEGMENT_BYTES: usize = 200;
const INDEXES: [&str; 5] = ["InRelease", "Release", "Release.gpg", "Packages", "Sources"];
/// A language, an architecture or a size follows each.
const INDEX_FAMILIES: [&str; 6] =
    ["Translation-", "Contents-", "Components-", "Commands-", "CID-Index-", "icons-"];
const COMPRESSIONS: [&str; 6] = [".gz", ".xz", ".bz2", ".lzma", ".lz4", ".zst"];
const BINARIES: [&str; 3] = [".deb", ".udeb", ".ddeb"];
/// The parts of a source package, without their compression.
const SOURCES: [&str; 5] = [".dsc", ".orig.tar", ".debian.tar", ".tar", ".diff"];

/// The validated path of an index.
pub(crate) struct Index(String);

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

fn uncompressed(file: &str) -> &str {
    COMPRESSIONS.iter().find_map(|extension| file.strip_suffix(extension)).unwrap_or(file)
}

fn segments(rest: &str) -> Option<Vec<&str>> {
    let segments: Vec<_> = rest.split('/').collect();
    let is_plain =
        |it: &&str| it.len() <= MAX_SEGMENT_BYTES && is_word(it, "-_.+~:@") && !it.starts_with('.');
    (segments.len() <= MAX_FOLDERS + 1 && segments.iter().all(is_plain)).then_some(segments)
}

/// Spells the path as apt does, since some storage reads `+` as a space.
fn url(visit: &Visit, rest: &str) -> Outcome<Url> {
    visit.source.url(&rest.replace('+', "%2b").replace('~', "%7e"))
}

pub(crate) async fn serve(visit: &Visit, index: &Index, method: &Method) -> Outcome<Response<Body>> {
    let suite = listing::suite_of_release(&index.0);
    if suite.is_none() && !listing::has_index(visit, &index.0).await? {
        // apt takes a missing patch or hash as its cue to ask for the whole index.
        let reason = format!("'{}' is refused: no Release file of the archive lists it", index.0);
        return Err(Refused::new(StatusCode::NOT_FOUND, Rule::UnknownFile, reason));
    }
    let event =
        Event { file: Some(index.0.clone()), reason: "an index".into(), ..visit.event(Step::Lookup, None) };
    let response = visit.relay(method, url(visit, &index.0)?, None, event).await?;
    suite.inspect(|suite| visit.source.suites.remember(suite));
    Ok(response)
}

/// The name and the version in `NAME_VERSION_ARCH.deb`, or in a part of a source package.
fn release(file: &str) -> Option<(&str, &str)> {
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

fn path<'a>(visit: &Visit, wanted: &'a Wanted<'_>) -> Option<&'a str> {
    visit.source.under(wanted.origin, &wanted.path).filter(|rest| segments(rest).is_some())
}

pub(crate) fn packages_at(visit: &Visit, wanted: &Wanted<'_>) -> Vec<String> {
    path(visit, wanted).and(release(wanted.file())).map(|(name, _)| name.into()).into_iter().collect()
}

pub(crate) async fn find(
    visit: &Visit,
    package: &str,
    wanted: &Wanted<'_>,
    max_age: Duration,
) -> Outcome<Option<Download>> {
    let Some((path, (_, version))) = path(visit, wanted).zip(release(wanted.file())) else { return Ok(None) };
    if !listing::has_folder(visit, package, path, max_age).await? {
        return Ok(None);
    }
    let (version, file, unit) = (version.into(), wanted.file().into(), wanted.file().into());
    Ok(Some(Download { version, file, unit, url: url(visit, path)?, published: None, digest: None }))
}
