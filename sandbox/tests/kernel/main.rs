//! Tests against the real kernel. This binary is also the keeper, the confined fixture and its victim.
//!
//! Every attempt aims at files, processes and listeners that the test itself made.

#![allow(clippy::unwrap_used)]

mod approvals;
mod escapes;
mod fixture;
mod guard;
mod guard_faithful;
mod lifetime;
mod limits;
mod list;
mod network;
mod paths;
mod raw;
mod scene;
mod workstation;

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, fs};

use libtest_mimic::{Arguments, Trial};
use rustix::process::geteuid;

const NOBODY: u32 = 65_534;

fn all_tests() -> impl Iterator<Item = list::Test> {
    let plain =
        [escapes::TESTS, paths::TESTS, network::TESTS, approvals::TESTS, lifetime::TESTS, limits::TESTS];
    plain.into_iter().chain([guard::TESTS, guard_faithful::TESTS, workstation::TESTS]).flatten().copied()
}

fn main() {
    ic_sandbox::run_if_keeper();
    let args: Vec<String> = env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--fixture", script] => fixture::run(script),
        ["--as", user, name] => {
            if user == "root" && !geteuid().is_root() {
                raw::become_root_of_a_namespace();
            }
            assert_eq!(geteuid().is_root(), user == "root");
            all_tests().find(|test| test.0 == name).unwrap().1();
        }
        _ => {
            let trials = all_tests().flat_map(|(name, _)| {
                ["root", "user"]
                    .map(|user| Trial::test(format!("{name}::as_{user}"), move || run_as(user, name)))
            });
            libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
        }
    }
}

/// Runs one test in a process of its own. Root drops to `nobody` for the `user` rows.
fn run_as(user: &str, name: &str) -> Result<(), libtest_mimic::Failed> {
    // The build folder may be closed to the other user, so the binary is linked or copied out of it.
    let folder = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o755)).tempdir()?;
    let (original, copy) = (env::current_exe()?, folder.path().join("fixture"));
    if fs::hard_link(&original, &copy).is_err() {
        // Another thread's child would inherit a file that we held open, and make it busy.
        assert!(Command::new("cp").args([&original, &copy]).status()?.success());
    }
    let mut command = Command::new(copy);
    command
        .args(["--as", user, name])
        .env_clear()
        .env("TMPDIR", env::temp_dir())
        .current_dir("/")
        .process_group(0);
    if user == "user" && geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    let output = command.output()?;
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}
