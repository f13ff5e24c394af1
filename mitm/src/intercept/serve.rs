//! Plays the server on an intercepted connection.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use ic_base::host::Host;
use rustls::server::Acceptor;
use tokio::time::timeout;
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::server::TlsStream;

use super::{Interception, Refused, check, refuse};
use crate::dialer::{Io, describe};
use crate::forward::MAX_HEAD_BYTES;
use crate::{Body, Gate, Proxy, Scheme, body};

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
/// Longer than clients keep an idle connection, so that a request does not race our close.
const NEXT_REQUEST_DEADLINE: Duration = Duration::from_secs(120);
const MAX_STREAMS: u32 = 100;

impl Interception {
    pub(crate) async fn serve<G: Gate>(self, client: impl Io + 'static, proxy: Proxy<G>) {
        if self.origin.scheme == Scheme::Http {
            return self.serve_requests(client, false, proxy).await;
        }
        let stalled = || Err(format!("no TLS handshake within {} seconds", HANDSHAKE_DEADLINE.as_secs()));
        match timeout(HANDSHAKE_DEADLINE, self.handshake(client)).await.unwrap_or_else(|_| stalled()) {
            Ok(client) => {
                let is_http2 = client.get_ref().1.alpn_protocol() == Some(b"h2");
                self.serve_requests(client, is_http2, proxy).await;
            }
            Err(reason) => proxy.gate().request_refused(&self.origin.target, &reason),
        }
    }

    async fn handshake<S: Io>(&self, client: S) -> Result<TlsStream<S>, String> {
        let target = &self.origin.target;
        let hello = LazyConfigAcceptor::new(Acceptor::default(), client)
            .await
            .map_err(|cause| format!("the client did not begin with TLS: {cause}"))?;
        let agrees = match hello.client_hello().server_name() {
            Some(name) => Host::parse(name).is_ok_and(|host| host == target.host),
            None => target.address().is_some(),
        };
        if !agrees {
            return Err("the TLS server name is not the host that was connected to".into());
        }
        let config =
            self.authority.server_config(target).map_err(|cause| format!("no certificate: {cause}"))?;
        let hint = "the TLS handshake failed; the client may not trust the gateway's CA";
        hello.into_stream(config).await.map_err(|cause| format!("{hint}: {cause}"))
    }

    async fn serve_requests<G: Gate>(self, client: impl Io + 'static, is_http2: bool, proxy: Proxy<G>) {
        let shared = Arc::new((self, proxy));
        let service = service_fn(|request| {
            let shared = shared.clone();
            async move { Ok::<_, Infallible>(shared.0.answer(request, shared.1.gate()).await) }
        });
        let client = TokioIo::new(client);
        let served = if is_http2 {
            http2::Builder::new(TokioExecutor::new())
                .max_concurrent_streams(MAX_STREAMS)
                .max_header_list_size(MAX_HEAD_BYTES as u32)
                .auto_date_header(false)
                .serve_connection(client, service)
                .await
        } else {
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(NEXT_REQUEST_DEADLINE)
                .max_buf_size(MAX_HEAD_BYTES)
                .max_header_size(MAX_HEAD_BYTES)
                .auto_date_header(false)
                .serve_connection(client, service)
                .await
        };
        // hyper has already answered a malformed request, and a hang-up is the client's own affair.
        if let Err(error) = served
            && (error.is_parse() || error.is_user())
        {
            shared.1.gate().request_refused(&shared.0.origin.target, &describe(&error));
        }
    }

    pub(crate) async fn answer(&self, request: Request<Incoming>, gate: &impl Gate) -> Response<Body> {
        let Self { origin, interceptor, .. } = self;
        let (mut head, incoming) = request.into_parts();
        let response = match check::normalise(&mut head, origin, interceptor.allows_encoded_slash()) {
            Ok(()) => interceptor.handle(origin, Request::from_parts(head, body::boxed(incoming))).await,
            Err((status, reason)) => {
                body::discard(incoming).await;
                refuse(status, reason)
            }
        };
        if let Some(Refused(reason)) = response.extensions().get() {
            gate.request_refused(&origin.target, reason);
        }
        response
    }
}
