//! Checks that a requested folder exists in the archive. Otherwise a client could send data out in a made-up path.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;
use std::time::Duration;

use flate2::read::MultiGzDecoder;
use lzma_rust2::XzReader;
use tokio::time::Instant;
use url::Url;

use super::paths::{BINARIES, INDEXES, uncompressed};
use crate::Rule;
use crate::access::RegistryAccess;
use crate::cache::KEPT;
use crate::fetch::{Document, Fetched, Lookup};
use crate::raw::BadMetadata;
use crate::refused::{Outcome, Refused};

const MAX_SUITE_BYTES: usize = 40;
const MAX_INDEX_BYTES: u64 = 256 << 20;
const MAX_PATHS: usize = 200_000;
const PATH_BYTES: usize = 128;
const RELEASES: [&str; 3] = ["InRelease", "Release", "Release.gpg"];
/// Most archives have these folders, so their names carry no data and need no check.
const USUAL: &str = "pool updates main contrib non-free non-free-firmware restricted universe multiverse \
    source binary-all binary-amd64 binary-arm64 binary-armhf binary-i386";
const MAX_USUAL_FOLDERS: usize = 5;

/// The folder with its final slash, and the file.
fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

/// An archive has no list of its suites, so any name of a few short words is accepted.
fn is_suite(folder: &str) -> bool {
    let is_word = |word: &str| {
        let letters = word.trim_end_matches(|c: char| c.is_ascii_digit());
        letters.len() <= 16
            && word.len() - letters.len() <= 4
            && letters.bytes().all(|it| it.is_ascii_lowercase())
    };
    let is_name = |name: &str| name.len() <= MAX_SUITE_BYTES && name.split(['-', '.', '/']).all(is_word);
    let name = folder.strip_prefix("dists/").and_then(|name| name.strip_suffix('/'));
    folder.is_empty() || name.is_some_and(is_name)
}

pub(super) fn suite_of_release(path: &str) -> Option<&str> {
    let (folder, file) = split(path);
    (RELEASES.contains(&file) && is_suite(folder)).then_some(folder)
}

/// Whether the folder has only usual names, or prefixes of the `package`'s name as a pool's folders do.
fn is_usual(folder: &str, package: &str) -> bool {
    let mut names = folder.split_terminator('/');
    names.clone().count() <= MAX_USUAL_FOLDERS
        && names.all(|name| package.starts_with(name) || USUAL.split(' ').any(|usual| usual == name))
}

pub(super) async fn has_index(access: &RegistryAccess, path: &str) -> Outcome<bool> {
    let second_slash = path.match_indices('/').nth(1).filter(|_| path.starts_with("dists/"));
    let guess = path[..second_slash.map_or(0, |(slash, _)| slash + 1)].to_owned();
    let suites = access.source.suites.all().into_iter().chain([guess]);
    let suite = suites.filter(|suite| path.starts_with(suite) && is_suite(suite)).max_by_key(String::len);
    let Some(suite) = suite else { return Ok(false) };
    let within = &path[suite.len()..];
    let (folder, file) = split(within);
    if is_usual(folder, "") && INDEXES.contains(&uncompressed(file)) {
        return Ok(true);
    }
    let key = folder.split_once("by-hash/").map_or(within.into(), |(beside, _)| format!("{beside}#{file}"));
    let began = Instant::now();
    // The client's Release file may be newer than the cached one.
    Ok(release(access, &suite, KEPT).await?.0.contains(&key)
        || release(access, &suite, began.elapsed()).await?.0.contains(&key))
}

/// Whether the archive keeps packages in the folder of `path`.
pub(super) async fn has_folder(
    access: &RegistryAccess,
    package: &str,
    path: &str,
    max_age: Duration,
) -> Outcome<bool> {
    let (folder, file) = split(path);
    if is_usual(folder, package) {
        return Ok(true);
    }
    let suites = access.source.suites.all();
    if suites.is_empty() {
        let reason = format!("the folder of {package} cannot be checked; run `apt-get update` first");
        return Err(Refused::forbidden(Rule::UnknownFile, reason));
    }
    let mut indexes = Vec::new();
    for suite in suites {
        let release = release(access, &suite, max_age).await?;
        let own = release.indexes_for(file);
        indexes.extend(own.map(|index| (!is_in_component(folder, index), format!("{suite}{index}"))));
    }
    indexes.sort();
    for (_, index) in indexes {
        match read(access, &index, max_age, Paths::of_index).await {
            Ok(folders) if folders.0.contains(folder) => return Ok(true),
            Err(refused) if !refused.is_withheld() => return Err(refused),
            _ => {}
        }
    }
    Ok(false)
}

