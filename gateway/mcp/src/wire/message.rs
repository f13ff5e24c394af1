//! The JSON-RPC envelope. It is always parsed and written again, while its payload stays as text.

use std::fmt;

use ic_base::json::{Key, check_depth, check_keys_and_depth};
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::id::Id;
use super::object::{Object, raw};
use super::salvage::{Rejected, Salvage};
use crate::{Reply, RpcError};

/// Deep enough for any real request, and shallow enough for the schema validator's recursion.
const MAX_REQUEST_DEPTH: usize = 100;
/// The gateway never recurses into a response, so this limit only protects the receiver.
const MAX_RESPONSE_DEPTH: usize = 1000;
const MAX_BATCH: usize = 256;

/// What a request or a notification says.
#[derive(Debug)]
pub struct Request {
    pub method: String,
    pub params: Object<'static>,
}

#[derive(Debug)]
pub enum Message {
    Request(Id, Request),
    Notification(Request),
    /// An error may come without an id.
    Response(Option<Id>, Reply),
    Batch(Vec<Result<Message, Rejected>>),
}

impl Message {
    pub fn parse(bytes: &[u8]) -> Result<Self, Rejected> {
        let parsed = match std::str::from_utf8(bytes) {
            Ok(text) if text.trim_start().starts_with('[') => Self::parse_batch(text),
            Ok(text) => Self::parse_one(text),
            Err(error) => Err(RpcError::parse_error(error)),
        };
        parsed.map_err(|error| rejected(bytes, error))
    }

    fn parse_batch(text: &str) -> Result<Self, RpcError> {
        let elements: Vec<&RawValue> = serde_json::from_str(text).map_err(RpcError::parse_error)?;
        if elements.is_empty() || elements.len() > MAX_BATCH {
            return Err(RpcError::invalid_request(format!("a batch holds 1 to {MAX_BATCH} messages")));
        }
        let parse = |text: &str| Self::parse_one(text).map_err(|error| rejected(text.as_bytes(), error));
        Ok(Self::Batch(elements.iter().map(|element| parse(element.get())).collect()))
    }

    fn parse_one(text: &str) -> Result<Self, RpcError> {
        let envelope: Envelope = serde_json::from_str(text).map_err(|error| match error.is_data() {
            true => RpcError::invalid_request(error),
            false => RpcError::parse_error(error),
        })?;
        if envelope.version.map(RawValue::get) != Some(r#""2.0""#) {
            return Err(RpcError::invalid_request(r#"`jsonrpc` must be "2.0""#));
        }
        match (envelope.method, envelope.result, envelope.error) {
            (Some(method), None, None) => {
                check_keys_and_depth(text, MAX_REQUEST_DEPTH).map_err(RpcError::invalid_request)?;
                let request = Request { method, params: envelope.params.unwrap_or_default().into_owned() };
                match envelope.id.map(Id::new) {
                    None => Ok(Self::Notification(request)),
                    Some(Some(id)) => Ok(Self::Request(id, request)),
                    Some(None) => Err(RpcError::invalid_request("`id` must be a short string or a number")),
                }
            }
            (None, Some(result), None) => Self::response(text, envelope.id, Ok(result.into_owned())),
            (None, None, Some(error)) => Self::response(text, envelope.id, Err(error.into_owned().into())),
            _ => {
                Err(RpcError::invalid_request("a message has exactly one of `method`, `result` and `error`"))
            }
        }
    }

    fn response(text: &str, id: Option<&RawValue>, reply: Reply) -> Result<Self, RpcError> {
        check_depth(text, MAX_RESPONSE_DEPTH).map_err(RpcError::invalid_request)?;
        Ok(Self::Response(id.and_then(Id::new), reply))
    }
}

impl Object<'_> {
    /// Checks for a repeated key and for too great a depth, as is done for every incoming request.
    pub fn check_as_request(&self) -> Result<(), RpcError> {
        check_keys_and_depth(raw(self).get(), MAX_REQUEST_DEPTH).map_err(RpcError::invalid_request)
    }
}

fn rejected(bytes: &[u8], error: RpcError) -> Rejected {
    let mut salvage = Salvage::default();
    salvage.feed(bytes);
    salvage.reject(error)
}

/// Written by hand: a derived struct would also accept an array, and take `"id": null` for no id.
#[derive(Default)]
struct Envelope<'a> {
    version: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    method: Option<String>,
    params: Option<Object<'a>>,
    result: Option<Object<'a>>,
    error: Option<Object<'a>>,
}

impl<'de> Deserialize<'de> for Envelope<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Envelope::default())
    }
}

