//! The ways a call ends without a result, and how each is put to the client.

use ic_mcp::server_edge::Failure;
use ic_mcp::{Object, Reply, RpcError, raw};
use serde_json::json;

use crate::local_client::blocks;

pub(super) type Outcome = Result<Object<'static>, Stop>;

#[derive(Debug, Clone)]
pub(super) enum Stop {
    /// The gateway said no. `text` starts with one of the stable prefixes, such as `DENIED:`.
    /// `rule` is set where no verdict of the policy is the cause.
    Refused { rule: Option<&'static str>, text: String },
    /// A refusal for which MCP has an error of its own, such as for an unknown prompt.
    Unknown { rule: &'static str, error: RpcError },
    /// The server gave no answer.
    Failed(String),
    /// An error that reaches the client as it is.
    Protocol(RpcError),
}

impl Stop {
    pub(super) fn refused(rule: &'static str, text: String) -> Self {
        Self::Refused { rule: Some(rule), text }
    }

    pub(super) fn withheld(tool: &str) -> Self {
        let text = format!(
            "DENIED: {tool:.200} is new or has changed, and is withheld until the user accepts it \
             with `ic-gateway lock` (rule: tool-withheld)"
        );
        Self::refused("tool-withheld", text)
    }

    pub(super) fn by_verdict(text: String) -> Self {
        Self::Refused { rule: None, text }
    }

    pub(super) fn from_server(server: &str, failure: Failure) -> Self {
        match failure {
            Failure::Server(error) => Self::Protocol(error),
            Failure::Lost(cause) => {
                Self::Failed(format!("Error: no answer from the server `{server}`: {cause}"))
            }
        }
    }

    pub(super) fn into_tool_result(self) -> Reply {
        match self {
            Self::Refused { text, .. } | Self::Failed(text) => Ok(Object::new()
                .with("content", &json!([{"type": "text", "text": text}]))
                .with("isError", &true)),
            other => Err(other.into()),
        }
    }
}

impl From<Stop> for RpcError {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Refused { text, .. } => Self::new(Self::REFUSED, text),
            Stop::Failed(text) => Self::internal(text),
            Stop::Unknown { error, .. } | Stop::Protocol(error) => error,
        }
    }
}

pub(super) fn is_error(result: &Object) -> bool {
    result.get("isError").is_some_and(|flag| flag.get() == "true")
}

/// If the server reported an error, puts in front of it whatever `preface` makes of its text.
pub(super) fn preface_error(outcome: &mut Outcome, preface: impl FnOnce(&str) -> Option<String>) {
    match outcome {
        Ok(result) if is_error(result) => {
            let Some(preface) = preface(&blocks(result).join("\n")) else { return };
            let mut content: Vec<Object> = result.read("content").unwrap_or_default();
            match content.first_mut().and_then(|block| Some((block.string("text")?, block))) {
                Some((text, block)) => block.set("text", &format!("{preface}\n{text}")),
                None => content.insert(0, Object::new().with("type", "text").with("text", &preface)),
            }
            let content = raw(&content);
            result.set("content", &content);
        }
        Err(Stop::Protocol(error)) => {
            let text = error.to_string();
            if let Some(preface) = preface(&text) {
                error.as_object_mut().set("message", &format!("{preface}\n{text}"));
            }
        }
        _ => {}
    }
}
