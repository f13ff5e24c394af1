//! The fixture's side of the protocol, in either era.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use serde_json::{Value, json};

use crate::options::{Discover, Era, Options};
use crate::{catalog, questions, tools};

const MODERN: &str = "2026-07-28";

pub(crate) struct Request {
    pub(crate) line: String,
    pub(crate) id: Value,
    pub(crate) params: Value,
}

impl Request {
    pub(crate) fn reserved(&self, key: &str) -> &Value {
        &self.params["_meta"][format!("io.modelcontextprotocol/{key}")]
    }

    pub(crate) fn is_modern(&self) -> bool {
        self.reserved("protocolVersion") == MODERN
    }
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) tools: Vec<Value>,
    pub(crate) roots: Vec<PathBuf>,
    pub(crate) cancelled_ids: Vec<Value>,
    /// The id and label of every `hold` call so far.
    pub(crate) held: Vec<(Value, Value)>,
    pub(crate) released: bool,
    initialized: bool,
    subscribed: Vec<Value>,
    /// The id and filter of each open `subscriptions/listen`.
    listeners: Vec<(Value, Value)>,
    pub(crate) questions: HashMap<String, mpsc::Sender<Value>>,
    /// Each as `tasks/get` shows it.
    pub(crate) tasks: Vec<Value>,
}

pub(crate) struct Server {
    pub(crate) options: Options,
    pub(crate) state: Mutex<State>,
    pub(crate) changed: Condvar,
}

pub(crate) fn write_line(line: impl Display) {
    // The reader has gone, and the end of stdin follows.
    let _ = std::io::stdout().write_all(format!("{line}\n").as_bytes());
}

pub(crate) fn notify(method: &str, params: Value) {
    write_line(json!({"jsonrpc": "2.0", "method": method, "params": params}));
}

pub(crate) fn reply(request: &Request, mut result: Value) {
    if request.is_modern() && result.get("resultType").is_none() {
        result["resultType"] = "complete".into();
    }
    write_line(json!({"jsonrpc": "2.0", "id": request.id, "result": result}));
}

pub(crate) fn fail(id: &Value, code: i64, message: &str) {
    write_line(json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}));
}

fn capabilities() -> Value {
    json!({
        "tools": {"listChanged": true},
        "prompts": {"listChanged": true},
        "resources": {"listChanged": true, "subscribe": true},
        "completions": {},
        "logging": {},
    })
}

impl Server {
    pub(crate) fn new(options: Options) -> Self {
        let state = State { tools: catalog::tools(&options), ..State::default() };
        Self { options, state: Mutex::new(state), changed: Condvar::new() }
    }

    pub(crate) fn receive(self: &Arc<Self>, line: String) {
        let Ok(mut message @ Value::Object(_)) = serde_json::from_str(&line) else {
            return fail(&Value::Null, -32700, "Parse error");
        };
        let Some(method) = message["method"].as_str().map(str::to_owned) else {
            let asker = message["id"].as_str().and_then(|id| self.state.lock().questions.remove(id));
            return drop(asker.map(|asker| asker.send(message)));
        };
        let request = Request { line, id: message["id"].take(), params: message["params"].take() };
        if request.id.is_null() { self.note(&method, &request.params) } else { self.open(&method, request) }
    }

    fn note(self: &Arc<Self>, method: &str, params: &Value) {
        match (method, self.options.late_roots_ms) {
            ("notifications/cancelled", _) => {
                let mut state = self.state.lock();
                state.listeners.retain(|(id, _)| *id != params["requestId"]);
                state.cancelled_ids.push(params["requestId"].clone());
                self.changed.notify_all();
            }
            ("notifications/initialized" | "notifications/roots/list_changed", Some(delay)) => {
                let server = self.clone();
                thread::spawn(move || {
                    let answer = server.ask("roots/list", json!({}));
                    thread::sleep(Duration::from_millis(delay));
                    let roots = answer["result"]["roots"].as_array().into_iter().flatten();
                    server.state.lock().roots = roots
                        .filter_map(|root| Some(root["uri"].as_str()?.strip_prefix("file://")?.into()))
                        .collect();
                });
            }
            _ => {}
        }
    }

