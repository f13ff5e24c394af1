//! An HTTP client that sends exactly the headers it is given, on a new connection each time.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::HeaderName;
use hyper::{HeaderMap, Request, Uri};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;

pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("it did not happen in time")
}

pub(crate) fn call(tool: &str, arguments: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}})
}

#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) address: String,
    headers: HeaderMap,
}

impl Client {
    pub(crate) fn new(url: &str) -> Self {
        let address = url.parse::<Uri>().unwrap().authority().unwrap().to_string();
        Self { address: address.clone(), headers: HeaderMap::new() }
            .with("host", &address)
            .with("authorization", "Bearer token-a")
            .with("content-type", "application/json")
            .with("accept", "application/json, text/event-stream")
    }

    /// An empty value removes the header.
    pub(crate) fn with(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        match value {
            "" => client.headers.remove(name),
            _ => client.headers.insert(HeaderName::from_static(name), value.parse().unwrap()),
        };
        client
    }

    pub(crate) async fn initialize(&self, version: &str) -> Answer {
        let params = json!({"protocolVersion": version, "capabilities": {"roots": {}}});
        self.post(json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params})).await
    }

    pub(crate) async fn session_of(&self, version: &str) -> Self {
        let answer = self.initialize(version).await;
        self.with("mcp-session-id", answer.header("mcp-session-id")).with("mcp-protocol-version", version)
    }

    pub(crate) async fn session(&self) -> Self {
        self.session_of("2025-11-25").await
    }

    pub(crate) async fn post(&self, body: impl ToString) -> Answer {
        self.send("POST", "/mcp", body).await
    }

    pub(crate) async fn get(&self, path: &str) -> Answer {
        self.send("GET", path, "").await
    }

    /// The status of an ordinary call.
    pub(crate) async fn probe(&self) -> u16 {
        self.post(call("echo", json!({}))).await.status
    }

    /// Waits until `/metrics` gives this count.
    pub(crate) async fn until(&self, gauge: &str, count: usize) {
        soon(async {
            while self.get("/metrics").await.json().await[gauge] != count {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        })
        .await;
    }

    pub(crate) async fn connect(&self) -> TcpStream {
        TcpStream::connect(&self.address).await.unwrap()
    }

    /// The start of a POST, to be written to a socket by hand.
    pub(crate) fn head(&self, framing: &str) -> String {
        let lines =
            self.headers.iter().map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap()));
        format!("POST /mcp HTTP/1.1\r\n{}connection: close\r\n{framing}\r\n\r\n", lines.collect::<String>())
    }

    pub(crate) async fn send(&self, method: &str, path: &str, body: impl ToString) -> Answer {
        self.send_on(self.connect().await, method, path, body).await
    }

    pub(crate) async fn send_on(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        method: &str,
        path: &str,
        body: impl ToString,
    ) -> Answer {
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.unwrap();
        let connection = AbortOnDropHandle::new(tokio::spawn(connection));
        let body = Full::new(Bytes::from(body.to_string()));
        let mut request = Request::builder().method(method).uri(path).body(body).unwrap();
        *request.headers_mut() = self.headers.clone();
        let (head, body) = soon(sender.send_request(request)).await.unwrap().into_parts();
        Answer {
            status: head.status.as_u16(),
            headers: head.headers,
            body,
            unread: String::new(),
            _connection: connection,
        }
    }
}

/// Dropping it closes the connection.
pub(crate) struct Answer {
    pub(crate) status: u16,
    headers: HeaderMap,
    body: Incoming,
    unread: String,
    _connection: AbortOnDropHandle<hyper::Result<()>>,
}

pub(crate) struct Event {
    pub(crate) id: String,
    pub(crate) data: String,
}

impl Answer {
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub(crate) async fn json(self) -> Value {
        serde_json::from_slice(&soon(self.body.collect()).await.unwrap().to_bytes()).unwrap()
    }

    /// The status and the JSON-RPC error code.
    pub(crate) async fn outcome(self) -> (u16, Option<i64>) {
        (self.status, self.json().await["error"]["code"].as_i64())
    }

    /// The lines up to the next blank one; `None` at the end of the stream.
    pub(crate) async fn block(&mut self) -> Option<String> {
        loop {
            if let Some(end) = self.unread.find("\n\n") {
                return Some(self.unread.drain(..end + 2).collect());
            }
            let chunk = soon(self.body.frame()).await?.unwrap().into_data().unwrap();
            self.unread.push_str(std::str::from_utf8(&chunk).unwrap());
        }
    }

    pub(crate) async fn event(&mut self) -> Option<Event> {
        loop {
            let block = self.block().await?;
            let field =
                |name| block.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()));
            if let Some(data) = field("data:") {
                return Some(Event { id: field("id:").unwrap_or_default(), data });
            }
        }
    }

    pub(crate) async fn message(&mut self) -> Value {
        loop {
            if let Ok(message) = serde_json::from_str(&self.event().await.unwrap().data) {
                return message;
            }
        }
    }
}
