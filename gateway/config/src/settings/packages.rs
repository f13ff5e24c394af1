//! `packageInstall`: which packages may be installed, and from where.

use std::path::PathBuf;

use ic_base::Document;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::file::{OneOrMore, Packages, Registry};
use crate::secrets::secrets_in;
use crate::{Environment, Problem};

const MAX_REGISTRIES: usize = 16;

#[derive(Debug, Clone)]
pub struct PackageSettings {
    pub enabled: bool,
    pub quarantine_days: u32,
    /// Exempt from the quarantine.
    pub allowed: Vec<String>,
    pub denied: Vec<String>,
    /// Only what `allowed` matches may be installed.
    pub allowlist_only: bool,
    pub osv_folder: Option<PathBuf>,
    pub registries: Registries,
}

/// Where an ecosystem is `None`, its registries are taken from the user's own package manager.
#[derive(Debug, Clone, Default)]
pub struct Registries {
    pub npm: Option<Vec<RegistryEntry>>,
    pub pypi: Option<Vec<RegistryEntry>>,
    pub cargo: Option<Vec<RegistryEntry>>,
    pub apt: Option<Vec<RegistryEntry>>,
}

#[derive(Debug, Clone)]
pub struct RegistryEntry {
    /// This may hold a user name and password.
    pub url: Url,
    /// npm's `@scope`, or the name by which Cargo knows it.
    pub name: Option<String>,
    /// The value of its `tokenEnv`, if that is set.
    pub token: Option<SecretString>,
}

impl Registries {
    pub(super) fn secret_values(&self) -> impl Iterator<Item = String> {
        let entries = [&self.npm, &self.pypi, &self.cargo, &self.apt].into_iter().flatten().flatten();
        entries.flat_map(|entry| {
            let token = entry.token.as_ref().map(|token| token.expose_secret().to_owned());
            secrets_in("", entry.url.as_str()).into_iter().chain(token)
        })
    }
}

impl PackageSettings {
    pub(super) fn new(
        written: Packages,
        document: &Document,
        environment: &Environment,
    ) -> Result<Self, Problem> {
        let beside = document.path().parent().unwrap_or(&environment.user_home);
        let registries = written.registries.unwrap_or_default();
        let entries = |ecosystem, written: Option<OneOrMore>| {
            written.map(|written| entries(document, environment, ecosystem, written)).transpose()
        };
        Ok(Self {
            enabled: written.enabled.unwrap_or(true),
            quarantine_days: written.quarantine_days.map_or(2, |days| days.0 as u32),
            allowed: written.allowed_packages.unwrap_or_default(),
            denied: written.denied_packages.unwrap_or_default(),
            allowlist_only: written.allowlist_only.unwrap_or(false),
            osv_folder: written.osv_folder.map(|folder| environment.absolute(folder, beside)),
            registries: Registries {
                npm: entries("npm", registries.npm)?,
                pypi: entries("pypi", registries.pypi)?,
                cargo: entries("cargo", registries.cargo)?,
                apt: entries("apt", registries.apt)?,
            },
        })
    }
}

fn entries(
    document: &Document,
    environment: &Environment,
    ecosystem: &str,
    written: OneOrMore,
) -> Result<Vec<RegistryEntry>, Problem> {
    let at = ["packageInstall", "registries", ecosystem];
    let entry = |at: &[&str], written| entry(document, environment, ecosystem, at, written);
    match written {
        OneOrMore::One(one) => Ok(vec![entry(&at, one)?]),
        OneOrMore::More(all) if all.len() > MAX_REGISTRIES => {
            let cause = format!("more than {MAX_REGISTRIES} {ecosystem} registries are listed");
            Err(document.problem_at(&at, cause, "remove those that are not in use"))
        }
        OneOrMore::More(all) => (all.into_iter().enumerate())
            .map(|(index, one)| entry(&[&at[..], &[&index.to_string()]].concat(), one))
            .collect(),
    }
}

fn entry(
    document: &Document,
    environment: &Environment,
    ecosystem: &str,
    at: &[&str],
    written: Registry,
) -> Result<RegistryEntry, Problem> {
    let (url, name, token_env) = match written {
        Registry::Url(url) => (url, None, None),
        Registry::Described { url, name, token_env } => (url, name, token_env),
    };
    let url = Url::parse(url.trim().trim_start_matches("sparse+")).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        let cause = format!("the {ecosystem} registry is not a URL");
        document.problem_at(at, cause, "write its base URL, starting with https://")
    })?;
    let is_word =
        |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let fix = match (ecosystem, name.as_deref()) {
        (_, None) => None,
        ("npm", Some(name)) => {
            (!name.strip_prefix('@').is_some_and(is_word)).then_some("write a scope, such as `@corp`")
        }
        ("cargo", Some(name)) => (!is_word(name)).then_some("use letters, digits, `-` and `_`"),
        _ => Some("remove it; only npm's and Cargo's registries have names"),
    };
    if let Some(fix) = fix {
        return Err(document.problem_at(
            &[at, &["name"]].concat(),
            "the registry's `name` cannot be used",
            fix,
        ));
    }
    let token = token_env.and_then(|variable| environment.get(&variable)).map(SecretString::from);
    Ok(RegistryEntry { url, name, token })
}
