//! Acts as the server on an intercepted connection: ends TLS, and hands each request to the interceptor.

use std::convert::Infallible;
use std::io;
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

use super::{Interception, RefusalReason, check, refuse};
use crate::connection::{Io, describe};
use crate::forward::MAX_HEAD_BYTES;
use crate::{Body, BodyError, Gate, Scheme, body};

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
/// Longer than clients keep an idle connection, so that a request does not race our close.
const NEXT_REQUEST_DEADLINE: Duration = Duration::from_secs(120);
const MAX_STREAMS: u32 = 100;

#[derive(Debug, thiserror::Error)]
enum HandshakeError {
    #[error("no TLS handshake within {} seconds", HANDSHAKE_DEADLINE.as_secs())]
    TimedOut,
    #[error("the client did not begin with TLS: {0}")]
    NotTls(io::Error),
    #[error("the TLS server name is not the host that was connected to")]
    OtherName,
    #[error("no certificate: {0}")]
    NoCertificate(BodyError),
    #[error("the TLS handshake failed; the client may not trust the gateway's CA: {0}")]
    Failed(io::Error),
}

impl Interception {
    pub(crate) async fn serve<G: Gate>(self, client: impl Io + 'static, gate: Arc<G>) {
        if self.origin.scheme == Scheme::Http {
            return self.serve_requests(client, false, gate).await;
        }
        match timeout(HANDSHAKE_DEADLINE, self.handshake(client))
            .await
            .unwrap_or(Err(HandshakeError::TimedOut))
        {
            Ok(client) => {
                let is_http2 = client.get_ref().1.alpn_protocol() == Some(b"h2");
                self.serve_requests(client, is_http2, gate).await;
            }
            Err(error) => gate.request_refused(&self.origin.target, &error.to_string()),
        }
    }

    async fn handshake<S: Io>(&self, client: S) -> Result<TlsStream<S>, HandshakeError> {
        let target = &self.origin.target;
        let hello =
            LazyConfigAcceptor::new(Acceptor::default(), client).await.map_err(HandshakeError::NotTls)?;
        let agrees = match hello.client_hello().server_name() {
            Some(name) => Host::parse(name).is_ok_and(|host| host == target.host),
            None => target.address().is_some(),
        };
        if !agrees {
            return Err(HandshakeError::OtherName);
        }
        let config = self.authority.server_config(target).map_err(HandshakeError::NoCertificate)?;
        hello.into_stream(config).await.map_err(HandshakeError::Failed)
    }

    async fn serve_requests<G: Gate>(self, client: impl Io + 'static, is_http2: bool, gate: Arc<G>) {
        let shared = Arc::new((self, gate));
        let service = service_fn(|request| {
            let shared = shared.clone();
            async move { Ok::<_, Infallible>(shared.0.answer(request, &*shared.1).await) }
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
        // hyper has already answered a malformed request, so it only needs recording. A client that hangs up is no
        // fault.
        if let Err(error) = served
            && (error.is_parse() || error.is_user())
        {
            shared.1.request_refused(&shared.0.origin.target, &describe(&error));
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
        if let Some(RefusalReason(reason)) = response.extensions().get() {
            gate.request_refused(&origin.target, reason);
        }
        response
    }
}
