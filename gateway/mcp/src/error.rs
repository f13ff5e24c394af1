//! JSON-RPC errors, ours and those we relay.

use std::fmt::{self, Display};

use serde::Serialize;
use serde_json::json;

use crate::{Object, Revision};

/// What a request ends with.
pub type Reply = Result<Object<'static>, RpcError>;

/// An error object, kept whole so that a server's own reaches the client unchanged.
#[derive(Debug, Clone)]
pub struct RpcError(Object<'static>);

impl RpcError {
    pub const PARSE_ERROR: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL_ERROR: i64 = -32603;
    /// Before 2026-07-28, which uses [`Self::INVALID_PARAMS`].
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_VERSION: i64 = -32022;
    pub const URL_ELICITATION_REQUIRED: i64 = -32042;
    /// The gateway refused the request. Outside the range that JSON-RPC and MCP reserve.
    pub const REFUSED: i64 = -31403;

    pub fn new(code: i64, message: impl Display) -> Self {
        Self(Object::new().with("code", &code).with("message", &message.to_string()))
    }

    #[must_use]
    pub fn with_data(self, data: &impl Serialize) -> Self {
        Self(self.0.with("data", data))
    }

    #[must_use]
    pub fn with_code(self, code: i64) -> Self {
        Self(self.0.with("code", &code))
    }

    pub fn parse_error(cause: impl Display) -> Self {
        Self::new(Self::PARSE_ERROR, format_args!("Parse error: {cause}"))
    }

    pub fn invalid_request(cause: impl Display) -> Self {
        Self::new(Self::INVALID_REQUEST, format_args!("Invalid request: {cause}"))
    }

    pub fn too_large(limit: usize) -> Self {
        Self::invalid_request(format_args!(
            "the message is larger than {limit} bytes (limits.maxMessageBytes)"
        ))
    }

    pub fn method_not_found(method: &str) -> Self {
        Self::new(Self::METHOD_NOT_FOUND, format_args!("Method not found: {method:.200}"))
    }

    pub fn unsupported_version(requested: &str) -> Self {
        Self::new(Self::UNSUPPORTED_VERSION, "Unsupported protocol version")
            .with_data(&json!({"supported": Revision::ALL.map(Revision::as_str), "requested": requested}))
    }

    pub fn invalid_params(cause: impl Display) -> Self {
        Self::new(Self::INVALID_PARAMS, cause)
    }

    pub fn internal(cause: impl Display) -> Self {
        Self::new(Self::INTERNAL_ERROR, cause)
    }

    pub fn code(&self) -> i64 {
        self.0.read("code").unwrap_or(Self::INTERNAL_ERROR)
    }

    pub fn as_object(&self) -> &Object<'static> {
        &self.0
    }

    pub fn as_object_mut(&mut self) -> &mut Object<'static> {
        &mut self.0
    }
}

impl From<Object<'static>> for RpcError {
    fn from(object: Object<'static>) -> Self {
        Self(object)
    }
}

impl Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.string("message") {
            Some(message) => f.write_str(&message),
            None => write!(f, "error {}", self.code()),
        }
    }
}

impl std::error::Error for RpcError {}
