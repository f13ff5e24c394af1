//! Downloads are judged on their own, so that a lock file or a direct URL cannot go round the filter.

use std::time::Duration;

use hyper::{Method, Response};
use ic_mitm::{Body, Origin};
use tokio::time::Instant;

use crate::access::RegistryAccess;
use crate::cache::KEPT;
use crate::ecosystem::is_version;
use crate::filter::quoted;
use crate::refused::{Outcome, Refused};
use crate::requested::{Download, RequestedFile};
use crate::{Ecosystem, Event, Rule, Step, apt, cargo, npm, pypi};

/// Why a registry did not list a file. It has not been logged.
pub(crate) type Miss<'a> = (&'a RegistryAccess, Event, Refused);

/// Serves a file that a registry lists, or logs why not. `None` if the URL does not look like a download at all.
pub(crate) async fn serve(
    accesses: &[RegistryAccess],
    method: &Method,
    wanted: &RequestedFile<'_>,
) -> Option<Outcome<Response<Body>>> {
    match serve_listed(accesses, method, wanted).await {
        Ok(outcome) => Some(outcome),
        Err(Some((access, about, refused))) => Some(Err(access.log(about, refused).await)),
        Err(None) => None,
    }
}

/// Looks for the file in each registry in turn. If none lists it, returns the most informative refusal.
pub(crate) async fn serve_listed<'a>(
    accesses: &'a [RegistryAccess],
    method: &Method,
    wanted: &RequestedFile<'_>,
) -> Result<Outcome<Response<Body>>, Option<Miss<'a>>> {
    let mut misses: Vec<Miss<'a>> = Vec::new();
    // apt consults no listing, so it must not serve a Python archive that its base URL happens to cover.
    let is_last_resort =
        |access: &RegistryAccess| access.ecosystem() == Ecosystem::Apt && pypi::is_archive(wanted.file());
    let mut accesses: Vec<_> = accesses.iter().collect();
    accesses.sort_by_key(|access| is_last_resort(access));
    for access in accesses {
        if is_last_resort(access) && misses.iter().any(|(.., refused)| !refused.is_not_found()) {
            break;
        }
        let about =
            |package| Event { file: Some(quoted(wanted.file())), ..access.event(Step::Download, package) };
        let packages = access.packages_at(wanted).await.unwrap_or_else(|refused| {
            misses.push((access, access.event(Step::Download, None), refused));
            Vec::new()
        });
        for package in &packages {
            match access.find(package, wanted).await {
                Ok(download) => return Ok(access.deliver(method, package, download).await),
                Err(refused) => misses.push((access, about(Some(package.as_str())), refused)),
            }
        }
    }
    let tells_least = |refused: &Refused| (refused.is_not_found(), refused.rule == Rule::UnknownFile);
    Err(misses.into_iter().min_by_key(|(.., refused)| tells_least(refused)))
}

impl RegistryAccess {
    /// The valid names of the packages that the file could belong to.
    async fn packages_at(&self, wanted: &RequestedFile<'_>) -> Outcome<Vec<String>> {
        let mut packages = match self.ecosystem() {
            Ecosystem::Npm => npm::packages_at(wanted),
            Ecosystem::Pypi => pypi::packages_at(wanted),
            Ecosystem::Cargo => cargo::packages_at(self, wanted).await?,
            Ecosystem::Apt => apt::packages_at(self, wanted),
        };
        packages.retain(|package| self.ecosystem().is_name(package));
        Ok(packages)
    }

    async fn find(&self, package: &str, wanted: &RequestedFile<'_>) -> Outcome<Download> {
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
        wanted: &RequestedFile<'_>,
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
        match delivering.await {
            Ok(response) => Ok(response),
            Err(refused) => Err(self.log(about.clone(), refused).await),
        }
    }

    async fn decide(&self, package: &str, download: &Download, about: &Event) -> Outcome<Rule> {
        let hold = match self.judge(package)?.version(&download.version, download.published) {
            Ok(rule) => return Ok(rule),
            Err(hold) if hold.can_be_approved() => Refused::from(hold),
            Err(hold) => return Err(hold.into()),
        };
        if !self.is_approved(package, &download.unit) {
            if let Err(answer) = self.sandbox.host.approve(&hold.event(about.clone())).await {
                let answer = answer.to_string();
                let reason =
                    if answer.is_empty() { hold.reason } else { format!("{} ({answer})", hold.reason) };
                return Err(Refused { reason, ..hold });
            }
            self.remember_approval(package, &download.unit);
        }
        Ok(Rule::Approved)
    }
}
