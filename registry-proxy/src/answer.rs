//! Responses, with a refusal's text put where each package manager shows it.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::Frame;
use hyper::ext::ReasonPhrase;
use hyper::header::{
    CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, USER_AGENT, X_CONTENT_TYPE_OPTIONS,
};
use hyper::{HeaderMap, Response};
use ic_mitm::{Body, body};
use serde_json::json;

use crate::Ecosystem;
use crate::refused::Refused;

pub(crate) const JSON: &str = "application/json";
const MAX_LINE_CHARS: usize = 900;

/// The client, by its `User-Agent`. It only affects how a verdict is shown, never the verdict itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Client {
    Npm,
    Pip,
    Uv,
    Cargo,
    Other,
}

impl Client {
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        let agent = headers.get(USER_AGENT).and_then(|agent| agent.to_str().ok()).unwrap_or_default();
        match agent.split(['/', ' ']).next() {
            Some("npm") => Self::Npm,
            Some("pip") => Self::Pip,
            Some("uv") => Self::Uv,
            Some("cargo") => Self::Cargo,
            _ => Self::Other,
        }
    }
}

/// Puts the gateway's name in front, since the text appears among a package manager's own messages.
pub(crate) fn signed(reason: &str) -> String {
    format!("ic-gateway: {reason}")
}

/// Shortens `text` and blanks what a header or a status line cannot hold.
pub(crate) fn one_line(text: &str) -> String {
    text.chars().map(|c| if c.is_ascii_graphic() { c } else { ' ' }).take(MAX_LINE_CHARS).collect()
}

/// npm and yarn show a JSON `error`, uv an RFC 9457 `detail`, Cargo the body, and pip, pnpm and apt the status line.
pub(crate) fn refusal(refused: &Refused, ecosystem: Ecosystem, client: Client) -> Response<Body> {
    let text = signed(&refused.reason);
    let (kind, content) = match (ecosystem, client) {
        (_, Client::Uv) => (
            "application/problem+json",
            json!({"status": refused.status.as_u16(), "detail": text}).to_string(),
        ),
        (Ecosystem::Npm, _) => (JSON, json!({"error": text}).to_string()),
        _ => ("text/plain; charset=utf-8", format!("{text}\n")),
    };
    let mut response = document(HeaderValue::from_static(kind), content.into());
    *response.status_mut() = refused.status;
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    if !refused.is_not_found()
        && !matches!(client, Client::Npm | Client::Cargo)
        && let Ok(phrase) = ReasonPhrase::try_from(one_line(&text))
    {
        response.extensions_mut().insert(phrase);
    }
    response
}

/// A response without the registry's `ETag` or date, so that a client cannot reuse a listing after the rules have
/// changed.
pub(crate) fn document(kind: HeaderValue, content: Pieces) -> Response<Body> {
    let length = content.0.iter().map(Bytes::len).sum::<usize>();
    let mut response = Response::new(body::boxed(content));
    response.headers_mut().extend([
        (CONTENT_TYPE, kind),
        (CONTENT_LENGTH, length.into()),
        (CACHE_CONTROL, HeaderValue::from_static("max-age=0")),
        (X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
    ]);
    response
}

pub(crate) fn json_document(content: impl Into<Pieces>) -> Response<Body> {
    document(HeaderValue::from_static(JSON), content.into())
}

/// A body made of slices of a cached document, so that filtering copies none of it.
#[derive(Default)]
pub(crate) struct Pieces(VecDeque<Bytes>);

impl Pieces {
    pub(crate) fn push(&mut self, piece: impl Into<Bytes>) {
        self.0.extend(Some(piece.into()).filter(|piece| !piece.is_empty()));
    }
}

impl From<Bytes> for Pieces {
    fn from(whole: Bytes) -> Self {
        let mut pieces = Self::default();
        pieces.push(whole);
        pieces
    }
}

impl From<String> for Pieces {
    fn from(whole: String) -> Self {
        Bytes::from(whole).into()
    }
}

impl hyper::body::Body for Pieces {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.get_mut().0.pop_front().map(|piece| Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_empty()
    }
}
