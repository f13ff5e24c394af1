//! `start --list-agents`.

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;
use ic_base::inert;
use ic_config::{Environment, Home, Settings};
use serde_json::json;

use crate::adapter::Catalog;

/// A bad adapter is reported, and the others are still listed.
pub(super) fn run(as_json: bool) -> Result<ExitCode> {
    let environment = Environment::capture()?;
    let home = Home::locate(&environment);
    let preferred = Settings::load(&home, &environment)?.agents.preferred.to_lowercase();
    let catalog = Catalog::open(&home);
    let load = |name| catalog.load(name).inspect_err(|error| tracing::error!("{error:#}")).ok();
    let adapters: Vec<_> = catalog.names().filter_map(load).collect();

    if as_json {
        let entries = adapters.iter().map(|adapter| {
            json!({
                "name": adapter.name,
                "description": adapter.description,
                "default": adapter.name == preferred,
                "program": adapter.program,
                "providers": Vec::from_iter(adapter.providers.keys()),
                "resumes": adapter.can_resume(),
                "file": adapter.file.as_ref().map(|file| file.to_string_lossy()),
            })
        });
        writeln!(stdout(), "{:#}", entries.collect::<serde_json::Value>())?;
    } else {
        let width = catalog.names().map(|name| name.chars().count()).max().unwrap_or(0);
        for adapter in &adapters {
            let mut line = format!("{:width$}  {}", adapter.name, adapter.description);
            line.extend(adapter.file.as_ref().map(|file| format!(" ({})", file.display())));
            line.extend((adapter.name == preferred).then_some(" (default)"));
            writeln!(stdout(), "{}", inert(&line))?;
        }
    }
    Ok(ExitCode::from(if adapters.len() == catalog.names().count() { 0 } else { 2 }))
}
