//! What every black-box test uses: a temporary world, a raw MCP client, and waits with deadlines.

#![allow(unreachable_pub, reason = "test modules share these items")]

mod client;
mod process;
mod reply;
mod world;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use client::{Client, Era, PAIRINGS};
pub use process::{Finished, Process, finish, processes_with};
pub use reply::Reply;
use serde_json::Value;
pub use world::World;

/// How long anything may take. Generous, because tests share a loaded machine.
pub const DEADLINE: Duration = Duration::from_secs(60);
pub const FIXTURE: &str = env!("CARGO_BIN_EXE_ic-fixture");

pub fn gateway_binary() -> PathBuf {
    let binary = Path::new(FIXTURE).with_file_name("ic-gateway");
    assert!(binary.exists(), "{} is missing; run `cargo build` first", binary.display());
    binary
}

/// Polls until `probe` yields a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + DEADLINE;
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text:.4000}");
}

/// The complete lines of a JSON Lines text, whose writer may be in the middle of the last.
pub fn json_lines(text: &str) -> Vec<Value> {
    let complete = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    complete.map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
}