fn is_in_component(folder: &str, index: &str) -> bool {
    folder.split('/').any(|name| index.split('/').next() == Some(name))
}

/// The paths in the suite's Release file. Empty if it has no such file.
async fn release(access: &RegistryAccess, suite: &str, max_age: Duration) -> Outcome<Arc<Paths>> {
    for name in ["InRelease", "Release"] {
        match read(access, &format!("{suite}{name}"), max_age, Paths::of_release).await {
            Err(refused) if refused.is_withheld() => {}
            outcome => return outcome,
        }
    }
    Ok(Arc::default())
}

async fn read(
    access: &RegistryAccess,
    path: &str,
    max_age: Duration,
    pick: fn(&str) -> Vec<String>,
) -> Outcome<Arc<Paths>> {
    let lookup = Lookup { url: url(access, path)?, accept: "*/*", package: None, max_age };
    access.document(lookup, move |fetched: Fetched| Paths::parse(&fetched.content, pick)).await
}

#[derive(Default)]
struct Paths(HashSet<String>);

impl Paths {
    /// `pick` gives the paths on one line.
    fn parse(content: &[u8], pick: fn(&str) -> Vec<String>) -> Result<Self, BadMetadata> {
        let plain: Box<dyn Read + '_> = match content {
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(content)),
            [0xfd, b'7', b'z', ..] => Box::new(XzReader::new(content, true)),
            _ => Box::new(content),
        };
        let mut paths = HashSet::new();
        for line in BufReader::new(plain.take(MAX_INDEX_BYTES)).split(b'\n') {
            paths.extend(pick(&String::from_utf8_lossy(&line.map_err(|_| BadMetadata::Compression)?)));
            if paths.len() > MAX_PATHS {
                return Err(BadMetadata::ListsTooMany(MAX_PATHS, "paths"));
            }
        }
        Ok(Self(paths))
    }

    /// The index that one line of a Release file lists, both by its path and as `FOLDER#HASH`.
    fn of_release(line: &str) -> Vec<String> {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [hash, _, path] if line.starts_with(' ') => {
                vec![path.into(), format!("{}#{hash}", split(path).0)]
            }
            _ => Vec::new(),
        }
    }

    /// The folder of a package or of its source.
    fn of_index(line: &str) -> Vec<String> {
        let folder = match line.split_once(':') {
            Some(("Filename", path)) => split(path.trim()).0.to_owned(),
            Some(("Directory", folder)) => format!("{}/", folder.trim()),
            _ => return Vec::new(),
        };
        vec![folder.trim_start_matches("./").into()]
    }

    /// The indexes in a Release file that could list `file`, each in its smallest form.
    fn indexes_for<'a>(&'a self, file: &str) -> impl Iterator<Item = &'a String> {
        let own = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        let binary = BINARIES.iter().find_map(|extension| file.strip_suffix(extension)?.rsplit('_').next());
        let (name, folders) = match binary {
            Some("all") => ("Packages", vec!["binary-all/".into(), format!("binary-{own}/")]),
            Some(architecture) => ("Packages", vec![format!("binary-{architecture}/")]),
            None => ("Sources", vec!["source/".into()]),
        };
        self.0.iter().filter(move |path| {
            let (folder, index) = split(path);
            let best = || {
                let mut forms = [".xz", ".gz", ""].into_iter().map(|form| format!("{folder}{name}{form}"));
                forms.find(|form| self.0.contains(form))
            };
            index.starts_with(name)
                && (folder.is_empty() || folders.iter().any(|wanted| folder.ends_with(wanted)))
                && best().as_ref() == Some(*path)
        })
    }
}

impl Document for Paths {
    fn bytes(&self) -> usize {
        self.0.iter().map(|path| path.len() + PATH_BYTES).sum()
    }
}

/// Spells the path as apt does, since some storage reads `+` as a space.
pub(super) fn url(access: &RegistryAccess, rest: &str) -> Outcome<Url> {
    access.source.url(&rest.replace('+', "%2b").replace('~', "%7e"))
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn junk_hides_no_line_and_damage_is_no_crash(junk: Vec<u8>) {
            let text = [b"#", &junk[..], b"\nFilename: ./pool/a/b.deb\r\n 00 1 main/Packages\n"].concat();
            proptest::prop_assert!(Paths::parse(&text, Paths::of_index).unwrap().0.contains("pool/a/"));
            proptest::prop_assert!(Paths::parse(&text, Paths::of_release).unwrap().0.contains("main/#00"));
            let packed = [b"\xfd7zXZ\0", &text[..]].concat();
            proptest::prop_assert!(Paths::parse(&packed, Paths::of_index).is_err());
        }
    }
}
