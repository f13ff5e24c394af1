//! Hosts whose requests the gateway reads and answers itself, instead of tunnelling to them.

mod check;
mod serve;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use hyper::header::{CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use hyper::{Request, Response, StatusCode};

use crate::{Authority, Body, Origin, body};

pub type Answer<'a> = Pin<Box<dyn Future<Output = Response<Body>> + Send + 'a>>;

/// Answers every request for some origins.
pub trait Interceptor: Send + Sync + 'static {
    /// The origins that it answers for. This is asked for each connection, so the list may grow.
    fn origins(&self) -> Vec<Origin>;

    /// Answers one request. Its URL is absolute and begins with `origin`, its path and length are unambiguous, and it
    /// has no `Host` or hop-by-hop header. The future is dropped if the client hangs up.
    fn handle<'a>(&'a self, origin: &'a Origin, request: Request<Body>) -> Answer<'a>;

    /// Whether `%2f` may appear in a path, as in a scoped package's name. A `..` is refused either way.
    fn allows_encoded_slash(&self) -> bool {
        false
    }

    /// Whether its hosts are refused on their other ports. If not, those are judged like any other target.
    fn closes_other_ports(&self) -> bool {
        true
    }
}

/// One connection that an interceptor answers.
#[derive(Clone)]
pub(crate) struct Interception {
    pub(crate) origin: Origin,
    pub(crate) interceptor: Arc<dyn Interceptor>,
    pub(crate) authority: Arc<Authority>,
}

impl fmt::Debug for Interception {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.origin.fmt(f)
    }
}

/// Attached to a response by [`refuse`], so that the gate can be told of the refusal.
#[derive(Clone)]
struct RefusalReason(String);

/// A plain-text refusal. When an interceptor answers with one, the gate is told `reason` too.
pub fn refuse(status: StatusCode, reason: impl Into<String>) -> Response<Body> {
    let reason = reason.into();
    let mut response = Response::new(body::full(format!("{reason}\n")));
    *response.status_mut() = status;
    response.headers_mut().extend([
        (CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8")),
        (X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
    ]);
    response.extensions_mut().insert(RefusalReason(reason));
    response
}
