//! What OpenRouter adds to the other providers' formats, and the rewriting that a profile asks for.

use hyper::StatusCode;
use serde_json::Value;

use super::features::FeatureFilter;
use crate::model::json::Node;
use crate::model::provider::matches;
use crate::model::refusal::Refused;

/// These plugins only change the request or the answer, and contact nothing else.
const INERT_PLUGINS: [&str; 4] = ["context-compression", "file-parser", "moderation", "response-healing"];
/// Models that search the web without being given a tool.
const SEARCH_MODELS: [&str; 8] = [
    "*:online*",
    "*-search",
    "*-search-*",
    "*deep-research*",
    "groq/compound*",
    "perplexity/*",
    "sonar*",
    "openrouter/fusion*",
];

pub(super) fn additions(root: &mut Node<'_>, features: &mut FeatureFilter<'_>) -> Result<(), Refused> {
    root.retain("plugins", |plugin| {
        let id = plugin.string("id")?.unwrap_or_default();
        Ok(INERT_PLUGINS.contains(&id.as_str()) || features.allows(&format!("plugin:{id}")))
    })?;
    // A preset brings its own tools and plugins.
    features.stored(root, "preset")?;
    if let Some(plain) = root.string("model")?.as_deref().and_then(|model| model.strip_suffix(":online"))
        && !features.allows("search_model")
    {
        root.set("model", &plain.into())?;
    }
    let mut models = Vec::from_iter(root.string("model")?);
    root.each("fallbacks", |fallback| fallback.string("model").map(|model| models.extend(model)))?;
    if let Some(list) = root.get("models")? {
        let mut text = String::new();
        list.write(&mut text);
        let wrong = |_| Refused::malformed("`models` is not a list of names");
        models.extend(serde_json::from_str::<Vec<String>>(&text).map_err(wrong)?);
    }
    models.iter().try_for_each(|model| check_model(model.trim(), features))
}

fn check_model(model: &str, features: &mut FeatureFilter<'_>) -> Result<(), Refused> {
    let feature = if matches("*@preset/*", model) {
        "preset"
    } else if SEARCH_MODELS.iter().any(|pattern| matches(pattern, model)) {
        "search_model"
    } else {
        return Ok(());
    };
    let reason =
        format!("this model can reach the web; the user may add \"{feature}\" to allowProviderTools");
    features.allows(feature).then_some(()).ok_or(Refused::new(
        "provider-tool",
        StatusCode::BAD_REQUEST,
        reason,
    ))
}

/// How requests to OpenRouter are rewritten.
#[derive(Debug, Clone)]
pub struct Routing {
    /// A pattern and the model that replaces a match. The first match wins.
    pub model_map: Vec<(String, String)>,
    /// Sent as `provider` when the request has none.
    pub preference: Option<Value>,
    /// Keeps one run's requests for a `z-ai/` model on one cache.
    pub session_id: Option<String>,
}

impl Routing {
    pub(super) fn apply(&self, root: &mut Node<'_>) -> Result<(), Refused> {
        let mut model = root.string("model")?.unwrap_or_default();
        if let Some((_, mapped)) = self.model_map.iter().find(|(pattern, _)| matches(pattern, &model)) {
            model.clone_from(mapped);
            root.set("model", &mapped.as_str().into())?;
        }
        let session_id = self.session_id.as_deref().filter(|_| model.starts_with("z-ai/")).map(Value::from);
        for (name, value) in [("provider", &self.preference), ("session_id", &session_id)] {
            if let (None, Some(value)) = (root.get(name)?, value) {
                root.set(name, value)?;
            }
        }
        root.remove("context_management")
    }
}
