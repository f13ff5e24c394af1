//! However its bytes arrive, an event stream gives the events that a reading of the whole text gives.

#[expect(dead_code, reason = "only the parser is used")]
#[path = "../../../gateway/remote/src/events.rs"]
mod events;

use bytes::Bytes;

use self::events::{Event, Parser, ResumePoint};

const LIMIT: usize = 64;
/// A longer stream may have a line that is too large by itself, which `plain_reading` knows nothing of.
const MAX_PLAIN_BYTES: usize = 4096;

pub(crate) const SEEDS: &[&[u8]] = &[
    b"\xef\xbb\xbfevent: endpoint\ndata: /m\n\n: comment\n\nid: 1\nretry: 250\ndata:\n\n",
    b"data: a\r\ndata:b\r\n\r\nevent: other\rdata: x\r\revent: message\ndata\ndata:  c\n\ndata: cut off",
    b"data: {\"result\":\"a text that is long enough to take the event past the limit\",\ndata: \"id\":7}\n\ndata: next\n\n",
];

#[derive(Debug, PartialEq)]
enum Seen {
    Message(Vec<u8>),
    Endpoint(Vec<u8>),
    Oversized,
}

pub(crate) fn check(input: &[u8]) -> bool {
    let whole = parse(input, input.len().max(1));
    for chunk_size in [1, 2, 7] {
        assert_eq!(parse(input, chunk_size), whole, "in chunks of {chunk_size}");
    }
    if input.len() <= MAX_PLAIN_BYTES {
        assert_eq!(whole, plain_reading(input));
    }
    !whole.is_empty()
}

fn parse(input: &[u8], chunk_size: usize) -> Vec<Seen> {
    let (mut parser, mut seen) = (Parser::new(LIMIT, ResumePoint::default()), Vec::new());
    for mut chunk in input.chunks(chunk_size).map(Bytes::copy_from_slice) {
        seen.extend(std::iter::from_fn(|| parser.feed(&mut chunk)).map(|event| match event {
            Event::Message(data) => Seen::Message(data),
            Event::Endpoint(data) => Seen::Endpoint(data),
            Event::Oversized(_) => Seen::Oversized,
        }));
    }
    seen
}

/// The standard's steps, except that any line may start with a byte-order mark and blank data is no event.
fn plain_reading(input: &[u8]) -> Vec<Seen> {
    // Each byte becomes the character of that number, so that text which is not UTF-8 survives.
    let text =
        input.iter().copied().map(char::from).collect::<String>().replace("\r\n", "\n").replace('\r', "\n");
    let (mut seen, mut name, mut data) = (Vec::new(), "", Vec::<&str>::new());
    for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
        if line.is_empty() {
            let bytes: Vec<u8> = std::mem::take(&mut data).join("\n").chars().map(|it| it as u8).collect();
            seen.extend(match std::mem::take(&mut name) {
                _ if bytes.len() > LIMIT => Some(Seen::Oversized),
                _ if bytes.trim_ascii().is_empty() => None,
                "" | "message" => Some(Seen::Message(bytes)),
                "endpoint" => Some(Seen::Endpoint(bytes)),
                _ => None,
            });
        }
        let line = line.strip_prefix("\u{ef}\u{bb}\u{bf}").unwrap_or(line);
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "data" => data.push(value),
            "event" => name = value,
            _ => {}
        }
    }
    seen
}
