//! Everything here dials only listeners that the test opened on loopback. Names go to a fake resolver.

#![allow(clippy::unwrap_used)]

mod authority;
mod client;
mod clock;
mod intercept;
mod limits;
mod mask;
mod mocks;
mod model;
mod proxy;
mod rules;
mod user_proxy;
