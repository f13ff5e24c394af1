//! The web console: one embedded page and its JSON API, on loopback.

mod api;
mod feed;
mod guard;

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use axum::{Router, middleware};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use self::guard::Guard;

const MAX_CONNECTIONS: usize = 64;
const HEADER_WAIT: Duration = Duration::from_secs(10);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

const SCRIPT: &str = "text/javascript; charset=utf-8";
/// The files of the page. They hold nothing private, and so need no token.
const ASSETS: [(&str, &str, &str); 9] = [
    ("/", "text/html; charset=utf-8", include_str!("../../page/index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("../../page/icon.svg")),
    ("/style.css", "text/css; charset=utf-8", include_str!("../../page/style.css")),
    ("/main.js", SCRIPT, include_str!("../../page/main.js")),
    ("/shared.js", SCRIPT, include_str!("../../page/shared.js")),
    ("/approvals.js", SCRIPT, include_str!("../../page/approvals.js")),
    ("/keyboard.js", SCRIPT, include_str!("../../page/keyboard.js")),
    ("/activity.js", SCRIPT, include_str!("../../page/activity.js")),
    ("/servers.js", SCRIPT, include_str!("../../page/servers.js")),
];

pub struct Console {
    listener: TcpListener,
    router: Router,
    url: String,
}

impl Console {
    /// Listens on a loopback address, with a token that lasts as long as this console.
    pub async fn bind(home: &Path, address: SocketAddr) -> io::Result<Self> {
        if !address.ip().is_loopback() {
            let why =
                format!("the console listens on loopback only, not {}; use an SSH tunnel", address.ip());
            return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
        }
        let listener = TcpListener::bind(address).await?;
        let guard = Arc::new(Guard::new(listener.local_addr()?)?);
        let url = guard.url();
        let mut router = api::routes(home).layer(middleware::from_fn_with_state(guard.clone(), guard::token));
        for (path, content_type, body) in ASSETS {
            router = router.route(path, get(([(CONTENT_TYPE, content_type)], body)));
        }
        Ok(Self { listener, router: router.layer(middleware::from_fn_with_state(guard, guard::origin)), url })
    }

    /// The address to open. It holds the token.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Serves until it is dropped.
    pub async fn serve(self) {
        let mut connections = JoinSet::new();
        loop {
            if connections.len() >= MAX_CONNECTIONS {
                connections.join_next().await;
            }
            let Ok((stream, _)) = self.listener.accept().await else {
                // The process may be out of file descriptors for a while.
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            connections.spawn(
                http1::Builder::new()
                    .timer(TokioTimer::new())
                    .header_read_timeout(HEADER_WAIT)
                    .serve_connection(TokioIo::new(stream), TowerToHyperService::new(self.router.clone())),
            );
        }
    }
}
