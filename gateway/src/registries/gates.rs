//! Joins the rules of `packageInstall` to a set of registries.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use ic_base::Document;
use ic_config::{PackageSettings, Problem};
use ic_mitm::Dialer;
use ic_registry::{BadRegistry, Registries, Registry, RuleSettings, Rules, RulesError};
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};

use super::{Entry, Found};
use crate::gateway::Gateway;

/// Sandboxes that use the same registries share their connections and metadata.
pub(crate) struct Gates {
    rules: RuleSettings,
    /// Every set of registries has the same, with the advisories that it has read.
    parsed: OnceLock<Arc<Rules>>,
    /// By a digest of the registries and their logins.
    made: Mutex<BTreeMap<String, Registries>>,
}

impl Gates {
    /// With the gate off, launchers still install through it, under no rules.
    pub(crate) fn new(settings: &PackageSettings) -> Self {
        let rules = match settings.enabled {
            true => RuleSettings {
                denied: settings.denied.clone(),
                allowed: settings.allowed.clone(),
                quarantine_days: settings.quarantine_days,
                allowlist_only: settings.allowlist_only,
                osv_folder: settings.osv_folder.clone(),
            },
            false => RuleSettings { quarantine_days: 0, ..RuleSettings::default() },
        };
        Self { rules, parsed: OnceLock::new(), made: Mutex::default() }
    }

    /// `file` is where the settings were read.
    pub(crate) fn rules(&self, file: &Path) -> Result<Arc<Rules>, Problem> {
        if let Some(rules) = self.parsed.get() {
            return Ok(rules.clone());
        }
        let rules = self.parse(file)?;
        Ok(self.parsed.get_or_init(|| rules.into()).clone())
    }

    fn parse(&self, file: &Path) -> Result<Rules, Problem> {
        Rules::new(self.rules.clone()).map_err(|error| {
            let (key, index) = match &error {
                RulesError::Pattern { list, index, .. } => (*list, Some(index.to_string())),
                RulesError::OsvFolder(_) => ("osvFolder", None),
            };
            let at: Vec<_> = ["packageInstall", key].into_iter().chain(index.as_deref()).collect();
            let (cause, fix) = (error.to_string(), "correct it or remove it");
            match Document::load(file) {
                Ok(document) => document.problem_at(&at, cause, fix),
                Err(_) => Problem::new(file, cause, fix),
            }
        })
    }

    /// Also returns the secrets of their logins, which the log masks from now on.
    pub(crate) fn open(
        &self,
        gateway: &Gateway,
        found: &[Found],
        dialer: Dialer,
    ) -> Result<(Registries, Vec<String>), String> {
        let mut entries: Vec<_> = found
            .iter()
            .flat_map(|found| found.entries().iter().map(|entry| (found.client, entry)))
            .collect();
        // Where two clients share a registry, the one that has a login counts.
        entries.sort_by_key(|(_, entry)| entry.authorization.is_none());
        let (mut list, mut digest) = (Vec::<Registry>::new(), Sha256::new());
        for (client, entry) in entries {
            let ecosystem = client.ecosystem();
            let unusable = |error| format!("a registry of {ecosystem} cannot be used, as {error}");
            let registry = entry.registry(ecosystem).map_err(unusable)?;
            if !list.iter().any(|other| (other.ecosystem(), other.url()) == (ecosystem, registry.url())) {
                let login = entry.authorization.as_ref().map(ExposeSecret::expose_secret);
                digest.update(format!("{:?}", (ecosystem, entry.address.url.as_str(), login)));
                list.push(registry);
            }
        }
        let secrets: Vec<_> =
            list.iter().flat_map(Registry::secrets).map(|secret| secret.expose_secret().to_owned()).collect();
        gateway.audit.redactor().add_secrets(&secrets);

        let (mut made, key) = (self.made.lock(), hex::encode(digest.finalize()));
        if let Some(registries) = made.get(&key) {
            return Ok((registries.clone(), secrets));
        }
        let rules = self.rules(&gateway.site.home.config_file()).map_err(|problem| problem.to_string())?;
        let registries = Registries::new(rules, list, dialer);
        made.insert(key, registries.clone());
        Ok((registries, secrets))
    }
}

impl Entry {
    pub(crate) fn registry(&self, ecosystem: ic_registry::Ecosystem) -> Result<Registry, BadRegistry> {
        let registry = Registry::new(ecosystem, self.address.url.as_str())?;
        self.authorization.iter().try_fold(registry, Registry::with_authorization)
    }
}
