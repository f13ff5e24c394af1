//! Finds the user's package registries. None is built in, because many users sit behind a mirror.

mod ask;
mod cargo;
mod client;
mod gates;
mod logins;
mod memory;
mod npm_roots;
mod pointing;
mod project;
mod saving;

use std::path::{Path, PathBuf};

pub(crate) use client::Client;
use client::Inputs;
use futures_util::future::join_all;
pub(crate) use gates::Gates;
use ic_config::{PackageSettings, RegistryEntry, ServerConfig};
use ic_registry::{Ecosystem, PathTokens};
pub(crate) use npm_roots::{give_npm_extra_roots_only, trim_npm_roots};
pub(crate) use pointing::point_clients;
pub(crate) use project::named_by_project;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::confine::Clients;
use crate::site::Site;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Address {
    /// It has no login. Its path is as the user wrote it, since some lock files repeat it, and may hold a token.
    pub(crate) url: Url,
    /// npm's `@scope`, or the name by which Cargo knows it.
    pub(crate) name: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) address: Address,
    /// The URL for sandboxes and logs, with a stand-in for any token in its path.
    shown: Url,
    /// A whole `Authorization` header.
    authorization: Option<SecretString>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Source {
    /// `packageInstall.registries`.
    Setting,
    /// The client's own settings or variables, which a sandbox does not get.
    Client,
    /// The client's built-in choice, which it makes in a sandbox too.
    Default,
}

/// What is known of one client's registries.
#[derive(Clone)]
pub(crate) struct Found {
    pub(crate) client: Client,
    pub(crate) source: Source,
    /// The first with no name is its default. `None` until it has been asked; `Err` says why it cannot tell.
    entries: Option<Result<Vec<Entry>, String>>,
    is_installed: bool,
}

/// Which clients are asked if their answer is not remembered. Asking one can take a second.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Asking {
    Nobody,
    /// Those whose settings may name a registry.
    Customised,
    Everyone,
}

pub(crate) struct Finder<'a> {
    pub(crate) site: &'a Site,
    pub(crate) settings: &'a PackageSettings,
    pub(crate) clients: Clients<'a>,
}

impl Address {
    /// The error does not quote the text, which may hold a password.
    fn parse(text: &str, name: Option<&str>) -> Result<Self, String> {
        let url = Url::parse(text.trim().trim_start_matches("sparse+")).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        Ok(Self::new(url.ok_or("one is not an http(s) URL")?, name))
    }

    fn new(mut url: Url, name: Option<&str>) -> Self {
        let _ = url.set_username("").and(url.set_password(None));
        Self { url, name: name.map(str::to_owned) }
    }
}

impl Entry {
    pub(crate) fn has_login(&self) -> bool {
        self.authorization.is_some() || self.shown != self.address.url
    }
}

impl Found {
    pub(crate) fn entries(&self) -> &[Entry] {
        self.entries.as_ref().and_then(|entries| entries.as_deref().ok()).unwrap_or_default()
    }

    pub(crate) fn is_unasked(&self) -> bool {
        self.entries.is_none()
    }

    /// Why an installed client could not tell.
    pub(crate) fn problem(&self) -> Option<&str> {
        self.entries.as_ref()?.as_ref().err().filter(|_| self.is_installed).map(String::as_str)
    }

    /// Its default registry, and then its extra ones, as a sandbox may be shown them.
    pub(crate) fn unnamed(&self) -> impl Iterator<Item = &Url> {
        self.entries().iter().filter(|entry| entry.address.name.is_none()).map(|entry| &entry.shown)
    }

    pub(crate) fn named(&self) -> impl Iterator<Item = (&str, &Url)> {
        self.entries().iter().filter_map(|entry| Some((entry.address.name.as_deref()?, &entry.shown)))
    }
}

impl<'a> Finder<'a> {
    /// With the clients on the user's PATH, but for those that one of `servers` may write.
    pub(crate) fn of_user(site: &'a Site, settings: &'a PackageSettings, servers: &[ServerConfig]) -> Self {
        let sandboxes = servers.iter().filter_map(|server| server.sandbox.as_ref());
        let writable = sandboxes.flat_map(|sandbox| sandbox.allow_write.clone()).collect();
        Self { site, settings, clients: Clients::of_user(site, writable) }
    }

