//! Reading HTTP responses, for both the MCP transports and OAuth.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::StatusCode;
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};

use crate::Error;

pub(crate) type Response = hyper::Response<Incoming>;

pub(crate) const USER_AGENT: HeaderValue =
    HeaderValue::from_static(concat!("ic-gateway/", env!("CARGO_PKG_VERSION")));
pub(crate) const EVENT_STREAM: &str = "text/event-stream";
/// How long to wait for a message that has no caller with a timeout of its own.
pub(crate) const DELIVERY_DEADLINE: Duration = Duration::from_secs(30);

pub(crate) fn is_event_stream(response: &Response) -> bool {
    let content_type = response.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = content_type.and_then(|value| value.split(';').next()).unwrap_or_default();
    response.status().is_success() && media_type.trim().eq_ignore_ascii_case(EVENT_STREAM)
}

pub(crate) async fn read_body(body: Incoming, limit: usize) -> Result<Bytes, Error> {
    match Limited::new(body, limit).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => {
            Err(Error(format!("the server's answer is larger than {limit} bytes")))
        }
        Err(_) => Err(outcome_unknown("the connection broke during the answer")),
    }
}

pub(crate) fn outcome_unknown(what: &str) -> Error {
    Error(format!("{what}; the request may have had its effect, and was not sent again"))
}

pub(crate) fn no_answer(status: StatusCode) -> Error {
    Error(format!("the server answered HTTP {status}, without an MCP response"))
}
