//! Clients that take too much, too slowly or too long.

use std::time::Duration;

use ic_listen::Limits;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::client::{Client, call, soon};
use crate::stub::start;

const BRIEF: Duration = Duration::from_secs(1);

pub(crate) async fn written(client: &Client, text: &str) -> TcpStream {
    let mut stream = client.connect().await;
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

pub(crate) async fn until_closed(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    let _ = soon(stream.read_to_end(&mut bytes)).await;
    String::from_utf8(bytes).unwrap()
}

#[tokio::test]
async fn a_body_past_the_limit_is_refused_however_it_is_framed() {
    let (_stub, _listeners, client) = start(Limits { message_bytes: 1000, ..Limits::default() }).await;
    let session = client.session().await;
    for (size, status) in [(1000, 200), (1001, 413), (8 << 20, 413)] {
        let mut body = call("echo", json!({})).to_string();
        body.push_str(&" ".repeat(size - body.len()));
        assert_eq!(session.post(&body).await.status, status);
        let chunked =
            format!("{}{size:x}\r\n{body}\r\n0\r\n\r\n", session.head("transfer-encoding: chunked"));
        let answer = until_closed(written(&session, &chunked).await).await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{answer}");
    }
    assert_eq!(session.with("x-filler", &"x".repeat(66_000)).probe().await, 431);
}

#[tokio::test]
async fn a_slow_sender_is_cut_off_while_others_are_served() {
    let (_stub, _listeners, client) =
        start(Limits { first_request: BRIEF, body: BRIEF, ..Limits::default() }).await;
    let session = client.session().await;
    let in_head = written(&client, "POST /mcp HTTP/1.1\r\n").await;
    let in_body = written(&client, &(session.head("content-length: 100") + "{")).await;
    assert_eq!(session.probe().await, 200);
    assert_eq!(until_closed(in_head).await, "");
    assert!(until_closed(in_body).await.starts_with("HTTP/1.1 408"));
}

#[tokio::test]
async fn a_client_that_never_reads_is_cut_off_while_others_are_served() {
    let limits = Limits { stalled_write: BRIEF, plain_answer: Duration::from_secs(60), ..Limits::default() };
    let (_stub, _listeners, client) = start(limits).await;
    let (session, body) = (client.session().await, call("large", json!({})).to_string());
    let request = session.head(&format!("content-length: {}", body.len())) + &body;
    assert!(until_closed(written(&client, &request).await).await.len() > 32 << 20);
    let deaf = written(&client, &request).await;
    soon(deaf.readable()).await.unwrap();
    assert_eq!(session.probe().await, 200);
    client.until("connections", 1).await;
    assert!(until_closed(deaf).await.len() < 32 << 20);
}

#[tokio::test]
async fn neither_strangers_nor_one_principal_can_take_every_connection() {
    let (_stub, _listeners, ann) = start(Limits { connections: 6, ..Limits::default() }).await;
    let mut strangers = Vec::new();
    for _ in 0..20 {
        strangers.push(ann.connect().await);
    }
    let streams =
        [ann.get("/sse").await, ann.get("/sse").await, ann.get("/sse").await, ann.get("/sse").await];
    assert_eq!(streams.each_ref().map(|stream| stream.status), [200, 200, 200, 429]);
    assert_eq!(ann.with("authorization", "Bearer token-b").get("/sse").await.status, 200);
}

#[tokio::test]
async fn a_full_session_table_drops_its_longest_idle_and_never_one_in_use() {
    let (_stub, _listeners, client) = start(Limits { sessions_per_principal: 2, ..Limits::default() }).await;
    let (listening, abandoned) = (client.session().await, client.session().await);
    let mut first = listening.get("/mcp").await;
    first.block().await;
    let newest = client.session().await;
    assert_eq!((listening.probe().await, abandoned.probe().await), (200, 404));
    let mut second = newest.get("/mcp").await;
    second.block().await;
    assert_eq!(client.initialize("2025-11-25").await.status, 429);
    assert_eq!(client.with("authorization", "Bearer token-b").session().await.probe().await, 200);
}

#[tokio::test]
async fn a_session_expires_only_while_it_is_idle() {
    let (_stub, _listeners, client) = start(Limits { idle_session: 2 * BRIEF, ..Limits::default() }).await;
    let listening = client.session().await;
    let _stream = listening.get("/mcp").await;
    let idle = client.session().await;
    client.until("sessions", 1).await;
    assert_eq!((listening.probe().await, idle.probe().await), (200, 404));
}
