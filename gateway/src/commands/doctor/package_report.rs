//! The package gate's part of the report.

use ic_egress::{NamedBy, how_to_name_registry};
use ic_registry::Ecosystem;
use serde::Serialize;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct GateReport {
    pub(super) enabled: bool,
    pub(super) quarantine_days: u32,
    pub(super) allowlist_only: bool,
    /// How many packages the OSV folder calls malicious.
    pub(super) malicious_packages: Option<usize>,
    pub(super) registries: Vec<RegistryReport>,
    /// Ecosystems with no registry.
    pub(super) unknown: Vec<Ecosystem>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RegistryReport {
    pub(super) ecosystem: Ecosystem,
    /// Its path is left out, since some hold a token.
    pub(super) origin: String,
    pub(super) name: Option<String>,
    pub(super) source: NamedBy,
    pub(super) has_login: bool,
}

impl GateReport {
    pub(super) fn lines(&self) -> Vec<String> {
        let mut rules = match (self.enabled, self.allowlist_only) {
            (false, _) => "off".into(),
            (true, true) => "only listed packages".into(),
            (true, false) => format!("{}-day quarantine", self.quarantine_days),
        };
        rules.extend(self.malicious_packages.map(|count| format!("; advisories on {count} packages")));
        let known =
            self.registries.iter().map(|RegistryReport { ecosystem, origin, name, source, has_login }| {
                let name = name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
                let source = match source {
                    NamedBy::Setting => "config.json",
                    NamedBy::Client => "the client's settings",
                    NamedBy::Default => "the client's default",
                };
                format!(
                    "{ecosystem}{name}: {origin}, from {source}{}",
                    if *has_login { ", with a login" } else { "" }
                )
            });
        let unknown =
            self.unknown.iter().map(|&it| format!("{it}: none known; {}", how_to_name_registry(it)));
        [rules].into_iter().chain(known).chain(unknown).collect()
    }
}
