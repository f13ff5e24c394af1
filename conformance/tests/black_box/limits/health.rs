//! The size of the answer that `health` takes, from mocks that the test opened.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::thread;

use super::*;

/// Sends `answer` after the first line that `is_last`.
fn reply(mut stream: impl Read + Write, is_last: fn(&String) -> bool, answer: &str) {
    BufReader::new(&mut stream).lines().map_while(Result::ok).find(is_last);
    let _ = stream.write_all(answer.as_bytes());
}

#[test]
fn an_answer_to_a_ping() {
    let world = World::default();
    edge(4 << 10, "does not answer an MCP ping", |bytes| {
        let socket = world.path(&format!("{bytes}.sock"));
        let listener = UnixListener::bind(&socket).unwrap();
        let pong = padded(r#"{"jsonrpc":"2.0","id":0,"result":{"a":"@"}}"#, bytes) + "\n";
        thread::spawn(move || reply(listener.accept().unwrap().0, |_| true, &pong));
        succeeds(&world.command(&["health", &format!("unix:{socket}")]))
    });
}

#[test]
fn the_words_of_a_gateway_that_is_unwell() {
    let world = World::default();
    edge(4 << 10, "503", |bytes| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, words) = (listener.local_addr().unwrap().to_string(), padded("unwell @", bytes));
        let answer = format!("HTTP/1.1 503 X\r\nContent-Length: {bytes}\r\n\r\n{words}");
        thread::spawn(move || reply(listener.accept().unwrap().0, String::is_empty, &answer));
        let said = finish(&mut capped(&world.command(&["health", &address])), "").expect_code(1).stderr;
        passes_if(said.contains("unwell"), said)
    });
}
