//! What is asked of the policy, and what it answers.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Arguments, Role};

/// Ordered from the most lenient to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Allow,
    Escalate,
    Deny,
}

impl Decision {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Escalate => "escalate",
            Self::Deny => "deny",
        }
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Verdict {
    pub decision: Decision,
    pub rule: String,
    pub reason: String,
}

impl Verdict {
    pub(crate) fn new(decision: Decision, rule: &str, reason: impl Into<String>) -> Self {
        Self { decision, rule: rule.to_owned(), reason: reason.into() }
    }

    pub(crate) fn deny(rule: &str, reason: impl Into<String>) -> Self {
        Self::new(Decision::Deny, rule, reason)
    }
}

/// Quotes an agent's text for a reason: short, and with control characters escaped.
pub(crate) fn quoted(text: &str) -> String {
    const MAX_CHARS: usize = 200;
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// One MCP request, as far as the policy looks at it.
#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    pub method: &'a str,
    /// The tool's or prompt's name, or the resource's URI.
    pub name: &'a str,
    pub arguments: &'a Arguments,
    /// The last [`Judgement::sets_working_dir`] of a call to this server that succeeded.
    pub working_dir: Option<&'a Path>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ResolvedValue {
    pub role: Role,
    /// The canonical form. For a git remote, the URL that its name stands for.
    pub value: String,
    /// Whether this value is among the causes of an escalation.
    pub escalated: bool,
}

#[derive(Debug, Clone)]
pub struct Judgement {
    pub verdict: Verdict,
    pub values: Vec<ResolvedValue>,
    /// The arguments to send, if they differ from those received. All other bytes are kept.
    pub arguments: Option<Box<RawValue>>,
    /// The `file:` URI to send, if it differs from the one received.
    pub uri: Option<String>,
    /// The server's working directory once this call has succeeded.
    pub sets_working_dir: Option<PathBuf>,
}

impl From<Verdict> for Judgement {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, values: Vec::new(), arguments: None, uri: None, sets_working_dir: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub(crate) enum Method {
    #[serde(rename = "tools/call")]
    CallTool,
    #[serde(rename = "resources/read")]
    ReadResource,
    #[serde(rename = "prompts/get")]
    GetPrompt,
    #[serde(rename = "sampling/createMessage")]
    Sample,
    #[serde(rename = "elicitation/create")]
    Elicit,
    #[serde(rename = "completion/complete")]
    Complete,
}

impl Method {
    pub(crate) fn judged_as(method: &str) -> Option<Self> {
        Some(match method {
            "tools/call" => Self::CallTool,
            "resources/read" | "resources/subscribe" => Self::ReadResource,
            "prompts/get" => Self::GetPrompt,
            "sampling/createMessage" => Self::Sample,
            "elicitation/create" => Self::Elicit,
            "completion/complete" => Self::Complete,
            _ => return None,
        })
    }
}
