//! Reads the result of a tool call.

use ic_mcp::Object;
use serde_json::value::RawValue;

/// The blocks of a tool's result: text as it is, anything else as JSON.
pub fn result_texts(result: &Object) -> Vec<String> {
    let blocks = result.read::<Vec<&RawValue>>("content").unwrap_or_default();
    let text = |block| Object::parse(block)?.string("text");
    blocks.into_iter().map(|block| text(block).unwrap_or_else(|| block.get().to_owned())).collect()
}

pub fn is_tool_error(result: &Object) -> bool {
    result.get("isError").is_some_and(|flag| flag.get() == "true")
}
