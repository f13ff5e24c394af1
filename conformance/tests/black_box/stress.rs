//! Short runs of each `ic-stress` scenario, which makes its own checks and has its own deadlines.

use std::process::Command;

use crate::harness::{assert_contains, gateway_binary};

fn stress(arguments: &str) -> String {
    gateway_binary();
    let output = Command::new(env!("CARGO_BIN_EXE_ic-stress")).args(arguments.split(' ')).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "ic-stress {arguments}\n{said}");
    said
}

#[test]
fn every_call_is_answered_once_and_recorded_while_servers_die_stall_and_flood() {
    assert_contains(&stress("soak --calls 2000 --clients 20 --ignore-memory"), "each answered once");
}

#[test]
fn a_killed_gateway_leaves_no_call_unrecorded_and_the_next_start_is_clean() {
    assert_contains(&stress("kill --times 8"), "8 kills");
}

#[test]
fn a_full_disk_leaves_no_call_unrecorded_and_the_next_start_is_clean() {
    assert_contains(&stress("full-disk --times 4"), "4 full disks");
    assert_contains(&stress("full-disk --times 3 --rlimit"), "by RLIMIT_FSIZE");
}

#[test]
fn two_gateways_that_share_a_home_corrupt_nothing() {
    assert_contains(&stress("shared-home --times 2"), "all 12 grants");
}
