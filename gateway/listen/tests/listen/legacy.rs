//! Sessions, resumption and HTTP+SSE.

use std::time::Duration;

use ic_listen::Limits;
use ic_mcp::ListKind;
use serde_json::json;

use crate::client::{call, soon};
use crate::stub::start;

#[tokio::test]
async fn a_session_answers_in_plain_json_until_it_is_deleted() {
    let (_stub, _listeners, client) = start(Limits::default()).await;
    let session = client.session().await;
    assert_eq!(
        session.post(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await.status,
        202
    );
    let answer = session.post(call("echo", json!({"a": 1}))).await;
    assert_eq!(answer.header("content-type"), "application/json");
    assert_eq!(answer.json().await["result"], json!({"a": 1}));
    assert_eq!(
        session.post(call("fail", json!({"code": -32601}))).await.outcome().await,
        (200, Some(-32601))
    );
    assert_eq!(session.post("{").await.outcome().await, (400, Some(-32700)));
    assert_eq!(session.send("DELETE", "/mcp", "").await.status, 200);
    assert_eq!(session.probe().await, 404);
}

#[tokio::test]
async fn only_one_revision_may_send_batches() {
    let (_stub, _listeners, client) = start(Limits::default()).await;
    let batch = json!([call("echo", json!({})), call("echo", json!({}))]);
    let answers = client.session_of("2025-03-26").await.post(&batch).await.json().await;
    assert_eq!(answers.as_array().unwrap().len(), 2);
    assert_eq!(client.session().await.post(&batch).await.outcome().await, (400, Some(-32600)));
}

#[tokio::test]
async fn a_call_outlives_its_connection_and_is_resumed_where_it_broke_off() {
    let (stub, _listeners, client) = start(Limits::default()).await;
    let session = client.session().await;
    let mut broken = session.post(call("report", json!({"done": true}))).await;
    let (priming, before) = (broken.event().await.unwrap(), broken.event().await.unwrap());
    assert_eq!(priming.data, "");
    drop(broken);
    client.until("connections", 1).await;
    stub.tools.until_waiting(1).await;

    let mut live = session.with("last-event-id", &before.id).get("/mcp").await;
    stub.tools.gate.add_permits(1);
    assert_eq!(live.message().await["method"], "after");
    assert_eq!(live.message().await["result"]["done"], true);
    assert!(live.event().await.is_none());

    let mut replayed = session.with("last-event-id", &priming.id).get("/mcp").await;
    assert_eq!(replayed.message().await["method"], "before");
    let other_session = client.session().await;
    assert_eq!(other_session.with("last-event-id", &priming.id).get("/mcp").await.status, 410);
}

#[tokio::test]
async fn a_response_too_large_to_keep_is_delivered_but_not_replayed() {
    let (stub, _listeners, client) = start(Limits { replay_bytes: 4096, ..Limits::default() }).await;
    let session = client.session().await;
    stub.tools.gate.add_permits(2);
    for (size, status) in [(100, 200), (5000, 410)] {
        let mut stream = session.post(call("report", json!({"text": "x".repeat(size)}))).await;
        let (first, mut last) = (stream.event().await.unwrap(), String::new());
        while let Some(event) = stream.event().await {
            last = event.data;
        }
        assert!(last.len() > size);
        assert_eq!(session.with("last-event-id", &first.id).get("/mcp").await.status, status);
    }
}

#[tokio::test]
async fn an_ended_session_gives_up_its_room_for_resumption() {
    for (ends, status) in [(false, 410), (true, 200)] {
        let (stub, _listeners, client) = start(Limits { replay_bytes: 5000, ..Limits::default() }).await;
        stub.tools.gate.add_permits(3);
        let (mine, other) = (client.session().await, client.session().await);
        let mut ids = Vec::new();
        for (session, is_last_call) in [(&mine, false), (&other, ends), (&mine, false)] {
            let mut stream = session.post(call("report", json!({"text": "x".repeat(1600)}))).await;
            ids.push(stream.event().await.unwrap().id);
            while stream.event().await.is_some() {}
            if is_last_call {
                assert_eq!(session.send("DELETE", "/mcp", "").await.status, 200);
            }
        }
        assert_eq!(mine.with("last-event-id", &ids[0]).get("/mcp").await.status, status);
    }
}

#[tokio::test]
async fn a_slow_call_becomes_a_stream_with_keep_alives_and_can_be_cancelled() {
    let brief = Duration::from_millis(20);
    let (stub, _listeners, client) =
        start(Limits { plain_answer: brief, keep_alive: brief, ..Limits::default() }).await;
    let session = client.session_of("2025-06-18").await;
    let mut stream = session.post(call("wait", json!({}))).await;
    for _ in 0..3 {
        assert_eq!(stream.block().await.unwrap(), ":\n\n", "this revision must not be primed");
    }
    session
        .post(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}))
        .await;
    stub.tools.until_waiting(0).await;
    assert!(stream.event().await.is_none());
}

