//! Tokens, Host, Origin and media types.

use ic_listen::{Limits, ListenError, Options};
use serde_json::json;

use crate::client::{Client, call};
use crate::stub::{start, unbound};

#[tokio::test]
async fn one_wrong_header_turns_a_good_request_into_its_refusal() {
    let (_stub, _listeners, client) = start(Limits::default()).await;
    let session = client.session().await;
    let own_origin = format!("http://{}", client.address);
    for (header, value, status) in [
        ("authorization", "bearer token-a", 200),
        ("authorization", "", 401),
        ("authorization", "Bearer token-", 401),
        ("authorization", "Basic token-a", 401),
        ("authorization", "Bearer token-b", 404),
        ("origin", &own_origin, 200),
        ("origin", "http://page.test", 403),
        ("origin", "http://127.0.0.1:1", 403),
        ("origin", "null", 403),
        ("host", "LocalHost:1", 200),
        ("host", "page.test", 403),
        ("host", "localhost.page.test", 403),
        ("content-type", "Application/JSON; charset=utf-8", 200),
        ("content-type", "text/plain", 415),
        ("accept", "*/*", 200),
        ("accept", "text/html", 406),
        ("mcp-session-id", "", 400),
        ("mcp-session-id", "6f1c2a52-7f0e-4c55-9d53-0d1f6c1f7a10", 404),
        ("mcp-protocol-version", "", 200),
        ("mcp-protocol-version", "1999-01-01", 400),
    ] {
        assert_eq!(session.with(header, value).probe().await, status, "{header}: {value}");
    }
}

#[tokio::test]
async fn only_the_health_check_needs_no_token() {
    let (_stub, _listeners, client) = start(Limits::default()).await;
    for (path, with_token, without) in [("/healthz", 200, 200), ("/metrics", 200, 401), ("/sse", 200, 401)] {
        let stranger = client.with("authorization", "").get(path).await;
        assert_eq!((client.get(path).await.status, stranger.status), (with_token, without), "{path}");
        assert_eq!(stranger.header("www-authenticate").starts_with("Bearer"), without == 401);
    }
    assert_eq!((client.get("/").await.status, client.send("PUT", "/mcp", "").await.status), (404, 405));
}

#[tokio::test]
async fn a_withdrawn_token_loses_its_streams_and_calls_and_others_lose_nothing() {
    let (stub, listeners, client) = start(Limits::default()).await;
    let (ann, bob) = (client.session().await, client.with("authorization", "Bearer token-b").session().await);
    let (mut stream, _call) = (ann.get("/mcp").await, ann.post(call("report", json!({}))).await);
    stub.tools.until_waiting(1).await;

    let shared = listeners.set_tokens([("ann", "same"), ("bob", "same")]);
    assert!(matches!(shared, Err(ListenError::SharedToken(..))));
    assert_eq!(ann.probe().await, 200);

    listeners.set_tokens([("ann", "token-c"), ("bob", "token-b")]).unwrap();
    stub.tools.until_waiting(0).await;
    while stream.block().await.is_some() {}
    assert_eq!((ann.probe().await, bob.probe().await), (401, 200));
    assert_eq!(ann.with("authorization", "Bearer token-c").probe().await, 404);
}

#[tokio::test]
async fn serving_without_a_token_is_for_loopback_alone() {
    let (_stub, listeners) = unbound(Options { anonymous: Some("anyone".into()), ..Options::default() });
    let public = listeners.bind(&"0.0.0.0:0".parse().unwrap()).await;
    assert!(matches!(public, Err(ListenError::NeedsToken(_))));
    let url = listeners.bind(&"127.0.0.1:0".parse().unwrap()).await.unwrap();
    assert_eq!(Client::new(&url).with("authorization", "").session().await.probe().await, 200);
}
