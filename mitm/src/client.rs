//! A pooled HTTP/1.1 client for one origin.

use std::error::Error;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::PROXY_AUTHORIZATION;
use hyper::{Request, Response};
use hyper_util::client::legacy::Client;
use url::Url;

use crate::connection::describe;
use crate::dialer::AddressRule;
use crate::pool::{self, Connector};
use crate::{Dialer, HostRules, Origin, Target};

/// Sends requests to one origin and follows no redirect. Clones share their connections.
#[derive(Clone)]
pub struct HttpClient {
    origin: Origin,
    dialer: Dialer,
    pool: Client<Connector, Full<Bytes>>,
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
        Self::with_address_rule(base_url, dialer, AddressRule::BaseUrl)
    }

    /// For a URL that a peer supplied: it is dialled only if all its addresses are public.
    pub fn public_only(url: &Url, dialer: Dialer) -> Result<Self, ClientError> {
        Self::with_address_rule(url, dialer, AddressRule::Admitted(HostRules::default()))
    }

    /// Whether the origin resolves, and to no public address.
    pub async fn is_private(&self) -> bool {
        self.dialer.is_private(&self.origin.target).await
    }

    fn with_address_rule(
        base_url: &Url,
        dialer: Dialer,
        address_rule: AddressRule,
    ) -> Result<Self, ClientError> {
        if !base_url.username().is_empty() || base_url.password().is_some() {
            return Err(ClientError::BadUrl("put the credentials in an Authorization header"));
        }
        let origin = Origin::of_url(base_url)
            .ok_or(ClientError::BadUrl("it must begin with http:// or https:// and a valid host"))?;
        Ok(Self { origin, pool: pool::builder().build(Connector::new(&dialer, address_rule)), dialer })
    }

    /// Sends a request for a whole URL on this origin, and returns when the response's head has arrived.
    ///
    /// Connecting has a deadline. Only the caller knows how long an answer may take and how large it may be,
    /// so it must bound both; dropping the future or the body closes the connection.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Incoming>, ClientError> {
        let Origin { scheme, target } = &self.origin;
        if Origin::of_uri(request.uri()).as_ref() != Some(&self.origin) {
            return Err(ClientError::OtherOrigin(target.clone()));
        }
        let mut request = request.map(Full::new);
        let relay = self.dialer.relay_for(target, scheme.protocol());
        if let Some(authorization) = relay.and_then(|proxy| proxy.authorization.clone()) {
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
