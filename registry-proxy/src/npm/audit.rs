//! `npm audit`. The client's request is never passed on: it is rebuilt from those of its releases that the registry
//! has.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::io::Read;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use hyper::{Response, StatusCode};
use ic_mitm::Body;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::task::JoinSet;

use super::lookup::{is_semver, published};
use crate::access::{RegistryAccess, off_thread};
use crate::answer::json_document;
use crate::fetch::{Outgoing, SILENCE_DEADLINE, next_chunk};
use crate::refused::{Outcome, Refused};
use crate::{Ecosystem, Event, Rule, Step, raw};

/// The largest request, both before and after it is decompressed.
const MAX_REQUEST_BYTES: usize = 8 << 20;
const MAX_PACKAGES: usize = 20_000;
const MAX_LOOKUPS_AT_ONCE: usize = 16;
const FOLDER_VERSION: &str = "0.0.0";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const BULK: &str = "-/npm/v1/security/advisories/bulk";
/// These take a tree of dependencies. yarn 1 and older releases of pnpm and npm use them.
const TREES: [&str; 2] = ["-/npm/v1/security/audits", "-/npm/v1/security/audits/quick"];

/// One of the paths above.
#[derive(Clone, Copy)]
pub(crate) struct AuditEndpoint(&'static str);

impl AuditEndpoint {
    pub(super) fn at(path: &str) -> Option<Self> {
        TREES.into_iter().chain([BULK]).find(|own| *own == path).map(Self)
    }
}

pub(super) async fn serve(
    access: &RegistryAccess,
    form: AuditEndpoint,
    content: &mut Body,
) -> Outcome<Response<Body>> {
    let reading = tokio::time::timeout(SILENCE_DEADLINE, read(content)).await;
    let content = reading.map_err(|_| unreadable("it did not arrive in time"))??;
    let (tree, asked) = off_thread(usize::MAX, move || parse(form, &inflated(content)?)).await??;
    let listed = listed(access, asked).await?;
    let packages = listed.len();
    let rebuilt = off_thread(usize::MAX, move || rebuild(tree, &listed)).await?;
    let event =
        Event { reason: format!("an audit of {packages} packages"), ..access.event(Step::Audit, None) };
    let (url, response) =
        access.send(Outgoing::with_json(access.source.url(form.0)?, rebuilt.into()), &event).await?;
    Ok(json_document(access.read(url, response).await?.content))
}

async fn read(body: &mut Body) -> Outcome<Bytes> {
    let mut content = Vec::new();
    while let Some(chunk) = next_chunk(body).await.map_err(|_| unreadable("it was cut short"))? {
        content.extend_from_slice(&chunk);
        if content.len() > MAX_REQUEST_BYTES {
            return Err(too_large());
        }
    }
    Ok(content.into())
}

/// Decompresses the content if it starts like gzip. The header is ignored, because some proxies lose
/// `Content-Encoding`.
fn inflated(content: Bytes) -> Outcome<Bytes> {
    if !content.starts_with(&GZIP_MAGIC) {
        return Ok(content);
    }
    let mut plain = Vec::new();
    let mut decoder = MultiGzDecoder::new(&*content).take(MAX_REQUEST_BYTES as u64 + 1);
    decoder.read_to_end(&mut plain).map_err(|_| unreadable("it is not valid gzip"))?;
    if plain.len() > MAX_REQUEST_BYTES { Err(too_large()) } else { Ok(plain.into()) }
}

/// The versions of each package. They are sorted, so that a client cannot send data out in their order.
type Releases = BTreeMap<String, BTreeSet<String>>;

/// The tree, if the form has one, and the valid names and versions.
fn parse(form: AuditEndpoint, content: &[u8]) -> Outcome<(Option<Node>, Releases)> {
    let text = raw::text_of(content).map_err(unreadable)?;
    let mut asked = Releases::new();
    let mut note = |name: &str, text: Option<&str>| {
        if let Some(version) = text.and_then(version).filter(|_| Ecosystem::Npm.is_name(name)) {
            asked.entry(name.into()).or_default().insert(version);
        }
    };
    let tree = if form.0 == BULK {
        let bulk: BTreeMap<String, Vec<Option<String>>> = raw::parse(text).map_err(unreadable)?;
        for (name, versions) in &bulk {
            versions.iter().for_each(|version| note(name, version.as_deref()));
        }
        None
    } else {
        let tree: Node = raw::parse(text).map_err(unreadable)?;
        let mut unseen: Vec<_> = tree.dependencies.iter().collect();
        while let Some((name, node)) = unseen.pop() {
            note(name, node.version.as_deref());
            unseen.extend(&node.dependencies);
        }
        Some(tree)
    };
    if asked.len() > MAX_PACKAGES {
        return Err(unreadable(format!("it names more than {MAX_PACKAGES} packages")));
    }
    Ok((tree, asked))
}

async fn listed(access: &RegistryAccess, asked: Releases) -> Outcome<Releases> {
    let (mut asked, mut lookups, mut listed) = (asked.into_iter(), JoinSet::new(), Releases::new());
    loop {
        for (name, versions) in asked.by_ref().take(MAX_LOOKUPS_AT_ONCE - lookups.len()) {
            let access = access.clone();
            lookups.spawn(async move { (published(&access, &name, versions).await, name) });
        }
        let Some(lookup) = lookups.join_next().await else { return Ok(listed) };
        let (versions, name) = lookup.map_err(|_| Refused::upstream("a package could not be looked up"))?;
        listed.extend(Some((name, versions?)).filter(|(_, versions)| !versions.is_empty()));
    }
}

fn rebuild(tree: Option<Node>, listed: &Releases) -> String {
    let Some(Node { requires, dependencies, .. }) = tree.map(|tree| tree.cleaned(listed)) else {
        return json!(listed).to_string();
    };
    let root = json!({
        "name": "project", "version": FOLDER_VERSION, "requires": requires, "dependencies": dependencies,
        "install": [], "remove": [], "metadata": {},
    });
    root.to_string()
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
    requires: BTreeMap<String, Option<String>>,
    #[serde(default)]
    dependencies: BTreeMap<String, Node>,
}

impl Node {
    /// Keeps only the `listed` releases. A workspace's folder is not a package but holds some, so it stays under a
    /// made-up name.
    fn cleaned(self, listed: &Releases) -> Self {
        let release = |name: &str, text: &Option<String>| {
            text.as_deref()
                .and_then(version)
                .filter(|it| listed.get(name).is_some_and(|all| all.contains(it)))
        };
        let known = self.requires.iter().filter(|(name, _)| listed.contains_key(*name));
        let pinned = |name: &str, range| release(name, range).unwrap_or_else(|| "*".into());
        let mut requires: BTreeMap<_, _> =
            known.map(|(name, range)| (name.clone(), Some(pinned(name, range)))).collect();
        let mut dependencies = BTreeMap::new();
        for (index, (name, node)) in self.dependencies.into_iter().enumerate() {
            let node = Self { version: release(&name, &node.version), ..node.cleaned(listed) };
            if node.version.is_some() {
                dependencies.insert(name, node);
                continue;
            }
            requires.remove(&name);
            let folder = if name == "." { name } else { format!("unnamed-folder-{index}") };
            requires.insert(folder.clone(), Some(FOLDER_VERSION.into()));
            dependencies.insert(folder, Self { version: Some(FOLDER_VERSION.into()), ..node });
        }
        Self { version: None, dev: self.dev, optional: self.optional, requires, dependencies }
    }
}

/// The version without its build metadata, which is free text and has no bearing on an advisory.
fn version(text: &str) -> Option<String> {
    text.split('+').next().filter(|release| is_semver(release)).map(Into::into)
}

fn unreadable(fault: impl Display) -> Refused {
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
