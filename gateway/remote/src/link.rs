//! HTTP exchanges with one server's origin: configured headers, the bearer token and redirects.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Method, Request, StatusCode};
use ic_mitm::{ClientError, HttpClient};
use url::Url;

use crate::context::Remote;
use crate::http::{EVENT_STREAM, Response, USER_AGENT, outcome_unknown};
use crate::oauth::BearerSource;
use crate::{Context, Error};

const MAX_REDIRECTS: usize = 5;

pub(crate) struct Link {
    pub(crate) url: Url,
    client: HttpClient,
    headers: HeaderMap,
    tokens: Option<Arc<BearerSource>>,
    /// The first time that the server refused our credentials, as advice for the user.
    pub(crate) first_denial: OnceLock<String>,
}

impl Link {
    pub(crate) fn new(remote: &Remote, context: &Context) -> Result<Self, Error> {
        let client = HttpClient::new(remote.url, context.dialer.clone()).map_err(Error::new)?;
        let mut headers = HeaderMap::from_iter([(header::USER_AGENT, USER_AGENT)]);
        for (name, value) in &remote.headers {
            let parsed = HeaderName::try_from(*name).ok().zip(HeaderValue::try_from(*value).ok());
            let (name, value) = parsed.ok_or_else(|| Error(format!("the header `{name}` cannot be sent")))?;
            headers.insert(name, value);
        }
        Ok(Self { url: remote.url.clone(), client, headers, tokens: None, first_denial: OnceLock::new() })
    }

    /// Whether the configuration leaves `Authorization` to us.
    pub(crate) fn uses_oauth(&self) -> bool {
        !self.headers.contains_key(header::AUTHORIZATION)
    }

    pub(crate) fn with_tokens(self, tokens: BearerSource) -> Self {
        Self { tokens: self.uses_oauth().then(|| Arc::new(tokens)), ..self }
    }

    pub(crate) async fn post(
        &self,
        url: &Url,
        headers: HeaderMap,
        message: Bytes,
    ) -> Result<Response, Error> {
        self.send(Method::POST, url, headers, message).await
    }

    /// A request with no body to the server's own URL.
    pub(crate) async fn ask(&self, method: Method, headers: HeaderMap) -> Result<Response, Error> {
        self.send(method, &self.url, headers, Bytes::new()).await
    }

    /// A request goes out a second time only after the server has turned it away for want of a good token.
    async fn send(
        &self,
        method: Method,
        url: &Url,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response, Error> {
        let Some(tokens) = &self.tokens else {
            let response = self.send_as_is(&method, url, &headers, &body).await?;
            return match response.status() {
                StatusCode::UNAUTHORIZED => Err(self
                    .denied(Error::new("the server refused the configured Authorization header (HTTP 401)"))),
                _ => Ok(response),
            };
        };
        let token = tokens.current().await?;
        headers.extend(token.clone().map(|token| (header::AUTHORIZATION, token)));
        let mut response = self.send_as_is(&method, url, &headers, &body).await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some(refused) = token
            && let Some(token) = tokens.replace(refused).await?
        {
            headers.insert(header::AUTHORIZATION, token);
            response = self.send_as_is(&method, url, &headers, &body).await?;
        }
        tokens.check(&response).await.map(|()| response).map_err(|error| self.denied(error))
    }

    fn denied(&self, error: Error) -> Error {
        self.first_denial.get_or_init(|| error.to_string());
        error
    }

    /// Adds no token. Follows redirects that stay on the origin and keep the method.
    pub(crate) async fn send_as_is(
        &self,
        method: &Method,
        url: &Url,
        headers: &HeaderMap,
        body: &Bytes,
    ) -> Result<Response, Error> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = Request::new(body.clone());
            *request.method_mut() = method.clone();
            *request.uri_mut() = url.as_str().parse().map_err(|_| Error::new("the URL cannot be sent"))?;
            *request.headers_mut() = self.headers.clone();
            request.headers_mut().extend(media_headers(method));
            request.headers_mut().extend(headers.clone());
            let response = self.client.send(request).await.map_err(|error| match error {
                ClientError::Interrupted { .. } => {
                    outcome_unknown(&format!("the connection broke ({error})"))
                }
                _ => Error::new(error),
            })?;
            let keeps_method = match response.status().as_u16() {
                307 | 308 => true,
                301..=303 => method == Method::GET,
                _ => false,
            };
            let location = response.headers().get(header::LOCATION).and_then(|value| value.to_str().ok());
            match location.filter(|_| keeps_method) {
                Some(location) => url = self.on_origin(&url, location, "redirects to")?,
                None => return Ok(response),
            }
        }
        Err(Error(format!("the server redirected more than {MAX_REDIRECTS} times")))
    }

    /// Resolves a URL that the server supplied. Anywhere else, it would receive the headers and the token.
    pub(crate) fn on_origin(&self, base: &Url, reference: &str, verb: &str) -> Result<Url, Error> {
        match base.join(reference) {
            Ok(url) if url.origin() == self.url.origin() => Ok(url),
            Ok(url) => Err(Error(format!(
                "the server {verb} another origin, {:.300}; if you trust it, put it in the server's `url`",
                url.origin().ascii_serialization()
            ))),
            Err(_) => Err(Error(format!("the server {verb} something that is not a URL"))),
        }
    }
}

fn media_headers(method: &Method) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
    let pairs: &[(HeaderName, &str)] = match *method {
        Method::POST => &[
            (header::ACCEPT, "application/json, text/event-stream"),
            (header::CONTENT_TYPE, "application/json"),
        ],
        _ => &[(header::ACCEPT, EVENT_STREAM)],
    };
    Vec::from(pairs).into_iter().map(|(name, value)| (name, HeaderValue::from_static(value)))
}
