//! Joins the rules of `packageInstall` to a set of registries.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ic_base::Document;
use ic_config::{PackageSettings, Problem};
use ic_mitm::Dialer;
use ic_registry::{Registries, Registry, RuleSettings, Rules, RulesError};
use parking_lot::Mutex;

/// Sandboxes that use the same registries share their connections and metadata.
pub struct PackageRules {
    /// The file that the settings were read from.
    file: PathBuf,
    rules: RuleSettings,
    /// Every set of registries shares these rules, and so the advisories are read once.
    parsed: OnceLock<Arc<Rules>>,
    /// By a digest of the registries and their logins.
    made: Mutex<BTreeMap<String, Registries>>,
}

impl PackageRules {
    /// With the gate off, launchers still install through it, under no rules.
    pub fn new(settings: &PackageSettings, file: PathBuf) -> Self {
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
        Self { file, rules, parsed: OnceLock::new(), made: Mutex::default() }
    }

    pub fn parsed(&self) -> Result<Arc<Rules>, Problem> {
        if let Some(rules) = self.parsed.get() {
            return Ok(rules.clone());
        }
        let rules = self.parse(&self.file)?;
        Ok(self.parsed.get_or_init(|| rules.into()).clone())
    }

    /// The registries under these rules. Callers that give the same `digest` of `list` get the same ones.
    pub fn registries(
        &self,
        digest: String,
        list: Vec<Registry>,
        dialer: Dialer,
    ) -> Result<Registries, Problem> {
        let rules = self.parsed()?;
        Ok(self.made.lock().entry(digest).or_insert_with(|| Registries::new(rules, list, dialer)).clone())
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
}
