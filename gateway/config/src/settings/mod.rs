//! The user's settings: the environment first, then `config.json`, then `.env`.

mod agents;
mod base_urls;
mod file;
mod logins;
mod models;
mod notices;
mod packages;
mod resources;
pub(crate) mod schema;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use ic_base::{Document, Format};
use secrecy::{ExposeSecret, SecretString};

pub use self::agents::AgentSettings;
pub use self::base_urls::{AgentUrls, BaseUrl};
pub use self::models::{BudgetSettings, ModelSettings, OpenRouterProfile};
pub use self::packages::{PackageSettings, Registries, RegistryEntry};
pub use self::resources::DockerResources;
use crate::secrets::secrets_in;
use crate::{Environment, Home, Problem, SandboxConfig, Source, dotenv};

#[derive(Debug, Clone)]
pub struct Settings {
    /// Server name → variable → value.
    pub server_credentials: BTreeMap<String, BTreeMap<String, SecretString>>,
    pub escalation_timeout: Duration,
    pub audit_redaction: bool,
    pub approvals: Approvals,
    pub packages: PackageSettings,
    pub clients: BTreeMap<String, Client>,
    /// The hosts that an agent may and may not reach. Only the two domain lists are set.
    pub network: SandboxConfig,
    pub limits: Limits,
    pub logs: Logs,
    pub docker_resources: DockerResources,
    /// `None` when it is switched off.
    pub circuit_breaker: Option<CircuitBreaker>,
    pub models: ModelSettings,
    pub agents: AgentSettings,
    pub warnings: Vec<Problem>,
    api_keys: BTreeMap<Provider, SecretString>,
    /// Secrets that are not in use, such as a key in the file that the environment overrides.
    other_secrets: Vec<SecretString>,
    dotenv: BTreeMap<String, SecretString>,
    file: PathBuf,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Approvals {
    /// How long a call waits for an answer before it returns as pending.
    pub hold: Duration,
    pub elicitation: bool,
    /// Whether to send a desktop notification when nobody is watching.
    pub notify: bool,
}

/// A named principal of the HTTP listener.
#[derive(Debug, Clone)]
pub struct Client {
    pub token_env: String,
    /// The value of `token_env`, if it is set.
    pub token: Option<SecretString>,
    pub policy: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    pub max_message_bytes: usize,
    pub call_timeout: Duration,
    pub start_timeout: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Logs {
    /// The size at which a session's audit log goes on in a new file.
    pub rotate_bytes: u64,
    /// How long an unused session folder stays. `None` is for ever.
    pub keep: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CircuitBreaker {
    pub max_repeats: u32,
    pub window: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Provider {
    Anthropic,
    OpenAi,
    Google,
}

impl Provider {
    pub const ALL: [Self; 3] = [Self::Anthropic, Self::OpenAi, Self::Google];

    /// The environment variable that holds its API key.
    pub fn variable(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_API_KEY",
            Self::OpenAi => "OPENAI_API_KEY",
            Self::Google => "GOOGLE_GENERATIVE_AI_API_KEY",
        }
    }

    /// The key of `config.json` that holds its API key.
    pub fn setting(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropicApiKey",
            Self::OpenAi => "openaiApiKey",
            Self::Google => "googleApiKey",
        }
    }
}

impl Settings {
    /// Reads `config.json`, if there is one, and the environment. `.env` is a separate step.
    pub fn load(home: &Home, environment: &Environment) -> Result<Self, Problem> {
        let path = home.config_file();
        let source = Source::read_if_present(&path)?.unwrap_or_else(|| Source::new(path, ""));
        Self::from_source(source, environment)
    }

    /// An empty `source` gives the defaults.
    pub fn from_source(source: Source, environment: &Environment) -> Result<Self, Problem> {
        let document = Document::from_source(source, Format::Json)?;
        let mut settings = file::read(&document, environment)?;
        settings.warnings = notices::collect(&document);
        Ok(settings)
    }

    /// The `.env` of the current folder, for the caller to vet and pass to [`Settings::add_dotenv`].
    pub fn find_dotenv(environment: &Environment) -> Result<Option<Source>, Problem> {
        let path = environment.current_dir.join(".env");
        // `.env` is also a common name for a Python virtual environment.
        if path.is_file() { Source::read_if_present(path) } else { Ok(None) }
    }

    /// Adds the API keys that are still missing, and values for `${VAR}` in servers' `env` and `headers`.
    pub fn add_dotenv(&mut self, source: &Source) {
        let variables = dotenv::parse(source, &mut self.warnings).into_iter();
        self.dotenv = variables.filter(|(_, value)| !value.is_empty()).map(|(k, v)| (k, v.into())).collect();
    }

    pub fn api_key(&self, provider: Provider) -> Option<&SecretString> {
        self.api_keys.get(&provider).or_else(|| self.dotenv.get(provider.variable()))
    }

    /// Every secret known here, for a redactor.
    pub fn secret_values(&self) -> Vec<String> {
        let credentials = self.server_credentials.values().flat_map(BTreeMap::values);
        let tokens = self.clients.values().filter_map(|client| client.token.as_ref());
        let stored = self.api_keys.values().chain(&self.other_secrets).chain(credentials).chain(tokens);
        stored
            .map(|secret| secret.expose_secret().to_owned())
            .chain(self.dotenv.iter().flat_map(|(name, value)| secrets_in(name, value.expose_secret())))
            .chain(self.packages.registries.secret_values())
            .collect()
    }

    pub(crate) fn dotenv_value(&self, name: &str) -> Option<&str> {
        self.dotenv.get(name).map(ExposeSecret::expose_secret)
    }

    pub(crate) fn file(&self) -> &PathBuf {
        &self.file
    }
}
