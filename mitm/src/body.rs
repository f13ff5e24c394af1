//! The streamed body of an intercepted request or response.

use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};

pub type BodyError = Box<dyn std::error::Error + Send + Sync>;

/// `Body::default()` is empty.
pub type Body = BoxBody<Bytes, BodyError>;

pub fn full(bytes: impl Into<Bytes>) -> Body {
    boxed(Full::new(bytes.into()))
}

pub fn boxed(
    body: impl hyper::body::Body<Data = Bytes, Error: Into<BodyError>> + Send + Sync + 'static,
) -> Body {
    body.map_err(Into::into).boxed()
}
