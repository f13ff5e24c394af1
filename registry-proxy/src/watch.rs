//! Gates the registries that nobody told the gateway of, on hosts that a sandbox was allowed to reach.
//!
//! A project's file or a flag may name one, so it is recognised by what its client asks of it. It gets no login
//! but the one that the client sent, and opens no host. Every other request is passed on as it is.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_ENCODING, USER_AGENT};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response};
use ic_mitm::{
    Answer, Body, HostRules, HostVerdict, Interceptor, Opening, Origin, Screen, Screened, Upstream,
};
use parking_lot::Mutex;

use crate::access::{RegistryAccess, off_thread};
use crate::answer::{self, Client};
use crate::fetch::{Outgoing, next_chunk};
use crate::gate::{self, Route};
use crate::refused::{Outcome, Refused};
use crate::requested::RequestedFile;
use crate::source::RegistrySource;
use crate::tokens::decoded;
use crate::{Ecosystem, Event, PackageGate, PathTokens, Registry, Rule, Step, download, pypi};

/// How many registries one sandbox may have adopted. The oldest is forgotten, and adopted again when it is next used.
const MAX_ADOPTED: usize = 32;

/// Later Yarns send the `User-Agent` of their HTTP library, which other programs use too.
const YARNS_LIBRARY: &str = "got";
/// The header in which npm says what a request is for.
const NPMS_PURPOSE: &str = "pacote-req-type";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// How each client's `User-Agent` begins.
const AGENTS: [(Ecosystem, &[&str]); 3] = [
    (Ecosystem::Npm, &["npm", "pnpm", "yarn", "bun", YARNS_LIBRARY]),
    (Ecosystem::Pypi, &["pip", "uv", "poetry", "pdm", "pipenv"]),
    (Ecosystem::Cargo, &["cargo"]),
];

/// Watches one sandbox's connections for package clients. It lists no origin: a connection is diverted to it after
/// its host has been allowed.
pub struct Watcher {
    gate: PackageGate,
    rules: HostRules,
    upstream: Upstream,
    adopted: Mutex<Vec<Arc<RegistrySource>>>,
}

impl Watcher {
    pub fn new(gate: &PackageGate, rules: HostRules) -> Self {
        let upstream = Upstream::checked(&rules, gate.shared.dialer.clone());
        Self { gate: gate.clone(), rules, upstream, adopted: Mutex::default() }
    }

    /// Whether the connection's first request looks like a package client's, or goes to a registry that one has used.
    pub fn recognises(&self, opening: &Opening) -> bool {
        ecosystem_of(&opening.user_agent).is_some()
            || tarball_base(&opening.path).is_some()
            || self.adopted.lock().iter().any(|source| source.serves(&opening.origin))
    }

    /// `None` if the request is not for a registry's listing or file.
    async fn gated(&self, origin: &Origin, head: &Parts) -> Option<(Ecosystem, Outcome<Response<Body>>)> {
        if let Some((ecosystem, base, route)) = listing(head)
            && let Ok(registry) = Registry::new(ecosystem, &format!("{origin}{base}"))
            && let Some(access) = self.access_if_registry(registry, &route, origin, head).await
        {
            let serving = async {
                access.prepare_rules().await?;
                gate::serve(&access, route, head, &mut Body::default()).await
            };
            return Some((ecosystem, serving.await));
        }
        let (ecosystem, is_surely_listed) = download(head)?;
        Some((ecosystem, self.download(ecosystem, is_surely_listed, origin, head).await.transpose()?))
    }

