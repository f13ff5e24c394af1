//! The compiler's limits, each tried at its value and one past it.

use serde_json::Map;

use super::*;
use crate::limits::{Outcome, edge, padded, passes_if, succeeds};

/// Whether a first compile succeeds when the model gives this answer to `task`.
fn compiles_with(task: &'static str, answer: Value) -> Outcome {
    let project = Project::new(Wire::Anthropic);
    project.model.script(task, [answer]);
    succeeds(&project.command(&["compile-policy", "--yes"]))
}

#[test]
fn a_constitution() {
    edge(64 << 10, "longer than 64 KiB", |bytes| {
        let project = Project::new(Wire::Anthropic);
        let file = project.world.write("constitution.md", padded(&format!("{CONSTITUTION} @"), bytes));
        succeeds(&project.command(&["compile-policy", "--yes", "--constitution", &file]))
    });
}

#[test]
fn an_answer() {
    let usual_rules = rules(&[])["rules"].as_array().unwrap().len();
    edge(300, "more than 300 rules", |count| {
        let folder = |number| allow_in(&format!("r{number}"), "write-path", &format!("~/out/{number}"));
        compiles_with(RULES, rules(&Vec::from_iter((usual_rules..count).map(folder))))
    });
    edge(2000, "more than 2000 values", |count| {
        let values = Vec::from_iter((0..count).map(|number| format!("news{number}.example")));
        compiles_with(LIST, json!({"values": values}))
    });
    let reading = |path: &str| scenario("read_file", json!({"path": path}), "allow");
    edge(8, "needs 1 to 8", |count| {
        let further = Vec::from_iter((1..count).map(|number| reading(&format!("{number}.txt"))));
        compiles_with(SCENARIOS, scenarios(&further))
    });
    edge(4096, "longer than 4096 bytes", |bytes| {
        let arguments = serde_json::from_str(&padded(r#"{"path":"a.txt","content":"@"}"#, bytes)).unwrap();
        compiles_with(SCENARIOS, scenarios(&[scenario("write_file", arguments, "allow")]))
    });
}

/// Passes if the model is asked about a tool with this name and these arguments.
fn is_annotated(name: &str, arguments: Map<String, Value>) -> Outcome {
    let project = Project::new(Wire::Anthropic);
    let roles: Map<_, _> = arguments.keys().map(|key| (key.clone(), json!(["none"]))).collect();
    project.offer(&[tool(name, "A tool", arguments.into())], &["read_file", "write_file"]);
    project.model.script(ANNOTATE, [annotations(&[(name, roles.into())])]);
    let said = project.run(&["annotate-tools", "--all", "--yes"], 0).stderr;
    passes_if(project.model.tasks() == [ANNOTATE], said)
}

#[test]
fn a_tool() {
    let number = |name: String| (name, json!({"type": "number"}));
    edge(128, "up to 128 bytes", |bytes| is_annotated(&padded("@", bytes), Map::new()));
    edge(128, "longer than 128 bytes", |bytes| {
        is_annotated("t", Map::from_iter([number(padded("@", bytes))]))
    });
    edge(100, "over 100 arguments", |count| {
        is_annotated("t", (0..count).map(|it| number(format!("n{it}"))).collect())
    });
}

#[test]
fn a_tools_schema() {
    let around = r#"{"type":"object","properties":{"a":{"title":""}}}"#.len();
    edge(64 << 10, "or 64 KiB", |bytes| {
        is_annotated("t", Map::from_iter([("a".into(), json!({"title": padded("@", bytes - around)}))]))
    });
}

/// A project whose server has only these tools.
fn desk_with(tools: impl Iterator<Item = Value>) -> Project {
    let project = Project::new(Wire::Anthropic);
    let file = project.world.write("workspace/tools.json", Value::from_iter(tools).to_string());
    let server = json!({"command": FIXTURE, "args": [format!("--tools-file={file}")]});
    project.world.write(&project.world.config, json!({"mcpServers": {"fx": server}}).to_string());
    project
}

/// The first question about these tools. The model has no answer to it.
fn question_about(tools: impl Iterator<Item = Value>) -> Result<String, String> {
    let project = desk_with(tools);
    project.model.script(ANNOTATE, [Say::Http(401, "", String::new())]);
    let said = succeeds(&project.command(&["annotate-tools", "--all"])).unwrap_err();
    project.model.take().into_iter().next().map(|asked| asked.text).ok_or(said)
}

fn plain_tools(count: usize) -> impl Iterator<Item = Value> {
    (0..count).map(|number| tool(&format!("t{number}"), "A tool", json!({})))
}

#[test]
fn tools_of_a_server() {
    edge(1000, "more than 1000 tools", |count| question_about(plain_tools(count)).map(drop));
}

#[test]
fn descriptions_in_a_prompt() {
    for (excess, mark) in [(0, ""), (1, "...")] {
        let argument = json!({"a": {"description": "ü".repeat(300 + excess)}});
        let asked = question_about([tool("t", &"é".repeat(1500 + excess), argument)].into_iter()).unwrap();
        assert_contains(&asked, &format!("\"{}{mark}\"", "é".repeat(1500)));
        assert_contains(&asked, &format!("\"{}{mark}\"", "ü".repeat(300)));
    }
}

#[test]
fn a_question() {
    let length = |mut bytes: usize| {
        let mut argument = |number| {
            let share = bytes.min(1500);
            bytes -= share;
            // A question spells `<` in six bytes.
            (format!("a{number}"), json!({"description": "<".repeat(share / 6) + &"x".repeat(share % 6)}))
        };
        let tools =
            (0..8).map(|number| tool(&format!("t{number}"), "", (0..100).map(&mut argument).collect()));
        // Its last two line breaks are not sent.
        question_about(tools).map(|text| text.len() + 2)
    };
    let empty = length(0).unwrap();
    edge(1 << 20, "larger than 1 MiB", |bytes| length(bytes - empty).map(|sent| assert_eq!(sent, bytes)));
}

#[test]
fn requests_at_once() {
    // Five questions of 25 tools each.
    let project = desk_with(plain_tools(125));
    project.model.script(ANNOTATE, [Say::Stall]);
    let _running = Process::spawn(&mut project.command(&["annotate-tools", "--all"]));
    let mut asked = Vec::new();
    wait_until("four requests", || {
        asked.extend(project.model.tasks());
        asked.len() >= 4
    });
    std::thread::sleep(std::time::Duration::from_millis(300));
    assert_eq!(asked.len() + project.model.tasks().len(), 4);
}

#[test]
fn files_in_the_output_folder() {
    edge(2000, "holds much besides a policy", |count| {
        let project = Project::new(Wire::Anthropic);
        (0..count).for_each(|number| drop(project.world.write(project.file(&number.to_string()), "")));
        succeeds(&project.command(&["annotate-tools", "--all", "--yes"]))
    });
}

/// Whether `annotate-tools` succeeds when the model first says these things, and then answers well.
fn annotates_after(first: Vec<Say>) -> Outcome {
    let project = desk_with(plain_tools(1));
    project.model.script(ANNOTATE, first.into_iter().chain([annotations(&[("t0", json!({}))]).into()]));
    succeeds(&project.command(&["annotate-tools", "--all", "--yes"]))
}

#[test]
fn tries_for_one_question() {
    let (unusable, failed) = (Say::Text("No.".into()), Say::Http(429, "Retry-After: 0\r\n", "{}".into()));
    edge(3, "no usable answer in 3 tries", |tries| annotates_after(vec![unusable.clone(); tries - 1]));
    edge(4, "4 requests failed", |tries| annotates_after(vec![failed.clone(); tries - 1]));
}

#[test]
fn a_response() {
    let content = json!([{"type": "text", "text": annotations(&[("t0", json!({}))]).to_string()}]);
    let response = json!({"id": "@", "content": content, "usage": {"input_tokens": 1, "output_tokens": 1}});
    edge(1 << 20, "the response is larger than 1 MiB", |bytes| {
        annotates_after(vec![Say::Http(200, "", padded(&response.to_string(), bytes)); 3])
    });
}

#[test]
fn lists_in_an_answer() {
    edge(20, "or 20 lists", |count| {
        let mut answer = rules(&[]);
        let lists = answer["listDefinitions"].as_array_mut().unwrap();
        for number in 1..count {
            lists.push(lists[0].clone());
            lists[number]["name"] = format!("list{number}").into();
        }
        compiles_with(RULES, answer)
    });
}

#[test]
fn repairs() {
    let greedy = rules(&[allow_in("keys", "read-path", "~/.ssh")]);
    edge(3, "still fail after 3 repairs", |needed| {
        let project = Project::new(Wire::Anthropic);
        project.model.script(RULES, [greedy.clone()]);
        project.model.script(REPAIR, vec![greedy.clone(); needed - 1].into_iter().chain([rules(&[])]));
        succeeds(&project.command(&["compile-policy", "--yes"]))
    });
}

#[test]
fn look_ups_for_a_list() {
    let project = Project::new(Wire::Anthropic);
    let mut looked_up = rules(&[]);
    looked_up["listDefinitions"][0]["requiresMcp"] = true.into();
    project.model.script(RULES, [looked_up]);
    let read = |length: usize| {
        let path = project.world.write(format!("workspace/{length}"), "é".repeat(length));
        json!({"call": {"toolName": "read_file", "arguments": {"path": path}}})
    };
    let calls = [32_000, 32_001, 3, 4, 5, 6].map(read);
    project.model.script(LOOK_UP, calls.into_iter().chain([json!({"values": ["news.example"]})]));
    succeeds(&project.command(&["compile-policy", "--yes"])).unwrap();

    let last = project.model.take().into_iter().rfind(|asked| asked.task == LOOK_UP).unwrap().text;
    for mark in ["", "..."] {
        assert_contains(&last, &format!("\"{}{mark}\"", "é".repeat(32_000)));
    }
    assert_contains(&last, "no calls are left");
    assert_eq!(project.world.audit("call").len(), 5);
}
