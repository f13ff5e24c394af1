//! Passes on one plain `http://` request.

use hyper::body::Incoming;
use hyper::header::{CONNECTION, CONTENT_LENGTH, HOST, HeaderValue, PROXY_AUTHORIZATION, TRANSFER_ENCODING};
use hyper::{HeaderMap, Request, Response, Version};
use hyper_util::rt::TokioIo;

use crate::connection::Stream;
use crate::user_proxy::UserProxy;
use crate::{Target, TargetError};

/// The most bytes in the head of a request or a response.
pub(crate) const MAX_HEAD_BYTES: usize = 64 << 10;

/// Headers that describe one hop (RFC 9110, 7.6.1), beside those that `Connection` names.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

#[derive(Debug, thiserror::Error)]
pub(crate) enum BadProxyRequest {
    #[error("this is a proxy: send CONNECT, or a request for a whole http:// URL")]
    NoWholeUrl,
    #[error(transparent)]
    Target(#[from] TargetError),
    #[error("the Host header does not agree with the URL")]
    TwoHosts,
}

/// The target of a request, provided that it names just one.
pub(crate) fn target_of(request: &Request<Incoming>) -> Result<Target, BadProxyRequest> {
    let (Some("http"), Some(authority)) = (request.uri().scheme_str(), request.uri().authority()) else {
        return Err(BadProxyRequest::NoWholeUrl);
    };
    let target = Target::from_authority(authority.as_str(), Some(80))?;
    let agrees = |host: &HeaderValue| {
        host.to_str().is_ok_and(|host| Target::from_authority(host, Some(80)).is_ok_and(|own| own == target))
    };
    if request.headers().get_all(HOST).iter().all(agrees) {
        Ok(target)
    } else {
        Err(BadProxyRequest::TwoHosts)
    }
}

/// Sends `request` down `stream`, which ends at `target` or at the user's proxy. Both bodies stream.
pub(crate) async fn exchange(
    mut request: Request<Incoming>,
    target: &Target,
    stream: Stream,
    relay: Option<&UserProxy>,
) -> Result<Response<Incoming>, Box<dyn std::error::Error + Send + Sync>> {
    // The `Host` header is rewritten from the parsed target, so that the next hop reads the host that was judged.
    let host = if target.port() == 80 { target.host.in_url() } else { target.to_string() };
    let origin = relay.map(|_| format!("http://{host}")).unwrap_or_default();
    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    *request.uri_mut() = format!("{origin}{}{query}", request.uri().path()).parse()?;
    *request.version_mut() = Version::HTTP_11;
    drop_hop_by_hop(request.headers_mut());
    request.headers_mut().insert(HOST, host.parse()?);
    if let Some(authorization) = relay.and_then(|proxy| proxy.authorization.clone()) {
        request.headers_mut().insert(PROXY_AUTHORIZATION, authorization);
    }

    let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
        .preserve_header_case(true)
        .max_buf_size(MAX_HEAD_BYTES)
        .max_header_size(MAX_HEAD_BYTES)
        .handshake(TokioIo::new(stream))
        .await?;
    // This ends once the response has been read or dropped.
    tokio::spawn(connection);
    let mut response = sender.send_request(request).await?;
    if response.status().is_informational() {
        return Err("the server switched protocols unasked".into());
    }
    *response.version_mut() = Version::HTTP_11;
    drop_hop_by_hop(response.headers_mut());
    Ok(response)
}

pub(crate) fn drop_hop_by_hop(headers: &mut HeaderMap) {
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    let lists: Vec<HeaderValue> = headers.get_all(CONNECTION).iter().cloned().collect();
    let named = lists.iter().filter_map(|list| list.to_str().ok()).flat_map(|list| list.split(','));
    for name in named.map(str::trim).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}