impl<'de> Visitor<'de> for Envelope<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(Key(key)) = map.next_key()? {
            match &*key {
                "jsonrpc" => self.version = Some(map.next_value()?),
                "id" => self.id = Some(map.next_value()?),
                "method" => self.method = map.next_value()?,
                "params" => self.params = map.next_value()?,
                "result" => self.result = map.next_value()?,
                "error" => self.error = map.next_value()?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(self)
    }
}

/// One outgoing message. It holds no line break, so it is one stdio line or one SSE `data` field.
#[derive(Debug, Clone)]
pub struct Frame {
    pub bytes: Vec<u8>,
    /// Set on a response, with the error's code if it is one.
    pub outcome: Option<Result<(), i64>>,
}

#[derive(Default, Serialize)]
struct Outgoing<'a> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Option<&'a Id>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    params: Option<&'a Object<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a Object<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Object<'a>>,
}

impl Outgoing<'_> {
    fn frame(self, outcome: Option<Result<(), i64>>) -> Frame {
        let payload = self.params.or(self.result).or(self.error);
        let mut bytes = Vec::with_capacity(payload.map_or(0, Object::size) + 128);
        // Strings and JSON text cannot fail to serialise into memory.
        let _ = serde_json::to_writer(&mut bytes, &Self { jsonrpc: "2.0", ..self });
        // In valid JSON a raw line break is only white space, but a receiver would split the message there.
        let mut at = 0;
        while let Some(offset) = memchr::memchr2(b'\n', b'\r', &bytes[at..]) {
            at += offset;
            bytes[at] = b' ';
        }
        Frame { bytes, outcome }
    }
}

impl Frame {
    pub fn request(id: &Id, method: &str, params: &Object) -> Self {
        Outgoing { id: Some(Some(id)), method: Some(method), params: Some(params), ..Outgoing::default() }
            .frame(None)
    }

    pub fn notification(method: &str, params: &Object) -> Self {
        let params = (!params.is_empty()).then_some(params);
        Outgoing { method: Some(method), params, ..Outgoing::default() }.frame(None)
    }

    pub fn response(id: Option<&Id>, reply: &Reply) -> Self {
        let error = reply.as_ref().err();
        Outgoing {
            id: Some(id),
            result: reply.as_ref().ok(),
            error: error.map(RpcError::as_object),
            ..Outgoing::default()
        }
        .frame(Some(error.map_or(Ok(()), |error| Err(error.code()))))
    }

    /// The answer to a batch.
    pub(crate) fn batch(responses: &[Vec<u8>]) -> Self {
        Self { bytes: [b"[", &*responses.join(&b','), b"]"].concat(), outcome: Some(Ok(())) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rejection(text: &str) -> (i64, Option<String>) {
        let rejected = Message::parse(text.as_bytes()).unwrap_err();
        (rejected.error.code(), rejected.id.map(|id| id.0.get().to_owned()))
    }

    #[test]
    fn a_bad_message_keeps_its_id_where_it_has_one() {
        for (text, code, id) in [
            ("Server v1.2 listening", -32700, None),
            (r#"{"jsonrpc":"2.0","id":7,"method":"ping","params":{"#, -32700, Some("7")),
            (
                r#"{"params":{"id":1,"s":"\"id\":2,"},"method":5,"jsonrpc":"2.0","id":"x"}"#,
                -32600,
                Some("\"x\""),
            ),
            (r#"{"jsonrpc":"2.0","id":3,"method":"a","method":"b"}"#, -32600, Some("3")),
            (r#"{"jsonrpc":"2.0","id":4,"method":"a","params":[1]}"#, -32600, Some("4")),
            (r#"{"jsonrpc":"2.0","id":null,"method":"a"}"#, -32600, None),
            (r#"{"id":5,"method":"a"}"#, -32600, Some("5")),
            ("[]", -32600, None),
        ] {
            assert_eq!(rejection(text), (code, id.map(str::to_owned)), "{text}");
        }
    }

    #[test]
    fn white_space_cannot_split_a_frame() {
        let text = "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"a\":[\r\n1e400,\n\"\\ud83d\"]}}";
        let Ok(Message::Response(id, reply)) = Message::parse(text.as_bytes()) else { panic!("no response") };
        let frame = Frame::response(id.as_ref(), &reply);
        assert_eq!(frame.bytes, br#"{"jsonrpc":"2.0","id":1,"result":{"a":[  1e400, "\ud83d"]}}"#);
    }

    proptest! {
        #[test]
        fn whatever_is_accepted_is_json(text in r#"(\{"jsonrpc":"2\.0","method":"m","params":)?[\[\]{}",:\\ 1aé]{0,24}"#) {
            if Message::parse(text.as_bytes()).is_ok() {
                prop_assert!(serde_json::from_str::<&RawValue>(&text).is_ok());
            }
        }
    }
}
