//! Downloads are judged on their own, so that a lock file or a direct URL cannot go round the filter.

use std::time::Duration;

use hyper::{Method, Response, Uri};
use ic_mitm::{Body, Origin};
use jiff::Timestamp;
use tokio::time::Instant;
use url::Url;

use crate::cache::KEPT;
use crate::digest::Digest;
use crate::ecosystem::is_version;
use crate::refused::{Outcome, Refused};
use crate::sift::quoted;
use crate::source::decoded;
use crate::visit::Visit;
use crate::{Ecosystem, Event, Rule, Step, apt, cargo, npm, pypi};

/// The URL that a client asks for, decoded. A token in it has become its stand-in, and never the reverse:
/// a client could otherwise have the token put where it is shown, as in a package's name.
pub(crate) struct Wanted<'a> {
    pub(crate) origin: &'a Origin,
    pub(crate) path: String,
    pub(crate) query: Option<String>,
}

impl<'a> Wanted<'a> {
    pub(crate) fn new(origin: &'a Origin, uri: &Uri, visits: &[Visit]) -> Self {
        let read = |text: &str| {
            visits.iter().fold(decoded(text), |text, visit| visit.source.registry.tokens.hide(&text))
        };
        Self { origin, path: read(uri.path()), query: uri.query().map(read) }
    }

    pub(crate) fn file(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Queries are not compared: the one that is sent on is the registry's own.
    pub(crate) fn is(&self, visit: &Visit, url: &Url) -> bool {
        visit.source.registry.tokens.hide(&decoded(url.path())) == self.path
            && Origin::of_url(url).as_ref() == Some(self.origin)
    }
}

/// A file that a registry lists.
pub(crate) struct Download {
    pub(crate) version: String,
    pub(crate) file: String,
    /// What an approval covers, as [`crate::sift::Item::unit`] names it.
    pub(crate) unit: String,
    /// As the registry wrote it, or as the gate built it from validated parts.
    pub(crate) url: Url,
    pub(crate) published: Option<Timestamp>,
    pub(crate) digest: Option<Digest>,
}

/// Why a registry did not list a file. It has not been logged.
pub(crate) type Miss<'a> = (&'a Visit, Event, Refused);

/// `None` if it is not shaped like any download.
pub(crate) async fn serve(
    visits: &[Visit],
    method: &Method,
    wanted: &Wanted<'_>,
) -> Option<Outcome<Response<Body>>> {
    match serve_listed(visits, method, wanted).await {
        Ok(outcome) => Some(outcome),
        Err(miss) => miss.map(|(visit, about, refused)| Err(visit.log(about, refused))),
    }
}

/// Looks for the file in each of `visits`' registries in turn. If none lists it, gives the miss that tells most.
pub(crate) async fn serve_listed<'a>(
    visits: &'a [Visit],
    method: &Method,
    wanted: &Wanted<'_>,
) -> Result<Outcome<Response<Body>>, Option<Miss<'a>>> {
    let mut misses: Vec<Miss<'a>> = Vec::new();
    // apt consults no listing, so it must not serve a Python archive that its base URL happens to cover.
    let is_last_resort =
        |visit: &Visit| visit.ecosystem() == Ecosystem::Apt && pypi::is_archive(wanted.file());
    let mut visits: Vec<_> = visits.iter().collect();
    visits.sort_by_key(|visit| is_last_resort(visit));
    for visit in visits {
        if is_last_resort(visit) && misses.iter().any(|(.., refused)| !refused.is_not_found()) {
            break;
        }
        let about =
            |package| Event { file: Some(quoted(wanted.file())), ..visit.event(Step::Download, package) };
        let packages = visit.packages_at(wanted).await.unwrap_or_else(|refused| {
            misses.push((visit, visit.event(Step::Download, None), refused));
            Vec::new()
        });
        for package in &packages {
            match visit.find(package, wanted).await {
                Ok(download) => return Ok(visit.deliver(method, package, download).await),
                Err(refused) => misses.push((visit, about(Some(package.as_str())), refused)),
            }
        }
    }
    let tells_least = |refused: &Refused| (refused.is_not_found(), refused.rule == Rule::UnknownFile);
    Err(misses.into_iter().min_by_key(|(.., refused)| tells_least(refused)))
}

