//! Bad requests get the status that the specification names, reach no server, and cost others nothing.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::harness::{DEADLINE, Era, World, wait_until};
use crate::listen_support::{Answer, Running, call, listen_command};

#[test]
fn a_call_that_works_is_refused_with_one_header_changed() {
    let world = World::with_fixture(&[]);
    let gateway = Running::start(listen_command(&world).arg("--allow-host=gateway.test"));
    let (session, request) = (gateway.http.in_new_session(), call("fx__echo", json!({})));
    for (header, value, status) in [
        ("origin", "https://page.test", 403),
        ("host", "page.test", 403),
        ("authorization", "", 401),
        ("authorization", "Bearer a-guess", 401),
        ("mcp-session-id", "6f1c2a52-7f0e-4c55-9d53-0d1f6c1f7a10", 404),
        ("mcp-session-id", "", 400),
    ] {
        assert_eq!(session.with(header, value).post(&request).status, status, "{header}: {value}");
    }
    session.with("host", "gateway.test").with("origin", "http://gateway.test").post(&request).reply().text();
    assert_eq!(world.received("fx", "tools/call").len(), 1);
}

#[test]
fn a_header_that_disagrees_with_the_body_is_refused() {
    let schema =
        json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
    let tool = json!({"name": "query", "inputSchema": schema, "annotations": {"readOnlyHint": true}});
    let world = World::with_fixture(&[&format!("--tool={tool}")]);
    let gateway = Running::start(&mut listen_command(&world));
    let params = json!({"name": "fx__query", "arguments": {"region": "north"}});
    let request = gateway.http.client(Era::Modern).compose("tools/call", params);
    let agreeing = gateway.http.routing(&request).with("mcp-param-region", "north");
    for (header, value) in [
        ("mcp-name", "fx__echo"),
        ("mcp-method", "tools/list"),
        ("mcp-protocol-version", "2025-11-25"),
        ("mcp-param-region", "south"),
        ("mcp-param-region", ""),
    ] {
        let answer = agreeing.with(header, value).post(&request);
        assert_eq!((answer.status, answer.reply().error_code()), (400, -32020), "{header}: {value}");
    }
    agreeing.post(&request).reply().text();
    assert_eq!(world.received("fx", "tools/call").len(), 1);
}

#[test]
fn an_oversized_body_is_refused_before_it_is_sent() {
    let world = World::with_fixture(&[]);
    world.settings(json!({"limits": {"maxMessageBytes": 50_000}}));
    let gateway = Running::start(&mut listen_command(&world));
    let session = gateway.http.in_new_session();
    assert_eq!(Answer::read(session.start("POST /mcp", 50_001, "")).status, 413);
    session.post(format!("{:50000}", call("fx__echo", json!({})).to_string())).reply().text();
}

/// One test, so that the three waits overlap.
#[test]
fn slow_senders_and_a_client_that_never_reads_are_cut_off_while_others_are_served() {
    const LARGE: usize = 16 << 20;
    let world = World::with_fixture(&[]);
    let gateway = Running::start(&mut listen_command(&world));
    let session = gateway.http.in_new_session();
    let large = call("fx__big", json!({"bytes": LARGE})).to_string();

    let mut in_headers = TcpStream::connect(&gateway.http.address).unwrap();
    in_headers.set_read_timeout(Some(DEADLINE)).unwrap();
    in_headers.write_all(b"POST /mcp HTTP/1.1\r\n").unwrap();
    let in_body = session.start("POST /mcp", 100, "{");
    let mut deaf = session.start("POST /mcp", large.len(), &large);
    assert_eq!(session.post(&large).reply().text().len(), LARGE);

    assert_eq!(in_headers.read(&mut [0]).unwrap(), 0);
    assert_eq!(Answer::read(in_body).status, 408);
    wait_until("only the scrape to be connected", || {
        gateway.http.ask("GET /metrics").text().contains("ic_gateway_connections 1\n")
    });
    let mut received = Vec::new();
    let _ = deaf.read_to_end(&mut received);
    assert!(received.len() < LARGE);
}