    pub(crate) async fn all(&self, asking: Asking) -> Vec<Found> {
        let one = async |client: Client| {
            let program = client.programs().iter().find_map(|name| self.clients.find(name));
            let variable = client.variable(|name| self.site.environment.get(name));
            self.find(client, program, variable, asking).await
        };
        join_all(Client::ALL.map(one)).await
    }

    /// For an install with this very `program`, which needs a default registry.
    pub(crate) async fn of_installer(
        &self,
        client: Client,
        program: &Path,
        variable: Option<&str>,
    ) -> Result<Found, String> {
        let found = self.find(client, Some(program.to_owned()), variable, Asking::Everyone).await;
        if found.unnamed().next().is_some() {
            return Ok(found);
        }
        let (name, cause) = (client.ecosystem(), found.problem().unwrap_or("none is named"));
        Err(format!("no {name} registry is known, as {cause}; {}", how_to_name(name)))
    }

    /// The setting, else `variable`, else what the client says.
    ///
    /// Unless the setting decides, the client's further registries count too: without them, a private
    /// package's name would be looked up in a registry where anyone can publish it.
    async fn find(
        &self,
        client: Client,
        program: Option<PathBuf>,
        variable: Option<&str>,
        asking: Asking,
    ) -> Found {
        let (inputs, is_installed) = (Inputs::read(self.site, client, program.as_deref()), program.is_some());
        let with_login = |address: Address| {
            let own = variable.and_then(|url| logins::in_text(url, &address.url));
            let authorization = own.or_else(|| logins::find(self.site, &inputs, &address));
            Entry { authorization, shown: PathTokens::shown(&address.url), address }
        };
        if let Some(written) = setting(self.settings, client.ecosystem()) {
            let entry = |RegistryEntry { url, name, token }: &RegistryEntry| {
                let found = with_login(Address::new(url.clone(), name.as_deref()));
                let token = token.as_ref().map(|token| logins::of_token(client, token.expose_secret()));
                Entry {
                    authorization: token.or_else(|| logins::of_url(url)).or(found.authorization),
                    ..found
                }
            };
            let entries = Some(Ok(written.iter().map(entry).collect()));
            return Found { client, source: Source::Setting, entries, is_installed };
        }

        let is_customised = variable.is_some() || inputs.may_name_a_registry();
        let may_ask = asking == Asking::Everyone || (asking == Asking::Customised && is_customised);
        let answer = match &program {
            Some(program) if may_ask => {
                let question = ask::ask(&self.clients, program, &inputs);
                Some(memory::recall_or(self.site, &inputs, question).await)
            }
            Some(_) => memory::recall(self.site, &inputs).map(Ok),
            None if client == Client::Cargo && is_customised => Some(cargo::configured(&inputs)),
            None if variable.is_some() => Some(Ok(Vec::new())),
            None => Some(Err(format!("`{}` was not found", client.name()))),
        };
        let entries = answer.map(|answer| {
            let mut addresses = answer.map_err(|complaint| PathTokens::hide_all(&complaint))?;
            if let Some(url) = variable {
                let default = addresses.iter().position(|address| address.name.is_none());
                addresses.splice(default.map_or(0..0, |at| at..at + 1), [Address::parse(url, None)?]);
            }
            Ok(addresses.into_iter().map(with_login).collect())
        });
        let source = if is_customised { Source::Client } else { Source::Default };
        Found { client, source, entries, is_installed }
    }
}

pub(crate) fn setting(settings: &PackageSettings, ecosystem: Ecosystem) -> Option<&[RegistryEntry]> {
    let registries = &settings.registries;
    match ecosystem {
        Ecosystem::Npm => registries.npm.as_deref(),
        Ecosystem::Pypi => registries.pypi.as_deref(),
        Ecosystem::Cargo => registries.cargo.as_deref(),
        Ecosystem::Apt => registries.apt.as_deref(),
    }
}

/// Those for which every client has answered, and none named a registry.
pub(crate) fn unknown(found: &[Found]) -> impl Iterator<Item = Ecosystem> {
    Ecosystem::ALL.into_iter().filter(|ecosystem| {
        let mut own = found.iter().filter(|found| found.client.ecosystem() == *ecosystem);
        own.all(|found| !found.is_unasked() && found.entries().is_empty())
    })
}

pub(crate) fn how_to_name(ecosystem: Ecosystem) -> String {
    format!("set `packageInstall.registries.{ecosystem}` in config.json")
}
