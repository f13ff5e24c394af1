//! One message received, both as text and parsed, with the assertions that tests make on replies.

use serde_json::Value;

pub struct Reply {
    pub line: String,
    /// `null` where serde_json cannot hold the message, as with a lone surrogate.
    pub message: Value,
}

impl Reply {
    pub fn parse(line: String) -> Self {
        Self { message: serde_json::from_str(&line).unwrap_or_default(), line }
    }

    #[track_caller]
    pub fn result(&self) -> &Value {
        self.message.get("result").unwrap_or_else(|| panic!("not a result: {:.2000}", self.line))
    }

    #[track_caller]
    pub fn error_code(&self) -> i64 {
        self.message["error"]["code"].as_i64().unwrap_or_else(|| panic!("not an error: {:.2000}", self.line))
    }

    /// Whether this is a JSON-RPC error or a tool's error result.
    pub fn failed(&self) -> bool {
        self.message.get("error").is_some() || self.message["result"]["isError"] == true
    }

    /// The text of a tool call that succeeded.
    #[track_caller]
    pub fn text(&self) -> &str {
        assert!(!self.failed(), "the call failed: {:.2000}", self.line);
        self.result()["content"][0]["text"].as_str().unwrap()
    }

    /// That text, parsed. For `echo` it is the request as the server received it.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(self.text()).unwrap()
    }

    /// The text of a tool call that failed, which must start with `prefix`.
    #[track_caller]
    pub fn refusal(&self, prefix: &str) -> &str {
        let text = self.result()["content"][0]["text"].as_str().unwrap();
        assert!(self.failed() && text.starts_with(prefix), "expected `{prefix}`: {:.2000}", self.line);
        text
    }
}
