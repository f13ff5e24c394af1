//! Pooled HTTP/1.1 connections, each made by the checked dialer.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use hyper::Uri;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::client::legacy::{Builder, Client};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};

use crate::connection::Stream;
use crate::dialer::AddressRule;
use crate::{DialError, Dialer, Origin};

const MAX_IDLE_CONNECTIONS: usize = 64;
/// Node's servers close an idle connection after five seconds, and a request that races the close is lost.
const MAX_IDLE_TIME: Duration = Duration::from_secs(4);

pub(crate) fn builder() -> Builder {
    let mut builder = Client::builder(TokioExecutor::new());
    builder
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(MAX_IDLE_TIME)
        .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS);
    builder
}

#[derive(Clone)]
pub(crate) struct Connector {
    dialer: Dialer,
    address_rule: Arc<AddressRule>,
}

impl Connector {
    pub(crate) fn new(dialer: &Dialer, address_rule: AddressRule) -> Self {
        Self { dialer: dialer.clone(), address_rule: Arc::new(address_rule) }
    }
}

impl tower_service::Service<Uri> for Connector {
    type Response = Pooled;
    type Error = DialError;
    type Future = Pin<Box<dyn Future<Output = Result<Pooled, DialError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), DialError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let Self { dialer, address_rule } = self.clone();
        Box::pin(async move {
            let Origin { scheme, target } =
                Origin::of_uri(&uri).ok_or(DialError::Connect(io::ErrorKind::InvalidInput.into()))?;
            let stream = TokioIo::new(dialer.dial(&target, &address_rule, scheme.protocol()).await?);
            Ok(Pooled { stream, ends_at_proxy: dialer.relay_for(&target, scheme.protocol()).is_some() })
        })
    }
}

pub(crate) struct Pooled {
    stream: TokioIo<Stream>,
    ends_at_proxy: bool,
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
