//! What a client can expect on every transport, and how a listening gateway starts, reloads and stops.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::harness::{Era, World, assert_contains, finish, json_lines, wait_until};
use crate::listen_support::{MAIN_TOKEN, Running, call, listen_command};

#[test]
fn payloads_arrive_as_they_were_spelt_on_every_transport() {
    const ODD: &str = r#"{"z":123456789012345678901234567890,"a":1e2,"unknown":[{}]}"#;
    let members =
        format!(r#""content":[{{"type":"text","text":"cut \ud83d","x-more":{ODD}}}],"x-more":{ODD}"#);
    let world = World::with_fixture(&[]);
    let gateway = Running::start(&mut listen_command(&world));
    for (transport, mut client) in gateway.every_client(&world) {
        client.send(
            "tools/call",
            json!({"name": "fx__raw", "arguments": {"result": format!("{{{members}}}")}}),
        );
        assert_contains(&client.next(&transport, |reply| reply.line.contains("x-more")).line, &members);

        let request = client.compose("tools/call", json!({"name": "fx__echo", "arguments": "ODD"}));
        client.send_line(request.to_string().replace("\"ODD\"", ODD));
        assert_contains(client.reply(request["id"].clone()).text(), ODD);
    }
}

#[test]
fn progress_and_questions_reach_the_caller_on_every_transport() {
    let world = World::with_fixture(&[]);
    let gateway = Running::start(listen_command(&world).arg("--policy=allow-all"));
    for (transport, mut client) in gateway.every_client(&world) {
        let id = client.start_call("fx__sleep", json!({"ms": 1, "steps": 1}));
        assert_eq!(client.progress(id)["progress"], 1, "{transport}");
        client.reply(id).text();
        client
            .answers
            .insert("elicitation/create", json!({"action": "accept", "content": {"name": transport}}));
        assert_contains(client.call("fx__ask", json!({"question": "elicitation"})).text(), &transport);
    }
}

#[test]
fn a_legacy_call_survives_its_connection_and_runs_once() {
    let world = World::with_fixture(&[]);
    let gateway = Running::start(&mut listen_command(&world));
    let session = gateway.http.in_new_session();
    let (progress_id, _) = session.post(call("fx__hold", json!({"label": "kept"}))).next().unwrap();
    session.post(call("fx__release", json!({}))).reply().text();
    assert_eq!(session.with("last-event-id", &progress_id).ask("GET /mcp").reply().text(), "kept");
    assert_eq!(world.received("fx", "tools/call").len(), 2);
    assert!(world.received("fx", "notifications/cancelled").is_empty());
}

#[test]
fn a_modern_call_is_cancelled_with_its_connection() {
    let world = World::with_fixture(&[]);
    let gateway = Running::start(&mut listen_command(&world));
    let params = call("fx__hold", json!({}))["params"].take();
    let request = gateway.http.client(Era::Modern).compose("tools/call", params);
    gateway.http.routing(&request).post(&request).next().unwrap();
    wait_until("the server to be told", || !world.received("fx", "notifications/cancelled").is_empty());
}

#[test]
fn sigterm_lets_an_open_call_finish_and_closes_the_log() {
    let world = World::with_fixture(&[]);
    let mut gateway = Running::start(&mut listen_command(&world));
    let mut open = gateway.http.in_new_session().post(call("fx__sleep", json!({"ms": 3000, "steps": 30})));
    open.next().unwrap();
    gateway.process.signal(Signal::SIGTERM);
    wait_until("the port to close", || TcpStream::connect(&gateway.http.address).is_err());
    assert_eq!(open.reply().text(), "done");
    assert_eq!(gateway.process.wait().code(), Some(0));
    assert_eq!(world.audit("session").last().unwrap()["event"], "end");
    assert!(!Path::new(&gateway.socket).exists());
}

#[test]
fn calls_that_outlast_the_drain_get_an_error_and_a_line_in_the_log() {
    let world = World::with_fixture(&[]);
    let mut gateway = Running::start(&mut listen_command(&world));
    let question = json!({"name": "fx__ask", "arguments": {"question": "elicitation"}});
    let asked = gateway.http.client(Era::Modern).request("tools/call", question);
    assert_eq!(asked.result()["resultType"], "input_required");
    let mut held = Vec::new();
    for (transport, mut client) in gateway.every_client(&world) {
        let id = client.start_call("fx__hold", json!({"label": transport}));
        client.progress(id);
        held.push((transport, client, id));
    }
    gateway.process.signal(Signal::SIGTERM);
    wait_until("the port to close", || TcpStream::connect(&gateway.http.address).is_err());
    gateway.process.signal(Signal::SIGTERM);
    for (transport, client, id) in &mut held {
        assert_eq!(client.reply(*id).error_code(), -32603, "{transport}");
    }
    assert_eq!(gateway.process.wait().code(), Some(0));
    assert_eq!(world.audit("call").len(), world.audit("intent").len());
}

#[test]
fn a_log_collector_that_stops_reading_stops_calls_but_not_the_gateway() {
    let world = World::with_fixture(&[]);
    let mut gateway = Running::start(listen_command(&world).arg("--audit-log=-").stdout(Stdio::piped()));
    let session = gateway.http.in_new_session();
    session.post(call("fx__echo", json!({}))).reply().text();
    for text in ["x ".repeat(1 << 20), String::new()] {
        let reply = session.post(call("fx__echo", json!({"text": text}))).reply();
        assert_contains(&reply.line, "stopped reading");
    }
    assert_eq!(world.received("fx", "tools/call").len(), 1);
    assert_eq!(gateway.http.ask("GET /healthz").status, 503);
    gateway.process.signal(Signal::SIGTERM);
    assert_eq!(gateway.process.wait().code(), Some(0));
}

#[test]
fn sighup_adds_restarts_and_removes_servers_under_connected_clients() {
    let world = World::with_fixture(&[]);
    world.add_fixture("gone", &[]);
    world.add_fixture("same", &[]);
    let gateway = Running::start(&mut listen_command(&world));
    let mut clients = gateway.every_client(&world);
    for (_, client) in &mut clients {
        for server in ["fx", "gone", "same"] {
            client.call(&format!("{server}__big"), json!({})).text();
        }
        client.tool_names();
        client.subscribe(&[]);
    }
    world.write(&world.config, r#"{"mcpServers": {}}"#);
    world.add_fixture("fx", &[r#"--tool={"name":"fresh","inputSchema":{"type":"object"}}"#]);
    world.add_fixture("same", &[]);
    world.add_fixture("added", &[]);
    gateway.process.signal(Signal::SIGHUP);
    for (transport, client) in &mut clients {
        client.notification("notifications/tools/list_changed");
        wait_until(transport, || client.tool_names().contains(&"fx__fresh".to_owned()));
        client.call("added__big", json!({})).text();
        assert!(client.call("gone__big", json!({})).failed(), "{transport}");
    }
    // One process for HTTP's principal and one for the socket's.
    assert_eq!(["same", "fx"].map(|server| world.received(server, "fixture/started").len()), [2, 4]);
}

#[test]
fn the_generated_token_is_private_never_shown_and_replaced_on_sighup() {
    let world = World::with_fixture(&[]);
    let gateway = Running::start(listen_command(&world).env_remove("IC_GATEWAY_TOKEN"));
    let file = world.gateway_home.join("token");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let token = fs::read_to_string(&file).unwrap().trim().to_owned();
    let session = gateway.http.with_token(&token).in_new_session();
    let echoed = session.post(call("fx__echo", json!({"note": format!("it is {token}")}))).reply();
    for text in [echoed.text(), &gateway.process.stderr(), &world.session_text("audit.jsonl")] {
        assert!(!text.contains(&token), "{text}");
    }
    assert_contains(&world.session_text("audit.jsonl"), "it is ");

    fs::remove_file(&file).unwrap();
    gateway.process.signal(Signal::SIGHUP);
    wait_until("the old token to stop working", || session.ask("GET /metrics").status == 401);
    gateway.http.with_token(fs::read_to_string(&file).unwrap().trim()).in_new_session();
}

#[test]
fn a_listener_that_cannot_be_had_is_bad_usage() {
    let world = World::with_fixture(&[]);
    let gateway = Running::start(listen_command(&world).arg("--no-auth"));
    gateway.http.with("authorization", "").in_new_session();
    for (flags, cause) in [
        (["--listen=0.0.0.0:0", "--no-auth"], "needs a token"),
        (["--listen", &gateway.http.address], "cannot listen"),
        (["--listen", &format!("unix:{}", gateway.socket)], "another process is listening"),
        (["--listen", "8080"], "HOST:PORT"),
        (["--listen=127.0.0.1:0", "--tls-cert=chain.pem"], "--tls-key"),
    ] {
        assert_contains(&finish(world.configured(&["serve"]).args(flags), "").expect_code(2).stderr, cause);
    }
}

#[test]
fn connect_delivers_every_response_after_its_input_ends() {
    let world = World::with_fixture(&[]);
    world.settings(json!({"limits": {"maxMessageBytes": 100_000}}));
    let gateway = Running::start(listen_command(&world).env_remove("IC_GATEWAY_TOKEN"));
    let mut oversized = call("fx__echo", json!({"text": "x".repeat(100_000)}));
    oversized["id"] = 2.into();
    let input = format!("{oversized}\n{}\n", call("fx__sleep", json!({"ms": 300, "steps": 1})));
    let url = format!("http://{}/mcp", gateway.http.address);
    for address in [&format!("unix:{}", gateway.socket), &gateway.http.address, &url] {
        let replies =
            json_lines(&finish(&mut world.command(&["connect", address]), &input).expect_code(0).stdout);
        assert_eq!(
            (&replies[0]["id"], &replies[0]["error"]["code"]),
            (&json!(2), &json!(-32600)),
            "{address}"
        );
        assert_eq!(replies.last().unwrap()["result"]["content"][0]["text"], "done", "{address}");
    }
    let refused = finish(world.command(&["connect", &url]).env("IC_GATEWAY_TOKEN", MAIN_TOKEN), &input);
    assert_contains(&refused.expect_code(1).stderr, "IC_GATEWAY_TOKEN");
}

#[test]
fn metrics_count_calls_under_labels_that_no_client_chooses() {
    let world = World::with_fixture(&[]);
    let gateway = Running::start(&mut listen_command(&world));
    let session = gateway.http.in_new_session();
    for tool in ["fx__echo", "fx__echo", "invented__name"] {
        session.post(call(tool, json!({}))).reply();
    }
    assert_eq!(gateway.http.with("authorization", "").ask("GET /healthz").text(), "ok\n");
    let metrics = gateway.http.ask("GET /metrics").text();
    for line in [
        r#"ic_gateway_calls_total{decision="allow",principal="http",result="success",server="fx"} 2"#,
        r#"ic_gateway_calls_total{decision="deny",principal="http",result="denied",server=""} 1"#,
        r#"ic_gateway_call_duration_seconds_count{principal="http",server="fx"} 2"#,
        r#"ic_gateway_server_state{principal="http",server="fx",state="ready"} 1"#,
        "ic_gateway_sessions 1",
    ] {
        assert_contains(&metrics, line);
    }
    assert!(!metrics.contains("invented"));
}
