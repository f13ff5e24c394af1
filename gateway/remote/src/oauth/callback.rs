//! The loopback page to which the browser returns.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::Error;

const PATH: &str = "/callback";
const MAX_VISITORS: usize = 32;
const VISIT_DEADLINE: Duration = Duration::from_secs(10);

pub(super) type Parameters = HashMap<String, String>;

pub(super) struct Callback {
    listener: TcpListener,
    pub(super) url: String,
}

impl Callback {
    /// Port 0 takes any that is free.
    pub(super) async fn bind(port: u16) -> Result<Self, Error> {
        let failed = |error| Error(format!("cannot listen for the browser on port {port}: {error}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(failed)?;
        let url = format!("http://{}{PATH}", listener.local_addr().map_err(failed)?);
        Ok(Self { listener, url })
    }

    /// Waits for the visit that carries `state`. No other visit can end the wait.
    pub(super) async fn wait(&self, state: &str) -> Result<Parameters, Error> {
        // Browsers open connections ahead of need and leave them silent, so each is served apart.
        let mut visits = JoinSet::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept(), if visits.len() < MAX_VISITORS => {
                    visits.spawn(serve(accepted.map_err(Error::new)?.0, state.to_owned()));
                }
                Some(visit) = visits.join_next() => if let Ok(Some(parameters)) = visit {
                    return Ok(parameters);
                }
            }
        }
    }
}

async fn serve(stream: TcpStream, state: String) -> Option<Parameters> {
    let found = Mutex::new(None);
    let page = service_fn(|request: Request<Incoming>| {
        let query = request.uri().query().unwrap_or_default();
        let parameters: Parameters = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let (status, text) = if request.uri().path() == PATH && parameters.get("state") == Some(&state) {
            *found.lock() = Some(parameters);
            (StatusCode::OK, "You can close this page. The terminal shows whether you are signed in.\n")
        } else {
            (StatusCode::NOT_FOUND, "This is not the sign-in that ic-gateway is waiting for.\n")
        };
        let mut response = Response::new(text.to_owned());
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), page);
    let _ = timeout(VISIT_DEADLINE, connection).await;
    found.into_inner()
}
