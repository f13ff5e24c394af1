//! TCP listeners and the life of one HTTP connection.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::connection::Connection;
use crate::http::{self, HostNames};
use crate::state::ListenerState;
use crate::{Address, ListenError};

pub(crate) const BACKLOG: u32 = 1024;
const MAX_HEADER_BYTES: usize = 64 << 10;

impl Connection {
    async fn run(self, stream: TcpStream) {
        // Without this, a small event waits about 40 ms for the acknowledgement of the one before.
        let _ = stream.set_nodelay(true);
        let stream = self.shared.with_write_timeout(stream);
        let deadline = self.arrival.0 + self.shared.limits.first_request;
        match &self.shared.tls {
            None => self.serve(stream, deadline).await,
            // Boxed, so that plain connections do not carry the space for it.
            Some(tls) => {
                Box::pin(async {
                    let handshake = timeout_at(deadline, tls.0.accept(stream));
                    if let Some(Ok(Ok(stream))) = self.shared.draining.run_until_cancelled(handshake).await {
                        self.serve(stream, deadline).await;
                    }
                })
                .await;
            }
        }
    }

    async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin, first_request: Instant) {
        let service = service_fn(|request| {
            self.has_sent_request.store(true, Relaxed);
            async { Ok::<_, Infallible>(http::respond(self, request).await) }
        });
        let mut exchange = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(self.shared.limits.next_request)
                .max_header_size(MAX_HEADER_BYTES)
                .serve_connection(TokioIo::new(stream), service)
        );
        let silence = async {
            sleep_until(first_request).await;
            if self.has_sent_request.load(Relaxed) {
                std::future::pending().await
            }
        };
        tokio::select! {
            biased;
            _ = exchange.as_mut() => return,
            () = silence => return,
            () = self.shared.draining.cancelled() => {}
        }
        if self.has_sent_request.load(Relaxed) {
            exchange.as_mut().graceful_shutdown();
            self.shared.closed.run_until_cancelled(exchange).await;
        }
    }
}

pub(crate) async fn listen(
    shared: &Arc<ListenerState>,
    address: &Address,
    host: &str,
) -> Result<String, ListenError> {
    let failed = |error| ListenError::Bind(address.clone(), error);
    let candidates = tokio::net::lookup_host(address.to_string()).await.map_err(failed)?;
    // Every client that is told `localhost` tries 127.0.0.1, and only some try ::1.
    let local = candidates.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::NotFound.into());
    let local = local.map_err(failed)?;
    if shared.anonymous.is_some() && !local.ip().is_loopback() {
        return Err(ListenError::NeedsToken(address.clone()));
    }
    let listener = bind(local).map_err(failed)?;
    let scheme = if shared.tls.is_some() { "https" } else { "http" };
    let url = format!("{scheme}://{host}:{}/mcp", listener.local_addr().map_err(failed)?.port());
    let names = Arc::new(HostNames::new(host, &shared.hosts, local.ip().is_loopback()));
    shared.tasks.spawn(accept_all(shared.clone(), listener, names));
    Ok(url)
}

fn bind(local: SocketAddr) -> io::Result<TcpListener> {
    let socket = if local.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(local)?;
    socket.listen(BACKLOG)
}

async fn accept_all(shared: Arc<ListenerState>, listener: TcpListener, names: Arc<HostNames>) {
    while let Some((stream, peer)) = shared.accept(|| listener.accept()).await {
        let Some(room) = shared.make_room().await else { continue };
        let arrival = (Instant::now(), peer);
        let connection = Connection {
            shared: shared.clone(),
            names: names.clone(),
            arrival,
            has_sent_request: AtomicBool::new(false),
            share: Mutex::new(None),
            _room: room,
        };
        // Locked first, so that the task cannot look for its entry before it is there.
        let mut unauthenticated = shared.unauthenticated.lock();
        unauthenticated.insert(arrival, shared.tasks.spawn(connection.run(stream)));
    }
}
