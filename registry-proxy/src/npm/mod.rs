//! The npm registry's read requests.

mod audit;
mod lookup;
mod packument;
mod tags;
mod view;

use std::time::Duration;

use hyper::header::{ACCEPT, CACHE_CONTROL, HeaderValue, VARY};
use hyper::{HeaderMap, Response};
use ic_mitm::Body;
use serde_json::json;

use self::lookup::{ABBREVIATED, ACCEPT_ABBREVIATED, escaped, is_semver, packument, published};
use self::view::FilteredPackument;
use crate::access::RegistryAccess;
use crate::answer::{self, Client, JSON, json_document};
use crate::cache::{KEPT, RECENT};
use crate::ecosystem::is_version;
use crate::fetch::Outgoing;
use crate::filter::require_survivor;
use crate::refused::{Outcome, Refused};
use crate::requested::{Download, RequestedFile};
use crate::{Ecosystem, Event, Step, pypi};

/// A small package that every mirror of the public registry has.
const PROBE: &str = "ms";

#[derive(Clone)]
pub(crate) enum Route {
    Package(String, Part),
    /// A path that the gate has built, whose answer lists no versions.
    Plain(String),
    /// The attestations of a package's name and version.
    Attestations(String, String),
    Audit(audit::AuditEndpoint),
}

#[derive(Clone)]
pub(crate) enum Part {
    Whole,
    Tags,
    /// By its number or by a tag.
    Version(String),
}

impl Route {
    pub(crate) fn of(rest: &str) -> Option<Self> {
        if matches!(rest, "-/ping" | "-/npm/v1/keys") {
            return Some(Self::Plain(rest.into()));
        }
        if let Some(release) = rest.strip_prefix("-/npm/v1/attestations/") {
            let (name, version) = release.rsplit_once('@')?;
            let is_valid = Ecosystem::Npm.is_name(name) && is_semver(version);
            return is_valid.then(|| Self::Attestations(name.into(), version.into()));
        }
        if let Some(name) = rest.strip_prefix("-/package/").and_then(|rest| rest.strip_suffix("/dist-tags")) {
            return Ecosystem::Npm.is_name(name).then(|| Self::Package(name.into(), Part::Tags));
        }
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        if Ecosystem::Npm.is_name(rest) {
            return Some(Self::Package(rest.into(), Part::Whole));
        }
        let (name, version) = rest.rsplit_once('/')?;
        (Ecosystem::Npm.is_name(name) && is_version(version) && !pypi::is_archive(version))
            .then(|| Self::Package(name.into(), Part::Version(version.into())))
    }

    pub(crate) fn of_post(rest: &str) -> Option<Self> {
        audit::AuditEndpoint::at(rest).map(Self::Audit)
    }

    pub(crate) fn about(&self, access: &RegistryAccess) -> Event {
        match self {
            Self::Package(name, _) | Self::Attestations(name, _) => access.event(Step::Lookup, Some(name)),
            Self::Plain(_) => access.event(Step::Lookup, None),
            Self::Audit(_) => access.event(Step::Audit, None),
        }
    }
}

pub(crate) async fn serve(
    access: &RegistryAccess,
    route: &Route,
    headers: &HeaderMap,
    content: &mut Body,
) -> Outcome<Response<Body>> {
    match route {
        Route::Package(name, part) => package(access, name, part.clone(), headers).await,
        Route::Audit(form) => audit::serve(access, *form, content).await,
        Route::Plain(path) => plain(access, path, route.about(access)).await,
        Route::Attestations(name, version) => {
            if published(access, name, [version.clone()].into()).await?.is_empty() {
                return Err(Refused::not_found());
            }
            let path = format!("-/npm/v1/attestations/{}@{version}", escaped(name));
            plain(access, &path, route.about(access)).await
        }
    }
}

async fn plain(access: &RegistryAccess, path: &str, about: Event) -> Outcome<Response<Body>> {
    let event = Event { reason: path.into(), ..about };
    let (url, response) = access.send(Outgoing::for_document(access.source.url(path)?, JSON), &event).await?;
    Ok(json_document(access.read(url, response).await?.content))
}