    /// Adopts the registry, unless it turns out to be none. Clients fetch some ordinary URLs with the headers of a
    /// listing, so a new base URL is probed first.
    async fn access_if_registry(
        &self,
        registry: Registry,
        route: &Route,
        origin: &Origin,
        head: &Parts,
    ) -> Option<RegistryAccess> {
        let is_same =
            |other: &Registry| (other.ecosystem, &other.base) == (registry.ecosystem, &registry.base);
        let is_new = !self.adopted.lock().iter().any(|source| is_same(&source.registry));
        if is_new && header(head, USER_AGENT.as_str()).starts_with(YARNS_LIBRARY) {
            self.named_by_project().await.ok()?.iter().find(|named| is_same(named))?;
        }
        if is_new {
            let trial =
                Registry { authorization: head.headers.get(AUTHORIZATION).cloned(), ..registry.clone() };
            let trial = self.access(&self.source_of(trial), origin, head);
            let is_plain = match route {
                Route::Pypi(page) => page.is_plain_folder(&trial).await,
                Route::Npm(_) => {
                    !head.headers.contains_key(NPMS_PURPOSE) && is_archive(&trial, origin, head).await
                }
                _ => false,
            };
            (!is_plain).then_some(())?;
        }
        Some(self.access(&self.adopt(registry, origin, head), origin, head))
    }

    async fn named_by_project(&self) -> Outcome<Vec<Registry>> {
        let host = self.gate.sandbox.host.clone();
        off_thread(usize::MAX, move || host.named_by_project()).await
    }

    /// A lock file sends a client straight to a file, so every registry that could list it is asked.
    async fn download(
        &self,
        ecosystem: Ecosystem,
        is_surely_listed: bool,
        origin: &Origin,
        head: &Parts,
    ) -> Outcome<Option<Response<Body>>> {
        let closed = match tarball_base(head.uri.path()) {
            Some(base) => {
                let registry = Registry::new(ecosystem, &format!("{origin}{base}"));
                registry.into_iter().for_each(|registry| drop(self.adopt(registry, origin, head)));
                None
            }
            None => self.adopt_projects(ecosystem, origin, head).await?,
        };
        let mut sources = self.adopted.lock().clone();
        let is_open =
            |source: &&Arc<RegistrySource>| !self.gate.sandbox.host.denies(&source.registry.origin.target);
        sources.extend(self.gate.shared.sources.iter().filter(is_open).cloned());
        sources.retain(|source| source.registry.ecosystem == ecosystem);
        sources.sort_by_key(|source| !source.serves(origin));
        let accesses: Vec<_> = sources.iter().map(|source| self.access(source, origin, head)).collect();
        if let Some(access) = accesses.first() {
            access.prepare_rules().await?;
        }
        let wanted = RequestedFile::new(origin, &head.uri, &accesses);
        let miss = match download::serve_listed(&accesses, &head.method, &wanted).await {
            Ok(outcome) => return outcome.map(Some),
            Err(miss) => miss,
        };
        let is_unlisted = |refused: &Refused| refused.is_not_found() || refused.rule == Rule::UnknownFile;
        let (registry, refused) = match (miss, closed) {
            (Some((access, about, refused)), _) if !is_unlisted(&refused) => {
                return Err(access.log(about, refused).await);
            }
            (_, Some(registry)) => {
                let cause = format!(
                    "the file's age is not known: the project names the registry {}",
                    registry.origin
                );
                (registry, Refused::closed(ecosystem, &cause))
            }
            _ if !is_surely_listed => return Ok(None),
            _ => {
                let Ok(registry) = Registry::new(ecosystem, &origin.to_string()) else { return Ok(None) };
                let fix = format!("add its registry to packageInstall.registries.{ecosystem}");
                let reason = format!("no known registry lists this download from {origin}; {fix}");
                (registry, Refused::forbidden(Rule::UnknownFile, reason))
            }
        };
        let access = self.access(&self.source_of(registry), origin, head);
        Err(access.log(access.event(Step::Download, None), refused).await)
    }

