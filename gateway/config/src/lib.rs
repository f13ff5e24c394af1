//! Server lists and user settings.
//!
//! Nothing here reads the process's own variables or folder: they arrive as an [`Environment`].
//! Loading starts nothing and writes nothing, and returns the bytes it read for the caller to vet.

mod dotenv;
mod env_fakes;
mod environment;
mod home;
mod masking;
mod sandbox;
mod secrets;
mod servers;
mod settings;
pub mod setup;
mod srt;
mod storage;
pub mod trust;

pub use env_fakes::env_with_fakes;
pub use environment::Environment;
pub use home::Home;
pub use ic_base::{Problem, Source};
pub use sandbox::{Network, SandboxConfig};
pub use servers::schema::ServerListFile;
pub use servers::{Credential, Custody, Held};
pub use servers::{LoadContext, OAuthConfig, Prefix, RemoteKind, ServerConfig, ServerList, Transport};
pub use settings::schema::SettingsFile;
pub use settings::{
    AgentSettings, AgentUrls, BaseUrl, BudgetSettings, DockerResources, ModelSettings, OpenRouterProfile,
};
pub use settings::{Approvals, CircuitBreaker, Client, Limits, Logs, Provider, Registries, Settings};
pub use settings::{PackageSettings, RegistryEntry};
pub use srt::SrtSettings;
