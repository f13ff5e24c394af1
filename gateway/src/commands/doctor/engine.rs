//! Whether a Docker engine answers.

use ic_config::Environment;
use ic_confine::connect_to_engine;

use super::report::{Finding, Report};

/// Only `start` and `image` servers need one, so its absence is a problem only if the user `asked`.
pub(super) async fn check(report: &mut Report, environment: &Environment, asked: bool) {
    if !asked && environment.get("DOCKER_HOST").is_none() {
        return;
    }
    match connect_to_engine(environment).await {
        Ok(engine) => {
            let rootless = if engine.is_rootless() { ", rootless" } else { "" };
            report.docker = Some(format!("{}{rootless}", engine.version()));
        }
        Err(error) => {
            let (what, fix) = error.cause_and_fix();
            let finding = Finding { what, fix: fix.map(String::from) };
            if asked { &mut report.problems } else { &mut report.warnings }.push(finding);
        }
    }
}
