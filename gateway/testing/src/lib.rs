//! What the unit tests of the gateway's layers share: a temporary home, a clock that they move, and a mock Docker engine.

#![allow(clippy::unwrap_used, reason = "only tests use this crate")]

mod clock;
mod mock_engine;
mod scene;

pub use crate::clock::{HeldClock, around};
pub use crate::mock_engine::{MockEngine, Script, Stall, assert_outcome, connected, stalling};
pub use crate::scene::Scene;
