//! Opens the registries that were found, under the package rules that are in force.

use ic_config::Problem;
use ic_mitm::Dialer;
use ic_registry::{BadRegistry, Ecosystem, Registries, Registry};
use ic_session::Session;
use secrecy::ExposeSecret;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::found::{ClientRegistries, KnownRegistry};

#[derive(Debug, thiserror::Error)]
pub enum GateError {
    #[error("a registry of {0} cannot be used, as {1}")]
    BadRegistry(Ecosystem, BadRegistry),
    #[error(transparent)]
    Rules(#[from] Problem),
}

/// Also returns the secrets of their logins, which the log masks from now on.
pub(crate) fn open_registries(
    session: &Session,
    found: &[ClientRegistries],
    dialer: Dialer,
) -> Result<(Registries, Vec<String>), GateError> {
    let mut entries: Vec<_> =
        found.iter().flat_map(|found| found.entries().iter().map(|entry| (found.client, entry))).collect();
    // Where two clients share a registry, the one that has a login counts.
    entries.sort_by_key(|(_, entry)| entry.authorization.is_none());
    let (mut list, mut digest) = (Vec::<Registry>::new(), Sha256::new());
    for (client, KnownRegistry { address, authorization, .. }) in entries {
        let ecosystem = client.ecosystem();
        let registry = Registry::new(ecosystem, address.url.as_str());
        let registry = registry
            .and_then(|registry| authorization.iter().try_fold(registry, Registry::with_authorization));
        let registry = registry.map_err(|error| GateError::BadRegistry(ecosystem, error))?;
        if !list.iter().any(|other| (other.ecosystem(), other.url()) == (ecosystem, registry.url())) {
            let login = authorization.as_ref().map(ExposeSecret::expose_secret);
            digest.update(json!([ecosystem, address.url.as_str(), login]).to_string());
            list.push(registry);
        }
    }
    let secrets: Vec<_> =
        list.iter().flat_map(Registry::secrets).map(|secret| secret.expose_secret().to_owned()).collect();
    session.audit.redactor().add_secrets(&secrets);
    let registries =
        session.configuration().package_rules.registries(hex::encode(digest.finalize()), list, dialer)?;
    Ok((registries, secrets))
}
