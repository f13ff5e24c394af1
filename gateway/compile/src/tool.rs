//! A server's tools, and the bounded form in which a model sees them.

use futures_util::future::LocalBoxFuture;
use ic_model::text::clipped;
use ic_policy::{ServerFacts, ToolFacts};
use serde_json::{Map, Value, json};

use crate::artefacts::AnnotatedTool;

const MAX_NAME_BYTES: usize = 128;
const MAX_ARGUMENTS: usize = 100;
const MAX_SCHEMA_BYTES: usize = 64 << 10;

/// What a running server lists.
pub struct Listing {
    pub server: ServerFacts,
    pub tools: Vec<Tool>,
}

pub struct Tool {
    pub facts: ToolFacts,
    pub description: String,
}

/// A refusal or a tool's error, in the words that the model is shown.
pub struct FailedLookUp(pub String);

/// The running servers, behind the gateway's own pipeline.
pub trait LookUps {
    /// The tools that `readonly` may allow. `None` if the server is not running.
    fn tools(&self, server: &str) -> Option<Vec<Tool>>;

    /// The text of the tool's result.
    fn call<'a>(
        &'a self,
        server: &'a str,
        tool: &'a str,
        arguments: &'a Value,
    ) -> LocalBoxFuture<'a, Result<String, FailedLookUp>>;
}

impl Tool {
    /// Why it cannot be put in a policy, if so.
    pub(crate) fn fault(&self) -> Option<String> {
        // A rule's `tool` is read as a glob, so a tool named `*` would take all the others with it.
        let is_name = |name: &str| {
            (1..=MAX_NAME_BYTES).contains(&name.len())
                && name.chars().all(|c| c.is_alphanumeric() || "_-./: ".contains(c))
        };
        let schema = &self.facts.input_schema;
        if !is_name(&self.facts.name) {
            Some(format!("its name is not up to {MAX_NAME_BYTES} bytes of letters, digits and _-./:"))
        } else if arguments(schema).count() > MAX_ARGUMENTS || schema.to_string().len() > MAX_SCHEMA_BYTES {
            Some(format!("its schema has over {MAX_ARGUMENTS} arguments or {} KiB", MAX_SCHEMA_BYTES >> 10))
        } else if arguments(schema).any(|(name, _)| name.len() > MAX_NAME_BYTES) {
            Some(format!("an argument's name is longer than {MAX_NAME_BYTES} bytes"))
        } else {
            None
        }
    }

    /// The tool as a model is shown it, with the server's own descriptions.
    pub(crate) fn described(&self) -> Value {
        let schema = &self.facts.input_schema;
        let describe = |(name, property): (&String, &Value)| {
            let mut outline = outline(schema, name, property);
            if let Some(description) = property["description"].as_str() {
                outline["description"] = clipped(description, 300).into();
            }
            (name.clone(), outline)
        };
        json!({
            "toolName": self.facts.name,
            "description": clipped(&self.description, 1500),
            "arguments": arguments(schema).map(describe).collect::<Map<_, _>>(),
        })
    }
}

impl AnnotatedTool {
    /// The tool as a model is shown it, with its roles and without the server's descriptions.
    pub(crate) fn outlined(&self) -> Value {
        let schema = &self.input_schema;
        let mut all: Map<_, _> =
            arguments(schema).map(|(name, it)| (name.clone(), outline(schema, name, it))).collect();
        for (name, roles) in &self.args {
            all.entry(name).or_insert(json!({}))["roles"] = roles.clone();
        }
        json!({"toolName": self.tool_name, "comment": clipped(&self.comment, 400), "arguments": all})
    }
}

pub(crate) fn arguments(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

pub(crate) fn required(schema: &Value) -> impl Iterator<Item = &str> {
    schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn outline(schema: &Value, name: &str, property: &Value) -> Value {
    let short = |value: &Value| match value {
        Value::Bool(_) | Value::Number(_) => value.clone(),
        _ => clipped(&value.as_str().map_or_else(|| value.to_string(), str::to_owned), 60).into(),
    };
    let mut outline = json!({});
    for (key, value) in [("type", &property["type"]), ("of", &property["items"]["type"])] {
        if !value.is_null() {
            outline[key] = short(value);
        }
    }
    if let Some(choices) = property["enum"].as_array() {
        outline["enum"] = choices.iter().take(20).map(short).collect();
    }
    if required(schema).any(|it| it == name) {
        outline["required"] = true.into();
    }
    outline
}
