//! Tests of the built `ic-gateway` binary, from outside. Run them with `cargo test --workspace`.

#![allow(clippy::unwrap_used, reason = "a panic is how the harness fails a test")]

pub mod harness;

mod fixture;
