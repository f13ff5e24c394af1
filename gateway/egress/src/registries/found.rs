//! What is known of a package client's registries.

use std::path::PathBuf;

use ic_registry::Ecosystem;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use url::Url;

use super::client::PackageClient;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RegistryAddress {
    /// It holds no login. Its path is as the user wrote it, since some lock files repeat it, and may hold a token.
    pub url: Url,
    /// npm's `@scope`, or the name by which Cargo knows it.
    pub name: Option<String>,
}

#[derive(Clone)]
pub struct KnownRegistry {
    pub address: RegistryAddress,
    /// The URL for sandboxes and logs, with a stand-in for any token in its path.
    pub shown: Url,
    /// A whole `Authorization` header.
    pub(crate) authorization: Option<SecretString>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NamedBy {
    /// `packageInstall.registries`.
    Setting,
    /// The client's own settings or variables, which a sandbox does not get.
    Client,
    /// The client's built-in choice, which it makes in a sandbox too.
    Default,
}

/// What is known of one client's registries.
#[derive(Clone)]
pub struct ClientRegistries {
    pub client: PackageClient,
    pub source: NamedBy,
    /// The first without a name is the default registry.
    /// `None` until it has been asked; `Err` says why it cannot tell.
    pub entries: Option<Result<Vec<KnownRegistry>, LookupError>>,
    pub(crate) is_installed: bool,
}

impl RegistryAddress {
    pub fn parse(text: &str, name: Option<&str>) -> Result<Self, LookupError> {
        let url = Url::parse(text.trim().trim_start_matches("sparse+")).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        Ok(Self::new(url.ok_or(LookupError::NotHttp)?, name))
    }

    pub fn new(mut url: Url, name: Option<&str>) -> Self {
        let _ = url.set_username("").and(url.set_password(None));
        Self { url, name: name.map(str::to_owned) }
    }
}

impl KnownRegistry {
    pub fn has_login(&self) -> bool {
        self.authorization.is_some() || self.shown != self.address.url
    }
}

impl ClientRegistries {
    pub fn entries(&self) -> &[KnownRegistry] {
        self.entries.as_ref().and_then(|entries| entries.as_deref().ok()).unwrap_or_default()
    }

    pub(crate) fn is_unasked(&self) -> bool {
        self.entries.is_none()
    }

    /// Why an installed client could not tell.
    pub fn problem(&self) -> Option<&LookupError> {
        self.entries.as_ref()?.as_ref().err().filter(|_| self.is_installed)
    }

    /// Its default registry, and then its extra ones, as a sandbox may be shown them.
    pub fn unnamed(&self) -> impl Iterator<Item = &Url> {
        self.entries().iter().filter(|entry| entry.address.name.is_none()).map(|entry| &entry.shown)
    }

    pub fn named(&self) -> impl Iterator<Item = (&str, &Url)> {
        self.entries().iter().filter_map(|entry| Some((entry.address.name.as_deref()?, &entry.shown)))
    }
}

/// The ecosystems for which every client has answered, and none named a registry.
pub fn unknown_ecosystems(found: &[ClientRegistries]) -> impl Iterator<Item = Ecosystem> {
    Ecosystem::ALL.into_iter().filter(|ecosystem| {
        let mut own = found.iter().filter(|found| found.client.ecosystem() == *ecosystem);
        own.all(|found| !found.is_unasked() && found.entries().is_empty())
    })
}

pub fn how_to_name_registry(ecosystem: Ecosystem) -> String {
    format!("set `packageInstall.registries.{ecosystem}` in config.json")
}

/// Why a client cannot tell its registries. No message quotes a URL that may hold a password.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum LookupError {
    #[error("`{0}` was not found")]
    NotInstalled(&'static str),
    /// How the client failed, with any token hidden.
    #[error("{0}")]
    Failed(String),
    #[error("one is not an http(s) URL")]
    NotHttp,
    #[error("npm's answer is not JSON")]
    NotJson,
    #[error("{0} named no index")]
    NoIndex(&'static str),
    #[error("{} is not valid TOML", .0.display())]
    NotToml(PathBuf),
    #[error("none is named")]
    NoneNamed,
}