async fn package(
    access: &RegistryAccess,
    name: &str,
    part: Part,
    headers: &HeaderMap,
) -> Outcome<Response<Body>> {
    access.admit(name)?;
    let abbreviates = |accept: &HeaderValue| accept.to_str().is_ok_and(|accept| accept.contains(ABBREVIATED));
    let full = packument(access, name, JSON, RECENT);
    // A client that asks for the abbreviated document gets the registry's own, since its lock file depends on the
    // form. That has no dates, so the full one is fetched too if the rules need them.
    let (listed, dated) = if !matches!(part, Part::Whole) || !headers.get_all(ACCEPT).iter().any(abbreviates)
    {
        (full.await?, None)
    } else if access.judge(name)?.needs_dates() {
        let (listed, dated) = tokio::join!(packument(access, name, ACCEPT_ABBREVIATED, RECENT), full);
        (listed?, Some(dated?))
    } else {
        (packument(access, name, ACCEPT_ABBREVIATED, RECENT).await?, None)
    };
    // npx must find the listing in its cache when it next starts with no network.
    let may_skip_cache = headers.get("npm-command").is_none_or(|command| command != "exec");
    let (client, owned_name) = (access.client, name.to_owned());
    access
        .filter_listing(name, listed.raw.len(), move |judge| {
            let holds = judge(&listed.items(dated.as_ref().unwrap_or(&listed)))?;
            let view = FilteredPackument::new(&listed, &holds);
            match part {
                Part::Version(wanted) => view.version(&wanted).map(json_document),
                Part::Tags => require_survivor(&holds).map(|()| json_document(json!(view.tags).to_string())),
                Part::Whole => {
                    require_survivor(&holds).map(|()| whole(&view, &owned_name, client, may_skip_cache))
                }
            }
        })
        .await
}

fn whole(view: &FilteredPackument<'_>, name: &str, client: Client, may_skip_cache: bool) -> Response<Body> {
    let is_abbreviated = view.kind().is_some_and(|kind| kind.as_bytes().starts_with(ABBREVIATED.as_bytes()));
    let kind = HeaderValue::from_static(if is_abbreviated { ABBREVIATED } else { JSON });
    let mut response = answer::document(kind, view.render(name, client == Client::Npm));
    let headers = response.headers_mut();
    headers.insert(VARY, HeaderValue::from_static("accept"));
    let notice = view.held_latest().map(|hold| answer::one_line(&answer::signed(&hold.reason)));
    if let Some(notice) = notice.and_then(|notice| HeaderValue::try_from(notice).ok()) {
        headers.insert("npm-notice", notice);
        // npm prints the notice only of a response that it does not store.
        if client == Client::Npm && may_skip_cache {
            headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        }
    }
    response
}

pub(crate) async fn probe(access: &RegistryAccess) -> Outcome<()> {
    packument(access, PROBE, JSON, KEPT).await.map(drop)
}

/// Most registries keep a tarball at `NAME/-/FILE`. Others have the scoped name in the path, or just the file's name.
pub(crate) fn packages_at(wanted: &RequestedFile<'_>) -> Vec<String> {
    let segments: Vec<_> = wanted.path.split('/').collect();
    let dash = segments.iter().rposition(|segment| *segment == "-");
    if let Some([.., scope, name]) = dash.map(|dash| &segments[..dash])
        && wanted.path.ends_with(".tgz")
    {
        let scoped = scope.starts_with('@').then(|| format!("{scope}/{name}"));
        return vec![scoped.unwrap_or_else(|| (*name).into())];
    }
    if let Some([scope, name, _]) =
        segments.windows(3).find(|three| three[0].starts_with('@')).filter(|_| dash.is_none())
    {
        return vec![format!("{scope}/{name}")];
    }
    let stem = wanted.file().strip_suffix(".tgz").unwrap_or_default();
    let split = stem.match_indices('-').find(|(dash, _)| is_semver(&stem[dash + 1..]));
    split.map(|(dash, _)| stem[..dash].into()).into_iter().collect()
}

pub(crate) async fn find(
    access: &RegistryAccess,
    name: &str,
    wanted: &RequestedFile<'_>,
    max_age: Duration,
) -> Outcome<Option<Download>> {
    let packument = packument(access, name, JSON, max_age).await?;
    let unscoped = name.rsplit('/').next().unwrap_or(name);
    let named =
        wanted.file().strip_prefix(unscoped).and_then(|rest| rest.strip_prefix('-')?.strip_suffix(".tgz"));
    for (version, dist) in packument.dists(named, wanted.file()) {
        let listed = packument.url.join(&dist.tarball).ok();
        // pnpm and yarn work the URL out, and npm moves one from a lock file to the configured registry.
        let usual = access
            .source
            .url(&format!("{name}/-/{unscoped}-{version}.tgz"))
            .ok()
            .filter(|_| is_semver(version));
        if let Some(url) = listed.into_iter().chain(usual).find(|url| wanted.is(access, url)) {
            let (file, published) = (wanted.file().into(), packument.published(version));
            let (version, unit) = (version.into(), version.into());
            return Ok(Some(Download { version, file, unit, url, published, digest: dist.digest()? }));
        }
    }
    Ok(None)
}
