//! Whether a Docker engine answers.

use ic_config::Environment;

use super::report::{Finding, Report};
use crate::container;

/// Only `start` and `image` servers need one, so its absence is a problem only if the user `asked`.
pub(super) async fn check(report: &mut Report, environment: &Environment, asked: bool) {
    if !asked && environment.get("DOCKER_HOST").is_none() {
        return;
    }
    match container::connect_in(environment).await {
        Ok(engine) => {
            let rootless = if engine.is_rootless() { ", rootless" } else { "" };
            report.docker = Some(format!("{}{rootless}", engine.version()));
        }
        Err(error) => {
            let message = error.to_string();
            let finding = message
                .rsplit_once("; ")
                .map_or_else(|| Finding::parse(&message), |(what, fix)| Finding::new(what, fix));
            if asked { &mut report.problems } else { &mut report.warnings }.push(finding);
        }
    }
}
