//! `npm audit`. The request that leaves is built again from the valid names and versions in the client's.

use std::io::Read;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use hyper::{Response, StatusCode};
use ic_mitm::Body;
use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::is_semver;
use crate::answer::json_document;
use crate::fetch::{Outgoing, SILENCE_DEADLINE, next_chunk};
use crate::refused::{Outcome, Refused};
use crate::visit::{Visit, work};
use crate::{Ecosystem, Event, Rule, Step, raw};

/// Before and after it is decompressed.
const MAX_REQUEST_BYTES: usize = 8 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const BULK: &str = "-/npm/v1/security/advisories/bulk";
/// These take a tree of dependencies. yarn 1 and older releases of pnpm and npm use them.
const TREES: [&str; 2] = ["-/npm/v1/security/audits", "-/npm/v1/security/audits/quick"];

/// One of the paths above.
#[derive(Clone, Copy)]
pub(crate) struct Form(&'static str);

impl Form {
    pub(super) fn at(path: &str) -> Option<Self> {
        TREES.into_iter().chain([BULK]).find(|own| *own == path).map(Self)
    }
}

pub(super) async fn serve(visit: &Visit, form: Form, content: &mut Body) -> Outcome<Response<Body>> {
    let reading = tokio::time::timeout(SILENCE_DEADLINE, read(content)).await;
    let content = reading.map_err(|_| unreadable("it did not arrive in time".into()))??;
    let (rebuilt, packages) = work(usize::MAX, move || rebuild(form, &inflated(content)?)).await??;
    let event =
        Event { reason: format!("an audit of {packages} packages"), ..visit.event(Step::Audit, None) };
    let (url, response) =
        visit.send(Outgoing::with_json(visit.source.url(form.0)?, rebuilt.into()), &event).await?;
    Ok(json_document(visit.read(url, response).await?.content))
}

async fn read(body: &mut Body) -> Outcome<Bytes> {
    let mut content = Vec::new();
    while let Some(chunk) = next_chunk(body).await.map_err(|_| unreadable("it was cut short".into()))? {
        content.extend_from_slice(&chunk);
        if content.len() > MAX_REQUEST_BYTES {
            return Err(too_large());
        }
    }
    Ok(content.into())
}

/// Goes by the content, since proxies on the way have been known to lose `Content-Encoding`.
fn inflated(content: Bytes) -> Outcome<Bytes> {
    if !content.starts_with(&GZIP_MAGIC) {
        return Ok(content);
    }
    let mut plain = Vec::new();
    let mut decoder = MultiGzDecoder::new(&*content).take(MAX_REQUEST_BYTES as u64 + 1);
    decoder.read_to_end(&mut plain).map_err(|_| unreadable("it is not valid gzip".into()))?;
    if plain.len() > MAX_REQUEST_BYTES { Err(too_large()) } else { Ok(plain.into()) }
}

fn rebuild(form: Form, content: &[u8]) -> Outcome<(String, usize)> {
    let text = raw::text_of(content).map_err(unreadable)?;
    if form.0 == BULK {
        let asked: IndexMap<String, Vec<Option<String>>> = raw::parse(text).map_err(unreadable)?;
        let valid =
            |versions: &[Option<String>]| versions.iter().flatten().filter_map(|it| version(it)).collect();
        let named = asked.iter().filter(|(name, _)| Ecosystem::Npm.is_name(name));
        let mut rebuilt: IndexMap<_, IndexSet<_>> = named.map(|(name, all)| (name, valid(all))).collect();
        rebuilt.retain(|_, versions| !versions.is_empty());
        return Ok((json!(rebuilt).to_string(), rebuilt.len()));
    }
    let mut packages = 0;
    let Node { requires, dependencies, .. } =
        raw::parse::<Node>(text).map_err(unreadable)?.cleaned(&mut packages);
    let root = json!({
        "name": "project", "version": "0.0.0", "requires": requires, "dependencies": dependencies,
        "install": [], "remove": [], "metadata": {},
    });
    Ok((root.to_string(), packages))
}

#[derive(Deserialize, Serialize)]
struct Node {
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dev: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    optional: Option<bool>,
    #[serde(default)]
    requires: IndexMap<String, Option<String>>,
    #[serde(default)]
    dependencies: IndexMap<String, Node>,
}

impl Node {
    /// A folder of a workspace is no package, but those under it are, so it stays under a made-up name.
    fn cleaned(self, packages: &mut usize) -> Self {
        let name = |name: &str| {
            if name == "." || Ecosystem::Npm.is_name(name) {
                return Some(name.to_owned());
            }
            self.dependencies.get_index_of(name).map(|index| format!("unnamed-folder-{index}"))
        };
        let pinned = |range: &Option<String>| range.as_deref().and_then(version).or_else(|| Some("*".into()));
        let requires =
            self.requires.iter().filter_map(|(own, range)| Some((name(own)?, pinned(range)))).collect();
        let names: Vec<_> = self.dependencies.keys().filter_map(|own| name(own)).collect();
        *packages += names.len();
        let dependencies =
            names.into_iter().zip(self.dependencies.into_values().map(|it| it.cleaned(packages)));
        let version = self.version.as_deref().and_then(version);
        Self {
            version,
            dev: self.dev,
            optional: self.optional,
            requires,
            dependencies: dependencies.collect(),
        }
    }
}

/// Build metadata has no bearing on an advisory, and is free text.
fn version(text: &str) -> Option<String> {
    text.split('+').next().filter(|release| is_semver(release)).map(Into::into)
}

fn unreadable(fault: String) -> Refused {
    Refused::new(
        StatusCode::BAD_REQUEST,
        Rule::UnknownRequest,
        format!("the audit request is refused: {fault}"),
    )
}

fn too_large() -> Refused {
    let reason = format!("the audit request is larger than {} MiB", MAX_REQUEST_BYTES >> 20);
    Refused::new(StatusCode::PAYLOAD_TOO_LARGE, Rule::UnknownRequest, reason)
}
