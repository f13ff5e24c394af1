//! Converts between a page's HTML form (PEP 503) and its JSON form. No markup of an index reaches a client.

use std::fmt::Write;

use html5gum::{StartTag, Token, Tokenizer};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use crate::raw::{BadMetadata, MAX_ITEMS};
use crate::tokens::decoded;

/// Each is a key in JSON, and an attribute with `data-` before it in HTML.
const TEXTS: [&str; 3] = ["requires-python", "upload-time", "provenance"];
const HASHES: [&str; 6] = ["sha256", "sha512", "sha384", "sha224", "sha1", "md5"];

/// What a page says of one file, as far as HTML can say it too.
#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct FileDetails {
    pub(super) filename: String,
    pub(super) url: String,
    #[serde(default)]
    pub(super) hashes: IndexMap<String, String>,
    /// `requires-python`, `yanked`, `upload-time` and the like.
    #[serde(flatten)]
    pub(super) rest: IndexMap<String, Value>,
}

impl FileDetails {
    /// The file's core metadata, under any of the three names that the key has had (PEP 714).
    pub(super) fn core_metadata(&self) -> Option<&Value> {
        let names = ["core-metadata", "dist-info-metadata", "data-dist-info-metadata"];
        names.into_iter().find_map(|name| self.rest.get(name).filter(|value| !value.is_null()))
    }
}

fn start_tags(html: &str) -> impl Iterator<Item = StartTag<()>> {
    Tokenizer::new(html).flatten().filter_map(|token| match token {
        Token::StartTag(tag) => Some(tag),
        _ => None,
    })
}

fn attribute(tag: &StartTag<()>, name: &str) -> Option<String> {
    tag.attributes.get(name.as_bytes()).map(|value| String::from_utf8_lossy(&value.value).into_owned())
}

/// The last part of a link's path, decoded.
fn last_segment(link: &str) -> String {
    decoded(link.split(['#', '?']).next().and_then(|path| path.rsplit('/').next()).unwrap_or_default())
}

/// The projects that an index's root page links to.
pub(super) fn projects(html: &str) -> impl Iterator<Item = String> {
    let links = start_tags(html).filter(|tag| *tag.name == b"a").filter_map(|tag| attribute(&tag, "href"));
    links.map(|link| last_segment(link.trim_end_matches('/')))
}

/// Converts an HTML page. Links stay as they are written, unless they are relative to a URL other than the one that
/// the client `asked` for.
pub(super) fn to_json(
    html: &str,
    project: &str,
    asked: &Url,
    moved: Option<&Url>,
) -> Result<String, BadMetadata> {
    let (mut base, mut files, mut has_markup) = (moved.cloned(), Vec::new(), false);
    for tag in start_tags(html) {
        has_markup = true;
        let Some(link) = attribute(&tag, "href") else { continue };
        if *tag.name == b"base" {
            base = moved.unwrap_or(asked).join(&link).ok();
        } else if *tag.name == b"a" && !last_segment(&link).is_empty() {
            if files.len() == MAX_ITEMS {
                return Err(BadMetadata::ListsTooMany(MAX_ITEMS, "files"));
            }
            let whole = base.as_ref().and_then(|base| base.join(&link).ok());
            files.push(json!(entry(&tag, whole.as_ref().map_or(&link, Url::as_str))).to_string());
        }
    }
    if !has_markup {
        return Err(BadMetadata::NotAPage);
    }
    Ok(format!(
        r#"{{"meta":{{"api-version":"1.0"}},"name":{},"files":[{}]}}"#,
        json!(project),
        files.join(",")
    ))
}

fn entry(tag: &StartTag<()>, link: &str) -> FileDetails {
    let data = |key: &str| attribute(tag, &format!("data-{key}"));
    let mut entry = FileDetails { filename: last_segment(link), url: link.into(), ..FileDetails::default() };
    if let Some((url, fragment)) = link.split_once('#')
        && let Some((name, value)) = fragment.split_once('=').filter(|(name, _)| HASHES.contains(name))
    {
        entry.url = url.into();
        entry.hashes.insert(name.into(), value.split('&').next().unwrap_or(value).into());
    }
    let core_metadata = data("core-metadata").or_else(|| data("dist-info-metadata"));
    let others = [
        (
            "core-metadata",
            core_metadata.map(|it| {
                it.split_once('=').map_or(json!(it != "false"), |(name, hash)| json!({name: hash}))
            }),
        ),
        ("yanked", data("yanked").map(|reason| if reason.is_empty() { json!(true) } else { json!(reason) })),
        ("gpg-sig", data("gpg-sig").map(|has| json!(has == "true"))),
        ("size", data("size").and_then(|size| size.parse::<u64>().ok()).map(Value::from)),
    ];
    let all = TEXTS.into_iter().map(|key| (key, data(key).map(Value::from))).chain(others);
    entry.rest.extend(all.filter_map(|(key, value)| Some((key.into(), value?))));
    entry
}

pub(super) fn render(project: &str, entries: impl Iterator<Item = FileDetails>) -> String {
    let mut html = format!(
        "<!DOCTYPE html>\n<html><head><meta name=\"pypi:repository-version\" content=\"1.0\">\
         <title>Links for {project}</title></head><body>\n"
    );
    for entry in entries {
        let hash = first_hash(|name| entry.hashes.get(name).map(String::as_str))
            .filter(|_| !entry.url.contains('#'));
        let fragment = hash.map(|hash| format!("#{hash}")).unwrap_or_default();
        let _ = write!(html, "<a href=\"{}{}\"", escaped(&entry.url), escaped(&fragment));
        let core_metadata = entry.core_metadata().filter(|value| **value != false);
        let core_metadata =
            core_metadata.map(|it| first_hash(|name| it[name].as_str()).unwrap_or("true".into()));
        let yanked = entry.rest.get("yanked").filter(|value| value.is_string() || **value == true);
        let plain =
            |key| entry.rest.get(key).filter(|it| it.is_boolean() || it.is_u64()).map(Value::to_string);
        let others = [
            ("dist-info-metadata", core_metadata.clone()),
            ("core-metadata", core_metadata),
            ("yanked", yanked.map(|reason| reason.as_str().unwrap_or_default().into())),
            ("gpg-sig", plain("gpg-sig")),
            ("size", plain("size")),
        ];
        let texts = TEXTS.map(|key| (key, entry.rest.get(key).and_then(Value::as_str).map(String::from)));
        for (key, value) in texts.into_iter().chain(others).filter_map(|(key, value)| Some((key, value?))) {
            let _ = write!(html, " data-{key}=\"{}\"", escaped(&value));
        }
        let _ = writeln!(html, ">{}</a><br>", escaped(&entry.filename));
    }
    html + "</body></html>\n"
}

/// HTML has room for one hash, as `name=value`.
fn first_hash<'a>(value_of: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
    HASHES.into_iter().find_map(|name| Some(format!("{name}={}", value_of(name)?)))
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
