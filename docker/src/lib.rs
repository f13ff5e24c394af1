//! Containers, through the Docker engine.
//!
//! Every container made here has no network, no capabilities and no way to gain privileges. Its first
//! process carries its own input, output and signals to the gateway, so the engine's attach API is not used.

mod container;
mod engine;
mod error;
mod image;
mod progress;
mod spec;

pub use container::{Container, Exit};
pub use engine::{Engine, socket_path};
pub use error::Error;
pub use image::{Image, Recipe};
pub use spec::{Limits, Mount, Spec};

/// Installs the npm package `AGENT_PACKAGE`, which holds the program `AGENT_PROGRAM`, on top of `BASE`.
pub const AGENT_DOCKERFILE: &str = include_str!("../agent.Dockerfile");
