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

use crate::answer::{self, Client, Pieces, json_document};
use crate::cache::{KEPT, RECENT};
use crate::digest::Digest;
use crate::download::{Download, Wanted};
use crate::fetch::{Document, Fetched, Lookup};
use crate::raw::{self, Fate, Span};
use crate::refused::Outcome;
use crate::sift::{Item, date, require_survivor};
use crate::source::decoded;
use crate::visit::{Visit, work};
use crate::{Ecosystem, Event, PathTokens, Step};

const CONFIG: &str = "config.json";
const MAX_CONFIG_BYTES: usize = 16 << 10;
const MARKERS: [&str; 5] = ["{crate}", "{version}", "{prefix}", "{lowerprefix}", "{sha256-checksum}"];
const RELEASE_BYTES: usize = 256;

pub(crate) enum Route {
    Config,
    /// In lower case.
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

    pub(crate) fn about(&self, visit: &Visit) -> Event {
        visit.event(Step::Lookup, if let Self::Crate(name) = self { Some(name) } else { None })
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

pub(crate) async fn serve(visit: &Visit, route: &Route) -> Outcome<Response<Body>> {
    let Route::Crate(name) = route else {
        let config = config(visit, RECENT).await?;
        let mut fields = config.fields.clone();
        // Cargo would ask for a token, which the gateway holds in its place.
        let holds_token =
            visit.source.registry.authorization.is_some() && visit.source.adopted_under.is_none();
        let is_changed = holds_token && fields.shift_remove("auth-required").is_some();
        return Ok(json_document(if is_changed {
            Value::from(fields).to_string().into()
        } else {
            config.raw.clone()
        }));
    };
    visit.admit(name)?;
    let index = index(visit, name, RECENT).await?;
    let (visit, name) = (visit.clone(), name.clone());
    work(index.raw.len(), move || {
        let releases = index.lines.iter().filter_map(|(_, release)| release.as_ref());
        let items = releases.map(|it| Item { version: &it.vers, file: None, published: it.published() });
        let holds = visit.sift(&name, &items.collect::<Vec<_>>())?;
        require_survivor(&holds)?;
        let mut holds = holds.iter();
        let fates =
            index.lines.iter().map(|(span, release)| match release.as_ref().and_then(|_| holds.next()) {
                Some(None) => Fate::Kept(span.clone()),
                // Cargo chooses no yanked version, but fetches one that is locked, and then prints why it is refused.
                Some(Some(_)) if visit.client == Client::Cargo => yanked(&index.raw[span.clone()]),
                _ => Fate::Dropped,
            });
        let mut out = Pieces::default();
        raw::join(&mut out, &index.raw, "\n", fates);
        out.push("\n");
        Ok(answer::document(HeaderValue::from_static("text/plain; charset=utf-8"), out))
    })
    .await?
}

fn yanked(line: &[u8]) -> Fate {
    let Ok(mut release) = serde_json::from_slice::<Map<String, Value>>(line) else { return Fate::Dropped };
    release.insert("yanked".into(), true.into());
    Fate::Replaced(Value::from(release).to_string())
}

pub(crate) async fn probe(visit: &Visit) -> Outcome<()> {
    config(visit, KEPT).await.map(drop)
}

pub(crate) async fn packages_at(visit: &Visit, wanted: &Wanted<'_>) -> Outcome<Vec<String>> {
    let config = match config(visit, KEPT).await {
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
    visit: &Visit,
    name: &str,
    wanted: &Wanted<'_>,
    max_age: Duration,
) -> Outcome<Option<Download>> {
    let (config, index) = (config(visit, KEPT).await?, index(visit, name, max_age).await?);
    let asked = format!("{}?{}", wanted.path, wanted.query.as_deref().unwrap_or_default());
    let tokens = &visit.source.registry.tokens;
    let releases = index.lines.iter().filter_map(|(_, release)| release.as_ref());
    for release in releases.filter(|release| asked.contains(&release.vers) || asked.contains(&release.cksum))
    {
        let is_wanted = |url: &Url| {
            wanted.is(visit, url)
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

async fn config(visit: &Visit, max_age: Duration) -> Outcome<Arc<Config>> {
    let lookup = Lookup { url: visit.source.url(CONFIG)?, accept: "*/*", package: None, max_age };
    let tokens = visit.source.registry.tokens.clone();
    visit.document(lookup, move |fetched| Config::parse(fetched, &tokens)).await
}

impl Config {
    fn parse(fetched: Fetched, tokens: &PathTokens) -> Result<Self, String> {
        if fetched.content.len() > MAX_CONFIG_BYTES {
            return Err(format!("{CONFIG} is larger than {} KiB", MAX_CONFIG_BYTES >> 10));
        }
        let fields: Map<String, Value> = raw::parse(raw::text_of(&fetched.content)?)?;
        let mut template =
            fields.get("dl").and_then(Value::as_str).ok_or("config.json has no `dl`")?.to_owned();
        if !MARKERS.iter().any(|marker| template.contains(marker)) {
            template += "/{crate}/{version}/download";
        }
        let unusable = "the `dl` of config.json is not a URL with the crate's name in its path or query";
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

async fn index(visit: &Visit, name: &str, max_age: Duration) -> Outcome<Arc<Index>> {
    let url = visit.source.url(&format!("{}/{name}", prefix(name)))?;
    let own = name.to_owned();
    visit
        .document(Lookup { url, accept: "*/*", package: Some(name), max_age }, move |it| {
            Index::parse(it, &own)
        })
        .await
}

impl Index {
    fn parse(fetched: Fetched, name: &str) -> Result<Self, String> {
        let (mut lines, mut start) = (Vec::new(), 0);
        let text = fetched.content.strip_suffix(b"\n").unwrap_or(&fetched.content);
        for line in text.split(|byte| *byte == b'\n') {
            if lines.len() == raw::MAX_ITEMS {
                return Err(format!("it has more than {} lines", raw::MAX_ITEMS));
            }
            let release =
                serde_json::from_slice(line).ok().filter(|it: &Release| it.name.eq_ignore_ascii_case(name));
            lines.push((start..start + line.len(), release));
            start += line.len() + 1;
        }
        if lines.iter().all(|(_, release)| release.is_none()) {
            return Err("no line of it is a release of this crate".into());
        }
        Ok(Self { raw: fetched.content, lines })
    }
}

impl Document for Index {
    fn bytes(&self) -> usize {
        self.raw.len() + RELEASE_BYTES * self.lines.len()
    }
}
