//! Cargo's sparse index, and the downloads that its `dl` template names.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hyper::Response;
use hyper::header::HeaderValue;
use ic_mitm::{Body, Origin};
use jiff::Timestamp;
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};
use url::{Position, Url};

use crate::access::RegistryAccess;
use crate::answer::{self, Client, Pieces, json_document};
use crate::cache::{KEPT, RECENT};
use crate::digest::Digest;
use crate::fetch::{Document, Fetched, Lookup};
use crate::filter::{ListedItem, date, require_survivor};
use crate::raw::{self, BadMetadata, ItemEdit, Span};
use crate::refused::Outcome;
use crate::requested::{Download, RequestedFile};
use crate::tokens::decoded;
use crate::{Ecosystem, Event, PathTokens, Step};

const CONFIG: &str = "config.json";
const MAX_CONFIG_BYTES: usize = 16 << 10;
const MARKERS: [&str; 5] = ["{crate}", "{version}", "{prefix}", "{lowerprefix}", "{sha256-checksum}"];
const RELEASE_BYTES: usize = 256;

pub(crate) enum Route {
    Config,
    /// A crate's index file, by the crate's name in lower case.
    Crate(String),
}

impl Route {
    pub(crate) fn of(rest: &str) -> Option<Self> {
        if rest == CONFIG {
            return Some(Self::Config);
        }
        let rest = rest.to_ascii_lowercase();
        let (folder, name) = rest.rsplit_once('/')?;
        (Ecosystem::Cargo.is_name(name) && folder == prefix(name)).then(|| Self::Crate(name.into()))
    }

    pub(crate) fn about(&self, access: &RegistryAccess) -> Event {
        access.event(Step::Lookup, if let Self::Crate(name) = self { Some(name) } else { None })
    }
}

/// The folder of a crate's index file. `name` is valid, and so ASCII.
fn prefix(name: &str) -> String {
    match name.len() {
        length @ 0..=2 => length.to_string(),
        3 => format!("3/{}", &name[..1]),
        _ => format!("{}/{}", &name[..2], &name[2..4]),
    }
}

pub(crate) async fn serve(access: &RegistryAccess, route: &Route) -> Outcome<Response<Body>> {
    let Route::Crate(name) = route else {
        let config = config(access, RECENT).await?;
        let mut fields = config.fields.clone();
        // `auth-required` is removed if the gateway holds the token. Cargo would otherwise demand one of its own.
        let holds_token =
            access.source.registry.authorization.is_some() && access.source.adopted_under.is_none();
        let is_changed = holds_token && fields.shift_remove("auth-required").is_some();
        return Ok(json_document(if is_changed {
            Value::from(fields).to_string().into()
        } else {
            config.raw.clone()
        }));
    };
    access.admit(name)?;
    let index = index(access, name, RECENT).await?;
    let client = access.client;
    access
        .filter_listing(name, index.raw.len(), move |judge| {
            let releases = index.lines.iter().filter_map(|(_, release)| release.as_ref());
            let items =
                releases.map(|it| ListedItem { version: &it.vers, file: None, published: it.published() });
            let holds = judge(&items.collect::<Vec<_>>())?;
            require_survivor(&holds)?;
            let mut holds = holds.iter();
            let item_edits =
                index.lines.iter().map(|(span, release)| match release.as_ref().and_then(|_| holds.next()) {
                    Some(None) => ItemEdit::Kept(span.clone()),
                    // Cargo is shown a held version as yanked. It then avoids it, unless it is locked: then it tries the
                    // download and prints the refusal.
                    Some(Some(_)) if client == Client::Cargo => yanked(&index.raw[span.clone()]),
                    _ => ItemEdit::Dropped,
                });
            let mut out = Pieces::default();
            raw::join(&mut out, &index.raw, "\n", item_edits);
            out.push("\n");
            Ok(answer::document(HeaderValue::from_static("text/plain; charset=utf-8"), out))
        })
        .await
}

fn yanked(line: &[u8]) -> ItemEdit {
    let Ok(mut release) = serde_json::from_slice::<Map<String, Value>>(line) else {
        return ItemEdit::Dropped;
    };
    release.insert("yanked".into(), true.into());
    ItemEdit::Replaced(Value::from(release).to_string())
}

pub(crate) async fn probe(access: &RegistryAccess) -> Outcome<()> {
    config(access, KEPT).await.map(drop)
}

pub(crate) async fn packages_at(access: &RegistryAccess, wanted: &RequestedFile<'_>) -> Outcome<Vec<String>> {
    let config = match config(access, KEPT).await {
        Err(refused) if refused.is_not_found() => return Ok(Vec::new()),
        outcome => outcome?,
    };
    let query = wanted.query.as_deref().filter(|_| config.template.contains('?'));
    let asked = query.map_or_else(|| wanted.path.clone(), |query| format!("{}?{query}", wanted.path));
    let name = config
        .shape
        .captures(&asked)
        .and_then(|found| found.get(1))
        .filter(|_| config.origin == *wanted.origin);
    Ok(name.map(|name| name.as_str().to_ascii_lowercase()).into_iter().collect())
}

