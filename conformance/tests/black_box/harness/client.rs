//! An MCP client of either era that works line by line, so a test can send anything at all.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Instant;

use serde_json::{Value, json};

use super::{DEADLINE, Process, Reply};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Era {
    Legacy,
    Modern,
}

impl Era {
    pub const BOTH: [Self; 2] = [Self::Legacy, Self::Modern];

    /// The flag that makes the fixture speak this era alone.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Legacy => "--era=legacy",
            Self::Modern => "--era=modern",
        }
    }
}

/// Every (client, server) pair of eras.
pub const PAIRINGS: [(Era, Era); 4] = [
    (Era::Legacy, Era::Legacy),
    (Era::Legacy, Era::Modern),
    (Era::Modern, Era::Legacy),
    (Era::Modern, Era::Modern),
];

pub struct Client {
    pub era: Era,
    /// Declared in the handshake, or in each modern request.
    pub capabilities: Value,
    /// The result for each method that the other side may ask for. Others are left for [`Self::next`].
    pub answers: HashMap<&'static str, Value>,
    /// Messages that have arrived and that nothing has claimed.
    pub backlog: Vec<Reply>,
    writer: Option<Box<dyn Write + Send>>,
    lines: Receiver<String>,
    last_id: u64,
    process: Option<Process>,
}

impl Client {
    /// A client on any byte stream. It has sent nothing yet.
    pub fn over(reader: impl Read + Send + 'static, writer: impl Write + Send + 'static, era: Era) -> Self {
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            BufReader::new(reader).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self {
            era,
            capabilities: json!({"roots": {}, "sampling": {}, "elicitation": {}}),
            answers: HashMap::new(),
            backlog: Vec::new(),
            writer: Some(Box::new(writer)),
            lines,
            last_id: 0,
            process: None,
        }
    }

    /// A client on the stdio of `command`. It has sent nothing yet.
    pub fn spawn(command: &mut Command, era: Era) -> Self {
        let mut process = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let client =
            Self::over(process.child.stdout.take().unwrap(), process.child.stdin.take().unwrap(), era);
        Self { process: Some(process), ..client }
    }

    /// Completes the handshake of the client's era.
    #[track_caller]
    pub fn opened(mut self) -> Self {
        match self.era {
            Era::Legacy => self.initialize("2025-11-25").result(),
            Era::Modern => self.request("server/discover", json!({})).result(),
        };
        self
    }

    #[track_caller]
    pub fn initialize(&mut self, revision: &str) -> Reply {
        let identity = json!({"name": "black-box", "version": "1"});
        let params =
            json!({"protocolVersion": revision, "capabilities": self.capabilities, "clientInfo": identity});
        let reply = self.request("initialize", params);
        self.notify("notifications/initialized", json!({}));
        reply
    }

