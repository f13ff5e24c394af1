//! The bearer tokens of HTTP clients: the main one, and one for each client named in `config.json`.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use ic_config::{Environment, Home};
use secrecy::{ExposeSecret, SecretString};
use tempfile::NamedTempFile;
use uuid::Uuid;

use crate::exit::usage;
use crate::gateway::Gateway;

const VARIABLE: &str = "IC_GATEWAY_TOKEN";
/// Whoever holds the main token, and everyone under `--no-auth`.
pub(crate) const MAIN_PRINCIPAL: &str = "http";

/// Pairs of principal and token.
pub(crate) type Tokens = Vec<(String, SecretString)>;

pub(crate) fn from_environment(environment: &Environment) -> Option<SecretString> {
    environment.get(VARIABLE).map(|token| token.trim().into())
}

/// The generated token, if there is one yet.
pub(crate) fn stored(home: &Home) -> Result<Option<SecretString>> {
    match fs::read_to_string(file(home)) {
        Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').trim().into())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(usage(format!("cannot read {}: {error}", file(home).display()))),
    }
}

/// Every token in force. None of them can reach a log or a result afterwards.
pub(crate) fn load(gateway: &Gateway) -> Result<Tokens> {
    let (site, loaded) = (&gateway.site, gateway.loaded());
    let mut tokens = Tokens::new();
    for (name, client) in &loaded.settings.clients {
        match &client.token {
            Some(token) => tokens.push((name.clone(), token.expose_secret().trim().into())),
            None => tracing::warn!("client `{name}` cannot connect, because {} is not set", client.token_env),
        }
    }
    // A client that claims the main token's variable gets it, with its own policy.
    if !loaded.settings.clients.values().any(|client| client.token_env == VARIABLE) {
        let main = from_environment(&site.environment).map_or_else(|| stored_or_new(&site.home), Ok)?;
        tokens.push((MAIN_PRINCIPAL.to_owned(), main));
    }
    gateway.audit.redactor().add_secrets(tokens.iter().map(|(_, token)| token.expose_secret().to_owned()));
    let fits_a_header = |token: &str| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    if let Some((name, _)) = tokens.iter().find(|(_, token)| !fits_a_header(token.expose_secret())) {
        return Err(usage(format!("the token of `{name}` must be one word of printable ASCII")));
    }
    Ok(tokens)
}

pub(crate) fn generate() -> String {
    format!("icg_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())
}

fn file(home: &Home) -> PathBuf {
    home.root().join("token")
}

fn stored_or_new(home: &Home) -> Result<SecretString> {
    let path = file(home);
    if !path.exists() {
        // A temporary file has mode 0600 from the start. Of two gateways that start at once, the first wins.
        let mut new = NamedTempFile::new_in(home.root())
            .with_context(|| format!("cannot create {}", path.display()))?;
        writeln!(new, "{}", generate())?;
        let _ = new.persist_noclobber(&path);
    }
    tracing::info!("HTTP clients send `Authorization: Bearer` with the token in {}", path.display());
    stored(home)?.with_context(|| format!("cannot create {}", path.display()))
}
