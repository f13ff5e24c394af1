//! The user's own proxy, from `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.

use bytes::Bytes;
use http_body_util::Empty;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Request, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;

use crate::connection::{Protocol, Stream, describe};
use crate::{DialError, Origin, Scheme, Target};

pub(crate) struct UserProxies {
    https: Option<ProxySetting>,
    http: Option<ProxySetting>,
    /// Matches every host that `NO_PROXY` does not name.
    not_exempt: Matcher,
}

/// `Err` names a variable whose value is unusable. Its connections fail, since going direct would ignore the user's
/// choice.
type ProxySetting = Result<UserProxy, &'static str>;

pub(crate) struct UserProxy {
    pub(crate) target: Target,
    pub(crate) uses_tls: bool,
    pub(crate) authorization: Option<HeaderValue>,
}

impl UserProxies {
    pub(crate) fn new(
        https_proxy: Option<String>,
        http_proxy: Option<String>,
        no_proxy: Option<String>,
    ) -> Self {
        let parse = |value: &Option<String>, variable| {
            let value = value.as_deref().map(str::trim).filter(|value| !value.is_empty())?;
            Some(UserProxy::parse(value).ok_or(variable))
        };
        let no_proxy = no_proxy.as_deref().unwrap_or_default();
        // The matcher applies `*` to names only.
        let no_proxy = if no_proxy.trim() == "*" { "*,0.0.0.0/0,::/0" } else { no_proxy };
        Self {
            https: parse(&https_proxy, "HTTPS_PROXY"),
            http: parse(&http_proxy, "HTTP_PROXY"),
            not_exempt: Matcher::builder().all("http://unused").no(no_proxy).build(),
        }
    }

    /// The proxy for `target`, if any. Loopback would mean the proxy's own machine, so it is always direct.
    pub(crate) fn choose(
        &self,
        target: &Target,
        protocol: Protocol,
    ) -> Result<Option<&UserProxy>, DialError> {
        let setting = if protocol == Protocol::PlainHttp { &self.http } else { &self.https };
        let is_exempt = || {
            let uri = format!("http://{target}").parse();
            target.is_loopback() || uri.is_ok_and(|uri| self.not_exempt.intercept(&uri).is_none())
        };
        match setting.as_ref().filter(|_| !is_exempt()) {
            None => Ok(None),
            Some(Ok(proxy)) => Ok(Some(proxy)),
            Some(Err(variable)) => Err(DialError::Proxy(format!("{variable} is not an http or https URL"))),
        }
    }
}

impl UserProxy {
    fn parse(value: &str) -> Option<Self> {
        let parsed = Matcher::builder().all(value).build().intercept(&Uri::from_static("http://any"))?;
        let Origin { scheme, target } = Origin::of_uri(parsed.uri())?;
        Some(Self { target, uses_tls: scheme == Scheme::Https, authorization: parsed.basic_auth().cloned() })
    }

    /// Asks the proxy at the other end of `stream` for a tunnel.
    ///
    /// hyper-util's own tunnel drops bytes that arrive with the reply, such as an SSH server's greeting.
    pub(crate) async fn tunnel(&self, stream: Stream, target: &Target) -> Result<Stream, DialError> {
        let mut request = Request::connect(target.to_string()).header(HOST, target.to_string());
        if let Some(authorization) = &self.authorization {
            request = request.header(PROXY_AUTHORIZATION, authorization);
        }
        let request =
            request.body(Empty::<Bytes>::new()).map_err(|cause| DialError::Proxy(describe(&cause)))?;
        let failed = |cause: hyper::Error| DialError::Proxy(describe(&cause));
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(failed)?;
        tokio::spawn(connection.with_upgrades());
        let response = sender.send_request(request).await.map_err(failed)?;
        if !response.status().is_success() {
            return Err(DialError::Proxy(format!("it answered {}", response.status())));
        }
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.map_err(failed)?)))
    }
}