    /// Holds a request to the rules of the era, as a strict server would.
    fn open(self: &Arc<Self>, method: &str, request: Request) {
        let identity = json!({"name": "ic-fixture", "version": "1"});
        let initialized = self.state.lock().initialized;
        match (method, self.options.era) {
            ("server/discover", Era::Legacy) => match self.options.discover {
                Discover::Error => fail(&request.id, -32601, "Method not found"),
                Discover::NullId => fail(&Value::Null, -32600, "Invalid request"),
                Discover::Silent => {}
                Discover::Exit => std::process::exit(1),
            },
            ("server/discover", _) => reply(
                &request,
                json!({
                    "supportedVersions": [MODERN], "capabilities": capabilities(), "ttlMs": 0, "cacheScope": "private",
                    "_meta": {"io.modelcontextprotocol/serverInfo": identity},
                }),
            ),
            ("initialize", Era::Legacy | Era::Both) if !initialized => {
                self.state.lock().initialized = true;
                let revision = &self.options.revision;
                reply(
                    &request,
                    json!({"protocolVersion": revision, "capabilities": capabilities(), "serverInfo": identity}),
                );
            }
            (_, Era::Modern | Era::Both) if request.is_modern() => self.serve(method, request),
            (_, Era::Legacy | Era::Both) if initialized && !request.is_modern() => {
                self.serve(method, request)
            }
            _ => fail(&request.id, -32600, "This request does not belong to the server's era"),
        }
    }

    fn serve(self: &Arc<Self>, method: &str, request: Request) {
        let (options, params) = (&self.options, &request.params);
        let result = match (method, request.is_modern()) {
            ("tools/call", _) if let Some(result) = &options.result => {
                return write_line(format_args!(
                    r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#,
                    request.id
                ));
            }
            ("tools/call", _) => return tools::call(self, request),
            ("tools/list", _) if self.state.lock().tools.iter().any(|tool| tool["name"] == "unlistable") => {
                return fail(&request.id, -32603, "The tools cannot be listed");
            }
            ("tools/list", _) => catalog::page(options, "tools", &self.state.lock().tools, params),
            ("prompts/list", _) => catalog::page(options, "prompts", &catalog::prompts(), params),
            ("resources/list", _) => {
                catalog::page(options, "resources", &catalog::resources(options), params)
            }
            ("resources/templates/list", _) => {
                catalog::page(options, "resourceTemplates", &catalog::templates(), params)
            }
            ("prompts/get", _) => {
                json!({"messages": [{"role": "user", "content": {"type": "text", "text": request.line}}]})
            }
            ("completion/complete", _) => json!({"completion": {"values": ["Ada", "Alan"]}}),
            ("resources/read", modern) => match read(params["uri"].as_str().unwrap_or_default()) {
                Some(text) => json!({"contents": [{"uri": params["uri"], "text": text}]}),
                None => return fail(&request.id, if modern { -32602 } else { -32002 }, "Resource not found"),
            },
            ("ping" | "logging/setLevel", false) => json!({}),
            ("resources/subscribe", false) => {
                self.state.lock().subscribed.push(params["uri"].clone());
                json!({})
            }
            ("resources/unsubscribe", false) => {
                self.state.lock().subscribed.retain(|uri| *uri != params["uri"]);
                json!({})
            }
            ("tasks/get" | "tasks/update" | "tasks/cancel", true) => {
                return questions::continue_task(self, method, &request);
            }
            ("subscriptions/listen", true) => {
                let filter = &params["notifications"];
                self.state.lock().listeners.push((request.id.clone(), filter.clone()));
                let agreed = tagged(json!({"notifications": filter}), &request.id);
                return notify("notifications/subscriptions/acknowledged", agreed);
            }
            _ => return fail(&request.id, -32601, "Method not found"),
        };
        reply(&request, result);
    }

    /// Sends a request to a legacy client and waits for the whole response.
    pub(crate) fn ask(&self, method: &str, params: Value) -> Value {
        let id = format!("{:?}", thread::current().id());
        let (sender, answer) = mpsc::channel();
        self.state.lock().questions.insert(id.clone(), sender);
        write_line(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        answer.recv().unwrap_or_default()
    }

    pub(crate) fn announce_tools(&self) {
        let legacy = self.state.lock().initialized;
        self.announce("notifications/tools/list_changed", json!({}), legacy, |filter| {
            filter["toolsListChanged"] == true
        });
    }

    pub(crate) fn announce_update(&self, uri: &str) {
        let legacy = self.state.lock().subscribed.contains(&uri.into());
        self.announce("notifications/resources/updated", json!({"uri": uri}), legacy, |filter| {
            filter["resourceSubscriptions"].as_array().is_some_and(|uris| uris.contains(&uri.into()))
        });
    }

    fn announce(&self, method: &str, params: Value, to_legacy: bool, wanted: impl Fn(&Value) -> bool) {
        for (id, _) in self.state.lock().listeners.iter().filter(|(_, filter)| wanted(filter)) {
            notify(method, tagged(params.clone(), id));
        }
        if to_legacy {
            notify(method, params);
        }
    }
}

fn tagged(mut params: Value, subscription: &Value) -> Value {
    params["_meta"] = json!({"io.modelcontextprotocol/subscriptionId": subscription});
    params
}

fn read(uri: &str) -> Option<String> {
    match uri.strip_prefix("file://") {
        Some(path) => std::fs::read_to_string(path).ok(),
        None => (!uri.ends_with("/missing")).then(|| format!("contents of {uri}")),
    }
}
