//! `connect`: a stdio bridge to a running gateway. It reads no message but those that are refused.

use std::io;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use futures_util::TryStreamExt;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE};
use hyper::{Method, Request, Response};
use ic_config::{Environment, Home};
use ic_listen::Address;
use ic_mcp::RpcError;
use ic_mcp::wire::{Frame, Line, LineReader, Message, Outbox, Rejected, write_lines};
use ic_mitm::HttpClient;
use ic_serve::{stored_token, token_from_environment};
use ic_session::{usage, users_dialer};
use secrecy::{ExposeSecret, SecretString};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::time::{Duration, timeout};
use tokio_util::io::StreamReader;
use url::Url;

use crate::stdio;

/// The most that `limits.maxMessageBytes` can be. The gateway applies its own.
const MAX_LINE_BYTES: usize = 1 << 30;
const MAX_REFUSAL_BYTES: usize = 64 << 10;
/// The gateway accepts a message at once, however long the call takes.
const ACCEPT_WAIT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// unix:PATH, HOST:PORT, or the gateway's URL. HTTP takes its token from $IC_GATEWAY_TOKEN
    #[arg(value_name = "ADDR", env = "IC_GATEWAY_URL")]
    address: String,
}

pub(crate) async fn run(Args { address }: Args) -> Result<ExitCode> {
    match address.parse() {
        Ok(Address::Unix(path)) => over_socket(&path).await?,
        Ok(tcp) => Bridge::to(&format!("http://{tcp}"))?.run().await?,
        Err(_) => Bridge::to(&address)?.run().await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Succeeds if the input ends first, and then once the last response has been passed on.
async fn both_ways(
    sending: impl Future<Output = Result<()>>,
    receiving: impl Future<Output = Result<()>>,
) -> Result<()> {
    let mut receiving = std::pin::pin!(receiving);
    tokio::select! {
        biased;
        sent = sending => sent?,
        received = &mut receiving => return received.and(Err(anyhow!("the gateway closed the connection"))),
    }
    receiving.await
}

async fn over_socket(path: &Path) -> Result<()> {
    let stream = UnixStream::connect(path).await;
    let stream = stream.with_context(|| format!("no gateway is listening on unix:{}", path.display()))?;
    let (mut from_gateway, mut to_gateway) = stream.into_split();
    let sending = async {
        tokio::io::copy(&mut stdio::input()?, &mut to_gateway).await?;
        Ok(to_gateway.shutdown().await?)
    };
    let receiving = async { Ok(tokio::io::copy(&mut from_gateway, &mut stdio::output()?).await.map(drop)?) };
    both_ways(sending, receiving).await
}

/// Uses the gateway's HTTP+SSE endpoint. Like stdio it is one ordered stream each way, so messages of
/// every revision pass as they are, and the session ends with this process.
struct Bridge {
    http: HttpClient,
    url: Url,
    token: Option<SecretString>,
}

impl Bridge {
    fn to(address: &str) -> Result<Self> {
        let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url =
            url.ok_or_else(|| usage("the address must be unix:PATH, HOST:PORT or an http(s) URL"))?;
        let path = url.path().trim_end_matches('/');
        let base = path.strip_suffix("/mcp").or(path.strip_suffix("/sse")).unwrap_or(path).to_owned();
        url.set_path(&format!("{base}/sse"));
        let environment = Environment::capture()?;
        let token = match token_from_environment(&environment) {
            // The token kept in home belongs to this machine's gateway, so it goes to no other.
            None if ic_remote::is_loopback(&url) => stored_token(&Home::locate(&environment))?,
            token => token,
        };
        Ok(Self { http: HttpClient::new(&url, users_dialer(&environment)).map_err(usage)?, url, token })
    }

    async fn run(mut self) -> Result<()> {
        let stream = self.send(Method::GET, Bytes::new()).await?;
        let stream =
            stream.map_err(|error| anyhow!("{}: {error}", self.url.origin().ascii_serialization()))?;
        let bytes = StreamReader::new(stream.into_data_stream().map_err(io::Error::other));
        let mut events = LineReader::new(bytes, MAX_LINE_BYTES);
        let endpoint = next_data(&mut events).await.and_then(|data| String::from_utf8(data).ok());
        let query = endpoint.as_ref().and_then(|endpoint| endpoint.strip_prefix("/sse?"));
        self.url.set_query(Some(query.context("what answers there is not an ic-gateway")?));

        let (outbox, frames) = Outbox::channel();
        let writer = tokio::spawn(write_lines(frames, stdio::output()?));
        let receiving = async {
            while let Some(bytes) = next_data(&mut events).await {
                outbox.send(Frame { bytes, outcome: None })?;
                outbox.caught_up().await;
            }
            Ok(())
        };
        let input_has_ended = std::cell::Cell::new(false);
        let sending = async {
            self.post_input(&outbox).await?;
            input_has_ended.set(true);
            Ok(self.send(Method::DELETE, Bytes::new()).await?.map(drop)?)
        };
        // The stream may close before the answer to the DELETE that closes it has arrived.
        let outcome = both_ways(sending, receiving).await.or_else(|error| match input_has_ended.get() {
            true => Ok(()),
            false => Err(error),
        });
        drop(outbox);
        writer.await??;
        outcome
    }

    async fn post_input(&self, outbox: &Outbox) -> Result<()> {
        let mut lines = LineReader::new(stdio::input()?, MAX_LINE_BYTES);
        while let Some(line) = lines.next().await {
            let (message, error) = match line {
                Line::Oversized(rejected) => (Err(rejected), RpcError::too_large(MAX_LINE_BYTES)),
                Line::Text(text) => match self.send(Method::POST, Bytes::copy_from_slice(text)).await? {
                    Ok(_) => continue,
                    Err(error) => (Message::parse(text), error),
                },
            };
            // A refusal by HTTP carries no id, and the client is waiting for one.
            let id = match message {
                Ok(Message::Request(id, _)) => Some(id),
                Err(Rejected { id, is_response: false, .. }) => id,
                _ => continue,
            };
            outbox.send(Frame::response(id.as_ref(), &Err(error)))?;
        }
        Ok(())
    }

    /// The inner error is the gateway's refusal.
    async fn send(&self, method: Method, body: Bytes) -> Result<Result<Incoming, RpcError>> {
        let mut request = Request::builder().method(method).uri(self.url.as_str());
        if let Some(token) = &self.token {
            request = request.header(AUTHORIZATION, format!("Bearer {}", token.expose_secret()));
        }
        let request = request.header(CONTENT_TYPE, "application/json").body(body)?;
        let exchange = async {
            let response = self.http.send(request).await?;
            Ok(if response.status().is_success() {
                Ok(response.into_body())
            } else {
                Err(refusal(response).await?)
            })
        };
        timeout(ACCEPT_WAIT, exchange).await.context("the gateway does not answer")?
    }
}

async fn refusal(response: Response<Incoming>) -> Result<RpcError> {
    let status = response.status();
    if status == hyper::StatusCode::UNAUTHORIZED {
        bail!("the gateway wants a valid token; set IC_GATEWAY_TOKEN");
    }
    let body = Limited::new(response.into_body(), MAX_REFUSAL_BYTES).collect().await;
    Ok(match Message::parse(&body.map(|body| body.to_bytes()).unwrap_or_default()) {
        Ok(Message::Response(_, Err(error))) => error,
        _ => RpcError::internal(format_args!("HTTP status {status}")),
    })
}

/// The gateway writes each event's data as one line.
async fn next_data(events: &mut LineReader<impl tokio::io::AsyncRead + Unpin>) -> Option<Vec<u8>> {
    loop {
        if let Line::Text(line) = events.next().await?
            && let Some(data) = line.strip_prefix(b"data: ")
        {
            return Some(data.to_vec());
        }
    }
}
