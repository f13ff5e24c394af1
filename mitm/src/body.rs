//! The streamed body of an intercepted request or response.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};

const DISCARD_DEADLINE: Duration = Duration::from_secs(1);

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

/// Reads and drops the rest of a request's body. Call it before refusing the request: a client that is still sending
/// would otherwise see a broken connection instead of the refusal.
pub async fn discard(mut body: impl hyper::body::Body<Data = Bytes> + Unpin) {
    let reading = async { while body.frame().await.is_some_and(|frame| frame.is_ok()) {} };
    let _ = tokio::time::timeout(DISCARD_DEADLINE, reading).await;
}
