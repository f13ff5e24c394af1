//! The npm registry's read requests.

mod audit;
mod packument;
mod tags;
mod view;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{ACCEPT, CACHE_CONTROL, HeaderValue, VARY};
use hyper::{HeaderMap, Response};
use ic_mitm::Body;
use serde_json::json;

use self::packument::Packument;
use self::view::View;
use crate::answer::{self, Client, JSON, json_document};
use crate::cache::{KEPT, RECENT};
use crate::download::{Download, Wanted};
use crate::ecosystem::{is_version, is_word};
use crate::fetch::{Lookup, Outgoing};
use crate::refused::{Outcome, Refused};
use crate::sift::require_survivor;
use crate::visit::{Visit, work};
use crate::{Ecosystem, Event, Step, pypi};

const ABBREVIATED: &str = "application/vnd.npm.install-v1+json";
const ACCEPT_ABBREVIATED: &str = "application/vnd.npm.install-v1+json; q=1.0, application/json; q=0.8, */*";
/// A small package that every mirror of the public registry has.
const PROBE: &str = "ms";

#[derive(Clone)]
pub(crate) enum Route {
    Package(String, Part),
    /// A path that the gate has built, whose answer lists no versions.
    Plain(String),
    /// Of a name and a version.
    Attestations(String, String),
    Audit(audit::Form),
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
        audit::Form::at(rest).map(Self::Audit)
    }

    pub(crate) fn about(&self, visit: &Visit) -> Event {
        match self {
            Self::Package(name, _) | Self::Attestations(name, _) => visit.event(Step::Lookup, Some(name)),
            Self::Plain(_) => visit.event(Step::Lookup, None),
            Self::Audit(_) => visit.event(Step::Audit, None),
        }
    }
}

pub(crate) async fn serve(
    visit: &Visit,
    route: &Route,
    headers: &HeaderMap,
    content: &mut Body,
) -> Outcome<Response<Body>> {
    match route {
        Route::Package(name, part) => package(visit, name, part.clone(), headers).await,
        Route::Audit(form) => audit::serve(visit, *form, content).await,
        Route::Plain(path) => plain(visit, path, route.about(visit)).await,
        Route::Attestations(name, version) => {
            if published(visit, name, [version.clone()].into()).await?.is_empty() {
                return Err(Refused::not_found());
            }
            let path = format!("-/npm/v1/attestations/{}@{version}", escaped(name));
            plain(visit, &path, route.about(visit)).await
        }
    }
}

async fn plain(visit: &Visit, path: &str, about: Event) -> Outcome<Response<Body>> {
    let event = Event { reason: path.into(), ..about };
    let (url, response) = visit.send(Outgoing::for_document(visit.source.url(path)?, JSON), &event).await?;
    Ok(json_document(visit.read(url, response).await?.content))
}

/// Those of `versions` that the registry has ever had. Any other is the client's own text, and must not leave.
async fn published(visit: &Visit, name: &str, mut versions: BTreeSet<String>) -> Outcome<BTreeSet<String>> {
    let key = (visit.source.index, visit.source.url(&escaped(name))?.to_string(), JSON);
    // A download has often fetched the full document already. If not, the short one costs less.
    let first = if visit.shared.cache.peek(&key).is_some() { JSON } else { ACCEPT_ABBREVIATED };
    let mut listed = packument(visit, name, first, KEPT).await;
    if listed.as_ref().is_ok_and(|listed| !versions.iter().all(|version| listed.ever_had(version))) {
        listed = packument(visit, name, JSON, RECENT).await;
    }
    match listed {
        Ok(listed) => versions.retain(|version| listed.ever_had(version)),
        Err(refused) if refused.is_withheld() => versions.clear(),
        Err(refused) => return Err(refused),
    }
    Ok(versions)
}

