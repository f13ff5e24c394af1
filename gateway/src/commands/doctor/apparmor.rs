//! The AppArmor profile with which Ubuntu lets this program make namespaces.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use ic_confine::UsersPrograms;
use ic_sandbox::{Tier, try_tier};
use ic_session::{Location, Options};

use super::report::{Finding, Report};
use crate::prompt::confirm;

const RESTRICTION: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
const PROFILE_FILE: &str = "/etc/apparmor.d/ic-gateway";

fn is_restricted() -> bool {
    std::fs::read_to_string(RESTRICTION).is_ok_and(|value| value.trim() == "1")
}

pub(super) fn check(report: &mut Report) {
    if report.tiers.iter().any(|it| it.tier == Tier::Namespaces && it.problem.is_some()) && is_restricted() {
        let what = "AppArmor keeps this program from the `namespaces` tier";
        report.warnings.push(Finding::new(what, "run `ic-gateway doctor --fix`"));
    }
}

/// Shows the profile, asks, and installs it.
pub(super) fn offer_profile(options: &Options) -> Result<()> {
    if !is_restricted() || try_tier(Tier::Namespaces).is_ok() {
        tracing::info!("there is nothing for --fix to do, as AppArmor does not restrict this program");
        return Ok(());
    }
    let location = Location::describe(options.clone())?;
    let profile = profile_for(&location.executable)?;
    eprintln!("AppArmor keeps this program from making namespaces. This profile allows it:\n\n{profile}");
    eprintln!("Any program that is put at that path gets the same right.");
    if !confirm(&format!("Load it and save it as {PROFILE_FILE}, using sudo?"))? {
        return Ok(());
    }
    let sudo = UsersPrograms::of_user(&location, Vec::new()).find("sudo");
    ensure!(
        sudo.is_some() || nix::unistd::geteuid().is_root(),
        "sudo was not found\n  fix: as root, save the profile as {PROFILE_FILE} and run `apparmor_parser -r` on it"
    );
    // It is loaded first, so that a profile which AppArmor refuses is never left to fail at boot.
    for command in
        [&["apparmor_parser", "--replace"][..], &["dd", "status=none", &format!("of={PROFILE_FILE}")]]
    {
        as_root(sudo.as_deref(), command, &profile)
            .with_context(|| format!("`{}` failed", command.join(" ")))?;
    }
    Ok(())
}

fn as_root(sudo: Option<&Path>, words: &[&str], input: &str) -> Result<()> {
    let mut command = Command::new(sudo.unwrap_or(Path::new("/usr/bin/env")));
    command.args(words).env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").current_dir("/");
    let mut child = command.stdin(Stdio::piped()).spawn()?;
    let written = child.stdin.take().context("it has no input")?.write_all(input.as_bytes());
    let status = child.wait()?;
    ensure!(status.success(), "{status}");
    Ok(written?)
}

/// AppArmor reads a path as a pattern, so only one that can mean nothing else is taken.
fn profile_for(executable: &Path) -> Result<String> {
    let is_plain = |path: &&str| path.chars().all(|it| it.is_alphanumeric() || "/._-+ ".contains(it));
    let Some(path) = executable.to_str().filter(is_plain) else {
        bail!("this program's path cannot be written in a profile\n  fix: move it to /usr/local/bin");
    };
    Ok(format!(
        r#"abi <abi/4.0>,
include <tunables/global>

profile ic-gateway "{path}" flags=(unconfined) {{
  userns,
  include if exists <local/ic-gateway>
}}
"#
    ))
}
