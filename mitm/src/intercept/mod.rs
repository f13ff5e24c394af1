//! Hosts whose requests the gateway reads and answers itself, instead of tunnelling to them.

mod check;
mod serve;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use hyper::header::{CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use hyper::{Request, Response, StatusCode};

use crate::gate::Route;
use crate::{Authority, Body, Diversion, Origin, Permit, Refusal, Target, body};

pub type Answer<'a> = Pin<Box<dyn Future<Output = Response<Body>> + Send + 'a>>;

/// Answers every request for some origins.
pub trait Interceptor: Send + Sync + 'static {
    /// The origins that it answers for. This is asked for each connection, so the list may grow.
    fn origins(&self) -> Vec<Origin>;

    /// The request's URL is whole and begins with `origin`. Its path has one spelling, its length is not in
    /// doubt, and it has no `Host` or hop-by-hop header. The future is dropped if the client hangs up.
    fn handle<'a>(&'a self, origin: &'a Origin, request: Request<Body>) -> Answer<'a>;

    /// Whether `%2f` may appear in a path, as in a scoped package's name. It never hides a `..`.
    fn allows_encoded_slash(&self) -> bool {
        false
    }
}

/// One sandbox's interceptors. The first to list an origin gets it.
pub struct Interceptors {
    authority: Arc<Authority>,
    list: Vec<Arc<dyn Interceptor>>,
}

impl Interceptors {
    pub fn new(authority: Arc<Authority>, list: Vec<Arc<dyn Interceptor>>) -> Self {
        Self { authority, list }
    }

    pub fn origins(&self) -> Vec<Origin> {
        self.list.iter().flat_map(|interceptor| interceptor.origins()).collect()
    }

    /// Has `interceptor` answer one connection to an origin that it does not list.
    pub fn divert(&self, origin: Origin, interceptor: Arc<dyn Interceptor>) -> Diversion {
        Diversion(Interception { origin, interceptor, authority: self.authority.clone() })
    }

    /// A gate's answer for an intercepted host, or `None` for any other. Ask before any allowlist.
    ///
    /// An intercepted name is refused on its other ports. On an address, each port is a service of its own.
    pub fn claim(&self, target: &Target) -> Option<Result<Permit, Refusal>> {
        let listed =
            self.list.iter().flat_map(|own| own.origins().into_iter().map(move |origin| (own, origin)));
        let listed: Vec<_> = listed.collect();
        let find =
            |matches: &dyn Fn(&Target) -> bool| listed.iter().find(|(_, origin)| matches(&origin.target));
        // A direct connection to `localhost` arrives under its address.
        let is_alias = |own: &Target| {
            own.port() == target.port()
                && own.is_loopback()
                && target.is_loopback()
                && own.address().and(target.address()).is_none()
        };
        if let Some((interceptor, origin)) = find(&|own| own == target).or_else(|| find(&is_alias)) {
            let (origin, interceptor, authority) =
                (origin.clone(), Arc::clone(interceptor), self.authority.clone());
            return Some(Ok(Permit(Route::Intercept(Interception { origin, interceptor, authority }))));
        }
        let (_, origin) =
            find(&|own| own.host == target.host && own.address().is_none() && !own.is_loopback())?;
        let reason = format!("the gateway inspects this host, so it can be reached only as {origin}");
        Some(Err(Refusal { reason }))
    }
}

#[derive(Clone)]
pub(crate) struct Interception {
    origin: Origin,
    interceptor: Arc<dyn Interceptor>,
    authority: Arc<Authority>,
}

impl fmt::Debug for Interception {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.origin.fmt(f)
    }
}

#[derive(Clone)]
struct Refused(String);

/// A plain-text refusal. When an interceptor answers with one, the gate is told `reason` too.
pub fn refuse(status: StatusCode, reason: impl Into<String>) -> Response<Body> {
    let reason = reason.into();
    let mut response = Response::new(body::full(format!("{reason}\n")));
    *response.status_mut() = status;
    response.headers_mut().extend([
        (CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8")),
        (X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
    ]);
    response.extensions_mut().insert(Refused(reason));
    response
}