impl Visit {
    /// The valid names of the packages that the file could belong to.
    async fn packages_at(&self, wanted: &Wanted<'_>) -> Outcome<Vec<String>> {
        let mut packages = match self.ecosystem() {
            Ecosystem::Npm => npm::packages_at(wanted),
            Ecosystem::Pypi => pypi::packages_at(wanted),
            Ecosystem::Cargo => cargo::packages_at(self, wanted).await?,
            Ecosystem::Apt => apt::packages_at(self, wanted),
        };
        packages.retain(|package| self.ecosystem().is_name(package));
        Ok(packages)
    }

    async fn find(&self, package: &str, wanted: &Wanted<'_>) -> Outcome<Download> {
        let judge = self.judge(package)?;
        if let Some(hold) = judge.whole_package().filter(|hold| !hold.can_be_approved()) {
            return Err(hold.into());
        }
        let began = Instant::now();
        let mut found = self.find_within(package, wanted, KEPT).await?;
        if found.as_ref().is_none_or(|found| found.published.is_none() && judge.needs_dates()) {
            // The cached metadata may be older than the file. What has just been fetched is not fetched again.
            found = self.find_within(package, wanted, began.elapsed()).await?;
        }
        found.filter(|found| is_version(&found.version)).ok_or_else(|| {
            let file = quoted(wanted.file());
            Refused::forbidden(
                Rule::UnknownFile,
                format!("'{file}' is refused: the registry lists no such file of {package} at this URL"),
            )
        })
    }

    async fn find_within(
        &self,
        package: &str,
        wanted: &Wanted<'_>,
        max_age: Duration,
    ) -> Outcome<Option<Download>> {
        match self.ecosystem() {
            Ecosystem::Npm => npm::find(self, package, wanted, max_age).await,
            Ecosystem::Pypi => pypi::find(self, package, wanted, max_age).await,
            Ecosystem::Cargo => cargo::find(self, package, wanted, max_age).await,
            Ecosystem::Apt => apt::find(self, package, wanted, max_age).await,
        }
    }

    async fn deliver(&self, method: &Method, package: &str, download: Download) -> Outcome<Response<Body>> {
        let (version, file) = (Some(download.version.clone()), Some(quoted(&download.file)));
        let about = Event { version, file, ..self.event(Step::Download, Some(package)) };
        let delivering = async {
            let rule = self.decide(package, &download, &about).await?;
            let from = Origin::of_url(&download.url).map(|origin| origin.to_string()).unwrap_or_default();
            let reason = match &download.digest {
                Some(digest) => format!("from {from}, to be checked against its {} digest", digest.name),
                None => format!("from {from}, with no digest to check"),
            };
            self.relay(method, download.url, download.digest, Event { rule, reason, ..about.clone() }).await
        };
        delivering.await.map_err(|refused| self.log(about.clone(), refused))
    }

    async fn decide(&self, package: &str, download: &Download, about: &Event) -> Outcome<Rule> {
        let hold = match self.judge(package)?.version(&download.version, download.published) {
            Ok(rule) => return Ok(rule),
            Err(hold) if hold.can_be_approved() => Refused::from(hold),
            Err(hold) => return Err(hold.into()),
        };
        if !self.is_approved(package, &download.unit) {
            if let Err(answer) = self.sandbox.host.approve(&hold.event(about.clone())).await {
                let reason =
                    if answer.is_empty() { hold.reason } else { format!("{} ({answer})", hold.reason) };
                return Err(Refused { reason, ..hold });
            }
            self.remember_approval(package, &download.unit);
        }
        Ok(Rule::Approved)
    }
}
