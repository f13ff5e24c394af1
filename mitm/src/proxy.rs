//! Serves a sandbox's connections: each is judged, then tunnelled, forwarded or intercepted.

use std::convert::Infallible;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use subtle::ConstantTimeEq;
use tokio::io::{
    AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, copy_bidirectional_with_sizes,
};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::timeout;

use crate::connection::{Io, Protocol, Stream, describe};
use crate::dialer::AddressRule;
use crate::forward::{self, MAX_HEAD_BYTES};
use crate::gate::Route;
use crate::idle::until_idle;
use crate::intercept::Interception;
use crate::server_name::{self, TLS_START};
use crate::{Body, Dialer, Gate, Opening, Permit, Target, body, refuse};

/// The most connections that one [`Proxy`] serves at once.
pub const MAX_CONNECTIONS: usize = 256;

/// The wait for a request's head, also between requests, and for the rest of a TLS hello.
const HEAD_DEADLINE: Duration = Duration::from_secs(30);
const BUSY_REPLY_DEADLINE: Duration = Duration::from_secs(1);
const BUSY_REPLY: &[u8] =
    b"HTTP/1.1 503 Too Many Connections\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
const TUNNEL_BUFFER_BYTES: usize = 32 << 10;

/// The proxy for one sandbox. Its clones share one connection limit, so one sandbox cannot crowd out another.
pub struct Proxy<G> {
    parts: Arc<ProxyParts<G>>,
    client_port: Option<u16>,
}

struct ProxyParts<G> {
    gate: Arc<G>,
    dialer: Dialer,
    slots: Semaphore,
    /// What `Proxy-Authorization` must hold after `Basic`, if anything.
    credential: Option<String>,
}

impl<G> Clone for Proxy<G> {
    fn clone(&self) -> Self {
        Self { parts: self.parts.clone(), client_port: self.client_port }
    }
}

impl<G: Gate> Proxy<G> {
    pub fn new(gate: G, dialer: Dialer) -> Self {
        Self::with_credential(gate, dialer, None)
    }

    /// For a listener that others can reach: nothing is judged until the client shows this `user:password`.
    pub fn with_login(gate: G, dialer: Dialer, login: &str) -> Self {
        Self::with_credential(gate, dialer, Some(BASE64_STANDARD.encode(login)))
    }

    fn with_credential(gate: G, dialer: Dialer, credential: Option<String>) -> Self {
        let parts =
            ProxyParts { gate: Arc::new(gate), dialer, slots: Semaphore::new(MAX_CONNECTIONS), credential };
        Self { parts: Arc::new(parts), client_port: None }
    }

    /// A clone for the connection that comes from this port, by which the gate can find the program behind it.
    #[must_use]
    pub fn for_client_at(&self, client_port: Option<u16>) -> Self {
        Self { parts: self.parts.clone(), client_port }
    }

