//! The hosts that an install may reach: its registries, and those that they name for downloads.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{ACCEPT, LOCATION};
use hyper::{Request, Response};
use ic_audit::Kind;
use ic_mitm::{HostRules, HttpClient};
use indexmap::IndexSet;
use regex::Regex;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::form::Package;
use crate::registries::{Ecosystem, Registry};
use crate::servers::Server;

const MAX_PAGE_BYTES: usize = 64 << 20;
const PAGE_WAIT: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 5;
const MAX_DOWNLOAD_HOSTS: usize = 8;
static LINK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i-u)<a\s(?:[\w-]+=["'][\x20\x21\x23-\x26\x28-\x7e]*["']\s+)*href=["']([\x21\x23-\x26\x28-\x7e]+)"#)
        .expect("the pattern is a constant")
});

#[derive(Deserialize)]
struct Packument {
    versions: BTreeMap<String, Release>,
}

#[derive(Deserialize)]
struct Release {
    dist: Dist,
}

#[derive(Deserialize)]
struct Dist {
    tarball: String,
}

struct Survey<'a> {
    server: &'a Server,
    /// Entries for host rules.
    allowed: IndexSet<String>,
}

/// Reads each package's page in its registries, to learn where the files are.
pub(super) async fn survey(
    server: &Server,
    ecosystem: Ecosystem,
    registry: &Registry,
    packages: &[Package],
) -> Result<HostRules, String> {
    let mut survey = Survey { server, allowed: IndexSet::new() };
    for (_, url) in &registry.scopes {
        survey.allow(url, true).await?;
    }
    survey.allow(&registry.url, true).await?;
    for Package { name, .. } in packages {
        let scoped = registry.scopes.iter().find(|(scope, _)| name.split('/').next() == Some(scope));
        let page = match ecosystem {
            Ecosystem::Npm => name.replace('/', "%2f"),
            Ecosystem::Pypi => format!("{}/", normalised(name)),
        };
        for base in registry.extras.iter().chain([scoped.map_or(&registry.url, |(_, url)| url)]) {
            let visit = tokio::time::timeout(PAGE_WAIT, survey.visit(ecosystem, base, &page));
            visit.await.map_err(|_| format!("{base} did not answer within {} s", PAGE_WAIT.as_secs()))??;
        }
    }
    HostRules::new(&Vec::from_iter(survey.allowed), &[""; 0]).map_err(|error| error.to_string())
}

impl Survey<'_> {
    async fn visit(&mut self, ecosystem: Ecosystem, base: &Url, page: &str) -> Result<(), String> {
        let private = self.allow(base, true).await?;
        let page = base.join(page).map_err(|error| error.to_string())?;
        let accept = match ecosystem {
            Ecosystem::Npm => "application/vnd.npm.install-v1+json",
            Ecosystem::Pypi => "text/html",
        };
        let (page, response) = self.get(page, accept, private).await?;
        match response.status().as_u16() {
            401 | 403 => {
                return Err(format!(
                    "{base} wants credentials, which no install gets; install it yourself and name its program"
                ));
            }
            200 => {}
            // The installer explains a missing package better.
            _ => return Ok(()),
        }
        let body = Limited::new(response.into_body(), MAX_PAGE_BYTES).collect().await;
        let body = body.map_err(|error| format!("{page} cannot be read: {error}"))?.to_bytes();
        let links = tokio::task::spawn_blocking(move || downloads(ecosystem, &page, &body));
        for link in links.await.map_err(|error| error.to_string())? {
            // A download may be redirected again. An old release's host may be gone, which does no harm.
            let _ = self.get(link, "*/*", private).await;
        }
        Ok(())
    }

    /// Follows redirects, allowing each host on the way, and returns the last URL with its response.
    async fn get(
        &mut self,
        mut url: Url,
        accept: &str,
        private: bool,
    ) -> Result<(Url, Response<Incoming>), String> {
        let gateway = self.server.gateway();
        for _ in 0..=MAX_REDIRECTS {
            self.allow(&url, private).await?;
            let line = json!({
                "principal": self.server.roster.principal,
                "serverName": self.server.config.name,
                "host": url.host_str(),
                "port": url.port_or_known_default(),
                "decision": "allow",
                "rule": "package-registry",
                "reason": "It is the package's registry, or a host that the registry links to.",
            });
            gateway.audit.record(Kind::Egress, &line).map_err(|error| error.to_string())?;
            let connect = if private { HttpClient::new } else { HttpClient::public_only };
            let client = connect(&url, gateway.remote.dialer.clone()).map_err(|error| error.to_string())?;
            let request =
                Request::get(url.as_str()).header(ACCEPT, accept).header("user-agent", "ic-gateway");
            let request = request.body(Default::default()).map_err(|error| error.to_string())?;
            let response = client.send(request).await.map_err(|error| error.to_string())?;
            let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            match location.and_then(|location| url.join(location.to_str().ok()?).ok()) {
                Some(next) => url = next,
                None => return Ok((url, response)),
            }
        }
        Err(format!("the registry redirected more than {MAX_REDIRECTS} times"))
    }

    /// Returns whether the host is private. Unless it `may_be_private`, its addresses stay refused.
    async fn allow(&mut self, url: &Url, may_be_private: bool) -> Result<bool, String> {
        let client = HttpClient::new(url, self.server.gateway().remote.dialer.clone())
            .map_err(|error| error.to_string())?;
        let host =
            format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(0));
        let private = client.is_private().await;
        if private && !may_be_private {
            return Err(format!("a public registry links to {host}, which is private"));
        } else if private {
            let addresses = tokio::net::lookup_host(&host).await.into_iter().flatten();
            self.allowed.extend(addresses.map(|address| address.to_string()));
        }
        self.allowed.insert(host);
        Ok(private)
    }
}

/// One download on each host that a page links to.
fn downloads(ecosystem: Ecosystem, page: &Url, body: &[u8]) -> Vec<Url> {
    let links: Vec<String> = match ecosystem {
        Ecosystem::Npm => {
            let releases = serde_json::from_slice(body).into_iter().flat_map(|it: Packument| it.versions);
            releases.map(|(_, release)| release.dist.tarball).collect()
        }
        Ecosystem::Pypi => {
            let html = String::from_utf8_lossy(body);
            LINK.captures_iter(&html).map(|link| link[1].replace("&amp;", "&")).collect()
        }
    };
    let mut origins = IndexSet::new();
    let urls = links.iter().rev().filter_map(|link| page.join(link).ok());
    urls.filter(|url| origins.insert(url.origin())).take(MAX_DOWNLOAD_HOSTS).collect()
}

/// As PEP 503 spells a name.
fn normalised(name: &str) -> String {
    name.to_lowercase().split(['-', '_', '.']).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-")
}