#[tokio::test]
async fn a_question_travels_on_its_call_and_only_its_session_can_answer() {
    let (_stub, _listeners, client) = start(Limits::default()).await;
    let (session, other) = (client.session().await, client.session().await);
    let mut stream = session.post(call("ask", json!({}))).await;
    let id = stream.message().await["id"].take();
    for (from, name) in [(&other, "other"), (&session, "own")] {
        assert_eq!(
            from.post(json!({"jsonrpc": "2.0", "id": id, "result": {"from": name}})).await.status,
            202
        );
    }
    assert_eq!(stream.message().await["result"]["from"], "own");
}

#[tokio::test]
async fn each_notification_reaches_the_newest_standing_stream_once() {
    let (stub, _listeners, client) = start(Limits::default()).await;
    let session = client.session().await;
    stub.audience.list_changed(ListKind::Tools);
    let mut first = session.get("/mcp").await;
    assert_eq!(first.message().await["method"], "notifications/tools/list_changed");
    let mut second = session.get("/mcp").await;
    assert!(first.event().await.is_none());
    stub.audience.list_changed(ListKind::Prompts);
    assert_eq!(second.message().await["method"], "notifications/prompts/list_changed");
}

#[tokio::test]
async fn the_old_transport_answers_on_its_stream_and_ends_with_it() {
    let (stub, _listeners, client) = start(Limits::default()).await;
    let mut stream = client.get("/sse").await;
    let (path, message) = (stream.event().await.unwrap().data, call("echo", json!({"a": 1})));
    assert_eq!(
        client.with("authorization", "Bearer token-b").send("POST", &path, &message).await.status,
        404
    );
    assert_eq!(client.send("POST", "/sse", &message).await.status, 405);
    assert_eq!(client.send("POST", &path, &message).await.status, 202);
    assert_eq!(stream.message().await["result"]["a"], 1);
    client.send("POST", &path, call("wait", json!({}))).await;
    stub.tools.until_waiting(1).await;
    drop(stream);
    stub.tools.until_waiting(0).await;
    assert_eq!(client.send("POST", &path, &message).await.status, 404);
}

#[tokio::test]
async fn a_drain_answers_open_calls_and_ends_idle_streams() {
    let (stub, listeners, client) = start(Limits::default()).await;
    let session = client.session().await;
    let (mut standing, _silent) = (session.get("/mcp").await, client.connect().await);
    let mut stream = session.post(call("report", json!({"done": true}))).await;
    let drain = tokio::spawn(listeners.drain(std::future::pending()));
    soon(async { while tokio::net::TcpStream::connect(&client.address).await.is_ok() {} }).await;
    assert!(!drain.is_finished());
    stub.tools.gate.add_permits(1);
    while stream.message().await["result"]["done"] != true {}
    while standing.block().await.is_some() {}
    soon(drain).await.unwrap();
}

#[tokio::test]
async fn a_drain_cancels_what_outlasts_its_grace() {
    let (stub, listeners, client) = start(Limits::default()).await;
    let _stream = client.session().await.post(call("report", json!({}))).await;
    stub.tools.until_waiting(1).await;
    soon(listeners.drain(async {})).await;
    stub.tools.until_waiting(0).await;
}
