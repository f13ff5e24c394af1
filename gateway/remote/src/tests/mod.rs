//! The limits on remote servers in `docs/reference/limits.md`, each at its value and just past it.

#[path = "../../../../mitm/tests/mitm/clock.rs"]
mod clock;
mod oauth;
mod peer;
mod transport;
