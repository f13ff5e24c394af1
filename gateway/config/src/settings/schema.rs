//! `config.json` as types, for its JSON Schema. The loader goes key by key, to report each fault with its
//! range; a test holds these types to the keys that it accepts.

#![expect(dead_code, reason = "the types only describe the file")]

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

use crate::sandbox::{Domains, only_these_keys};

/// ic-gateway's settings. IronCurtain's other keys are ignored.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "ic-gateway config.json")]
pub struct SettingsFile {
    /// Variables for each server's environment, by server.
    server_credentials: Option<BTreeMap<String, BTreeMap<String, String>>>,
    anthropic_api_key: Option<String>,
    openai_api_key: Option<String>,
    google_api_key: Option<String>,
    anthropic_base_url: Option<String>,
    openai_base_url: Option<String>,
    google_base_url: Option<String>,
    /// The agent's model, as `PROVIDER:MODEL`.
    agent_model_id: Option<String>,
    /// The model that compiles a constitution, as `PROVIDER:MODEL`.
    policy_model_id: Option<String>,
    /// The agent for a `start` that names none.
    preferred_docker_agent: Option<String>,
    goose_provider: Option<String>,
    goose_model: Option<String>,
    model_providers: Option<ModelProviders>,
    /// Patterns for the provider-side features that stay in a model request.
    allow_provider_tools: Option<Vec<String>>,
    resource_budget: Option<Budget>,
    /// How long a request for approval stays open.
    #[schemars(range(min = 30, max = 600))]
    escalation_timeout_seconds: Option<u32>,
    approvals: Option<Approvals>,
    /// The hosts that an agent may and may not reach.
    network: Option<Domains>,
    audit_redaction: Option<Redaction>,
    /// Named HTTP clients.
    clients: Option<BTreeMap<String, Client>>,
    package_install: Option<Packages>,
    docker_resources: Option<Resources>,
    limits: Option<Limits>,
    circuit_breaker: Option<Breaker>,
    logs: Option<Logs>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = only_these_keys)]
struct Logs {
    /// The size at which a session's audit log goes on in a new file.
    #[schemars(range(min = 4096, max = 1_099_511_627_776_u64))]
    rotate_bytes: Option<u64>,
    /// How long an unused session folder stays. Null is for ever.
    #[schemars(range(min = 1, max = 36_500))]
    keep_days: Option<u32>,
}

#[derive(JsonSchema)]
struct ModelProviders {
    /// The name of a profile, or `native`.
    default: Option<String>,
    profiles: Option<BTreeMap<String, Map<String, Value>>>,
}

/// What one session may spend on models. Null is no limit.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = only_these_keys)]
struct Budget {
    #[schemars(transform = above_zero)]
    max_total_tokens: Option<f64>,
    #[schemars(transform = above_zero)]
    max_steps: Option<f64>,
    #[schemars(transform = above_zero)]
    max_session_seconds: Option<f64>,
    #[schemars(transform = above_zero)]
    max_estimated_cost_usd: Option<f64>,
    #[schemars(range(min = 1, max = 99))]
    warn_threshold_percent: Option<f64>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = only_these_keys)]
struct Approvals {
    /// How long a call waits before it returns as pending.
    #[schemars(range(max = 600))]
    hold_seconds: Option<u32>,
    /// Also ask inside the client.
    elicitation: Option<bool>,
    /// Send a desktop notification when nobody is watching.
    notify: Option<bool>,
}

#[derive(JsonSchema)]
#[schemars(transform = only_these_keys)]
struct Redaction {
    /// Mask what looks like a secret in the audit log.
    enabled: Option<bool>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Client {
    /// The variable that holds its bearer token.
    token_env: String,
    /// A policy of its own.
    policy: Option<String>,
}

/// Which packages may be installed, and from where.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = only_these_keys)]
struct Packages {
    enabled: Option<bool>,
    /// How old a version must be.
    #[schemars(range(max = 36_500))]
    quarantine_days: Option<u32>,
    /// Exempt from the quarantine.
    allowed_packages: Option<Vec<String>>,
    denied_packages: Option<Vec<String>>,
    /// Install only what `allowedPackages` matches.
    allowlist_only: Option<bool>,
    /// A folder of OSV advisories.
    osv_folder: Option<String>,
    registries: Option<Registries>,
}

#[derive(JsonSchema)]
#[schemars(transform = only_these_keys)]
struct Registries {
    npm: Option<OneOrMore>,
    pypi: Option<OneOrMore>,
    cargo: Option<OneOrMore>,
    apt: Option<OneOrMore>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "RegistryList")]
enum OneOrMore {
    One(Registry),
    More(Vec<Registry>),
}

#[derive(JsonSchema)]
#[serde(untagged, deny_unknown_fields, rename_all_fields = "camelCase")]
enum Registry {
    /// Its base URL.
    Url(String),
    Described {
        url: String,
        /// npm's `@scope`, or the name by which Cargo knows it.
        name: Option<String>,
        /// The variable that holds its token.
        token_env: Option<String>,
    },
}

/// What one container may use. Null is no limit.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = only_these_keys)]
struct Resources {
    #[schemars(range(min = 6))]
    memory_mb: Option<f64>,
    #[schemars(range(min = 0.01))]
    cpus: Option<f64>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = only_these_keys)]
struct Limits {
    #[schemars(range(min = 1024, max = 1_073_741_824))]
    max_message_bytes: Option<u32>,
    /// For a server with no timeout of its own.
    #[schemars(range(min = 1, max = 86_400))]
    call_timeout_seconds: Option<u32>,
    #[schemars(range(min = 1, max = 86_400))]
    start_timeout_seconds: Option<u32>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = only_these_keys)]
struct Breaker {
    /// Identical calls allowed in the window. Null turns the breaker off.
    #[schemars(range(min = 1, max = 1_000_000))]
    max_repeats: Option<u32>,
    #[schemars(range(min = 1, max = 86_400))]
    window_seconds: Option<u32>,
}

fn above_zero(schema: &mut Schema) {
    schema.insert("exclusiveMinimum".into(), json!(0));
}
