//! One session of streamable HTTP, on one connection.

use anyhow::{Context, Result, ensure};
use http_body_util::BodyExt;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{HeaderName, HeaderValue};
use hyper::{HeaderMap, Method, Request};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpStream;

use crate::call::Disconnected;

const SESSION: &str = "mcp-session-id";

pub(crate) struct Session {
    headers: HeaderMap,
    sender: SendRequest<String>,
}

impl Session {
    pub(crate) async fn connect(address: &str, token: &str) -> Result<Self> {
        let stream = TcpStream::connect(address).await.context(Disconnected)?;
        stream.set_nodelay(true)?;
        let (sender, connection) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let headers = [
            ("host", address),
            ("authorization", &format!("Bearer {token}")),
            ("content-type", "application/json"),
            ("accept", "application/json, text/event-stream"),
        ]
        .map(|(name, value)| anyhow::Ok((HeaderName::from_static(name), HeaderValue::from_str(value)?)));
        Ok(Self { headers: headers.into_iter().collect::<Result<_>>()?, sender })
    }

    /// Every message in the response, which may be an event stream.
    pub(crate) async fn post(&mut self, message: String) -> Result<Vec<Value>> {
        let body = self.send(Method::POST, message).await?;
        let messages = body.lines().map(|line| line.strip_prefix("data:").unwrap_or(line).trim());
        Ok(messages
            .filter(|text| text.starts_with('{'))
            .map(serde_json::from_str)
            .collect::<Result<_, _>>()?)
    }

    pub(crate) async fn delete(mut self) -> Result<()> {
        self.send(Method::DELETE, String::new()).await.map(drop)
    }

    async fn send(&mut self, method: Method, body: String) -> Result<String> {
        let mut request = Request::builder().method(method).uri("/mcp").body(body)?;
        *request.headers_mut() = self.headers.clone();
        self.sender.ready().await.context(Disconnected)?;
        let (head, body) = self.sender.send_request(request).await.context(Disconnected)?.into_parts();
        let body = String::from_utf8(body.collect().await.context(Disconnected)?.to_bytes().into())?;
        ensure!(head.status.is_success(), "the gateway answered {}: {body}", head.status);
        if let Some(session) = head.headers.get(SESSION) {
            self.headers.insert(SESSION, session.clone());
        }
        Ok(body)
    }
}
