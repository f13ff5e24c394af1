//! Remote servers, over each HTTP transport and in each era.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::{Era, World, assert_contains, wait_for, wait_until};
use crate::remote_mock::{Mcp, Seen, Style, Web, response_to, serve};

const LEGACY: Style = Style::Json(Era::Legacy);
const MODERN: Style = Style::Json(Era::Modern);

fn start_failure(world: &World) -> String {
    let _client = serve(world);
    let failure = || world.audit("server").into_iter().find(|line| line["event"] == "failed");
    wait_for("the server to fail", failure)["detail"].as_str().unwrap().to_owned()
}

#[test]
fn payloads_arrive_intact_on_every_transport() {
    let odd = r#""zeta":{"b":123456789012345678901234567890,"a":1e2},"alpha":"cut \ud83d""#;
    let arguments = r#"{"z":123456789012345678901234567890,"a":1.10}"#;
    for (style, era) in Style::ALL.into_iter().flat_map(|style| Era::BOTH.map(|era| (style, era))) {
        let (_, web) = Mcp::start(style);
        let world = web.world(json!({}));
        let mut client = world.serve(era, &["--policy=allow-all"]);
        let call = client.compose("tools/call", json!({"name": "echo", "arguments": "HERE", "novel": [1]}));
        client.send_line(call.to_string().replace(r#""HERE""#, arguments));
        assert_contains(client.reply(call["id"].clone()).text(), &format!(r#"{arguments},"novel":[1]"#));

        client.start_call("raw", json!({"result": format!(r#"{{"content":[],{odd}}}"#)}));
        assert_contains(&client.next("the result", |reply| reply.line.contains("zeta")).line, odd);
    }
}

#[test]
fn a_stated_type_is_not_second_guessed() {
    let (_, web) = Mcp::start(Style::HttpSse);
    assert_contains(&start_failure(&web.world(json!({"type": "http"}))), "405");
    assert!(web.received("GET").is_empty());

    let (_, web) = Mcp::start(Style::HttpSse);
    serve(&web.world(json!({"type": "sse"}))).call("echo", json!({})).text();
    assert_eq!(web.all()[0].verb, "GET");
}

#[test]
fn a_slow_server_of_both_eras_is_spoken_to_in_the_modern_one() {
    let (_, web) = Mcp::start_with(MODERN, |mcp, request, wire| {
        if request.method() == "server/discover" {
            std::thread::sleep(Duration::from_millis(1500));
        }
        mcp.handle(request, wire);
    });
    serve(&web.world(json!({}))).call("echo", json!({})).text();
    assert!(web.received("initialize").is_empty());
}

#[test]
fn a_demand_for_credentials_is_not_hidden_by_the_fallback() {
    let web = Web::start(|request, wire| {
        wire.reply(if request.method() == "server/discover" { 401 } else { 400 }, "", "")
    });
    assert_contains(&start_failure(&web.world(json!({}))), "run `ic-gateway login far`");
    let configured = web.world(json!({"headers": {"Authorization": "Bearer stale"}}));
    assert_contains(&start_failure(&configured), "refused the configured Authorization header");
}

#[test]
fn a_legacy_session_opens_in_order_and_is_ended() {
    let (mcp, web) = {
        let initialized = AtomicBool::new(false);
        Mcp::start_with(LEGACY, move |mcp, request, wire| match request.method() {
            "notifications/initialized" => {
                std::thread::sleep(Duration::from_millis(300));
                initialized.store(true, SeqCst);
                mcp.handle(request, wire);
            }
            "tools/list" if !initialized.load(SeqCst) => mcp.session.store(99, SeqCst),
            _ => mcp.handle(request, wire),
        })
    };
    let world = web.world(json!({"headers": {"X-Team": "blue"}}));
    let mut client = serve(&world);
    client.call("echo", json!({})).text();
    assert_eq!(mcp.session.load(SeqCst), 1, "a request overtook `notifications/initialized`");
    assert!(client.close().success());

    for method in ["notifications/initialized", "GET", "tools/call", "DELETE"] {
        let request = &web.received(method)[0];
        let sent = ["mcp-session-id", "mcp-protocol-version", "x-team"].map(|name| request.header(name));
        assert_eq!(sent, ["s1", "2025-11-25", "blue"], "{method}");
    }
}

#[test]
fn the_connection_is_recorded_without_the_query() {
    let (_, web) = Mcp::start(MODERN);
    let world = web.world(json!({"url": format!("{}/mcp?tenant=query-canary", web.origin)}));
    serve(&world).call("echo", json!({})).text();
    assert_eq!(web.all()[0].url.query(), Some("tenant=query-canary"));
    let line = &world.audit("egress")[0];
    assert_eq!((&line["serverName"], &line["host"]), (&json!("far"), &json!("127.0.0.1")));
    assert!(!world.session_text("audit.jsonl").contains("query-canary"));
}

#[test]
fn modern_requests_repeat_their_routing_in_headers() {
    let (_, web) = Mcp::start(MODERN);
    let world = web.world(json!({"prefix": true}));
    let mut client = serve(&world);
    client.call("far__marked", json!({"region": "Zürich"})).text();
    let call = &web.received("tools/call")[0];
    let sent =
        ["mcp-protocol-version", "mcp-method", "mcp-name", "mcp-param-region"].map(|name| call.header(name));
    assert_eq!(sent, ["2026-07-28", "tools/call", "marked", "=?base64?WsO8cmljaA==?="]);
    assert!(!client.tool_names().contains(&"far__badly_marked".to_owned()));

    // The marking means nothing before 2026-07-28.
    let (_, web) = Mcp::start(LEGACY);
    assert!(serve(&web.world(json!({}))).tool_names().contains(&"badly_marked".to_owned()));
}

#[test]
fn cancelling_closes_a_modern_stream_and_tells_a_legacy_server() {
    for era in Era::BOTH {
        let closed = Arc::new(AtomicBool::new(false));
        let seen_closing = closed.clone();
        let (_, web) = Mcp::start_with(Style::Events(era), move |mcp, request, wire| {
            if !request.is_call_of("act") {
                return mcp.handle(request, wire);
            }
            wire.open_stream("");
            let _ = wire.0.peek(&mut [0]);
            seen_closing.store(true, SeqCst);
        });
        let world = web.world(json!({}));
        let mut client = serve(&world);
        let id = client.start_call("act", json!({}));
        let call = wait_for("the call", || web.received("tools/call").pop());
        client.notify("notifications/cancelled", json!({"requestId": id}));
        wait_until("the stream to close", || closed.load(SeqCst));
        client.call("echo", json!({})).text();
        let notice = || web.received("notifications/cancelled").pop();
        match era {
            Era::Modern => assert!(notice().is_none()),
            Era::Legacy => {
                assert_eq!(wait_for("the notice", notice).message["params"]["requestId"], call.message["id"])
            }
        }
    }
}

#[test]
fn an_expired_session_is_opened_again_with_its_subscriptions() {
    for refusal in [None, Some(r#"{"error":{"message":"Bad Request: No valid session ID provided"}}"#)] {
        let (mcp, web) =
            Mcp::start_with(Style::Events(Era::Legacy), move |mcp, request, wire| match refusal {
                Some(body) if mcp.session.load(SeqCst) == 2 && request.header("mcp-session-id") == "s1" => {
                    wire.reply(400, "", body);
                }
                _ => mcp.handle(request, wire),
            });
        let world = web.world(json!({}));
        let mut client = serve(&world);
        client.subscribe(&["far://note"]);
        wait_until("the subscription", || !web.received("resources/subscribe").is_empty());
        mcp.session.store(2, SeqCst);
        for id in [(); 3].map(|()| client.start_call("echo", json!({}))) {
            client.reply(id).text();
        }
        let in_new_session = |method| {
            web.received(method).iter().filter(|request| request.header("mcp-session-id") == "s2").count()
        };
        assert_eq!(web.received("initialize").len(), 2);
        assert_eq!([in_new_session("tools/call"), in_new_session("resources/subscribe")], [3, 1]);

        wait_until("the new standing stream", || in_new_session("GET") == 1);
        mcp.announce(
            r#"{"jsonrpc":"2.0","method":"notifications/resources/updated","params":{"uri":"far://note"}}"#,
        );
        assert_eq!(client.notification("notifications/resources/updated")["uri"], "far://note");
    }
}

#[test]
fn a_request_that_is_refused_again_is_not_sent_a_third_time() {
    let (_, web) = Mcp::start_with(LEGACY, |mcp, request, wire| {
        if request.is_call_of("act") {
            mcp.session.fetch_add(1, SeqCst);
        }
        mcp.handle(request, wire);
    });
    let world = web.world(json!({}));
    assert_contains(&serve(&world).call("act", json!({})).line, "404");
    assert_eq!(web.received("tools/call").len(), 2);
}

#[test]
fn a_call_whose_outcome_is_unknown_is_never_sent_again() {
    let cut_short = "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{";
    let stream_without_ids = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n: working\n\n";
    for style in [LEGACY, MODERN, Style::HttpSse] {
        let (_, web) = Mcp::start_with(style, |mcp, request, wire| {
            match request.message["params"]["arguments"]["written"].as_str() {
                Some(written) => {
                    wire.write(written);
                    wire.close();
                }
                None => mcp.handle(request, wire),
            }
        });
        let world = web.world(json!({}));
        let mut client = serve(&world);
        let cuts = ["", cut_short, stream_without_ids];
        let cuts = if style == Style::HttpSse { &cuts[..2] } else { &cuts };
        for written in cuts {
            // This leaves a connection in the pool, where a retry would be most tempting.
            client.call("echo", json!({})).text();
            assert_contains(&client.call("act", json!({"written": written})).line, "was not sent again");
        }
        client.call("echo", json!({})).text();
        assert_eq!(web.all().iter().filter(|request| request.is_call_of("act")).count(), cuts.len());
    }
}

#[test]
fn a_broken_stream_is_resumed_after_the_delay_that_it_names() {
    let cut = OnceLock::<(Seen, Instant)>::new();
    let (_, web) = Mcp::start_with(Style::Events(Era::Legacy), move |mcp, request, wire| {
        if request.is_call_of("act") {
            cut.get_or_init(|| (request.clone(), Instant::now()));
            wire.open_stream("");
            wire.write("id: e1\nretry: 1300\ndata:\n\n");
            wire.close();
        } else if let (Some((call, time)), "e1") = (cut.get(), request.header("last-event-id")) {
            if time.elapsed() < Duration::from_millis(1300) {
                return wire.reply(400, "", "too soon");
            }
            wire.open_stream("");
            wire.event(&response_to(call).unwrap());
        } else {
            mcp.handle(request, wire);
        }
    });
    assert_eq!(serve(&web.world(json!({}))).call("act", json!({})).json()["params"]["name"], "act");
    assert_eq!(web.received("tools/call").len(), 1);
}

#[test]
fn an_oversized_answer_fails_only_its_call() {
    for style in Style::ALL {
        let (_, web) = Mcp::start(style);
        let world = web.world(json!({}));
        world.settings(json!({"limits": {"maxMessageBytes": 100_000}}));
        let mut client = serve(&world);
        assert_contains(&client.call("big", json!({"bytes": 300_000})).line, "larger than 100000 bytes");
        assert_eq!(client.call("big", json!({"bytes": 90_000})).text().len(), 90_000);
        assert_eq!(world.audit("egress").len(), 1, "{style:?}");
    }
}

#[test]
fn a_lost_event_stream_is_opened_again() {
    let (mcp, web) = Mcp::start(Style::HttpSse);
    let world = web.world(json!({}));
    let mut client = serve(&world);
    client.call("echo", json!({})).text();
    mcp.standing.lock().as_ref().unwrap().close();
    wait_until("a second start", || {
        world.audit("server").iter().filter(|line| line["event"] == "ready").count() == 2
    });
    client.call("echo", json!({})).text();
}

#[test]
fn a_server_cannot_send_the_gateway_to_another_origin() {
    let elsewhere = Web::start(|_, wire| wire.reply(500, "", ""));
    for style in [MODERN, Style::HttpSse] {
        let start = |place: String| {
            let (_, web) = Mcp::start_with(style, move |mcp, request, wire| match (style, &*request.verb) {
                (Style::HttpSse, "GET") if place.starts_with("http") => {
                    wire.open_stream("");
                    wire.write(&format!("event: endpoint\ndata: {place}\n\n"));
                }
                (MODERN, _) if request.url.path() == "/mcp" => {
                    wire.reply(307, &format!("Location: {place}\r\n"), "")
                }
                _ => mcp.handle(request, wire),
            });
            web.world(json!({"headers": {"X-Key": "header-canary"}}))
        };
        serve(&start("/mcp/".to_owned())).call("echo", json!({})).text();
        let failure = start_failure(&start(format!("{}/mcp?key=query-canary", elsewhere.origin)));
        assert_contains(&failure, "another origin");
        assert!(!failure.contains("canary"), "{failure}");
    }
    assert!(elsewhere.all().is_empty());
}
