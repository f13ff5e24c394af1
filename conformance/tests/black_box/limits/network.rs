//! The listener and the proxy. Nothing here is dialled but the gateway and a mock provider.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;

use serde_json::json;

use super::*;
use crate::harness::DEADLINE;
use crate::listen_support::{Running, listen_command};
use crate::models::{Agent, provider};

/// Passes unless the head is refused for its size.
fn takes_head(mut stream: impl Read + Write, head: &str) -> Outcome {
    stream.write_all(head.as_bytes()).unwrap();
    let status = BufReader::new(stream).lines().next().unwrap().unwrap();
    passes_if(status.contains(" 200 ") || status.contains(" 403 "), status)
}

#[test]
fn a_head_sent_to_the_listener() {
    let world = World::default();
    let gateway = Running::start(&mut capped(&listen_command(&world)));
    edge(64 << 10, " 431 ", |bytes| {
        let stream = TcpStream::connect(&gateway.http.address).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        takes_head(stream, &padded("GET /healthz HTTP/1.1\r\nHost: localhost\r\nA: @\r\n\r\n", bytes))
    });
}

#[test]
fn the_proxy() {
    let world = World::default();
    world.settings(json!({"network": {"deniedDomains": ["denied.test"]}}));
    let (socket, file) = (world.path("proxy.sock"), world.path("agent.env"));
    let flags: [&str; 3] = [&format!("--proxy-listen=unix:{socket}"), "--agent-env", &file];
    let mut client = spawn(&world, Era::Legacy, &flags).opened();
    let send = |head: &str| {
        let stream = UnixStream::connect(&socket).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        takes_head(stream, head)
    };
    let head = |headers: &str| format!("CONNECT denied.test:443 HTTP/1.1\r\n{headers}\r\n");
    edge(64 << 10, " 431 ", |bytes| send(&padded(&head("A: @\r\n"), bytes)));
    edge(100, " 431 ", |count| send(&head(&"A: b\r\n".repeat(count))));
    fill(256, "256 hosts are open", |number| {
        let arguments = json!({"domain": format!("h{number}.test"), "justification": "docs"});
        answered(client.call("proxy__add_proxy_domain", arguments))
    });
}

#[test]
fn a_request_to_a_model() {
    let (world, (url, _requests)) = (World::default(), provider());
    world.settings(json!({"openaiApiKey": "made-up-real-key", "openaiBaseUrl": url}));
    let agent = Agent::spawn(&world, &mut capped(&Agent::command(&world)));
    let post = |length: usize, body: &str| {
        let status = agent.post("api.openai.com", agent.variable("OPENAI_API_KEY"), length, body);
        passes_if(status == 200, status.to_string())
    };
    let holding = |value: String| {
        let body = format!(r#"{{"model":"m","a":{value}}}"#);
        post(body.len(), &body)
    };
    edge(127, "400", |depth| holding(nested(depth - 1)));
    edge(1_000_000, "400", |values| holding(json!(vec![0; values - 3]).to_string()));
    // The refusal follows the announced length, and would race with a body that was still being sent.
    edge(32 << 20, "413", |bytes| match bytes > 32 << 20 {
        true => post(bytes, ""),
        false => post(bytes, &padded(r#"{"model":"m","a":"@"}"#, bytes)),
    });
}
