//! The gate between a scripted client and loopback registries.
#![allow(clippy::unwrap_used, reason = "the helpers of tests")]

mod apt;
mod audit;
mod cargo;
#[path = "../../../mitm/tests/mitm/clock.rs"]
mod clock;
mod downloads;
mod hostile;
mod limits;
mod mocks;
mod npm;
mod pypi;
mod rules;
mod tokens;
mod upstream;
mod waits;
mod watch;