pub(crate) async fn find(
    access: &RegistryAccess,
    name: &str,
    wanted: &RequestedFile<'_>,
    max_age: Duration,
) -> Outcome<Option<Download>> {
    let (config, index) = (config(access, KEPT).await?, index(access, name, max_age).await?);
    let asked = format!("{}?{}", wanted.path, wanted.query.as_deref().unwrap_or_default());
    let tokens = &access.source.registry.tokens;
    let releases = index.lines.iter().filter_map(|(_, release)| release.as_ref());
    for release in releases.filter(|release| asked.contains(&release.vers) || asked.contains(&release.cksum))
    {
        let is_wanted = |url: &Url| {
            wanted.is(access, url)
                && url.query().is_none_or(|it| Some(tokens.hide(&decoded(it))) == wanted.query)
        };
        if let Some(url) = config.url_of(release).filter(is_wanted) {
            let digest = Digest::from_hex([("sha256", release.cksum.as_str())])?;
            let (version, unit) = (release.vers.clone(), release.vers.clone());
            let file = format!("{}-{version}.crate", release.name);
            return Ok(Some(Download { version, file, unit, url, published: release.published(), digest }));
        }
    }
    Ok(None)
}

struct Config {
    raw: Bytes,
    fields: Map<String, Value>,
    template: String,
    origin: Origin,
    /// Matches the decoded path of a download, and captures the crate's name.
    shape: Regex,
}

async fn config(access: &RegistryAccess, max_age: Duration) -> Outcome<Arc<Config>> {
    let lookup = Lookup { url: access.source.url(CONFIG)?, accept: "*/*", package: None, max_age };
    let tokens = access.source.registry.tokens.clone();
    access.document(lookup, move |fetched| Config::parse(fetched, &tokens)).await
}

impl Config {
    fn parse(fetched: Fetched, tokens: &PathTokens) -> Result<Self, BadMetadata> {
        if fetched.content.len() > MAX_CONFIG_BYTES {
            return Err(BadMetadata::LargeCargoConfig(MAX_CONFIG_BYTES));
        }
        let fields: Map<String, Value> = raw::parse(raw::text_of(&fetched.content)?)?;
        let mut template =
            fields.get("dl").and_then(Value::as_str).ok_or(BadMetadata::NoDownloadTemplate)?.to_owned();
        if !MARKERS.iter().any(|marker| template.contains(marker)) {
            template += "/{crate}/{version}/download";
        }
        let unusable = BadMetadata::BadDownloadTemplate;
        let url = Url::parse(&template).map_err(|_| unusable)?;
        let origin = Origin::of_url(&url).ok_or(unusable)?;
        let mut shape =
            regex::escape(&tokens.hide(&decoded(&url[Position::BeforePath..Position::AfterQuery])));
        let patterns = [
            "([A-Za-z0-9_-]+)",
            r"[0-9]+\.[0-9]+\.[0-9]+[0-9A-Za-z.+-]*",
            "[^/]+(?:/[^/]+)?",
            "[^/]+(?:/[^/]+)?",
            "[0-9a-fA-F]+",
        ];
        for (marker, pattern) in MARKERS.into_iter().zip(patterns) {
            shape = shape.replace(&regex::escape(marker), pattern);
        }
        let shape =
            Regex::new(&format!("^{shape}$")).ok().filter(|it| it.captures_len() > 1).ok_or(unusable)?;
        Ok(Self { raw: fetched.content, fields, template, origin, shape })
    }

    fn url_of(&self, release: &Release) -> Option<Url> {
        let Release { name, vers, cksum, .. } = release;
        let values = [name, vers, &prefix(name), &prefix(name).to_ascii_lowercase(), cksum];
        let fill = |url: String, (marker, value): (&str, &String)| url.replace(marker, value);
        MARKERS.into_iter().zip(values).fold(self.template.clone(), fill).parse().ok()
    }
}

impl Document for Config {
    fn bytes(&self) -> usize {
        4 * MAX_CONFIG_BYTES
    }

    fn links(&self) -> &[Origin] {
        std::slice::from_ref(&self.origin)
    }
}

#[derive(Deserialize)]
struct Release {
    name: String,
    vers: String,
    cksum: String,
    #[serde(default)]
    pubtime: Value,
}

impl Release {
    fn published(&self) -> Option<Timestamp> {
        self.pubtime.as_str().and_then(date)
    }
}

struct Index {
    raw: Bytes,
    /// `None` for a line that is not a release of this crate. Cargo skips those too.
    lines: Vec<(Span, Option<Release>)>,
}

async fn index(access: &RegistryAccess, name: &str, max_age: Duration) -> Outcome<Arc<Index>> {
    let url = access.source.url(&format!("{}/{name}", prefix(name)))?;
    let own = name.to_owned();
    access
        .document(Lookup { url, accept: "*/*", package: Some(name), max_age }, move |it| {
            Index::parse(it, &own)
        })
        .await
}

impl Index {
    fn parse(fetched: Fetched, name: &str) -> Result<Self, BadMetadata> {
        let (mut lines, mut start) = (Vec::new(), 0);
        let text = fetched.content.strip_suffix(b"\n").unwrap_or(&fetched.content);
        for line in text.split(|byte| *byte == b'\n') {
            if lines.len() == raw::MAX_ITEMS {
                return Err(BadMetadata::TooManyLines);
            }
            let release =
                serde_json::from_slice(line).ok().filter(|it: &Release| it.name.eq_ignore_ascii_case(name));
            lines.push((start..start + line.len(), release));
            start += line.len() + 1;
        }
        if lines.iter().all(|(_, release)| release.is_none()) {
            return Err(BadMetadata::NoRelease);
        }
        Ok(Self { raw: fetched.content, lines })
    }
}

impl Document for Index {
    fn bytes(&self) -> usize {
        self.raw.len() + RELEASE_BYTES * self.lines.len()
    }
}
