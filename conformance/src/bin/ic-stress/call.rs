//! Tool calls that can be followed from client to log to server, by a tag among their arguments.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};

/// The server that nothing harms.
pub(crate) const STEADY: &str = "steady";
/// A file in the workspace.
pub(crate) const NOTE: &str = "note.txt";

/// Also the id of its call's request.
pub(crate) type Tag = u64;

/// The tags in a text of any kind. One that a crash cut short lacks its closing quote, and is not counted.
pub(crate) fn tags_in(text: &str) -> impl Iterator<Item = Tag> {
    text.split(r#""tag":"t"#).skip(1).filter_map(|rest| rest.split_once('"')?.0.parse().ok())
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Expected {
    Success,
    /// The call must not reach a server.
    Refusal,
    Either,
}

pub(crate) struct Call {
    pub(crate) tag: Tag,
    pub(crate) expect: Expected,
    name: String,
    arguments: Value,
}

impl Call {
    pub(crate) fn new(server: &str, tool: &str, mut arguments: Value, expect: Expected) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let tag = NEXT.fetch_add(1, Relaxed);
        arguments["tag"] = format!("t{tag}").into();
        Self { tag, expect, name: format!("{server}__{tool}"), arguments }
    }

    pub(crate) fn echo(server: &str, expect: Expected) -> Self {
        Self::new(server, "echo", json!({}), expect)
    }

    /// An `echo` whose log lines may span pages, so that a write can be cut in the middle.
    pub(crate) fn padded(rng: &mut Rng, max_bytes: usize, expect: Expected) -> Self {
        let bytes = if rng.bool() { 0 } else { rng.usize(..max_bytes) };
        Self::new(STEADY, "echo", json!({"padding": "x ".repeat(bytes / 2)}), expect)
    }

    /// Mostly small calls, with some of each other way through the gateway.
    pub(crate) fn mixed(rng: &mut Rng, server: &str, allowed: Expected) -> Self {
        let (tool, arguments, expect) = match rng.u8(..100) {
            0..3 => ("read_file", json!({"path": "~/.ssh/id_test"}), Expected::Refusal),
            3..5 => ("big", json!({"bytes": "not a number"}), Expected::Refusal),
            5..7 => ("unheard_of", json!({}), Expected::Refusal),
            7 => ("big", json!({"bytes": rng.u32(..64 << 10)}), allowed),
            8..10 => ("sleep", json!({"ms": rng.u8(..20), "steps": 2}), allowed),
            10..20 => ("read_file", json!({"path": NOTE}), allowed),
            _ => ("echo", json!({}), allowed),
        };
        Self::new(server, tool, arguments, expect)
    }

    pub(crate) fn request(&self) -> String {
        let params =
            json!({"name": self.name, "arguments": self.arguments, "_meta": {"progressToken": self.tag}});
        json!({"jsonrpc": "2.0", "id": self.tag, "method": "tools/call", "params": params}).to_string()
    }

    /// Checks that `response` is one that this call may get.
    pub(crate) fn answered(&self, response: &Value) -> Result<Answer> {
        let (name, result) = (&self.name, &response["result"]);
        let succeeded = result.is_object() && result["isError"] != true;
        let unwanted = if succeeded { Expected::Refusal } else { Expected::Success };
        ensure!(self.expect != unwanted, "{name} was due a {:?}, and got {response}", self.expect);
        if succeeded && name.ends_with("__echo") {
            let echoed = tags_in(result["content"][0]["text"].as_str().unwrap_or_default()).next();
            ensure!(echoed == Some(self.tag), "call {} got the answer to {echoed:?}", self.tag);
        }
        let outcome = match succeeded {
            true => Outcome::Succeeded,
            false if response.to_string().contains("audit-unavailable") => Outcome::Unrecordable,
            false if self.expect == Expected::Refusal => Outcome::Refused,
            false => Outcome::Failed,
        };
        Ok(Answer { tag: self.tag, outcome })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Answer {
    pub(crate) tag: Tag,
    pub(crate) outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Succeeded,
    Refused,
    /// Refused because the log could not be written.
    Unrecordable,
    /// It may or may not have reached its server.
    Failed,
}

pub(crate) fn count(answers: &[Answer], outcome: Outcome) -> usize {
    answers.iter().filter(|answer| answer.outcome == outcome).count()
}

/// The error of a call whose connection ended. It is expected when the gateway has been killed.
#[derive(Debug)]
pub(crate) struct Disconnected;

impl std::fmt::Display for Disconnected {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the connection to the gateway ended")
    }
}
