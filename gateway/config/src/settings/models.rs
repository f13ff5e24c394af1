//! The keys of `config.json` about model providers: base URLs, OpenRouter profiles and the budget.

use std::collections::BTreeMap;

use ic_base::Document;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::{Provider, Settings};
use crate::sandbox::check_keys;
use crate::{Environment, Problem};

const BASE_URLS: [(&str, &str); 3] = [
    ("ANTHROPIC_BASE_URL", "anthropicBaseUrl"),
    ("OPENAI_BASE_URL", "openaiBaseUrl"),
    ("GOOGLE_API_BASE_URL", "googleBaseUrl"),
];
const OPENROUTER_KEY: &str = "OPENROUTER_API_KEY";
/// With the values that IronCurtain writes into every file.
const BUDGET_KEYS: [(&str, f64); 5] = [
    ("maxTotalTokens", 1_000_000.0),
    ("maxSteps", 200.0),
    ("maxSessionSeconds", 1800.0),
    ("maxEstimatedCostUsd", 5.0),
    ("warnThresholdPercent", 80.0),
];

#[derive(Debug, Clone)]
pub struct ModelSettings {
    pub budget: BudgetSettings,
    /// Patterns for the provider-side features that stay in a request.
    pub allowed_tools: Vec<String>,
    /// The default profile, unless that is a native one.
    pub openrouter: Option<OpenRouterProfile>,
    /// By the variable that overrides each.
    pub(super) base_urls: BTreeMap<&'static str, String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BudgetSettings {
    pub tokens: Option<f64>,
    pub steps: Option<f64>,
    pub seconds: Option<f64>,
    pub cost_usd: Option<f64>,
    pub warn_percent: u8,
    /// False for the block that IronCurtain writes unasked, which only warns.
    pub enforced: bool,
}

#[derive(Debug, Clone)]
pub struct OpenRouterProfile {
    /// A pattern and the model that replaces a match.
    pub model_map: Vec<(String, String)>,
    /// An agent's name and the one model that it gets.
    pub per_agent: BTreeMap<String, String>,
    /// In OpenRouter's own spelling.
    pub preference: Option<serde_json::Value>,
    pub session_affinity: bool,
    api_key: Option<SecretString>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ProfileEntry {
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

impl Settings {
    /// The key that goes by any of these names: from the environment, else `config.json`, else `.env`.
    pub fn model_key(&self, variables: &[String], environment: &Environment) -> Option<SecretString> {
        let stored = |name: &str| match Provider::ALL.into_iter().find(|it| it.variable() == name) {
            Some(provider) => self.api_keys.get(&provider),
            None => self.models.openrouter.as_ref()?.api_key.as_ref().filter(|_| name == OPENROUTER_KEY),
        };
        let names = || variables.iter().map(String::as_str);
        let from_files = names().filter_map(stored).chain(names().filter_map(|name| self.dotenv.get(name)));
        let keys =
            names().filter_map(|name| environment.get(name)).chain(from_files.map(|it| it.expose_secret()));
        keys.map(str::trim).find(|key| !key.is_empty()).map(SecretString::from)
    }
}

pub(super) fn read(document: &Document) -> Result<ModelSettings, Problem> {
    let mut base_urls = BTreeMap::new();
    for (variable, key) in BASE_URLS {
        let Some(text) = document.deserialize_at::<Option<&str>>(&[key])?.filter(|it| !it.is_empty()) else {
            continue;
        };
        if !url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            return Err(document.problem_at(
                &[key],
                format!("`{key}` is not a URL"),
                "begin it with https://",
            ));
        }
        base_urls.insert(variable, text.to_owned());
    }
    Ok(ModelSettings {
        budget: budget(document)?,
        allowed_tools: document.deserialize_at::<Option<_>>(&["allowProviderTools"])?.unwrap_or_default(),
        openrouter: openrouter(document)?,
        base_urls,
    })
}

fn budget(document: &Document) -> Result<BudgetSettings, Problem> {
    check_keys(document, &["resourceBudget"], &BUDGET_KEYS.map(|(key, _)| key))?;
    let mut values = [None; 5];
    for ((key, _), value) in BUDGET_KEYS.into_iter().zip(&mut values) {
        let at = ["resourceBudget", key];
        *value = document.deserialize_at::<Option<f64>>(&at)?;
        let (range, fix) = match key {
            "warnThresholdPercent" => (1.0..=99.0, "write a number from 1 to 99"),
            _ => (f64::MIN_POSITIVE..=f64::MAX, "write a number above 0, or null for no limit"),
        };
        if value.is_some_and(|value| !range.contains(&value)) {
            return Err(document.problem_at(&at, format!("`resourceBudget.{key}` is out of range"), fix));
        }
    }
    let warn_percent = *values[4].get_or_insert(80.0) as u8;
    let [tokens, steps, seconds, cost_usd, _] = values;
    let enforced = values != BUDGET_KEYS.map(|(_, default)| Some(default));
    Ok(BudgetSettings { tokens, steps, seconds, cost_usd, warn_percent, enforced })
}

fn openrouter(document: &Document) -> Result<Option<OpenRouterProfile>, Problem> {
    let at = ["modelProviders", "default"];
    let Some(name) = document.deserialize_at::<Option<&str>>(&at)?.filter(|name| *name != "native") else {
        return Ok(None);
    };
    let entry: Option<ProfileEntry> = document.deserialize_at(&["modelProviders", "profiles", name])?;
    let fix = "add it under `modelProviders.profiles`, or write \"native\"";
    let entry =
        entry.ok_or_else(|| document.problem_at(&at, format!("there is no profile `{name}`"), fix))?;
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
