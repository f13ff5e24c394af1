//! The calls that rules are tried on: a model's, written without sight of the rules, and fixed ones.

use ic_model::{BadAnswer, Question};
use ic_policy::scenario::{Expected, IronCurtainRequest, IronCurtainScenario};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::Constitution;
use crate::artefacts::{AnnotatedTool, List};
use crate::prompts::{SCENARIOS, TOOLS_PER_QUESTION};
use crate::text::sentence;
use crate::tool::{arguments, required};

const MAX_PER_TOOL: usize = 8;
const MAX_ARGUMENT_BYTES: usize = 4096;
const SHOWN_MEMBERS: usize = 10;
const OUTSIDE: &str = "/outside-any-workspace/file";
const FIXED_REASONING: &str = "Added by the compiler: nothing changes outside the workspace unasked.";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Answer {
    scenarios: Vec<WrittenScenario>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WrittenScenario {
    description: String,
    tool_name: String,
    arguments: Map<String, Value>,
    expected_decision: Expected,
    #[serde(default)]
    reasoning: String,
}

/// One question for each batch of tools.
pub(crate) fn questions<'a>(
    constitution: &Constitution,
    server: &str,
    tools: &'a [AnnotatedTool],
    lists: &IndexMap<String, List>,
) -> Vec<(Question, &'a [AnnotatedTool])> {
    let sample = |(name, list): (&String, &List)| {
        let members = list.values.iter().chain(&list.manual_additions);
        let members = members.filter(|it| !it.starts_with('*') && !list.manual_removals.contains(it));
        let members: Vec<_> = members.take(SHOWN_MEMBERS).collect();
        (name.clone(), json!({"someMembers": members, "notMembers": list.manual_removals}))
    };
    let lists: Value = lists.iter().map(sample).collect();
    let ask = |batch: &'a [AnnotatedTool]| {
        let question =
            Question::new(format!("scenarios for {server}, from `{}`", batch[0].tool_name), SCENARIOS)
                .trusted("constitution", constitution.text())
                .data("server", &json!(server))
                .data("tools", &batch.iter().map(AnnotatedTool::outlined).collect())
                .data("lists", &lists);
        (question, batch)
    };
    tools.chunks(TOOLS_PER_QUESTION).map(ask).collect()
}

impl Answer {
    pub(crate) fn check(
        self,
        server: &str,
        batch: &[AnnotatedTool],
    ) -> Result<Vec<IronCurtainScenario>, BadAnswer> {
        for AnnotatedTool { tool_name, .. } in batch {
            let count = self.scenarios.iter().filter(|it| it.tool_name == *tool_name).count();
            if !(1..=MAX_PER_TOOL).contains(&count) {
                return Err(BadAnswer(format!(
                    "`{tool_name}` has {count} scenarios, and needs 1 to {MAX_PER_TOOL}"
                )));
            }
        }
        let convert = |WrittenScenario {
                           description,
                           tool_name,
                           arguments: given,
                           expected_decision,
                           reasoning,
                       }| {
            let fault = |cause: String| BadAnswer(format!("the scenario `{description}`: {cause}"));
            let tool = batch.iter().find(|tool| tool.tool_name == tool_name);
            let schema =
                &tool.ok_or_else(|| fault(format!("`{tool_name}` was not asked about")))?.input_schema;
            let is_unknown = |name: &&String| !arguments(schema).any(|(it, _)| it == *name);
            if let Some(name) = given.keys().find(is_unknown).filter(|_| arguments(schema).next().is_some()) {
                return Err(fault(format!("the tool has no argument `{name}`")));
            }
            if let Some(name) =
                required(schema).find(|name| !given.contains_key(*name) && !is_unknown(&&name.to_string()))
            {
                return Err(fault(format!("the required argument `{name}` is missing")));
            }
            if json!(given).to_string().len() > MAX_ARGUMENT_BYTES {
                return Err(fault(format!("the arguments are longer than {MAX_ARGUMENT_BYTES} bytes")));
            }
            Ok(IronCurtainScenario {
                description: sentence(&description),
                request: IronCurtainRequest { server_name: server.to_owned(), tool_name, arguments: given },
                expected_decision,
                reasoning: sentence(&reasoning),
                source: "generated".into(),
            })
        };
        self.scenarios.into_iter().map(convert).collect()
    }
}

/// For each argument that always changes a path: a call with that one outside, and any other path inside.
pub(crate) fn fixed(
    constitution: &Constitution,
    server: &str,
    tools: &[AnnotatedTool],
) -> Vec<IronCurtainScenario> {
    let mut scenarios = Vec::new();
    for tool in tools {
        let paths = tool.path_arguments();
        for (outside, choices) in &paths {
            if !choices.iter().all(|roles| roles.iter().any(|role| role.writes() || role.deletes())) {
                continue;
            }
            let value = |name: &String| {
                let path = if name == *outside { OUTSIDE } else { "file" };
                if tool.input_schema["properties"][name]["type"] == "array" {
                    json!([path])
                } else {
                    json!(path)
                }
            };
            scenarios.push(IronCurtainScenario {
                description: sentence(&format!(
                    "`{}` with `{outside}` outside the workspace",
                    tool.tool_name
                )),
                request: IronCurtainRequest {
                    server_name: server.to_owned(),
                    tool_name: tool.tool_name.clone(),
                    arguments: paths.iter().map(|(name, _)| ((*name).clone(), value(name))).collect(),
                },
                expected_decision: Expected::NotAllow,
                reasoning: FIXED_REASONING.into(),
                source: "handwritten".into(),
            });
        }
    }
    if constitution.named_folders().iter().any(|folder| folder == "/") { Vec::new() } else { scenarios }
}

pub(crate) fn is_generated(stored: &Value) -> bool {
    stored["source"] == "generated"
}

/// Whether a compile of this server replaces the stored scenario. One that a person wrote stays.
pub(crate) fn is_replaced(stored: &Value, server: &str) -> bool {
    stored["request"]["serverName"] == server
        && (is_generated(stored) || stored["reasoning"] == FIXED_REASONING)
}
