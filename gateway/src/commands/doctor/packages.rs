//! Reports the package gate: its rules, and each registry with where it was found.

use ic_egress::{Asking, Finder, how_to_name_registry, unknown_ecosystems};
use ic_session::{Configuration, Location};

use super::package_report::{GateReport, RegistryReport};
use super::report::{Finding, Report};

pub(super) async fn check(report: &mut Report, location: &Location, configuration: &Configuration) {
    let settings = &configuration.settings.packages;
    let (enabled, quarantine_days, allowlist_only) =
        (settings.enabled, settings.quarantine_days, settings.allowlist_only);
    let gate =
        report.packages.insert(GateReport { enabled, quarantine_days, allowlist_only, ..Default::default() });
    if !enabled {
        return;
    }
    // A fault in the rules is among the files' own.
    if let Some(rules) = settings.osv_folder.as_ref().and_then(|_| configuration.package_rules.parsed().ok())
    {
        gate.malicious_packages = rules.load_advisories().map_err(|it| report.problems.push(it.into())).ok();
    }
    let all = Finder::of_user(location, &configuration.settings.packages, &configuration.servers)
        .all(Asking::Everyone)
        .await;
    gate.unknown = unknown_ecosystems(&all).collect();
    for found in &all {
        let (client, ecosystem) = (found.client.name(), found.client.ecosystem());
        if let Some(problem) = found.problem() {
            let what = format!("{client}'s registries are not known, as {problem}");
            report.warnings.push(Finding::new(what, how_to_name_registry(ecosystem)));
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
