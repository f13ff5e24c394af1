//! Sends intercepted requests on, over pooled connections, with both bodies streaming.

use std::error::Error;
use std::sync::Arc;

use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper::{Request, Response, StatusCode, Version};
use hyper_util::client::legacy::Client;
use url::Url;

use crate::connection::describe;
use crate::dialer::AddressRule;
use crate::forward::drop_hop_by_hop;
use crate::pool::{self, Connector};
use crate::{Body, ClientError, DialError, Dialer, HostRules, Origin, body, refuse};

/// The most that is read ahead of a slow client on one connection, and so also the largest head.
const MAX_BUFFER_BYTES: usize = 256 << 10;

/// Follows no redirect. Clones share their connections.
#[derive(Clone)]
pub struct Upstream {
    /// An origin and a path with no final slash.
    base: Option<Arc<str>>,
    dialer: Dialer,
    pool: Client<Connector, Body>,
}

/// Never quotes a path, a query or a header.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct UpstreamError {
    /// 403 for a refused address, 504 for a deadline, else 502.
    pub status: StatusCode,
    reason: String,
}

impl UpstreamError {
    /// The answer for the client, which the gate also hears of.
    pub fn into_response(self) -> Response<Body> {
        refuse(self.status, self.reason)
    }

    fn bad_gateway(reason: impl Into<String>) -> Self {
        Self { status: StatusCode::BAD_GATEWAY, reason: reason.into() }
    }
}

impl Upstream {
    /// Sends every request to `base_url`, with the request's path and query put after the URL's path.
    ///
    /// The operator wrote the URL, so it may lead to a private address. Its credentials are not sent.
    pub fn for_base(base_url: &Url, dialer: Dialer) -> Result<Self, ClientError> {
        let origin = Origin::of_url(base_url)
            .ok_or(ClientError::BadUrl("it must begin with http:// or https:// and a valid host"))?;
        let base = format!("{origin}{}", base_url.path().trim_end_matches('/'));
        Ok(Self::new(Some(base.into()), dialer, AddressRule::BaseUrl))
    }

    /// Sends each request where its whole URL says, if every address is public or written in `rules`.
    pub fn checked(rules: &HostRules, dialer: Dialer) -> Self {
        Self::new(None, dialer, AddressRule::Admitted(rules.clone()))
    }

    /// Sends each request where its whole URL says, unless one of its addresses is link-local.
    pub fn for_private_links(dialer: Dialer) -> Self {
        Self::new(None, dialer, AddressRule::PrivateLink)
    }

    fn new(base: Option<Arc<str>>, dialer: Dialer, address_rule: AddressRule) -> Self {
        let pool =
            pool::builder().http1_max_buf_size(MAX_BUFFER_BYTES).build(Connector::new(&dialer, address_rule));
        Self { base, dialer, pool }
    }

    /// Returns when the response's head has arrived. Dropping the future or the body closes the connection.
    ///
    /// A caller that changes the body must remove or correct `Content-Length`.
    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Body>, UpstreamError> {
        let bad_url = || UpstreamError::bad_gateway("the upstream URL is not valid");
        if let Some(base) = &self.base {
            let rest = request.uri().path_and_query().map_or("/", |rest| rest.as_str());
            *request.uri_mut() = format!("{base}{rest}").parse().map_err(|_| bad_url())?;
        }
        let Origin { scheme, target } = Origin::of_uri(request.uri()).ok_or_else(bad_url)?;
        *request.version_mut() = Version::HTTP_11;
        request.headers_mut().remove(HOST);
        let relay = self.dialer.relay_for(&target, scheme.protocol());
        if let Some(authorization) = relay.and_then(|proxy| proxy.authorization.clone()) {
            request.headers_mut().insert(PROXY_AUTHORIZATION, authorization);
        }
        let mut response = self.pool.request(request).await.map_err(|error| {
            let cause = error.source().unwrap_or(&error);
            match cause.downcast_ref::<DialError>() {
                Some(error) => UpstreamError { status: error.status(), reason: format!("{target}: {error}") },
                None => UpstreamError::bad_gateway(format!("{target}: {}", describe(cause))),
            }
        })?;
        if response.status().is_informational() {
            return Err(UpstreamError::bad_gateway(format!("{target} switched protocols unasked")));
        }
        *response.version_mut() = Version::HTTP_11;
        drop_hop_by_hop(response.headers_mut());
        Ok(response.map(body::boxed))
    }
}
