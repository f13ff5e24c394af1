//! The fixture's questions to its client: as requests, as rounds of input, or from inside a task.

use serde_json::{Value, json};

use crate::server::{Request, Server, fail, reply};

/// The request that `question` names, with the members of `params` laid over its own.
fn question(arguments: &Value) -> (&'static str, Value) {
    let (method, mut params) = match arguments["question"].as_str() {
        Some("sampling") => (
            "sampling/createMessage",
            json!({"messages": [{"role": "user", "content": {"type": "text", "text": "Say hello"}}], "maxTokens": 9}),
        ),
        Some("elicitation") => (
            "elicitation/create",
            json!({"message": "Your name?", "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}}}),
        ),
        _ => ("roots/list", json!({})),
    };
    for (key, value) in arguments["params"].as_object().into_iter().flatten() {
        params[key] = value.clone();
    }
    (method, params)
}

/// The answer of the last round, or nothing if the reply was a request for input.
pub(crate) fn ask(server: &Server, request: &Request) -> Option<String> {
    let arguments = &request.params["arguments"];
    let ((method, params), rounds) = (question(arguments), arguments["rounds"].as_u64().unwrap_or(1));
    if !request.is_modern() {
        let response = (0..rounds).fold(Value::Null, |_, _| server.ask(method, params.clone()));
        return Some(response.get("result").unwrap_or(&response).to_string());
    }
    let state = request.params["requestState"].as_str().and_then(|state| state.strip_prefix("asked "));
    let asked: u64 = state.and_then(|count| count.parse().ok()).unwrap_or(0);
    if asked == rounds {
        return Some(request.params["inputResponses"]["question"].to_string());
    }
    let (requests, state) =
        (json!({"question": {"method": method, "params": params}}), format!("asked {}", asked + 1));
    reply(request, json!({"resultType": "input_required", "inputRequests": requests, "requestState": state}));
    None
}

/// The text of a plain result, for a client that takes no tasks.
pub(crate) fn start_task(server: &Server, request: &Request) -> Option<String> {
    if request.reserved("clientCapabilities")["extensions"]["io.modelcontextprotocol/tasks"].is_null() {
        return Some("no task".to_owned());
    }
    let (method, params) = question(&request.params["arguments"]);
    let tasks = &mut server.state.lock().tasks;
    let mut task = json!({
        "taskId": format!("task-{}", tasks.len()),
        "status": "input_required",
        "inputRequests": {"question": {"method": method, "params": params}},
    });
    tasks.push(task.clone());
    task["resultType"] = "task".into();
    reply(request, task);
    None
}

pub(crate) fn continue_task(server: &Server, method: &str, request: &Request) {
    let (id, tasks) = (&request.params["taskId"], &mut server.state.lock().tasks);
    let Some(task) = tasks.iter_mut().find(|task| task["taskId"] == *id) else {
        return fail(&request.id, -32602, "Unknown task");
    };
    *task = match method {
        "tasks/get" => return reply(request, task.clone()),
        "tasks/cancel" => json!({"taskId": id, "status": "cancelled"}),
        _ => {
            let answer = request.params["inputResponses"]["question"].to_string();
            json!({"taskId": id, "status": "completed", "result": {"content": [{"type": "text", "text": answer}]}})
        }
    };
    reply(request, json!({}));
}
