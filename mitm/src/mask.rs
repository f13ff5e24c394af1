//! Fake keys to hand out, and the hiding of real ones in what a server sends back.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use hyper::body::Frame;
use hyper::header::{ACCEPT_ENCODING, HeaderValue, IF_RANGE, RANGE};
use hyper::{HeaderMap, Response, StatusCode};
use memchr::memmem::Finder;
use rand::distr::{Alphanumeric, SampleString};

use crate::decode::decode;
use crate::{Body, BodyError, body, refuse};

/// `prefix`, a word that tells a reader what this is, and 40 random letters and digits.
pub fn fake_key(prefix: &str) -> String {
    format!("{prefix}icfake{}", Alphanumeric.sample_string(&mut rand::rng(), 40))
}

/// Values to hide, each also as JSON and a URL would spell it. Cheap to clone.
#[derive(Clone, Default)]
pub struct Secrets(Vec<Arc<Finder<'static>>>);

impl Secrets {
    pub fn new<'a>(values: impl IntoIterator<Item = &'a str>) -> Self {
        let mut secrets = Self::default();
        values.into_iter().for_each(|value| secrets.add(value));
        secrets
    }

    /// A stock value, such as a registry's password `password`, is not hidden.
    pub fn add(&mut self, value: &str) {
        if ic_base::is_stock_value(value) {
            return;
        }
        let in_json = value.replace('\\', "\\\\").replace('"', "\\\"");
        let in_url: String = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
        for spelling in [value, &in_json, &in_json.replace('/', "\\/"), &in_url].map(str::as_bytes) {
            if !spelling.is_empty() && self.0.iter().all(|known| known.needle() != spelling) {
                self.0.push(Arc::new(Finder::new(spelling).into_owned()));
            }
        }
    }

    /// Changes a request so that its response can be masked: no byte range, and only an encoding that we can decode.
    pub fn prepare(request: &mut HeaderMap) {
        let offers_gzip = |offer: &HeaderValue| offer.to_str().is_ok_and(|offer| offer.contains("gzip"));
        let offer = if request.get(ACCEPT_ENCODING).is_some_and(offers_gzip) { "gzip" } else { "identity" };
        request.insert(ACCEPT_ENCODING, HeaderValue::from_static(offer));
        request.remove(RANGE);
        request.remove(IF_RANGE);
    }

    /// A copy with asterisks over each secret, or `None` if there is none. The length does not change.
    fn hide(&self, text: &[u8]) -> Option<Vec<u8>> {
        let mut hidden = None;
        for secret in &self.0 {
            for start in secret.find_iter(text) {
                hidden.get_or_insert_with(|| text.to_vec())[start..][..secret.needle().len()].fill(b'*');
            }
        }
        hidden
    }

    /// Where the end of `text` starts to look like the beginning of a secret. Those bytes must wait for the next
    /// chunk.
    fn undecided_from(&self, text: &[u8]) -> usize {
        let starts = self.0.iter().filter_map(|secret| {
            let secret = secret.needle();
            (text.len().saturating_sub(secret.len() - 1)..text.len())
                .find(|&start| text[start] == secret[0] && secret.starts_with(&text[start..]))
        });
        starts.min().unwrap_or(text.len())
    }
}

/// Writes asterisks over `secrets` in the headers and the body, which comes out decoded and without trailers.
///
/// Call [`Secrets::prepare`] on the request first: a response that cannot be decoded becomes a 502.
pub fn mask(response: Response<Body>, secrets: &Secrets) -> Response<Body> {
    let (mut head, encoded) = response.into_parts();
    let plain = match decode(&mut head.headers, encoded) {
        Ok(plain) => plain,
        Err(error) => return refuse(StatusCode::BAD_GATEWAY, error.to_string()),
    };
    head.extensions.remove::<hyper::ext::ReasonPhrase>();
    for value in head.headers.values_mut() {
        if let Some(hidden) = secrets.hide(value.as_bytes()) {
            *value = HeaderValue::from_bytes(&hidden).unwrap_or(HeaderValue::from_static("*"));
        }
    }
    let masked = Masked { plain: Some(plain), secrets: secrets.clone(), held: Bytes::new() };
    Response::from_parts(head, body::boxed(masked))
}

struct Masked {
    /// `None` once the body has ended.
    plain: Option<Body>,
    secrets: Secrets,
    held: Bytes,
}

impl Masked {
    fn pass(&mut self, mut chunk: Bytes) -> Bytes {
        if !self.held.is_empty() {
            let mut joined = BytesMut::from(std::mem::take(&mut self.held));
            joined.extend_from_slice(&chunk);
            chunk = joined.freeze();
        }
        let mut chunk = self.secrets.hide(&chunk).map_or(chunk, Bytes::from);
        self.held = Bytes::copy_from_slice(&chunk.split_off(self.secrets.undecided_from(&chunk)));
        chunk
    }
}

impl hyper::body::Body for Masked {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let this = self.get_mut();
        while let Some(plain) = &mut this.plain {
            let output = match ready!(Pin::new(plain).poll_frame(cx)).transpose()? {
                Some(frame) => this.pass(frame.into_data().unwrap_or_default()),
                None => {
                    this.plain = None;
                    std::mem::take(&mut this.held)
                }
            };
            if !output.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(output))));
            }
        }
        Poll::Ready(None)
    }

    fn is_end_stream(&self) -> bool {
        self.held.is_empty() && self.plain.as_ref().is_none_or(Body::is_end_stream)
    }
}
