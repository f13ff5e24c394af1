//! A bad message, from either side, fails alone.

use serde_json::{Value, json};

use crate::harness::{Era, World, assert_contains, wait_until};

fn echo_line(arguments: &str) -> String {
    format!(
        r#"{{"jsonrpc":"2.0","id":"bad","method":"tools/call","params":{{"name":"fx__echo","arguments":{arguments}}}}}"#
    )
}

#[test]
fn a_bad_request_gets_an_error_and_other_calls_carry_on() {
    let world = World::with_fixture(&[]);
    let mut client = world.serve(Era::Legacy, &[]);
    let held = client.start_call("fx__hold", json!({}));
    client.progress(held);
    let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    let mut not_utf8 = echo_line(r#"{"a":"?"}"#).into_bytes();
    not_utf8.iter_mut().filter(|byte| **byte == b'?').for_each(|byte| *byte = 0xff);
    let bad = json!("bad");
    for (line, id) in [
        (b"this is not JSON".to_vec(), &Value::Null),
        (b"42".to_vec(), &Value::Null),
        (b"[]".to_vec(), &Value::Null),
        (br#"{"jsonrpc":"2.0","id":"bad","method":7}"#.to_vec(), &bad),
        (br#"{"jsonrpc":"2.0","id":"bad","method":"no/such"}"#.to_vec(), &bad),
        (br#"{"jsonrpc":"2.0","id":"bad","method":"tools/call","params":{}}"#.to_vec(), &bad),
        (echo_line("{oops}").into_bytes(), &bad),
        (echo_line(r#""text""#).into_bytes(), &bad),
        (echo_line(&deep).into_bytes(), &bad),
        (not_utf8, &bad),
    ] {
        client.send_line(&line);
        let shown = format!("{:.120}", String::from_utf8_lossy(&line));
        let reply = client.next(&shown, |reply| reply.failed());
        assert_eq!(&reply.message["id"], id, "{shown}: {}", reply.line);
    }
    assert_eq!(world.received("fx", "tools/call").len(), 1);
    client.call("fx__release", json!({})).text();
    client.reply(held).text();
}

#[test]
fn duplicate_keys_are_refused_at_any_depth_and_in_any_spelling() {
    let world = World::with_fixture(&[]);
    let mut client = world.serve(Era::Legacy, &["--policy=allow-all"]);
    for arguments in [
        r#"{"a":1,"a":2}"#,
        r#"{"a":1,"\u0061":2}"#,
        r#"{"list":[{"a":1,"a":2}]}"#,
        r#"{},"arguments":{"a":2}"#,
        r#"{},"Arguments":{"a":2}"#,
    ] {
        client.send_line(echo_line(arguments));
        assert!(client.reply("bad").failed(), "{arguments}");
    }
    assert!(world.received("fx", "tools/call").is_empty());
    let refused = world.audit("session").into_iter().find(|line| line["event"] == "message-refused");
    assert_eq!(refused.unwrap()["detail"], r#"Invalid request: duplicate key "a""#);
    client.send_line(echo_line(r#"{"a":1,"list":[{"a":1},{"a":2}]}"#));
    client.reply("bad").text();
}

#[test]
fn blank_lines_and_crlf_are_accepted() {
    let world = World::with_fixture(&[]);
    let mut client = world.serve(Era::Legacy, &[]);
    client.send_line(format!("\r\n\n{}\r", echo_line("{}")));
    client.reply("bad").text();
    assert!(client.backlog.iter().all(|reply| !reply.failed()));
}

#[test]
fn an_oversized_request_or_result_fails_alone() {
    for (settings, limit) in [(json!({}), 32 << 20), (json!({"limits": {"maxMessageBytes": 50_000}}), 50_000)]
    {
        let world = World::with_fixture(&[]);
        world.settings(settings);
        let mut client = world.serve(Era::Legacy, &[]);
        client.send_line(echo_line(&format!(r#"{{"text":"{}"}}"#, "x".repeat(limit))));
        for reply in [client.reply("bad"), client.call("fx__big", json!({"bytes": limit}))] {
            assert!(reply.failed());
            assert_contains(&reply.line, "maxMessageBytes");
        }
        assert_eq!(client.call("fx__big", json!({"bytes": 49_000})).text().len(), 49_000);
        assert_eq!(world.received("fx", "fixture/started").len(), 1);
    }
}

#[test]
fn a_malformed_result_fails_only_its_call() {
    let world = World::with_fixture(&[]);
    let mut client = world.serve(Era::Legacy, &[]);
    for result in ["{oops", "7"] {
        assert!(client.call("fx__raw", json!({"result": result})).failed(), "{result}");
    }
    client.call("fx__echo", json!({})).text();
    assert_eq!(world.received("fx", "fixture/started").len(), 1);
}

#[test]
fn noise_on_a_servers_stdout_is_logged_and_skipped() {
    for era in Era::BOTH {
        let world = World::with_fixture(&[era.flag(), "--banner=Fixture v1 is listening"]);
        let mut client = world.serve(Era::Legacy, &[]);
        for noise in ["plain chatter", r#"{"level":"info"}"#, r#"{"jsonrpc":"2.0","id":9999,"result":{}}"#] {
            assert_eq!(client.call("fx__print", json!({"stdout": noise})).text(), "done");
        }
        assert!(client.backlog.iter().all(|reply| reply.message.get("method").is_some()));
        wait_until("the banner in the log", || {
            world.session_text("session.log").contains("Fixture v1 is listening")
        });
    }
}
