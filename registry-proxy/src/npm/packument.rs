//! A package's document, read in one pass and never copied. The largest run to tens of megabytes.

use std::collections::HashMap;
use std::fmt;

use bytes::Bytes;
use hyper::header::HeaderValue;
use ic_mitm::Origin;
use indexmap::IndexMap;
use jiff::Timestamp;
use memchr::memmem;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use url::Url;

use crate::digest::Digest;
use crate::fetch::{Document, Fetched};
use crate::filter::{ListedItem, date};
use crate::raw::{self, BadMetadata, Member, Object};
use crate::refused::Outcome;
use crate::source::Links;

/// How many versions are considered for a tarball whose name does not give its version.
const MAX_CANDIDATES: usize = 8;
const MEMBER_BYTES: usize = 128;

pub(super) struct Packument {
    pub(super) raw: Bytes,
    pub(super) url: Url,
    pub(super) is_unpublished: bool,
    pub(super) kind: Option<HeaderValue>,
    /// The top-level members but `versions`, which came after the first `versions_at` of them.
    pub(super) others: Vec<Member>,
    pub(super) versions_at: usize,
    pub(super) versions: Vec<Member>,
    pub(super) times: Vec<Member>,
    dates: HashMap<String, Timestamp>,
    pub(super) tags: IndexMap<String, String>,
    links: Links,
}

#[derive(Deserialize)]
pub(super) struct Dist {
    pub(super) tarball: String,
    integrity: Option<String>,
    shasum: Option<String>,
}

impl Dist {
    fn of(manifest: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Manifest {
            dist: Dist,
        }
        serde_json::from_slice(manifest).ok().map(|manifest: Manifest| manifest.dist)
    }

    pub(super) fn digest(&self) -> Outcome<Option<Digest>> {
        match Digest::from_integrity(self.integrity.as_deref().unwrap_or_default())? {
            Some(digest) => Ok(Some(digest)),
            None => {
                Digest::from_hex(self.shasum.as_deref().filter(|it| !it.is_empty()).map(|it| ("sha1", it)))
            }
        }
    }
}

impl Packument {
    pub(super) fn parse(fetched: Fetched) -> Result<Self, BadMetadata> {
        let Fetched { content, kind, url } = fetched;
        let text = raw::text_of(&content)?;
        let TopLevel { others, versions } = raw::parse(text)?;
        let others = raw::located(others, text)?;
        let inner = |key| match raw::only(&others, key)?.filter(|it| &text[it.value.clone()] != "null") {
            Some(member) => {
                raw::members(text, member.value.clone()).map_err(|_| BadMetadata::NotAnObject(key))
            }
            None => Ok(Vec::new()),
        };
        let string = |member: &Member| raw::parse::<String>(&text[member.value.clone()]).ok();
        let times = inner("time")?;
        let dates = times.iter().filter_map(|time| Some((time.key.clone(), date(&string(time)?)?))).collect();
        let tags =
            inner("dist-tags")?.iter().filter_map(|tag| Some((tag.key.clone(), string(tag)?))).collect();
        let is_unpublished = versions.is_none() && times.iter().any(|time| time.key == "unpublished");
        let (versions_at, versions) =
            versions.or(is_unpublished.then(Default::default)).ok_or(BadMetadata::Missing("versions"))?;
        let versions = raw::located(versions, text)?;
        let links = links(&content, &versions, &url);
        Ok(Self {
            raw: content,
            url,
            is_unpublished,
            kind,
            others,
            versions_at,
            versions,
            times,
            dates,
            tags,
            links,
        })
    }

    pub(super) fn published(&self, version: &str) -> Option<Timestamp> {
        self.dates.get(version).copied()
    }

    /// Also true of a version that was taken down, which stays in `time`. Those matter most to an audit.
    pub(super) fn ever_had(&self, version: &str) -> bool {
        self.dates.contains_key(version) || self.versions.iter().any(|it| it.key == version)
    }

    pub(super) fn items(&self, dated: &Self) -> Vec<ListedItem<'_>> {
        let versions = self.versions.iter().map(|it| it.key.as_str());
        versions
            .map(|version| ListedItem { version, file: None, published: dated.published(version) })
            .collect()
    }

    /// The version that a tarball is `named` for, or failing that those whose manifests mention its `file`.
    pub(super) fn dists(&self, named: Option<&str>, file: &str) -> Vec<(&str, Dist)> {
        let manifest = |version: &Member| &self.raw[version.value.clone()];
        let mentions = memmem::Finder::new(file);
        let candidates: Vec<_> = match self.versions.iter().rfind(|it| Some(it.key.as_str()) == named) {
            Some(version) => vec![version],
            None => self
                .versions
                .iter()
                .filter(|it| mentions.find(manifest(it)).is_some())
                .take(MAX_CANDIDATES)
                .collect(),
        };
        candidates.into_iter().filter_map(|it| Some((it.key.as_str(), Dist::of(manifest(it))?))).collect()
    }
}

/// The hosts of all the tarballs. For speed, a manifest is not parsed if it visibly has the same host as the one
/// before.
fn links(raw: &[u8], versions: &[Member], base: &Url) -> Links {
    let (mut links, mut same_place) = (Links::default(), None::<memmem::Finder<'_>>);
    for manifest in versions.iter().map(|version| &raw[version.value.clone()]) {
        if same_place.as_ref().is_none_or(|finder| finder.find(manifest).is_none())
            && let Some(url) = Dist::of(manifest).and_then(|dist| base.join(&dist.tarball).ok())
        {
            links.add(&url);
            let origin = url.origin().ascii_serialization();
            let (tight, spaced) = (format!("\"tarball\":\"{origin}/"), format!("\"tarball\": \"{origin}/"));
            let needle = if memmem::find(manifest, tight.as_bytes()).is_some() { tight } else { spaced };
            same_place = Some(memmem::Finder::new(&needle).into_owned());
        }
    }
    links
}

impl Document for Packument {
    fn bytes(&self) -> usize {
        let members = self.others.len() + self.versions.len() + 2 * self.times.len() + self.tags.len();
        self.raw.len() + MEMBER_BYTES * members
    }

    fn links(&self) -> &[Origin] {
        &self.links.0
    }
}

/// The top level, with `versions` opened in the same pass, since it is nearly all of the document.
struct TopLevel<'a> {
    others: Object<'a>,
    versions: Option<(usize, Object<'a>)>,
}

impl<'de> Deserialize<'de> for TopLevel<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(TopLevel { others: Object::default(), versions: None })
    }
}

impl<'de> Visitor<'de> for TopLevel<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<&RawValue>()? {
            let is_versions = raw::parse::<String>(key.get()).is_ok_and(|key| key == "versions");
            if self.others.0.len() == raw::MAX_ITEMS || (is_versions && self.versions.is_some()) {
                return Err(serde::de::Error::custom("too many members"));
            } else if is_versions {
                self.versions = Some((self.others.0.len(), map.next_value()?));
            } else {
                self.others.0.push((key, map.next_value()?));
            }
        }
        Ok(self)
    }
}