async fn package(visit: &Visit, name: &str, part: Part, headers: &HeaderMap) -> Outcome<Response<Body>> {
    visit.admit(name)?;
    let abbreviates = |accept: &HeaderValue| accept.to_str().is_ok_and(|accept| accept.contains(ABBREVIATED));
    let full = packument(visit, name, JSON, RECENT);
    // Lock files differ with the form, so the client gets the registry's own abbreviation, which has no dates.
    let (listed, dated) = if !matches!(part, Part::Whole) || !headers.get_all(ACCEPT).iter().any(abbreviates)
    {
        (full.await?, None)
    } else if visit.judge(name)?.needs_dates() {
        let (listed, dated) = tokio::join!(packument(visit, name, ACCEPT_ABBREVIATED, RECENT), full);
        (listed?, Some(dated?))
    } else {
        (packument(visit, name, ACCEPT_ABBREVIATED, RECENT).await?, None)
    };
    // npx must find the listing in its cache when it next starts with no network.
    let may_skip_cache = headers.get("npm-command").is_none_or(|command| command != "exec");
    let (visit, name) = (visit.clone(), name.to_owned());
    work(listed.raw.len(), move || {
        let holds = visit.sift(&name, &listed.items(dated.as_ref().unwrap_or(&listed)))?;
        let view = View::new(&listed, &holds);
        match part {
            Part::Version(wanted) => view.version(&wanted).map(json_document),
            Part::Tags => require_survivor(&holds).map(|()| json_document(json!(view.tags).to_string())),
            Part::Whole => {
                require_survivor(&holds).map(|()| whole(&view, &name, visit.client, may_skip_cache))
            }
        }
    })
    .await?
}

fn whole(view: &View<'_>, name: &str, client: Client, may_skip_cache: bool) -> Response<Body> {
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

async fn packument(
    visit: &Visit,
    name: &str,
    accept: &'static str,
    max_age: Duration,
) -> Outcome<Arc<Packument>> {
    let lookup = Lookup { url: visit.source.url(&escaped(name))?, accept, package: Some(name), max_age };
    let packument = visit.document(lookup, Packument::parse).await?;
    if packument.is_unpublished { Err(Refused::not_found()) } else { Ok(packument) }
}

pub(crate) async fn probe(visit: &Visit) -> Outcome<()> {
    packument(visit, PROBE, JSON, KEPT).await.map(drop)
}

/// Most registries keep a tarball at `NAME/-/FILE`. Others have the scoped name in the path, or just the file's name.
pub(crate) fn packages_at(wanted: &Wanted<'_>) -> Vec<String> {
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
    visit: &Visit,
    name: &str,
    wanted: &Wanted<'_>,
    max_age: Duration,
) -> Outcome<Option<Download>> {
    let packument = packument(visit, name, JSON, max_age).await?;
    let unscoped = name.rsplit('/').next().unwrap_or(name);
    let named =
        wanted.file().strip_prefix(unscoped).and_then(|rest| rest.strip_prefix('-')?.strip_suffix(".tgz"));
    for (version, dist) in packument.dists(named, wanted.file()) {
        let listed = packument.url.join(&dist.tarball).ok();
        // pnpm and yarn work the URL out, and npm moves one from a lock file to the configured registry.
        let usual = visit
            .source
            .url(&format!("{name}/-/{unscoped}-{version}.tgz"))
            .ok()
            .filter(|_| is_semver(version));
        if let Some(url) = listed.into_iter().chain(usual).find(|url| wanted.is(visit, url)) {
            let (file, published) = (wanted.file().into(), packument.published(version));
            let (version, unit) = (version.into(), version.into());
            return Ok(Some(Download { version, file, unit, url, published, digest: dist.digest()? }));
        }
    }
    Ok(None)
}

fn escaped(name: &str) -> String {
    name.replace('/', "%2f")
}

fn is_semver(text: &str) -> bool {
    is_version(text) && is_word(text, ".-+") && semver::Version::parse(text).is_ok()
}
