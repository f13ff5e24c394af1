//! An accepted JSON-RPC message means what a plain JSON parser reads, also after it is written again.
//! An accepted request repeats no key, and a message that is thrown away still gives up its id.

use std::collections::HashSet;

use ic_mcp::wire::{Frame, Id, Message, Salvage};
use ic_mcp::{Object, RpcError};
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub(crate) const SEEDS: &[&[u8]] = &[
    br#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"path":"\"/a\\","l":[{"a":1,"b":2}]}}}"#,
    br#"{"jsonrpc":"2.0","id":"a","method":"m","params":{"x":[{"path":1,"p\u0061th":2}]}}"#,
    b"{\"result\":{\"a\":[\r\n1e2,\n\"\\ud83d\\ude00\"],\"id\":2},\"jsonrpc\":\"2.0\",\"id\":-1.5}",
    br#"{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"no","data":[true]}}"#,
    br#"[{"jsonrpc":"2.0","method":"notifications/initialized"},{"jsonrpc":"2.0","id":7,"result":{}},5]"#,
];

pub(crate) fn check(input: &[u8]) -> bool {
    let Ok(message) = Message::parse(input) else { return false };
    check_message(&message, serde_json::from_slice(input).expect("what is accepted is JSON"));
    true
}

fn check_message(message: &Message, text: &RawValue) {
    let frame = match message {
        Message::Request(id, request) => Frame::request(id, &request.method, &request.params),
        Message::Notification(request) => Frame::notification(&request.method, &request.params),
        Message::Response(id, reply) => Frame::response(id.as_ref(), reply),
        Message::Batch(messages) => {
            let texts: Vec<&RawValue> = serde_json::from_str(text.get()).expect("a batch is an array");
            assert_eq!(messages.len(), texts.len());
            let accepted =
                messages.iter().zip(texts).filter_map(|(it, text)| Some((it.as_ref().ok()?, text)));
            return accepted.for_each(|(message, text)| check_message(message, text));
        }
    };
    assert!(!frame.bytes.contains(&b'\n') && !frame.bytes.contains(&b'\r'), "a frame is one line");
    assert!(Message::parse(&frame.bytes).is_ok(), "our own frame is refused");
    if !matches!(message, Message::Response(..)) {
        assert!(!repeats_a_key(text), "a request repeats a key");
    }
    if let Message::Request(id, _) | Message::Response(Some(id), _) = message {
        assert_eq!(salvaged_id(&frame.bytes).as_ref(), Some(id));
    }
    // The gateway relays some JSON that `Value` cannot hold, such as 1e400.
    let Ok(read) = serde_json::from_str::<Value>(text.get()) else { return };
    let written: Value = serde_json::from_slice(&frame.bytes).expect("a frame is JSON");
    for key in ["method", "result", "error"] {
        assert_eq!(read[key], written[key], "{key}");
    }
    if !matches!(message, Message::Response(..)) {
        let params = |it: &Value| if it["params"].is_null() { json!({}) } else { it["params"].clone() };
        assert_eq!((read.get("id"), params(&read)), (written.get("id"), params(&written)));
    }
}

fn repeats_a_key(json: &RawValue) -> bool {
    if let Some(object) = Object::parse(json) {
        let mut seen = HashSet::new();
        return object.iter().any(|(key, value)| !seen.insert(key) || repeats_a_key(value));
    }
    serde_json::from_str::<Vec<&RawValue>>(json.get()).is_ok_and(|items| items.into_iter().any(repeats_a_key))
}

fn salvaged_id(message: &[u8]) -> Option<Id> {
    let mut salvage = Salvage::default();
    message.chunks(7).for_each(|chunk| salvage.feed(chunk));
    salvage.reject(RpcError::too_large(0)).id
}
