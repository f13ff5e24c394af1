//! Refuses or rewrites ambiguous requests, so that the server reads the same request as the interceptor did.

use hyper::header::{CONTENT_LENGTH, COOKIE, EXPECT, HOST, HeaderValue, TRANSFER_ENCODING, UPGRADE};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode, Version};
use percent_encoding::percent_decode_str;

use crate::forward::drop_hop_by_hop;
use crate::{Origin, Target};

pub(super) type BadRequest = (StatusCode, &'static str);

pub(super) fn normalise(head: &mut Parts, origin: &Origin, encoded_slash: bool) -> Result<(), BadRequest> {
    let bad = |reason| Err((StatusCode::BAD_REQUEST, reason));
    let upgrades = head.headers.get_all(UPGRADE);
    if upgrades.iter().any(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket")) {
        return Err((StatusCode::UPGRADE_REQUIRED, "a WebSocket cannot be inspected; use plain requests"));
    }
    if [Method::CONNECT, Method::TRACE].contains(&head.method) {
        return Err((
            StatusCode::METHOD_NOT_ALLOWED,
            "CONNECT and TRACE are not passed to an inspected host",
        ));
    }
    if !names_only(head, origin) {
        return Err((
            StatusCode::MISDIRECTED_REQUEST,
            "the request names another origin than its connection",
        ));
    }
    if !is_plain_path(head.uri.path(), encoded_slash) {
        return bad("the path has a dot segment, a doubled slash, or an encoded slash or control character");
    }
    // Beside a `Transfer-Encoding`, hyper has already dropped every length (RFC 9112, 6.3).
    let mut lengths = head.headers.get_all(CONTENT_LENGTH).iter();
    if let Some(first) = lengths.next()
        && lengths.any(|other| other != first)
    {
        return bad("the request gives two lengths");
    }
    if head
        .headers
        .get_all(TRANSFER_ENCODING)
        .iter()
        .any(|own| !own.as_bytes().eq_ignore_ascii_case(b"chunked"))
    {
        return bad("the only transfer encoding accepted is chunked");
    }

    let query = head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    let Ok(uri) = format!("{origin}{}{query}", head.uri.path()).parse() else {
        return bad("the URL is too long");
    };
    head.uri = uri;
    drop_hop_by_hop(&mut head.headers);
    head.headers.remove(HOST);
    head.headers.remove(EXPECT);
    if head.version == Version::HTTP_2 {
        join_cookies(head);
    }
    Ok(())
}

fn names_only(head: &Parts, origin: &Origin) -> bool {
    let agrees = |authority: &str| {
        Target::from_authority(authority, Some(origin.scheme.default_port()))
            .is_ok_and(|own| own == origin.target)
    };
    (head.uri.authority().is_some() || head.headers.contains_key(HOST))
        && head.uri.scheme_str().is_none_or(|scheme| scheme == origin.scheme.name())
        && head.uri.authority().is_none_or(|authority| agrees(authority.as_str()))
        && head.headers.get_all(HOST).iter().all(|host| host.to_str().is_ok_and(agrees))
}

/// Judges the decoded path, since a server may decode it before it routes.
fn is_plain_path(path: &str, encoded_slash: bool) -> bool {
    let decoded: Vec<u8> = percent_decode_str(path).collect();
    let is_slash = |byte: &u8| *byte == b'/';
    // Some servers drop what follows a semicolon, which makes `..;x` a dot segment.
    let is_dots = |segment: &[u8]| matches!(segment.split(|byte| *byte == b';').next(), Some(b"." | b".."));
    path.starts_with('/')
        && (encoded_slash || decoded.iter().copied().filter(is_slash).count() == path.matches('/').count())
        && !decoded.iter().any(|byte| byte.is_ascii_control() || *byte == b'\\')
        && !decoded.windows(2).any(|pair| pair == b"//")
        && !decoded.split(is_slash).any(is_dots)
}

/// HTTP/2 may split `Cookie`, and HTTP/1.1 may not (RFC 9113, 8.2.3).
fn join_cookies(head: &mut Parts) {
    let crumbs: Vec<&[u8]> = head.headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if crumbs.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&crumbs.join(&b"; "[..]))
    {
        head.headers.insert(COOKIE, joined);
    }
}
