//! Joins the model proxy to the user's settings and the audit log.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use ic_audit::Kind;
use ic_base::Document;
use ic_config::{AgentUrls, BudgetSettings, Environment, OpenRouterProfile, Settings};
use ic_mitm::model::{
    self, Budget, Event, Journal, Limit, Models, Prices, Providers, Routing, Sources, Spend, Store,
};
use parking_lot::Mutex;
use secrecy::SecretString;

use super::Outbound;
use super::agent::Setup;
use crate::confine::Variables;
use crate::exit::usage;
use crate::gateway::Gateway;
use crate::site::Site;

impl Outbound {
    pub(super) fn add_models(&mut self, setup: &Setup<'_>) -> Result<()> {
        let Setup { gateway, options, program, .. } = *setup;
        let loaded = gateway.loaded();
        let settings = &loaded.settings.models;
        let own = |name| Document::load_if_present(gateway.site.home.root().join(name)).map_err(usage);
        let agent = agent_name(program);
        let parts = model::Setup {
            providers: Providers::load(own("providers.yaml")?.as_ref()).map_err(usage)?,
            prices: Prices::load(own("prices.yaml")?.as_ref()).map_err(usage)?,
            budget: budget(settings.budget, options.max_cost),
            allowed_tools: settings.allowed_tools.clone(),
            routing: settings.openrouter.as_ref().map(|profile| routing(profile, agent, &gateway.session)),
            dialer: gateway.remote.dialer.clone(),
        };
        let Site { environment, workspace, .. } = &gateway.site;
        let urls = AgentUrls::read(agent, environment, workspace).map_err(usage)?;
        let user = User { settings: &loaded.settings, environment, urls };
        let models =
            Models::new(parts, &user, Log(gateway.clone(), self.model_keys.clone())).map_err(usage)?;
        self.variables.extend(models.variables());
        if settings.openrouter.is_some() && agent == "claude-code" {
            send_claude_to_openrouter(&mut self.variables)?;
        }
        self.interceptors.push(Arc::new(models.clone()));
        self.models = Some(models.clone());
        self.summaries.push(Box::new(move || summary(models.spend())));
        Ok(())
    }
}

/// Whether an agent would get a fake under one of these variables.
pub(crate) fn has_model_key(site: &Site, settings: &Settings, variables: &[String]) -> Result<bool> {
    let providers =
        Providers::load(Document::load_if_present(site.home.root().join("providers.yaml"))?.as_ref())?;
    let user = User { settings, environment: &site.environment, urls: AgentUrls::default() };
    Ok(providers.has_key(variables, &user, &site.remote_context().dialer))
}

fn summary(Spend { steps, refusals, tokens, cost_usd }: Spend) -> Option<String> {
    (steps + refusals > 0).then(|| {
        format!(
            "model requests: {steps}, using {tokens} tokens and about ${cost_usd:.4}; {refusals} more refused"
        )
    })
}

/// The name by which `perAgent` knows the program.
fn agent_name(program: &str) -> &str {
    match program.rsplit('/').next().unwrap_or(program) {
        "claude" => "claude-code",
        name => name,
    }
}

fn budget(settings: BudgetSettings, max_cost: Option<f64>) -> Budget {
    let limit = |value: Option<f64>| value.map(|value| Limit { value, enforced: settings.enforced });
    Budget {
        tokens: limit(settings.tokens),
        steps: limit(settings.steps),
        seconds: limit(settings.seconds),
        cost_usd: max_cost.map(|value| Limit { value, enforced: true }).or(limit(settings.cost_usd)),
        warn_percent: settings.warn_percent,
    }
}

fn routing(profile: &OpenRouterProfile, agent: &str, session: &str) -> Routing {
    let for_agent = profile.per_agent.get(agent).map(|model| ("*".to_owned(), model.clone()));
    Routing {
        model_map: for_agent.into_iter().chain(profile.model_map.clone()).collect(),
        preference: profile.preference.clone(),
        session_id: profile.session_affinity.then(|| session.to_owned()),
    }
}

fn send_claude_to_openrouter(variables: &mut Variables) -> Result<()> {
    let missing =
        || usage("the OpenRouter profile has no key; set OPENROUTER_API_KEY or the profile's `apiKey`");
    let fake = variables.get("OPENROUTER_API_KEY").cloned().ok_or_else(missing)?;
    // Claude Code would send either of these to OpenRouter, where it counts as a foreign key.
    variables.retain(|name, _| name != "ANTHROPIC_API_KEY" && name != "CLAUDE_CODE_OAUTH_TOKEN");
    variables.extend([
        ("ANTHROPIC_AUTH_TOKEN".into(), fake),
        ("ANTHROPIC_BASE_URL".into(), "https://openrouter.ai/api".into()),
        ("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS".into(), "1".into()),
    ]);
    Ok(())
}

struct User<'a> {
    settings: &'a Settings,
    environment: &'a Environment,
    urls: AgentUrls,
}

impl Sources for User<'_> {
    fn key(&self, variables: &[String]) -> Option<SecretString> {
        self.settings.model_key(variables, self.environment)
    }

    fn base_url(&self, variable: &str) -> Option<(String, String)> {
        self.settings.model_base_url(variable, self.environment, &self.urls).map(|it| (it.setting, it.url))
    }

    fn login_file(&self, store: Store) -> Option<PathBuf> {
        let keys_only = self.environment.get("IRONCURTAIN_DOCKER_AUTH") == Some("apikey");
        (!keys_only).then(|| match store {
            Store::ClaudeCode => self.environment.claude_login(),
            Store::AnthropicCli => self.environment.anthropic_login(),
        })
    }
}

/// For requests that the gateway makes on its own account.
pub(crate) fn journal(gateway: &Arc<Gateway>) -> impl Journal + use<> {
    Log(gateway.clone(), Arc::default())
}

/// It also keeps the keys that it is told to hide.
struct Log(Arc<Gateway>, Arc<Mutex<Vec<String>>>);

impl Journal for Log {
    fn record<'a>(&'a self, event: &'a Event<'a>) -> model::Recording<'a> {
        let written = self.0.audit.record(Kind::Model, event).map(drop);
        Box::pin(std::future::ready(written.map_err(|error| std::io::Error::other(error.to_string()))))
    }

    fn note(&self, event: &Event<'_>) {
        if let Err(cause) = self.0.audit.note(Kind::Model, event) {
            self.warn(&format!("a model request is missing from the audit log: {cause}"));
        }
    }

    fn warn(&self, message: &str) {
        tracing::warn!("{message}");
    }

    fn hide(&self, secret: &str) {
        self.0.audit.redactor().add_secrets([secret]);
        let mut keys = self.1.lock();
        if !keys.iter().any(|key| key == secret) {
            keys.push(secret.to_owned());
        }
    }
}
