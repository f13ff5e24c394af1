//! A project's page, kept in its JSON form (PEP 691) whichever form the index has.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use ic_mitm::Origin;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::file_name;
use super::html::{self, FileDetails};
use crate::answer::Pieces;
use crate::fetch::{Document, Fetched};
use crate::filter::date;
use crate::raw::{self, Array, BadMetadata, ItemEdit, Span};
use crate::source::Links;

const MAX_FILE_NAME_BYTES: usize = 512;
const FILE_BYTES: usize = 128;

pub(super) struct ListedFile {
    pub(super) name: String,
    /// Empty if the name gives none.
    pub(super) version: String,
    pub(super) url: Option<Url>,
    pub(super) published: Option<Timestamp>,
    span: Span,
}

pub(super) struct Page {
    pub(super) raw: Bytes,
    pub(super) files: Vec<ListedFile>,
    /// Where the values of `files` and of `versions` (PEP 700) lie.
    files_span: Span,
    versions: Option<(Span, Vec<String>)>,
    links: Links,
}

/// How one file is shown to a client.
pub(super) enum Shown {
    Listed,
    Yanked(String),
    Absent,
}

impl Page {
    /// The client resolves links against `asked`, so they are made whole if the index has redirected.
    pub(super) fn parse(fetched: Fetched, project: &str, asked: &Url) -> Result<Self, BadMetadata> {
        let moved = Some(&fetched.url).filter(|url| *url != asked);
        let text = raw::text_of(&fetched.content)?;
        let raw = match moved {
            _ if !is_json(&fetched) => html::to_json(text, project, asked, moved)?.into(),
            Some(base) => with_whole_links(text, base)?.into(),
            None => fetched.content.clone(),
        };
        Self::of_json(raw, project, asked)
    }

    fn of_json(raw: Bytes, project: &str, base: &Url) -> Result<Self, BadMetadata> {
        let text = raw::text_of(&raw)?;
        let top = raw::members(text, 0..text.len())?;
        let files_span = raw::only(&top, "files")?.ok_or(BadMetadata::Missing("files"))?.value.clone();
        let versions = raw::only(&top, "versions")?.map(|member| member.value.clone());
        let versions = versions.and_then(|span| Some((span.clone(), raw::parse(&text[span]).ok()?)));
        let (mut files, mut links) = (Vec::new(), Links::default());
        for item in raw::parse::<Array<'_>>(&text[files_span.clone()])?.0 {
            #[derive(Deserialize)]
            struct Brief {
                filename: String,
                url: String,
                #[serde(rename = "upload-time", default)]
                upload_time: Value,
            }
            let Brief { filename: name, url, upload_time } =
                raw::parse(item.get()).map_err(|_| BadMetadata::UnnamedFile)?;
            let url = base.join(&url).ok();
            url.iter().for_each(|url| links.add(url));
            let version = (name.len() <= MAX_FILE_NAME_BYTES).then(|| file_name::version(project, &name));
            let version = version.flatten().unwrap_or_default().into();
            let (published, span) = (upload_time.as_str().and_then(date), ic_base::json::span(text, item));
            files.push(ListedFile { name, version, url, published, span });
        }
        Ok(Self { raw, files, files_span, versions, links })
    }

    pub(super) fn entry(&self, file: &ListedFile) -> Option<FileDetails> {
        serde_json::from_slice(&self.raw[file.span.clone()]).ok()
    }

    /// `None` for a file that is absent, or cannot be read in full.
    pub(super) fn entry_as(&self, file: &ListedFile, shown: &Shown) -> Option<FileDetails> {
        let mut entry = self.entry(file).filter(|_| !matches!(shown, Shown::Absent))?;
        if let Shown::Yanked(reason) = shown {
            entry.rest.insert("yanked".into(), reason.as_str().into());
        }
        Some(entry)
    }

    /// `shown` has an item for each file.
    pub(super) fn render(&self, shown: &[Shown]) -> Pieces {
        let files = || self.files.iter().zip(shown);
        let mut edits = vec![(&self.files_span, None)];
        if let Some((span, versions)) = &self.versions {
            let spelled = |is_absent: bool| {
                let own = files().filter(|(_, shown)| matches!(shown, Shown::Absent) == is_absent);
                own.map(|(file, _)| file.version.as_str()).collect::<HashSet<_>>().into_iter().map(canonical)
            };
            let mut lost: HashSet<_> = spelled(true).collect();
            if !lost.is_empty() {
                for version in spelled(false) {
                    lost.remove(&version);
                }
                let left: Vec<_> = versions.iter().filter(|it| !lost.contains(&canonical(it))).collect();
                edits.push((span, Some(json!(left).to_string())));
            }
        }
        edits.sort_by_key(|(span, _)| span.start);
        let (mut out, mut done) = (Pieces::default(), 0);
        for (span, replacement) in edits {
            out.push(self.raw.slice(done..span.start));
            done = span.end;
            if let Some(text) = replacement {
                out.push(text);
                continue;
            }
            let item_edits = files().map(|(file, shown)| match shown {
                Shown::Listed => ItemEdit::Kept(file.span.clone()),
                Shown::Yanked(_) => self
                    .entry_as(file, shown)
                    .map_or(ItemEdit::Dropped, |it| ItemEdit::Replaced(json!(it).to_string())),
                Shown::Absent => ItemEdit::Dropped,
            });
            out.push("[");
            raw::join(&mut out, &self.raw, ",", item_edits);
            out.push("]");
        }
        out.push(self.raw.slice(done..));
        out
    }
}

