//! One kept-alive connection in a 2025-11-25 session.

use anyhow::{Context, Result, ensure};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::{HeaderMap, Method, Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::proxy::TOKEN;
use crate::peer::INITIALIZE;

pub(super) struct Connection {
    port: u16,
    headers: HeaderMap,
    sender: SendRequest<String>,
}

impl Connection {
    async fn open(port: u16, headers: HeaderMap) -> Result<Self> {
        let stream = TcpStream::connect(("127.0.0.1", port)).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self { port, headers, sender })
    }

    pub(super) async fn in_new_session(port: u16) -> Result<Self> {
        let mut headers = HeaderMap::new();
        headers.insert("host", format!("127.0.0.1:{port}").parse()?);
        headers.insert("authorization", format!("Bearer {TOKEN}").parse()?);
        headers.insert("content-type", "application/json".parse()?);
        headers.insert("accept", "application/json, text/event-stream".parse()?);
        let mut this = Self::open(port, headers).await?;
        let response = this.send(Method::POST, INITIALIZE.into()).await?;
        let session = response.headers().get("mcp-session-id").context("no session was opened")?.clone();
        response.collect().await?;
        this.headers.insert("mcp-session-id", session);
        this.headers.insert("mcp-protocol-version", "2025-11-25".parse()?);
        let initialized = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
        this.send(Method::POST, initialized.into()).await?.collect().await?;
        Ok(this)
    }

    /// A second connection in the same session.
    pub(super) async fn another(&self) -> Result<Self> {
        Self::open(self.port, self.headers.clone()).await
    }

    /// A refusal is quick, so it must never be counted as a call.
    pub(super) async fn call(&mut self, request: String) -> Result<()> {
        let body = self.send(Method::POST, request).await?.collect().await?.to_bytes();
        let text = std::str::from_utf8(&body)?;
        ensure!(text.contains(r#""result":"#) && !text.contains(r#""isError":true"#), "{text}");
        Ok(())
    }

    pub(super) async fn listen(&mut self) -> Result<Response<Incoming>> {
        self.send(Method::GET, String::new()).await
    }

    async fn send(&mut self, method: Method, body: String) -> Result<Response<Incoming>> {
        let mut request = Request::builder().method(method).uri("/mcp").body(body)?;
        *request.headers_mut() = self.headers.clone();
        self.sender.ready().await?;
        let response = self.sender.send_request(request).await?;
        ensure!(response.status().is_success(), "port {} answered {}", self.port, response.status());
        Ok(response)
    }
}
