//! Requests to URLs that a server supplied, which must not lead the gateway into a private network.

use std::pin::Pin;
use std::time::Duration;

use hyper::header;
use ic_mitm::{Dialer, HttpClient};
use oauth2::{AsyncHttpClient, HttpRequest, HttpResponse};
use rmcp::transport::auth::{OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest};
use tokio::time::timeout;
use url::{Host, Url};

use crate::Error;
use crate::link::{USER_AGENT, read_body};

const DEADLINE: Duration = Duration::from_secs(30);
const MAX_BODY_BYTES: usize = 1 << 20;

/// Follows no redirect, and sends none of the server's configured headers.
#[derive(Clone)]
pub(super) struct Fetcher {
    pub(super) server: Url,
    pub(super) dialer: Dialer,
}

impl Fetcher {
    /// Codes and tokens travel in the clear only where the operator has already chosen that.
    pub(super) fn check_scheme(&self, url: &Url) -> Result<(), Error> {
        let stays_local = url.scheme() == "http" && is_loopback(url) && is_loopback(&self.server);
        if url.scheme() == "https" || stays_local || url.origin() == self.server.origin() {
            return Ok(());
        }
        Err(Error(format!("refused to sign in at a `{:.20}:` URL, which is not HTTPS", url.scheme())))
    }

    async fn client_for(&self, url: &Url) -> Result<HttpClient, Error> {
        self.check_scheme(url)?;
        let dialer = self.dialer.clone();
        let own = HttpClient::new(&self.server, dialer.clone()).map_err(Error::new)?;
        if url.origin() == self.server.origin() {
            Ok(own)
        } else if own.is_private().await {
            HttpClient::new(url, dialer).map_err(Error::new)
        } else {
            HttpClient::public_only(url, dialer).map_err(Error::new)
        }
    }

    async fn fetch(&self, mut request: HttpRequest) -> Result<HttpResponse, Error> {
        let url = Url::parse(&request.uri().to_string()).map_err(Error::new)?;
        request.headers_mut().insert(header::USER_AGENT, USER_AGENT);
        let exchange = async {
            let response =
                self.client_for(&url).await?.send(request.map(Into::into)).await.map_err(Error::new)?;
            let (head, body) = response.into_parts();
            // Discovery also asks the MCP endpoint itself, whose answer may be a stream without end.
            let is_stream = head
                .headers
                .get(header::CONTENT_TYPE)
                .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
            let body = if is_stream { Vec::new() } else { read_body(body, MAX_BODY_BYTES).await?.into() };
            Ok(HttpResponse::from_parts(head, body))
        };
        let late = |_| Error(format!("no answer within {} seconds", DEADLINE.as_secs()));
        timeout(DEADLINE, exchange).await.map_err(late)?
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

impl OAuthHttpClient for Fetcher {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async { Ok(self.fetch(request.request).await?) })
    }
}

impl<'a> AsyncHttpClient<'a> for Fetcher {
    type Error = Error;
    type Future = Pin<Box<dyn Future<Output = Result<HttpResponse, Error>> + Send + 'a>>;

    fn call(&'a self, request: HttpRequest) -> Self::Future {
        Box::pin(self.fetch(request))
    }
}
