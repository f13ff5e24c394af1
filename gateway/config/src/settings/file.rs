//! The keys of `config.json` that the gateway uses, with their defaults and ranges.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use ic_base::Document;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;

use super::{Approvals, CircuitBreaker, Client, Limits, Logs, Provider, Settings};
use crate::sandbox::{SandboxConfig, SandboxReader, check_keys};
use crate::{Environment, Problem};

const DAY: u64 = 24 * 60 * 60;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ClientEntry {
    token_env: String,
    policy: Option<String>,
}

pub(super) fn read(document: &Document, environment: &Environment) -> Result<Settings, Problem> {
    let file = File(document);
    file.get::<serde_json::Map<String, Value>>(&[])?;
    check_keys(document, &["approvals"], &["holdSeconds", "elicitation", "notify"])?;
    check_keys(document, &["limits"], &["maxMessageBytes", "callTimeoutSeconds", "startTimeoutSeconds"])?;
    check_keys(document, &["circuitBreaker"], &["maxRepeats", "windowSeconds"])?;
    check_keys(document, &["logs"], &["rotateBytes", "keepDays"])?;
    check_keys(document, &["auditRedaction"], &["enabled"])?;

    let mut api_keys = BTreeMap::new();
    let mut other_secrets = Vec::new();
    for provider in Provider::ALL {
        let stored = file.get::<&str>(&[provider.setting()])?.filter(|key| !key.is_empty());
        let mut keys = environment.get(provider.variable()).into_iter().chain(stored).map(SecretString::from);
        api_keys.extend(keys.next().map(|key| (provider, key)));
        other_secrets.extend(keys);
    }
    collect_nested_keys(document.value(), &mut other_secrets);

    Ok(Settings {
        server_credentials: file.server_credentials()?,
        escalation_timeout: file.seconds(&["escalationTimeoutSeconds"], 300, 30..=600)?,
        audit_redaction: file.get(&["auditRedaction", "enabled"])?.unwrap_or(true),
        approvals: Approvals {
            hold: file.seconds(&["approvals", "holdSeconds"], 50, 0..=600)?,
            elicitation: file.get(&["approvals", "elicitation"])?.unwrap_or(true),
            notify: file.get(&["approvals", "notify"])?.unwrap_or(true),
        },
        packages: super::packages::read(document, environment)?,
        clients: file.clients(environment)?,
        network: read_network(document, environment)?,
        limits: Limits {
            max_message_bytes: file.number(&["limits", "maxMessageBytes"], 32 << 20, 1024..=1 << 30)?
                as usize,
            call_timeout: file.seconds(&["limits", "callTimeoutSeconds"], 300, 1..=DAY)?,
            start_timeout: file.seconds(&["limits", "startTimeoutSeconds"], 30, 1..=DAY)?,
        },
        docker_resources: super::resources::read(document)?,
        circuit_breaker: file.circuit_breaker()?,
        logs: file.logs()?,
        agents: super::AgentSettings::read(document)?,
        models: super::models::read(document)?,
        warnings: Vec::new(),
        api_keys,
        other_secrets,
        dotenv: BTreeMap::new(),
        file: document.path().to_owned(),
    })
}

fn read_network(document: &Document, environment: &Environment) -> Result<SandboxConfig, Problem> {
    check_keys(document, &["network"], &["allowedDomains", "deniedDomains"])?;
    let (mut network, base) = (SandboxConfig::default(), &environment.current_dir);
    SandboxReader { document, environment, base, expand: &mut str::to_owned }
        .read_domains(&["network"], &mut network)?;
    Ok(network)
}

/// IronCurtain keeps the keys of features that we lack as `apiKey` or `llmApiKey` inside their sections.
fn collect_nested_keys(value: &Value, secrets: &mut Vec<SecretString>) {
    for (name, value) in value.as_object().into_iter().flatten() {
        match value.as_str() {
            Some(key) if matches!(name.as_str(), "apiKey" | "llmApiKey") && !key.is_empty() => {
                secrets.push(key.into());
            }
            _ => collect_nested_keys(value, secrets),
        }
    }
}

pub(super) struct File<'a>(pub(super) &'a Document);

impl<'a> File<'a> {
    fn get<T: Deserialize<'a>>(&self, at: &[&str]) -> Result<Option<T>, Problem> {
        self.0.deserialize_at(at)
    }

    pub(super) fn number(
        &self,
        at: &[&str],
        default: u64,
        range: RangeInclusive<u64>,
    ) -> Result<u64, Problem> {
        // JavaScript, which reads the same file, does not tell `60.0` from `60`.
        let number = self.get::<f64>(at)?.unwrap_or(default as f64);
        if number >= 0.0 && number.fract() == 0.0 && range.contains(&(number as u64)) {
            return Ok(number as u64);
        }
        let fix = format!("write a whole number from {} to {}", range.start(), range.end());
        Err(self.0.problem_at(at, format!("`{}` is out of range", at.join(".")), fix))
    }

    fn seconds(&self, at: &[&str], default: u64, range: RangeInclusive<u64>) -> Result<Duration, Problem> {
        self.number(at, default, range).map(Duration::from_secs)
    }

    fn circuit_breaker(&self) -> Result<Option<CircuitBreaker>, Problem> {
        let repeats = ["circuitBreaker", "maxRepeats"];
        let breaker = CircuitBreaker {
            max_repeats: self.number(&repeats, 20, 1..=1_000_000)? as u32,
            window: self.seconds(&["circuitBreaker", "windowSeconds"], 60, 1..=DAY)?,
        };
        Ok((self.0.value_at(&repeats) != Some(&Value::Null)).then_some(breaker))
    }

    fn logs(&self) -> Result<Logs, Problem> {
        let days = ["logs", "keepDays"];
        let keep = Duration::from_secs(self.number(&days, 90, 1..=36_500)? * DAY);
        Ok(Logs {
            rotate_bytes: self.number(&["logs", "rotateBytes"], 256 << 20, 4096..=1 << 40)?,
            keep: (self.0.value_at(&days) != Some(&Value::Null)).then_some(keep),
        })
    }

    fn server_credentials(&self) -> Result<BTreeMap<String, BTreeMap<String, SecretString>>, Problem> {
        let servers: BTreeMap<String, BTreeMap<String, SecretString>> =
            self.get(&["serverCredentials"])?.unwrap_or_default();
        for (server, variables) in &servers {
            if let Some((name, _)) = variables.iter().find(|(_, value)| value.expose_secret().is_empty()) {
                let at = ["serverCredentials", server, name];
                return Err(self.0.problem_at(&at, format!("`{name}` is empty"), "fill it in or remove it"));
            }
        }
        Ok(servers)
    }

    fn clients(&self, environment: &Environment) -> Result<BTreeMap<String, Client>, Problem> {
        let entries: BTreeMap<String, ClientEntry> = self.get(&["clients"])?.unwrap_or_default();
        let clients = entries.into_iter().map(|(name, ClientEntry { token_env, policy })| {
            (name, Client { token: environment.get(&token_env).map(SecretString::from), token_env, policy })
        });
        Ok(clients.collect())
    }
}
