//! Stateless requests.

use ic_listen::Limits;
use ic_mcp::{ListKind, meta};
use serde_json::{Value, json};

use crate::client::{Client, call, soon};
use crate::stub::start;

/// The request as a modern one, and a client whose headers agree with it.
fn modern(client: &Client, mut request: Value) -> (Client, Value) {
    request["params"]["_meta"] = json!({meta::VERSION: "2026-07-28", meta::CAPABILITIES: {}});
    let client = client
        .with("mcp-protocol-version", "2026-07-28")
        .with("mcp-method", request["method"].as_str().unwrap())
        .with("mcp-name", request["params"]["name"].as_str().unwrap_or_default());
    (client, request)
}

#[tokio::test]
async fn headers_must_agree_with_the_body() {
    let (_stub, _listeners, client) = start(Limits::default()).await;
    let (client, request) = modern(&client, call("echo", json!({"region": "é"})));
    let client = client.with("mcp-param-region", "=?base64?w6k=?=");
    for (header, value, agrees) in [
        ("mcp-session-id", "ignored", true),
        ("mcp-name", "=?base64?ZWNobw==?=", true),
        ("mcp-name", "wait", false),
        ("mcp-name", "", false),
        ("mcp-method", "tools/list", false),
        ("mcp-protocol-version", "2025-11-25", false),
        ("mcp-protocol-version", "", false),
        ("mcp-param-region", "e", false),
        ("mcp-param-region", "", false),
    ] {
        let outcome = client.with(header, value).post(&request).await.outcome().await;
        assert_eq!(outcome, if agrees { (200, None) } else { (400, Some(-32020)) }, "{header}: {value}");
    }
}

#[tokio::test]
async fn each_error_has_the_status_that_the_specification_names() {
    let (_stub, _listeners, client) = start(Limits::default()).await;
    for (code, status) in [(-32601, 404), (-32021, 400), (-32602, 200), (-32603, 200)] {
        let (client, request) = modern(&client, call("fail", json!({"code": code})));
        assert_eq!(client.post(request).await.outcome().await, (status, Some(code)));
    }
    let (client, mut request) = modern(&client, call("echo", json!({})));
    for (version, members, code) in [
        ("2026-07-28", json!({}), -32602),
        ("2026-07-28", json!({meta::VERSION: "2026-07-28"}), -32602),
        ("2099-01-01", json!({meta::VERSION: "2099-01-01", meta::CAPABILITIES: {}}), -32022),
    ] {
        request["params"]["_meta"] = members;
        let answer = client.with("mcp-protocol-version", version).post(&request).await;
        assert_eq!(answer.outcome().await, (400, Some(code)));
    }
    assert_eq!((client.get("/mcp").await.status, client.send("DELETE", "/mcp", "").await.status), (405, 405));
}

#[tokio::test]
async fn a_disconnect_cancels_before_and_after_the_stream_begins() {
    let (stub, _listeners, client) = start(Limits::default()).await;
    for tool in ["wait", "report"] {
        let (client, request) = modern(&client, call(tool, json!({})));
        let connection = tokio::spawn(async move {
            let _answer = client.post(request).await;
            std::future::pending::<()>().await;
        });
        stub.tools.until_waiting(1).await;
        connection.abort();
        stub.tools.until_waiting(0).await;
    }
}

#[tokio::test]
async fn a_call_that_asks_for_input_goes_on_under_its_own_principal_only() {
    let (_stub, _listeners, client) = start(Limits::default()).await;
    let (ann, mut request) = modern(&client, call("ask", json!({})));
    request["params"]["requestState"] =
        ann.post(&request).await.json().await["result"]["requestState"].take();
    request["params"]["inputResponses"] = json!({"input": {"roots": []}});
    let bob = ann.with("authorization", "Bearer token-b");
    assert_eq!(bob.post(&request).await.outcome().await.1, Some(-32602));
    assert_eq!(ann.post(&request).await.json().await["result"]["roots"], json!([]));
}

#[tokio::test]
async fn a_listen_stream_carries_changes_until_the_drain_answers_it() {
    let (stub, listeners, client) = start(Limits::default()).await;
    let params = json!({"notifications": {"toolsListChanged": true}});
    let request = json!({"jsonrpc": "2.0", "id": 7, "method": "subscriptions/listen", "params": params});
    let (client, request) = modern(&client, request);
    let mut stream = client.post(request).await;
    assert_eq!(stream.header("x-accel-buffering"), "no");
    assert_eq!(stream.message().await["method"], "notifications/subscriptions/acknowledged");
    stub.audience.list_changed(ListKind::Tools);
    assert_eq!(stream.message().await["method"], "notifications/tools/list_changed");
    soon(listeners.drain(std::future::pending())).await;
    assert_eq!(stream.message().await["id"], 7);
}
