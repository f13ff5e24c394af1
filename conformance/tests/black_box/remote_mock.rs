//! A remote MCP server on loopback, written on bare sockets so that a test can make it misbehave.

#![allow(unreachable_pub, reason = "test modules share these items")]

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

use parking_lot::Mutex;
use serde_json::{Value, json};
use url::Url;

use crate::harness::{Client, Era, World};

/// One HTTP request.
#[derive(Clone, Debug)]
pub struct Seen {
    pub verb: String,
    pub url: Url,
    headers: HashMap<String, String>,
    pub body: String,
    pub message: Value,
}

impl Seen {
    fn read(input: &mut impl BufRead) -> Option<Self> {
        let mut lines = input.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let first = lines.next()?;
        let field =
            |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
        let headers: HashMap<_, _> = lines.filter_map(field).collect();
        let mut body = String::new();
        let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
        input.take(length).read_to_string(&mut body).ok()?;
        let words: Vec<_> = first.split(' ').collect();
        let url = format!("http://{}{}", headers["host"], words[1]).parse().unwrap();
        let message = serde_json::from_str(&body).unwrap_or_default();
        Some(Self { verb: words[0].to_owned(), url, headers, body, message })
    }

    /// Empty if it was not sent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// The JSON-RPC method, or failing that the HTTP one.
    pub fn method(&self) -> &str {
        self.message["method"].as_str().unwrap_or(&self.verb)
    }

    pub fn is_call_of(&self, tool: &str) -> bool {
        self.method() == "tools/call" && self.message["params"]["name"] == tool
    }
}

/// The connection that a request came on.
pub struct Wire(pub TcpStream);

impl Wire {
    pub fn write(&self, text: &str) {
        let _ = (&self.0).write_all(text.as_bytes());
    }

    /// Each line of `headers` ends in CRLF.
    pub fn reply(&self, status: u16, headers: &str, body: &str) {
        let length = body.len();
        self.write(&format!(
            "HTTP/1.1 {status} X\r\nContent-Type: application/json\r\nContent-Length: {length}\r\n{headers}\r\n{body}"
        ));
    }

    pub fn open_stream(&self, headers: &str) {
        self.write(&format!(
            "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n{headers}\r\n"
        ));
    }

    pub fn event(&self, data: &str) {
        self.write(&format!("data: {data}\n\n"));
    }

    pub fn close(&self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

/// An HTTP server that remembers each request.
pub struct Web {
    pub origin: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Web {
    pub fn start(handle: impl Fn(&Seen, &Wire) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let web = Self { origin: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let shared = Arc::new((handle, web.seen.clone()));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (shared, wire) = (shared.clone(), Wire(stream));
                thread::spawn(move || {
                    let mut input = BufReader::new(&wire.0);
                    while let Some(request) = Seen::read(&mut input) {
                        shared.1.lock().push(request.clone());
                        shared.0(&request, &wire);
                    }
                });
            }
        });
        web
    }

    pub fn all(&self) -> Vec<Seen> {
        self.seen.lock().clone()
    }

    pub fn received(&self, method: &str) -> Vec<Seen> {
        self.all().into_iter().filter(|request| request.method() == method).collect()
    }

    /// A world whose one server, `far`, is this one. Its tools keep their names.
    pub fn world(&self, keys: Value) -> World {
        let world = World::default();
        world.set_server("far", json!({"url": format!("{}/mcp", self.origin), "prefix": false}));
        world.set_server("far", keys);
        world
    }
}

pub fn serve(world: &World) -> Client {
    world.serve(Era::Legacy, &["--policy=allow-all"])
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Json(Era),
    Events(Era),
    HttpSse,
}

impl Style {
    pub const ALL: [Self; 5] = [
        Self::Json(Era::Legacy),
        Self::Json(Era::Modern),
        Self::Events(Era::Legacy),
        Self::Events(Era::Modern),
        Self::HttpSse,
    ];
}

pub struct Mcp {
    style: Style,
    /// The one session that is valid. Adding to it expires that session.
    pub session: AtomicU32,
    /// The stream that belongs to no request.
    pub standing: Mutex<Option<Wire>>,
}

impl Mcp {
    pub fn start(style: Style) -> (Arc<Self>, Web) {
        Self::start_with(style, |mcp, request, wire| mcp.handle(request, wire))
    }