impl Document for Page {
    fn bytes(&self) -> usize {
        let text =
            |file: &ListedFile| file.name.len() + file.url.as_ref().map_or(0, |url| url.as_str().len());
        self.raw.len()
            + self.files.iter().map(|file| size_of::<ListedFile>() + FILE_BYTES + text(file)).sum::<usize>()
    }

    fn links(&self) -> &[Origin] {
        &self.links.0
    }
}

/// One spelling for `1.0`, `1.0.0` and `v1.0`, or the text itself if it is no version.
pub(super) fn canonical(version: &str) -> Result<pep440_rs::Version, &str> {
    version.parse().map_err(|_| version)
}

/// A static mirror may serve JSON under any type.
pub(super) fn is_json(fetched: &Fetched) -> bool {
    let says_json =
        fetched.kind.as_ref().and_then(|kind| kind.to_str().ok()).is_some_and(|it| it.contains("json"));
    says_json || fetched.content.trim_ascii_start().starts_with(b"{")
}

fn with_whole_links(text: &str, base: &Url) -> Result<String, BadMetadata> {
    let mut page: Value = raw::parse(text)?;
    let files = page.get_mut("files").and_then(Value::as_array_mut).into_iter().flatten();
    for link in files.filter_map(|file| file.get_mut("url")) {
        if let Some(whole) = link.as_str().and_then(|link| base.join(link).ok()) {
            *link = whole.as_str().into();
        }
    }
    Ok(page.to_string())
}

/// The time of each file's upload, from the JSON API.
#[derive(Default)]
pub(super) struct Dates(pub(super) HashMap<String, Timestamp>);

impl Dates {
    pub(super) fn parse(fetched: Fetched) -> Result<Self, BadMetadata> {
        #[derive(Deserialize)]
        struct Project {
            #[serde(default)]
            releases: HashMap<String, Vec<Upload>>,
            #[serde(default)]
            urls: Vec<Upload>,
        }
        #[derive(Deserialize)]
        struct Upload {
            filename: String,
            upload_time_iso_8601: Option<String>,
            upload_time: Option<String>,
        }
        // Some indexes answer every unknown path with a web page.
        if !is_json(&fetched) {
            return Ok(Self::default());
        }
        let Project { releases, urls } = raw::parse(raw::text_of(&fetched.content)?)?;
        let dated = |it: Upload| Some((it.filename, date(&it.upload_time_iso_8601.or(it.upload_time)?)?));
        Ok(Self(releases.into_values().flatten().chain(urls).filter_map(dated).collect()))
    }
}

impl Document for Dates {
    fn bytes(&self) -> usize {
        self.0.keys().map(|file| FILE_BYTES + file.len()).sum()
    }
}
