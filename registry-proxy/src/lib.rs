//! The gate on npm, PyPI, Cargo and apt installs.
//!
//! A gateway makes one [`Registries`], which holds the rules and the metadata cache, and from it one
//! [`PackageGate`] for each sandbox. The gate is an [`ic_mitm::Interceptor`] on the registries' own URLs.

mod access;
mod answer;
mod apt;
mod buffer;
mod cache;
mod cargo;
mod digest;
mod discover;
mod download;
mod ecosystem;
mod fetch;
mod filter;
mod gate;
mod host;
mod npm;
mod pypi;
mod raw;
mod refused;
mod registry;
mod relay;
mod requested;
mod rules;
mod source;
mod tokens;
mod watch;

pub use ecosystem::Ecosystem;
pub use gate::{PackageGate, Registries};
pub use host::{Approval, Decision, Event, Host, Rule, Step};
pub use ic_mitm::model::Recording;
pub use registry::{BadRegistry, Registry};
pub use rules::{RuleSettings, Rules, RulesError};
pub use tokens::PathTokens;
pub use watch::Watcher;
