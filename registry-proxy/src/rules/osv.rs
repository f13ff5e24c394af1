//! An offline folder of advisories in the OSV format. Only those about malicious code are kept.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::fs;
use std::path::Path;

use ic_base::text::printable;
use ic_base::{Document, Format, Problem, Source};
use serde::Deserialize;
use serde_json::Value;

use super::range::compare;
use crate::Ecosystem;

/// This also ends a loop of links.
const MAX_DEPTH: usize = 16;
/// "Embedded Malicious Code", with which GitHub's advisories mark malware.
const MALWARE_WEAKNESS: &str = "CWE-506";

#[derive(Default)]
pub(super) struct Advisories(HashMap<(Ecosystem, String), Vec<Advisory>>);

/// What one advisory says of one package.
pub(super) struct Advisory {
    pub(super) id: String,
    versions: Vec<String>,
    spans: Vec<VersionSpan>,
}

/// `from` is `None` for the first version ever, and `to` for no end.
struct VersionSpan {
    from: Option<String>,
    to: Option<String>,
    includes_end: bool,
}

#[derive(Deserialize)]
struct OsvRecord {
    id: String,
    withdrawn: Option<String>,
    aliases: Option<Vec<String>>,
    affected: Option<Vec<Affected>>,
    #[serde(default)]
    database_specific: Value,
}

#[derive(Deserialize)]
struct Affected {
    package: Option<Package>,
    versions: Option<Vec<String>>,
    ranges: Option<Vec<AffectedRange>>,
    #[serde(default)]
    database_specific: Value,
}

#[derive(Deserialize)]
struct Package {
    ecosystem: String,
    name: String,
}

#[derive(Deserialize)]
struct AffectedRange {
    r#type: String,
    events: Vec<RangeEvent>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum RangeEvent {
    Introduced(String),
    Fixed(String),
    LastAffected(String),
    Limit(String),
}

impl Advisories {
    pub(super) fn load(folder: &Path) -> Result<Self, Problem> {
        let mut advisories = Self::default();
        advisories.read_folder(folder, 0).map(|_| advisories)
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn about(&self, ecosystem: Ecosystem, name: &str) -> &[Advisory] {
        self.0.get(&key(ecosystem, name)).map_or(&[], Vec::as_slice)
    }

    /// Returns how many files it read.
    fn read_folder(&mut self, folder: &Path, depth: usize) -> Result<usize, Problem> {
        if depth > MAX_DEPTH {
            return Err(Problem::new(
                folder,
                format!("is over {MAX_DEPTH} folders deep"),
                "remove any loop of links",
            ));
        }
        let unreadable =
            |error| Problem::new(folder, format!("cannot be read: {error}"), "check its permissions");
        let (mut files, mut archive) = (0, None);
        for entry in fs::read_dir(folder).map_err(unreadable)? {
            let path = entry.map_err(unreadable)?.path();
            let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
            if path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) {
                continue;
            } else if path.is_dir() {
                files += self.read_folder(&path, depth + 1)?;
            } else if extension == "json" || extension == "yaml" || extension == "yml" {
                self.add(read_record(&path)?);
                files += 1;
            } else if extension == "zip" {
                archive = Some(path);
            }
        }
        match archive {
            Some(archive) if files == 0 => {
                Err(Problem::new(archive, "is an archive", "unpack it in that folder"))
            }
            _ => Ok(files),
        }
    }

