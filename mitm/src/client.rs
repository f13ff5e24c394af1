//! A pooled HTTP/1.1 client for one origin.

use std::error::Error;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::PROXY_AUTHORIZATION;
use hyper::{Request, Response, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use url::Url;

use crate::dialer::{Protocol, Stream, Warrant, describe};
use crate::{Dialer, HostRules, Target};

pub(crate) const MAX_IDLE_CONNECTIONS: usize = 64;
/// Node's servers close an idle connection after five seconds, and a request that races the close is lost.
pub(crate) const MAX_IDLE_TIME: Duration = Duration::from_secs(4);

/// Sends requests to one origin and follows no redirect. Clones share their connections.
#[derive(Clone)]
pub struct HttpClient {
    origin: Origin,
    pool: Client<Origin, Full<Bytes>>,
}

/// None of these quotes a path or a query, which may hold a token.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("the URL is not usable: {0}")]
    BadUrl(&'static str),
    #[error("refused a request to an origin other than {0}")]
    OtherOrigin(Target),
    /// The server saw nothing, so it is safe to try again.
    #[error("{target}: {cause}")]
    NotSent { target: Target, cause: String },
    /// The server may have acted on the request.
    #[error("{target}: {cause}")]
    Interrupted { target: Target, cause: String },
}

impl HttpClient {
    /// The operator wrote `base_url`, so it may lead to a private address. Never pass a URL from a peer.
    pub fn new(base_url: &Url, dialer: Dialer) -> Result<Self, ClientError> {
        Self::with_warrant(base_url, dialer, Warrant::BaseUrl)
    }

    /// For a URL that a peer supplied: it is dialled only if all its addresses are public.
    pub fn public_only(url: &Url, dialer: Dialer) -> Result<Self, ClientError> {
        Self::with_warrant(url, dialer, Warrant::Admitted(HostRules::default()))
    }

    /// Whether the origin resolves, and to no public address.
    pub async fn is_private(&self) -> bool {
        self.origin.dialer.is_private(&self.origin.target).await
    }

    fn with_warrant(base_url: &Url, dialer: Dialer, warrant: Warrant) -> Result<Self, ClientError> {
        if !base_url.username().is_empty() || base_url.password().is_some() {
            return Err(ClientError::BadUrl("put the credentials in an Authorization header"));
        }
        let (target, protocol) = endpoint(base_url.scheme(), base_url.authority())
            .ok_or(ClientError::BadUrl("it must begin with http:// or https:// and a valid host"))?;
        let origin = Origin { target, protocol, dialer, warrant: Arc::new(warrant) };
        let pool = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(MAX_IDLE_TIME)
            .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS)
            .build(origin.clone());
        Ok(Self { origin, pool })
    }

    /// Sends a request for a whole URL on this origin, and returns when the response's head has arrived.
    ///
    /// Connecting has a deadline. Only the caller knows how long an answer may take and how large it may be,
    /// so it must bound both; dropping the future or the body closes the connection.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Incoming>, ClientError> {
        let Origin { target, protocol, dialer, .. } = &self.origin;
        let uri = request.uri();
        let wanted = uri.scheme_str().zip(uri.authority()).and_then(|(s, host)| endpoint(s, host.as_str()));
        if wanted.is_none_or(|(own, own_protocol)| own != *target || own_protocol != *protocol) {
            return Err(ClientError::OtherOrigin(target.clone()));
        }
        let mut request = request.map(Full::new);
        if let Some(authorization) = dialer.relay_for(target, *protocol).and_then(|p| p.authorization.clone())
        {
            request.headers_mut().insert(PROXY_AUTHORIZATION, authorization);
        }
        self.pool.request(request).await.map_err(|error| {
            let (target, cause) = (target.clone(), describe(error.source().unwrap_or(&error)));
            if error.is_connect() {
                ClientError::NotSent { target, cause }
            } else {
                ClientError::Interrupted { target, cause }
            }
        })
    }
}

fn endpoint(scheme: &str, authority: &str) -> Option<(Target, Protocol)> {
    let (protocol, default_port) = match scheme {
        "http" => (Protocol::PlainHttp, 80),
        "https" => (Protocol::Tls, 443),
        _ => return None,
    };
    Some((Target::from_authority(authority, Some(default_port)).ok()?, protocol))
}

/// The pool's connector. It ignores the URI that it is given, so no request can steer it elsewhere.
#[derive(Clone)]
struct Origin {
    target: Target,
    protocol: Protocol,
    dialer: Dialer,
    warrant: Arc<Warrant>,
}

impl tower_service::Service<Uri> for Origin {
    type Response = Pooled;
    type Error = crate::DialError;
    type Future = Pin<Box<dyn Future<Output = Result<Pooled, Self::Error>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let Self { target, protocol, dialer, warrant } = self.clone();
        Box::pin(async move {
            let stream = TokioIo::new(dialer.dial(&target, &warrant, protocol).await?);
            Ok(Pooled { stream, ends_at_proxy: dialer.relay_for(&target, protocol).is_some() })
        })
    }
}

pub(crate) struct Pooled {
    pub(crate) stream: TokioIo<Stream>,
    pub(crate) ends_at_proxy: bool,
}

impl Connection for Pooled {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.ends_at_proxy)
    }
}

impl hyper::rt::Read for Pooled {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: hyper::rt::ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buf)
    }
}

impl hyper::rt::Write for Pooled {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