    /// Adopts those of the project's registries that the sandbox may reach, and returns one that it may not.
    async fn adopt_projects(
        &self,
        ecosystem: Ecosystem,
        origin: &Origin,
        head: &Parts,
    ) -> Outcome<Option<Registry>> {
        let mut named = self.named_by_project().await?;
        let is_among = |sources: &[Arc<RegistrySource>], registry: &Registry| {
            sources.iter().any(|source| source.registry.origin == registry.origin)
        };
        named.retain(|it| it.ecosystem == ecosystem && !is_among(&self.gate.shared.sources, it));
        let (open, closed): (Vec<_>, Vec<_>) = named.into_iter().partition(|registry| {
            registry.origin == *origin
                || matches!(self.rules.judge(&registry.origin.target), HostVerdict::Allowed { .. })
                || is_among(&self.adopted.lock(), registry)
        });
        open.into_iter().take(MAX_ADOPTED / 2).for_each(|registry| drop(self.adopt(registry, origin, head)));
        Ok(closed.into_iter().next())
    }

    /// The login that the client sent to `origin` goes on to that origin alone.
    fn adopt(&self, mut registry: Registry, origin: &Origin, head: &Parts) -> Arc<RegistrySource> {
        let sent = head.headers.get(AUTHORIZATION).filter(|_| registry.origin == *origin);
        let mut adopted = self.adopted.lock();
        let same = adopted.iter().position(|source| {
            (source.registry.ecosystem, &source.registry.base) == (registry.ecosystem, &registry.base)
        });
        if let Some(at) = same {
            if sent.is_none() || sent == adopted[at].registry.authorization.as_ref() {
                return adopted[at].clone();
            }
            adopted.remove(at);
        } else if adopted.len() == MAX_ADOPTED {
            adopted.remove(0);
        }
        registry.authorization = sent.cloned().or(registry.authorization);
        let source = self.source_of(registry);
        adopted.push(source.clone());
        source
    }

    fn source_of(&self, registry: Registry) -> Arc<RegistrySource> {
        // The sandbox wrote the URL, so nothing in it is hidden from the sandbox.
        let (registry, shared) = (Registry { tokens: PathTokens::default(), ..registry }, &self.gate.shared);
        let index = shared.next_index.fetch_add(1, Ordering::Relaxed);
        Arc::new(RegistrySource::new(index, registry, &shared.dialer, Some(self.rules.clone())))
    }

    fn access(&self, source: &Arc<RegistrySource>, origin: &Origin, head: &Parts) -> RegistryAccess {
        RegistryAccess {
            admitted: Some(origin.clone()),
            ..self.gate.access(source, Client::of(&head.headers))
        }
    }
}

impl Screen for Watcher {
    fn answer<'a>(&'a self, origin: &'a Origin, head: &'a Parts) -> Screened<'a> {
        Box::pin(async move {
            gate::is_read(&head.method).then_some(())?;
            let (ecosystem, outcome) = self.gated(origin, head).await?;
            let refusal = |refused| answer::refusal(&refused, ecosystem, Client::of(&head.headers));
            let response = outcome.unwrap_or_else(refusal);
            Some(if head.method == Method::HEAD { response.map(|_| Body::default()) } else { response })
        })
    }
}

impl Interceptor for Watcher {
    fn origins(&self) -> Vec<Origin> {
        Vec::new()
    }

    fn handle<'a>(&'a self, origin: &'a Origin, request: Request<Body>) -> Answer<'a> {
        Box::pin(async move {
            let (head, content) = request.into_parts();
            if let Some(response) = self.answer(origin, &head).await {
                return response;
            }
            let sent = self.upstream.send(Request::from_parts(head, content)).await;
            sent.unwrap_or_else(|error| error.into_response())
        })
    }

    fn allows_encoded_slash(&self) -> bool {
        true
    }
}

/// Whether the URL serves a gzip archive. Yarn and pnpm ask for a repository's archive with the headers of a listing.
async fn is_archive(access: &RegistryAccess, origin: &Origin, head: &Parts) -> bool {
    let start = async {
        let url = format!("{origin}{}", head.uri.path()).parse().ok()?;
        let event = Event { reason: "whether it is a registry".into(), ..access.event(Step::Lookup, None) };
        let (_, response) = access.send(Outgoing::for_file(Method::GET, url), &event).await.ok()?;
        let is_encoded = response.headers().contains_key(CONTENT_ENCODING);
        next_chunk(&mut response.into_body()).await.ok()?.filter(|_| !is_encoded)
    };
    start.await.is_some_and(|start| start.starts_with(&GZIP_MAGIC))
}

