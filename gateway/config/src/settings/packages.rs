//! `packageInstall`: which packages may be installed, and from where.

use std::path::PathBuf;

use ic_base::Document;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::sandbox::check_keys;
use crate::secrets::secrets_in;
use crate::{Environment, Problem};

const SECTION: &str = "packageInstall";
const KEYS: [&str; 7] = [
    "enabled",
    "quarantineDays",
    "allowedPackages",
    "deniedPackages",
    "allowlistOnly",
    "osvFolder",
    "registries",
];
const MAX_QUARANTINE_DAYS: u32 = 36_500;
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

/// `None` leaves an ecosystem to the user's own clients.
#[derive(Debug, Clone, Default)]
pub struct Registries {
    pub npm: Option<Vec<RegistryEntry>>,
    pub pypi: Option<Vec<RegistryEntry>>,
    pub cargo: Option<Vec<RegistryEntry>>,
    pub apt: Option<Vec<RegistryEntry>>,
}

#[derive(Debug, Clone)]
pub struct RegistryEntry {
    /// It holds whatever login the user wrote into it.
    pub url: Url,
    /// npm's `@scope`, or the name by which Cargo knows it.
    pub name: Option<String>,
    /// The value of its `tokenEnv`, if that is set.
    pub token: Option<SecretString>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Written {
    url: String,
    name: Option<String>,
    token_env: Option<String>,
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

pub(super) fn read(document: &Document, environment: &Environment) -> Result<PackageSettings, Problem> {
    check_keys(document, &[SECTION], &KEYS)?;
    check_keys(document, &[SECTION, "registries"], &["npm", "pypi", "cargo", "apt"])?;
    let flag = |key| document.deserialize_at::<Option<bool>>(&[SECTION, key]);
    let list = |key| document.deserialize_at::<Option<_>>(&[SECTION, key]).map(Option::unwrap_or_default);
    let folder: Option<&str> = document.deserialize_at(&[SECTION, "osvFolder"])?;
    let beside = document.path().parent().unwrap_or(&environment.user_home);
    let days = [SECTION, "quarantineDays"];
    Ok(PackageSettings {
        enabled: flag("enabled")?.unwrap_or(true),
        quarantine_days: super::file::File(document).number(&days, 2, 0..=MAX_QUARANTINE_DAYS.into())? as u32,
        allowed: list("allowedPackages")?,
        denied: list("deniedPackages")?,
        allowlist_only: flag("allowlistOnly")?.unwrap_or(false),
        osv_folder: folder.map(|folder| environment.absolute(folder, beside)),
        registries: Registries {
            npm: entries(document, environment, "npm")?,
            pypi: entries(document, environment, "pypi")?,
            cargo: entries(document, environment, "cargo")?,
            apt: entries(document, environment, "apt")?,
        },
    })
}

/// One entry or a list of them.
fn entries(
    document: &Document,
    environment: &Environment,
    ecosystem: &str,
) -> Result<Option<Vec<RegistryEntry>>, Problem> {
    let at = [SECTION, "registries", ecosystem];
    let entry = |at: &[&str]| entry(document, environment, ecosystem, at);
    match document.value_at(&at) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::Array(items)) if items.len() > MAX_REGISTRIES => {
            let cause = format!("more than {MAX_REGISTRIES} {ecosystem} registries are listed");
            Err(document.problem_at(&at, cause, "remove those that are not in use"))
        }
        Some(Value::Array(items)) => (0..items.len())
            .map(|index| entry(&[&at[..], &[&index.to_string()]].concat()).map(Some))
            .collect(),
        Some(_) => Ok(Some(vec![entry(&at)?])),
    }
}

fn entry(
    document: &Document,
    environment: &Environment,
    ecosystem: &str,
    at: &[&str],
) -> Result<RegistryEntry, Problem> {
    let Written { url, name, token_env } = match document.value_at(at) {
        Some(Value::Object(_)) => document.deserialize_at(at)?,
        _ => Written { url: document.deserialize_at(at)?, ..Written::default() },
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
