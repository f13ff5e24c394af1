//! The listeners in front of a stub service, over real loopback sockets.
#![expect(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

mod admission;
mod bounds;
mod client;
#[path = "../../../../mitm/tests/mitm/clock.rs"]
mod clock;
mod legacy;
mod limits;
mod modern;
mod sockets;
mod stub;
