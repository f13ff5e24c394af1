//! Serves a sandbox's connections: each is judged, then tunnelled or forwarded.

use std::convert::Infallible;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::header::{CONNECTION, CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, copy_bidirectional_with_sizes};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::timeout;

use crate::dialer::{Io, Protocol, Stream, Warrant, describe};
use crate::forward::{self, MAX_HEAD_BYTES};
use crate::idle::until_idle;
use crate::{DialError, Dialer, Gate, Target};

/// The most connections that one [`Proxy`] serves at once.
pub const MAX_CONNECTIONS: usize = 256;

/// The wait for a request's head, also between requests.
const HEAD_DEADLINE: Duration = Duration::from_secs(30);
const BUSY_REPLY_DEADLINE: Duration = Duration::from_secs(1);
const BUSY_REPLY: &[u8] =
    b"HTTP/1.1 503 Too Many Connections\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
const TUNNEL_BUFFER_BYTES: usize = 32 << 10;

type Reply = Response<Either<Incoming, Full<Bytes>>>;

/// One sandbox's way out. Clones share its connection limit, so one sandbox cannot crowd out another.
pub struct Proxy<G>(Arc<Parts<G>>);

struct Parts<G> {
    gate: G,
    dialer: Dialer,
    slots: Semaphore,
}

impl<G> Clone for Proxy<G> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<G: Gate> Proxy<G> {
    pub fn new(gate: G, dialer: Dialer) -> Self {
        Self(Arc::new(Parts { gate, dialer, slots: Semaphore::new(MAX_CONNECTIONS) }))
    }

    /// Serves one HTTP proxy connection to its end. Dropping the future closes it, tunnel and all.
    pub async fn serve_proxy(self, mut client: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
        match self.0.slots.try_acquire() {
            Ok(_slot) => until_idle(client, |client| self.serve_http(client)).await,
            Err(_) => drop(timeout(BUSY_REPLY_DEADLINE, client.write_all(BUSY_REPLY)).await),
        }
    }

    /// Serves a connection whose target is known. It has no protocol to explain a refusal in, so it just closes.
    pub async fn serve_direct(self, client: impl AsyncRead + AsyncWrite + Send + Unpin, target: Target) {
        let Ok(_slot) = self.0.slots.try_acquire() else { return };
        let serve = |client| async {
            if let Ok(server) = self.open(&target, Protocol::Opaque).await {
                relay(client, server).await;
            }
        };
        until_idle(client, serve).await;
    }

    async fn serve_http(&self, client: impl Io + 'static) {
        let tunnel = Mutex::new(None);
        let service = service_fn(|request: Request<Incoming>| async {
            let reply = match *request.method() {
                Method::CONNECT => match self.connect(request).await {
                    Ok(ends) => {
                        *tunnel.lock().await = Some(ends);
                        Ok(Response::new(Either::Right(Full::default())))
                    }
                    Err(failure) => Err(failure),
                },
                _ => self.forward(request).await,
            };
            Ok::<_, Infallible>(reply.unwrap_or_else(Failure::into_reply))
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_DEADLINE)
            .max_buf_size(MAX_HEAD_BYTES)
            .max_header_size(MAX_HEAD_BYTES)
            .preserve_header_case(true)
            .auto_date_header(false)
            .serve_connection(TokioIo::new(client), service)
            .with_upgrades();
        // hyper has already answered a malformed request, and a hang-up is the client's own affair.
        if connection.await.is_ok()
            && let Some((upgrade, server)) = tunnel.into_inner()
            && let Ok(client) = upgrade.await
        {
            relay(TokioIo::new(client), server).await;
        }
    }

    async fn connect(&self, request: Request<Incoming>) -> Result<(OnUpgrade, Stream), Failure> {
        let target = request.uri().to_string().parse().map_err(Failure::bad_request)?;
        let server = self.open(&target, Protocol::Opaque).await?;
        Ok((hyper::upgrade::on(request), server))
    }

    async fn forward(&self, request: Request<Incoming>) -> Result<Reply, Failure> {
        let target = forward::target_of(&request).map_err(Failure::bad_request)?;
        let server = self.open(&target, Protocol::PlainHttp).await?;
        let relay = self.0.dialer.relay_for(&target, Protocol::PlainHttp);
        match forward::exchange(request, &target, server, relay).await {
            Ok(response) => Ok(response.map(Either::Left)),
            Err(cause) => Err(Failure(StatusCode::BAD_GATEWAY, format!("{target}: {}", describe(&*cause)))),
        }
    }

    /// The only path to the dialer, and it leads through the gate.
    async fn open(&self, target: &Target, protocol: Protocol) -> Result<Stream, Failure> {
        let Parts { gate, dialer, .. } = &*self.0;
        let permit =
            gate.admit(target).await.map_err(|refusal| Failure(StatusCode::FORBIDDEN, refusal.reason))?;
        dialer.dial(target, &Warrant::Admitted(permit), protocol).await.map_err(|error| {
            gate.dial_failed(target, &error);
            let status = match error {
                DialError::Refused { .. } => StatusCode::FORBIDDEN,
                DialError::TimedOut => StatusCode::GATEWAY_TIMEOUT,
                _ => StatusCode::BAD_GATEWAY,
            };
            Failure(status, format!("{target}: {error}"))
        })
    }
}

async fn relay(mut client: impl Io, mut server: Stream) {
    // Either side resetting is an ordinary way for a tunnel to end.
    let _ = copy_bidirectional_with_sizes(&mut client, &mut server, TUNNEL_BUFFER_BYTES, TUNNEL_BUFFER_BYTES)
        .await;
}

struct Failure(StatusCode, String);

impl Failure {
    fn bad_request(cause: impl Display) -> Self {
        Self(StatusCode::BAD_REQUEST, cause.to_string())
    }

    fn into_reply(self) -> Reply {
        let Self(status, reason) = self;
        let mut reply = Response::new(Either::Right(Full::from(reason + "\n")));
        *reply.status_mut() = status;
        reply.headers_mut().extend([
            (CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8")),
            (X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
            // Bytes that the client sent ahead for its tunnel must not be read as the next request.
            (CONNECTION, HeaderValue::from_static("close")),
        ]);
        reply
    }
}