    pub fn start_with(
        style: Style,
        handle: impl Fn(&Self, &Seen, &Wire) + Send + Sync + 'static,
    ) -> (Arc<Self>, Web) {
        let mcp = Arc::new(Self { style, session: AtomicU32::new(1), standing: Mutex::default() });
        (mcp.clone(), Web::start(move |request, wire| handle(&mcp, request, wire)))
    }

    pub fn handle(&self, request: &Seen, wire: &Wire) {
        let session = format!("s{}", self.session.load(SeqCst));
        let keep = || *self.standing.lock() = Some(Wire(wire.0.try_clone().unwrap()));
        match (self.style, request.method()) {
            (Style::HttpSse, "GET") => {
                keep();
                wire.open_stream("");
                wire.write("event: endpoint\ndata: /messages?session=1\n\n");
            }
            (Style::HttpSse, _) if request.url.path() != "/messages" => wire.reply(405, "", ""),
            (Style::Json(Era::Modern) | Style::Events(Era::Modern), "subscriptions/listen") => {
                wire.open_stream("")
            }
            (Style::HttpSse | Style::Json(Era::Modern) | Style::Events(Era::Modern), _) => {
                self.answer(request, wire, "")
            }
            (_, "initialize") => self.answer(request, wire, &format!("Mcp-Session-Id: {session}\r\n")),
            _ if request.header("mcp-session-id").is_empty() => wire.reply(400, "", "no session"),
            _ if request.header("mcp-session-id") != session => wire.reply(404, "", ""),
            (_, "GET") => {
                keep();
                wire.open_stream("");
            }
            _ => self.answer(request, wire, ""),
        }
    }

    pub fn announce(&self, message: &str) {
        self.standing.lock().as_ref().unwrap().event(message);
    }

    fn answer(&self, request: &Seen, wire: &Wire, headers: &str) {
        let Some(response) = response_to(request) else { return wire.reply(202, "", "") };
        match self.style {
            Style::Json(_) => wire.reply(200, headers, &response),
            Style::Events(_) => {
                wire.open_stream(headers);
                wire.event(&response);
                wire.close();
            }
            Style::HttpSse => {
                wire.reply(202, "", "Accepted");
                self.announce(&response);
            }
        }
    }
}

/// With the id last, as common SDKs write it.
pub fn response_to(request: &Seen) -> Option<String> {
    let id = request.message.get("id").filter(|_| request.message.get("method").is_some())?;
    let arguments = &request.message["params"]["arguments"];
    let capabilities = json!({"tools": {"listChanged": true}, "resources": {"subscribe": true}});
    let text = |text: &str| json!({"content": [{"type": "text", "text": text}]});
    let result = match request.method() {
        "server/discover" => json!({"supportedVersions": ["2026-07-28"], "capabilities": capabilities}),
        "initialize" => json!({"protocolVersion": "2025-11-25", "capabilities": capabilities}),
        "tools/list" => tools(),
        "resources/list" => json!({"resources": [{"uri": "far://note", "name": "note"}]}),
        _ if request.is_call_of("raw") => {
            return Some(format!(
                r#"{{"jsonrpc":"2.0","result":{},"id":{id}}}"#,
                arguments["result"].as_str()?
            ));
        }
        _ if request.is_call_of("big") => text(&"x".repeat(arguments["bytes"].as_u64()?.try_into().ok()?)),
        "tools/call" => text(&request.body),
        _ => json!({}),
    };
    Some(json!({"jsonrpc": "2.0", "result": result, "id": id}).to_string())
}

fn tools() -> Value {
    let plain = ["echo", "raw", "big", "act"].map(|name| (name, json!({})));
    let marked = [("marked", "Region"), ("badly_marked", "two words")]
        .map(|(name, header)| (name, json!({"region": {"type": "string", "x-mcp-header": header}})));
    let describe = |(name, properties)| json!({"name": name, "inputSchema": {"type": "object", "properties": properties, "additionalProperties": true}});
    json!({"tools": plain.into_iter().chain(marked).map(describe).collect::<Value>()})
}