    fn is_authenticated(&self, request: &Request<Incoming>) -> bool {
        let Some(credential) = &self.parts.credential else { return true };
        let shown =
            request.headers().get(PROXY_AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        shown.is_some_and(|(scheme, shown)| {
            scheme.eq_ignore_ascii_case("basic") && shown.as_bytes().ct_eq(credential.as_bytes()).into()
        })
    }

    /// Serves one HTTP proxy connection to its end. Dropping the future closes it, tunnel and all.
    pub async fn serve_proxy(self, mut client: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
        match self.parts.slots.try_acquire() {
            Ok(_slot) => until_idle(client, |client| self.serve_http(client)).await,
            Err(_) => drop(timeout(BUSY_REPLY_DEADLINE, client.write_all(BUSY_REPLY)).await),
        }
    }

    /// Serves a connection whose target is known. It has no protocol to explain a refusal in, so it just closes.
    pub async fn serve_direct(
        self,
        client: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        target: Target,
    ) {
        let Ok(_slot) = self.parts.slots.try_acquire() else { return };
        let serve = |client| async {
            if let Ok(far_end) = self.open(&target, Protocol::Opaque).await {
                self.join(client, far_end).await;
            }
        };
        until_idle(client, serve).await;
    }

    async fn serve_http(&self, client: impl Io + 'static) {
        let tunnel = Mutex::new(None);
        let service = service_fn(|request: Request<Incoming>| async {
            let reply = match *request.method() {
                _ if !self.is_authenticated(&request) => Err(ErrorReply(
                    StatusCode::PROXY_AUTHENTICATION_REQUIRED,
                    "send the user and password of the proxy's URL".into(),
                )),
                Method::CONNECT => match self.connect(request).await {
                    Ok(ends) => {
                        *tunnel.lock().await = Some(ends);
                        Ok(Response::default())
                    }
                    Err(failure) => Err(failure),
                },
                _ => self.forward(request).await,
            };
            Ok::<_, Infallible>(reply.unwrap_or_else(ErrorReply::into_reply))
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
        // hyper has already answered a malformed request, and a client that hangs up needs no answer.
        if connection.await.is_ok()
            && let Some((upgrade, far_end)) = tunnel.into_inner()
            && let Ok(client) = upgrade.await
        {
            self.join(TokioIo::new(client), far_end).await;
        }
    }

    async fn connect(&self, request: Request<Incoming>) -> Result<(OnUpgrade, FarEnd), ErrorReply> {
        let target = request.uri().to_string().parse().map_err(ErrorReply::bad_request)?;
        let far_end = self.open(&target, Protocol::Opaque).await?;
        Ok((hyper::upgrade::on(request), far_end))
    }

    async fn forward(&self, request: Request<Incoming>) -> Result<Response<Body>, ErrorReply> {
        let target = forward::target_of(&request).map_err(ErrorReply::bad_request)?;
        let server = match self.open(&target, Protocol::PlainHttp).await? {
            FarEnd::Server(server, _) => server,
            FarEnd::Intercepted(interception) => {
                return Ok(interception.answer(request, self.gate()).await);
            }
        };
        if let Some(interception) = self.divert(Opening::of_request(&target, &request)).await {
            drop(server);
            return Ok(interception.answer(request, self.gate()).await);
        }
        let relay = self.parts.dialer.relay_for(&target, Protocol::PlainHttp);
        match forward::exchange(request, &target, server, relay).await {
            Ok(response) => Ok(response.map(body::boxed)),
            Err(cause) => {
                Err(ErrorReply(StatusCode::BAD_GATEWAY, format!("{target}: {}", describe(&*cause))))
            }
        }
    }

    /// Asks the gate and then connects. Nothing else here calls the dialer.
    async fn open(&self, target: &Target, protocol: Protocol) -> Result<FarEnd, ErrorReply> {
        let ProxyParts { gate, dialer, .. } = &*self.parts;
        let Permit(route) = gate
            .admit_from(target, self.client_port)
            .await
            .map_err(|refusal| ErrorReply(StatusCode::FORBIDDEN, refusal.reason))?;
        let rules = match route {
            Route::Tunnel(rules) => rules,
            Route::Intercept(interception) => return Ok(FarEnd::Intercepted(interception)),
        };
        let dialled = dialer.dial(target, &AddressRule::Admitted(rules), protocol).await;
        dialled.map(|server| FarEnd::Server(server, target.clone())).map_err(|error| {
            gate.dial_failed(target, &error);
            ErrorReply(error.status(), format!("{target}: {error}"))
        })
    }

    async fn divert(&self, opening: Option<Opening>) -> Option<Interception> {
        Some(self.parts.gate.divert(&Opening { client_port: self.client_port, ..opening? }).await?.0)
    }

    async fn join(&self, client: impl Io + 'static, far_end: FarEnd) {
        let (server, target) = match far_end {
            FarEnd::Intercepted(interception) => {
                return interception.serve(client, self.parts.gate.clone()).await;
            }
            FarEnd::Server(server, target) => (server, target),
        };
        let (mut client, mut server) = (BufReader::new(client), BufReader::new(server));
        let opening = tokio::select! {
            biased;
            first = client.fill_buf() => first.ok().and_then(|first| Opening::of_bytes(&target, first)),
            // In neither TLS nor HTTP does the server speak first.
            _ = server.fill_buf() => None,
        };
        if let Some(interception) = self.divert(opening).await {
            drop(server);
            return interception.serve(client, self.parts.gate.clone()).await;
        }
        // A private address is not a CDN that serves other hosts, and clients often reach one under another TLS name.
        if client.buffer().first() == TLS_START.first() && target.may_be_public() {
            let Some(hello) = self.admit_hello(&mut client, &target).await else { return };
            let Ok(()) = server.write_all(&hello).await else { return };
        }
        let size = TUNNEL_BUFFER_BYTES;
        // Either side resetting is an ordinary way for a tunnel to end.
        let _ = copy_bidirectional_with_sizes(&mut client, &mut server, size, size).await;
    }

    /// Reads the TLS hello and returns its bytes. `None` if it names a host to which the gate would not allow a
    /// tunnel.
    async fn admit_hello(&self, client: &mut BufReader<impl Io>, target: &Target) -> Option<Vec<u8>> {
        let gate = self.gate();
        let unreadable = |cause: &dyn Display| {
            gate.request_refused(target, &format!("its TLS server name cannot be read: {cause}"));
        };
        let read =
            timeout(HEAD_DEADLINE, server_name::read(client)).await.unwrap_or_else(|late| Err(late.into()));
        let (hello, name) = read.inspect_err(|cause| unreadable(cause)).ok()?;
        let Some(name) = name else { return Some(hello) };
        let named = Target::new(&name, target.port()).inspect_err(|cause| unreadable(cause)).ok()?;
        if named != *target
            && matches!(gate.admit_from(&named, self.client_port).await.ok()?, Permit(Route::Intercept(_)))
        {
            gate.request_refused(
                &named,
                &format!("it is inspected, so a tunnel to {target} may not ask for it"),
            );
            return None;
        }
        Some(hello)
    }

    pub fn gate(&self) -> &G {
        &self.parts.gate
    }
}

enum FarEnd {
    Server(Stream, Target),
    Intercepted(Interception),
}

struct ErrorReply(StatusCode, String);

impl ErrorReply {
    fn bad_request(cause: impl Display) -> Self {
        Self(StatusCode::BAD_REQUEST, cause.to_string())
    }

    fn into_reply(self) -> Response<Body> {
        let mut reply = refuse(self.0, self.1);
        if self.0 == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            reply
                .headers_mut()
                .insert(PROXY_AUTHENTICATE, HeaderValue::from_static(r#"Basic realm="ic-gateway""#));
        }
        // Bytes that the client sent ahead for its tunnel must not be read as the next request.
        reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        reply
    }
}
