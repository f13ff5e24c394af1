//! Reports the package gate: its rules, and each registry with where it was found.

use ic_registry::Ecosystem;
use serde::Serialize;

use super::report::{Finding, Report};
use crate::loading::Loaded;
use crate::registries::{self, Asking, Finder, Source};
use crate::site::Site;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct GateReport {
    enabled: bool,
    quarantine_days: u32,
    allowlist_only: bool,
    /// How many packages the OSV folder calls malicious.
    malicious_packages: Option<usize>,
    registries: Vec<RegistryReport>,
    /// Ecosystems with no registry.
    unknown: Vec<Ecosystem>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RegistryReport {
    ecosystem: Ecosystem,
    /// Its path is left out, since some hold a token.
    origin: String,
    name: Option<String>,
    source: Source,
    has_login: bool,
}

pub(super) async fn check(report: &mut Report, site: &Site, loaded: &Loaded) {
    let settings = &loaded.settings.packages;
    let (enabled, quarantine_days, allowlist_only) =
        (settings.enabled, settings.quarantine_days, settings.allowlist_only);
    let gate =
        report.packages.insert(GateReport { enabled, quarantine_days, allowlist_only, ..Default::default() });
    if !enabled {
        return;
    }
    // A fault in the rules is among the files' own.
    if let Some(rules) =
        settings.osv_folder.as_ref().and_then(|_| loaded.gates.rules(&site.home.config_file()).ok())
    {
        gate.malicious_packages = rules.load_advisories().map_err(|it| report.problems.push(it.into())).ok();
    }
    let all = Finder::of_user(site, &loaded.settings.packages, &loaded.servers).all(Asking::Everyone).await;
    gate.unknown = registries::unknown(&all).collect();
    for found in &all {
        let (client, ecosystem) = (found.client.name(), found.client.ecosystem());
        if let Some(problem) = found.problem() {
            let what = format!("{client}'s registries are not known, as {problem}");
            report.warnings.push(Finding::new(what, registries::how_to_name(ecosystem)));
        }
        for entry in found.entries() {
            let (origin, name) =
                (entry.address.url.origin().ascii_serialization(), entry.address.name.clone());
            if !gate
                .registries
                .iter()
                .any(|it| (it.ecosystem, &it.origin, &it.name) == (ecosystem, &origin, &name))
            {
                let (source, has_login) = (found.source, entry.has_login());
                gate.registries.push(RegistryReport { ecosystem, origin, name, source, has_login });
            }
        }
    }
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
                    Source::Setting => "config.json",
                    Source::Client => "the client's settings",
                    Source::Default => "the client's default",
                };
                format!(
                    "{ecosystem}{name}: {origin}, from {source}{}",
                    if *has_login { ", with a login" } else { "" }
                )
            });
        let unknown =
            self.unknown.iter().map(|&it| format!("{it}: none known; {}", registries::how_to_name(it)));
        [rules].into_iter().chain(known).chain(unknown).collect()
    }
}