fn header<'a>(head: &'a Parts, name: &str) -> &'a str {
    head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn ecosystem_of(user_agent: &str) -> Option<Ecosystem> {
    let name = user_agent.split(['/', ' ']).next()?.to_ascii_lowercase();
    AGENTS.iter().find(|(_, names)| names.contains(&name.as_str())).map(|(ecosystem, _)| *ecosystem)
}

/// For a request for a package's listing: the registry's base path, and what is asked of it.
fn listing(head: &Parts) -> Option<(Ecosystem, &str, Route)> {
    let (path, accept, agent) =
        (head.uri.path(), header(head, ACCEPT.as_str()), header(head, USER_AGENT.as_str()));
    let is_packument = accept.contains("application/vnd.npm.install-v1")
        || header(head, NPMS_PURPOSE) == "packument"
        || (["pnpm/", YARNS_LIBRARY].iter().any(|name| agent.starts_with(name))
            && accept.starts_with(answer::JSON));
    // How many of the path's last slashes may lie below the base.
    let (ecosystem, depths) = if is_packument && !pypi::is_archive(path) {
        let is_scoped =
            path.rsplit('/').nth(1).is_some_and(|it| it.starts_with('@') && !decoded(it).contains('/'));
        let is_whole_name = path.rsplit('/').next().is_some_and(|name| decoded(name).starts_with('@'));
        (Ecosystem::Npm, if is_scoped && !is_whole_name { 1..2 } else { 0..1 })
    } else if accept.contains("application/vnd.pypi.simple") && path.ends_with('/') {
        (Ecosystem::Pypi, 1..2)
    } else if ecosystem_of(agent) == Some(Ecosystem::Cargo) {
        (Ecosystem::Cargo, 0..3)
    } else {
        return None;
    };
    depths.into_iter().find_map(|depth| {
        let (base, rest) = path.split_at(path.rmatch_indices('/').nth(depth)?.0 + 1);
        Some((ecosystem, base, gate::route(ecosystem, &head.method, &decoded(rest))?))
    })
}

/// For a request for a package's file: whether only a registry would have such a URL.
fn download(head: &Parts) -> Option<(Ecosystem, bool)> {
    let path = head.uri.path();
    if tarball_base(path).is_some() {
        return Some((Ecosystem::Npm, true));
    }
    let ecosystem = ecosystem_of(header(head, USER_AGENT.as_str()))?;
    match ecosystem {
        Ecosystem::Npm => (path.ends_with(".tgz") || path.contains("/@")).then_some((ecosystem, false)),
        Ecosystem::Pypi => pypi::is_archive(path).then_some((ecosystem, false)),
        Ecosystem::Cargo => {
            Some((ecosystem, true)).filter(|_| path.ends_with("/download") || path.contains(".crate"))
        }
        Ecosystem::Apt => None,
    }
}

/// The `BASE` of `BASE/[@SCOPE/]NAME/-/NAME-VERSION.tgz`, which is how npm registries keep their files.
fn tarball_base(path: &str) -> Option<&str> {
    let (package, file) = path.strip_suffix(".tgz")?.rsplit_once("/-/")?;
    let (base, name) = package.rsplit_once('/')?;
    let (name, file) = (decoded(name), decoded(file));
    file.rsplit('/').next()?.strip_prefix(name.rsplit('/').next()?)?.strip_prefix('-')?;
    let scope =
        base.rsplit_once('/').filter(|(_, scope)| decoded(scope).starts_with('@') && !name.contains('/'));
    Some(scope.map_or(base, |(base, _)| base))
}
