//! The keys of `config.json` about model providers: base URLs, OpenRouter profiles and the budget.

use std::collections::BTreeMap;

use ic_base::Document;
use secrecy::SecretString;
use serde::Deserialize;

use super::file::{Budget, ModelProviders, SettingsFile};
use crate::Problem;

#[derive(Debug, Clone)]
pub struct ModelSettings {
    pub budget: BudgetSettings,
    /// Patterns for the provider-side features that stay in a request.
    pub allowed_tools: Vec<String>,
    /// The default profile, unless that is a native one.
    pub openrouter: Option<OpenRouterProfile>,
    /// Keyed by the environment variable that overrides each URL.
    pub(super) base_urls: BTreeMap<&'static str, String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BudgetSettings {
    pub tokens: Option<f64>,
    pub steps: Option<f64>,
    pub seconds: Option<f64>,
    pub cost_usd: Option<f64>,
    pub warn_percent: u8,
    /// False if the values are IronCurtain's defaults. The user did not choose those, so they only warn.
    pub enforced: bool,
}

#[derive(Debug, Clone)]
pub struct OpenRouterProfile {
    /// A pattern and the model that replaces a match.
    pub model_map: Vec<(String, String)>,
    /// An agent's name and the one model that it gets.
    pub per_agent: BTreeMap<String, String>,
    /// `providerPreference`, with its keys spelt as OpenRouter expects them.
    pub preference: Option<serde_json::Value>,
    pub session_affinity: bool,
    pub(super) api_key: Option<SecretString>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WrittenProfile {
    #[serde(rename = "type")]
    kind: ProfileKind,
    api_key: Option<SecretString>,
    model_map: Option<Vec<Mapping>>,
    per_agent: Option<BTreeMap<String, String>>,
    provider_preference: Option<serde_json::Map<String, serde_json::Value>>,
    session_affinity: Option<bool>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ProfileKind {
    Native,
    OpenRouter,
}

#[derive(Deserialize)]
struct Mapping {
    r#match: String,
    model: String,
}

impl ModelSettings {
    pub(super) fn new(file: &SettingsFile, document: &Document) -> Result<Self, Problem> {
        let mut base_urls = BTreeMap::new();
        for (variable, key, written) in [
            ("ANTHROPIC_BASE_URL", "anthropicBaseUrl", &file.anthropic_base_url),
            ("OPENAI_BASE_URL", "openaiBaseUrl", &file.openai_base_url),
            ("GOOGLE_API_BASE_URL", "googleBaseUrl", &file.google_base_url),
        ] {
            let Some(text) = written.clone().filter(|text| !text.is_empty()) else { continue };
            if !url::Url::parse(&text).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
                let cause = format!("`{key}` is not a URL");
                return Err(document.problem_at(&[key], cause, "begin it with https://"));
            }
            base_urls.insert(variable, text);
        }
        Ok(Self {
            budget: budget(file.resource_budget.as_ref().unwrap_or(&Budget::default())),
            allowed_tools: file.allow_provider_tools.clone().unwrap_or_default(),
            openrouter: file.model_providers.as_ref().map_or(Ok(None), |it| openrouter(it, document))?,
            base_urls,
        })
    }
}

fn budget(written: &Budget) -> BudgetSettings {
    /// IronCurtain writes these values into every file.
    const UNASKED: [f64; 5] = [1_000_000.0, 200.0, 1800.0, 5.0, 80.0];
    let (tokens, steps) = (written.max_total_tokens, written.max_steps);
    let (seconds, cost_usd) = (written.max_session_seconds, written.max_estimated_cost_usd);
    let warn_percent = written.warn_threshold_percent.unwrap_or(80.0);
    let enforced = [tokens, steps, seconds, cost_usd, Some(warn_percent)] != UNASKED.map(Some);
    BudgetSettings { tokens, steps, seconds, cost_usd, warn_percent: warn_percent as u8, enforced }
}

/// Only the default profile is read, so a fault in another one does not stop the gateway.
fn openrouter(written: &ModelProviders, document: &Document) -> Result<Option<OpenRouterProfile>, Problem> {
    let Some(name) = written.default.as_deref().filter(|name| *name != "native") else { return Ok(None) };
    if !written.profiles.as_ref().is_some_and(|profiles| profiles.contains_key(name)) {
        let fix = "add it under `modelProviders.profiles`, or write \"native\"";
        return Err(document.problem_at(
            &["modelProviders", "default"],
            format!("there is no profile `{name}`"),
            fix,
        ));
    }
    let entry: WrittenProfile = document.deserialize_at(&["modelProviders", "profiles", name])?;
    let model_map = match entry.model_map {
        Some(map) => map.into_iter().map(|it| (it.r#match, it.model)).collect(),
        None => ["*opus*", "*sonnet*", "*haiku*"].map(|it| (it.into(), "z-ai/glm-5.2".into())).into(),
    };
    let respell = |(key, value): (String, _)| (key.replace("allowFallbacks", "allow_fallbacks"), value);
    Ok((entry.kind == ProfileKind::OpenRouter).then(|| OpenRouterProfile {
        model_map,
        per_agent: entry.per_agent.unwrap_or_default(),
        preference: entry.provider_preference.map(|keys| keys.into_iter().map(respell).collect()),
        session_affinity: entry.session_affinity.unwrap_or(true),
        api_key: entry.api_key,
    }))
}