    pub fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("this client started no process")
    }

    /// Closes the process's stdin and waits for it to exit.
    #[track_caller]
    pub fn close(&mut self) -> ExitStatus {
        self.writer = None;
        self.process().wait()
    }

    /// Sends these bytes and a newline.
    pub fn send_line(&mut self, line: impl AsRef<[u8]>) {
        self.writer.as_mut().unwrap().write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send_line(json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    /// A request with a fresh id and the `_meta` of the era, not yet sent.
    pub fn compose(&mut self, method: &str, mut params: Value) -> Value {
        if self.era == Era::Modern {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = self.capabilities.clone();
        }
        self.last_id += 1;
        json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})
    }

    /// Sends a request and returns its id.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        let request = self.compose(method, params);
        self.send_line(request.to_string());
        self.last_id
    }

    /// Claims the first message that is `wanted`, waiting for it if need be.
    #[track_caller]
    pub fn next(&mut self, what: &str, wanted: impl Fn(&Reply) -> bool) -> Reply {
        if let Some(index) = self.backlog.iter().position(&wanted) {
            return self.backlog.remove(index);
        }
        let deadline = Instant::now() + DEADLINE;
        loop {
            let received = match self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(line) => Reply::parse(line),
                Err(cause) => {
                    let unclaimed: Vec<_> =
                        self.backlog.iter().map(|reply| format!("{:.300}", reply.line)).collect();
                    panic!("waiting for {what}: {cause}; unclaimed: {unclaimed:#?}")
                }
            };
            let answer = received.message["method"].as_str().and_then(|method| self.answers.get(method));
            if let Some(answer) = answer {
                self.send_line(
                    json!({"jsonrpc": "2.0", "id": received.message["id"], "result": answer}).to_string(),
                );
            } else if wanted(&received) {
                return received;
            } else {
                self.backlog.push(received);
            }
        }
    }

    #[track_caller]
    pub fn reply(&mut self, id: impl Into<Value>) -> Reply {
        let id = id.into();
        self.next(&format!("the reply to {id}"), |reply| {
            reply.message.get("id") == Some(&id) && reply.message.get("method").is_none()
        })
    }

    /// The parameters of the next notification of this method.
    #[track_caller]
    pub fn notification(&mut self, method: &str) -> Value {
        self.next(method, |reply| reply.message["method"] == method).message["params"].take()
    }

    /// Sends a request and waits for its reply, going through the input rounds that `answers` covers.
    #[track_caller]
    pub fn request(&mut self, method: &str, mut params: Value) -> Reply {
        loop {
            let id = self.send(method, params.clone());
            let reply = self.reply(id);
            let result = &reply.message["result"];
            let answer = |(key, question): (&String, &Value)| {
                Some((key.clone(), self.answers.get(question["method"].as_str()?)?.clone()))
            };
            let questions = result["inputRequests"].as_object();
            let Some(responses) = questions.and_then(|questions| questions.iter().map(answer).collect())
            else {
                return reply;
            };
            params["inputResponses"] = Value::Object(responses);
            params["requestState"] = result["requestState"].clone();
        }
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Reply {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// Sends a call that asks for progress, and returns its id.
    pub fn start_call(&mut self, tool: &str, arguments: Value) -> u64 {
        let meta = json!({"progressToken": format!("progress-{}", self.last_id + 1)});
        self.send("tools/call", json!({"name": tool, "arguments": arguments, "_meta": meta}))
    }

    /// The next progress notification of a call begun with [`Self::start_call`].
    #[track_caller]
    pub fn progress(&mut self, id: u64) -> Value {
        let token = format!("progress-{id}");
        self.next(&token, |reply| reply.message["params"]["progressToken"] == *token).message["params"].take()
    }

    /// The `member` of each item that `method` lists under `key`, over all pages.
    #[track_caller]
    pub fn list(&mut self, method: &str, key: &str, member: &str) -> Vec<String> {
        let (mut found, mut params) = (Vec::new(), json!({}));
        loop {
            let reply = self.request(method, params);
            let items = reply.result()[key].as_array().unwrap();
            found.extend(items.iter().map(|item| item[member].as_str().unwrap().to_owned()));
            let Some(cursor) = reply.result().get("nextCursor") else { return found };
            params = json!({"cursor": cursor});
        }
    }

    #[track_caller]
    pub fn tool_names(&mut self) -> Vec<String> {
        self.list("tools/list", "tools", "name")
    }

    /// Asks for changes to the tool list and to these resources, in the way of the client's era.
    #[track_caller]
    pub fn subscribe(&mut self, uris: &[&str]) {
        if self.era == Era::Modern {
            let filter = json!({"toolsListChanged": true, "resourceSubscriptions": uris});
            self.send("subscriptions/listen", json!({"notifications": filter}));
            self.notification("notifications/subscriptions/acknowledged");
            return;
        }
        for uri in uris {
            self.request("resources/subscribe", json!({"uri": uri})).result();
        }
    }
}
