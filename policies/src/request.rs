//! A request together with the server that it is for: what a scenario, a log or a person writes down.

use std::fmt;

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::verdict::Method;
use crate::{Arguments, Request};

const CALL_TOOL: &str = "tools/call";

#[derive(Debug, Clone)]
pub struct ServerRequest {
    pub server: String,
    pub method: String,
    /// The tool's or prompt's name, or the resource's URI.
    pub name: String,
    pub arguments: Arguments,
}

impl ServerRequest {
    /// `method` defaults to `tools/call`, for which the result is `None` without a `tool`.
    pub fn new(
        server: String,
        method: Option<String>,
        tool: Option<String>,
        uri: Option<String>,
        arguments: Arguments,
    ) -> Option<Self> {
        let method = method.unwrap_or_else(|| CALL_TOOL.into());
        let name = match Method::judged_as(&method) {
            Some(Method::CallTool) => tool?,
            Some(Method::ReadResource) => {
                let among_arguments = || arguments.value()["uri"].as_str().map(str::to_owned);
                uri.or_else(among_arguments).or(tool).unwrap_or_default()
            }
            _ => tool.unwrap_or_else(|| method.clone()),
        };
        Some(Self { server, method, name, arguments })
    }

    pub fn is_tool_call(&self) -> bool {
        self.method == CALL_TOOL
    }

    pub fn request(&self) -> Request<'_> {
        Request { method: &self.method, name: &self.name, arguments: &self.arguments, working_dir: None }
    }
}

/// Untrusted text: escape it before it reaches a terminal.
impl fmt::Display for ServerRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.server)?;
        if !self.is_tool_call() && self.method != self.name {
            write!(f, "{} ", self.method)?;
        }
        write!(f, "{} {}", self.name, self.arguments.value())
    }
}

/// As a line of `policy eval`'s input.
impl Serialize for ServerRequest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("server", &self.server)?;
        if !self.is_tool_call() {
            map.serialize_entry("method", &self.method)?;
        }
        let is_resource = Method::judged_as(&self.method) == Some(Method::ReadResource);
        map.serialize_entry(if is_resource { "uri" } else { "tool" }, &self.name)?;
        map.serialize_entry("arguments", self.arguments.value())?;
        map.end()
    }
}