    fn add(&mut self, record: OsvRecord) {
        let lists =
            |value: &Value, item: &str| value.as_array().is_some_and(|all| all.iter().any(|it| it == item));
        let mut ids = record.aliases.iter().flatten().chain([&record.id]);
        let is_malware = ids.any(|id| id.to_ascii_uppercase().starts_with("MAL-"))
            || !record.database_specific["malicious-packages-origins"].is_null()
            || lists(&record.database_specific["cwe_ids"], MALWARE_WEAKNESS);
        for affected in record.affected.into_iter().flatten().filter(|_| record.withdrawn.is_none()) {
            let Some(package) = affected.package else { continue };
            let Some(ecosystem) = ecosystem_named(&package.ecosystem) else { continue };
            if is_malware || lists(&affected.database_specific["categories"], "malicious") {
                let ranges = affected.ranges.into_iter().flatten().filter(|it| it.r#type != "GIT");
                let spans = ranges.flat_map(|range| spans(ecosystem, range.events)).collect();
                let versions = affected.versions.unwrap_or_default();
                let advisory = Advisory { id: printable(&record.id).into(), versions, spans };
                self.0.entry(key(ecosystem, package.name.trim())).or_default().push(advisory);
            }
        }
    }
}

impl Advisory {
    /// One that names no version is about the package as a whole.
    pub(super) fn covers_all(&self) -> bool {
        (self.versions.is_empty() && self.spans.is_empty())
            || self.spans.iter().any(|span| span.from.is_none() && span.to.is_none())
    }

    /// A version that cannot be compared with a bound counts as inside it.
    pub(super) fn covers(&self, ecosystem: Ecosystem, version: &str) -> bool {
        let against = |other: &String| compare(ecosystem, version, other);
        // The name of a Debian file leaves out the epoch.
        let is_same = |listed: &String| {
            listed.rsplit(':').next() == Some(version) || against(listed) == Some(Ordering::Equal)
        };
        let is_inside = |span: &VersionSpan| {
            let is_past = |end: Ordering| end.is_gt() || (end.is_eq() && !span.includes_end);
            !span.from.as_ref().and_then(against).is_some_and(Ordering::is_lt)
                && !span.to.as_ref().and_then(against).is_some_and(is_past)
        };
        self.covers_all() || self.versions.iter().any(is_same) || self.spans.iter().any(is_inside)
    }
}

/// On npm, names that differ in letter case are different packages, and malware uses that.
fn key(ecosystem: Ecosystem, name: &str) -> (Ecosystem, String) {
    (ecosystem, if ecosystem == Ecosystem::Npm { name.into() } else { ecosystem.normalise(name) })
}

/// OSV puts a release or a repository after a colon, as in `Debian:12`, and calls Cargo's ecosystem by its host.
fn ecosystem_named(name: &str) -> Option<Ecosystem> {
    match name.split(':').next()?.trim().to_ascii_lowercase().as_str() {
        "npm" => Some(Ecosystem::Npm),
        "pypi" => Some(Ecosystem::Pypi),
        name if name.split('.').next() == Some("crates") => Some(Ecosystem::Cargo),
        "debian" | "ubuntu" => Some(Ecosystem::Apt),
        _ => None,
    }
}

fn read_record(path: &Path) -> Result<OsvRecord, Problem> {
    let source = Source::read(path)?;
    // A full set has some 200,000 files of plain JSON, too many to build a document of each.
    serde_json::from_str(source.text())
        .or_else(|_| Document::from_source(source, Format::of(path))?.deserialize())
}

/// The events need not be in order, so each start is paired with the nearest end above it.
fn spans(ecosystem: Ecosystem, events: Vec<RangeEvent>) -> Vec<VersionSpan> {
    let (mut starts, mut ends) = (Vec::new(), Vec::new());
    for event in events {
        match event {
            RangeEvent::Introduced(version) => starts.push(Some(version).filter(|version| version != "0")),
            RangeEvent::Fixed(version) | RangeEvent::Limit(version) => ends.push((version, false)),
            RangeEvent::LastAffected(version) => ends.push((version, true)),
        }
    }
    let span = |from: Option<String>| {
        let is_above = |(end, includes_end): &&(String, bool)| {
            let order = from.as_ref().map_or(Some(Ordering::Greater), |from| compare(ecosystem, end, from));
            end != "*" && order.is_some_and(|order| order.is_gt() || (order.is_eq() && *includes_end))
        };
        let nearest = ends.iter().filter(is_above);
        let nearest = nearest.min_by(|a, b| compare(ecosystem, &a.0, &b.0).unwrap_or(Ordering::Equal));
        VersionSpan {
            to: nearest.map(|end| end.0.clone()),
            includes_end: nearest.is_some_and(|end| end.1),
            from,
        }
    };
    starts.into_iter().map(span).collect()
}
