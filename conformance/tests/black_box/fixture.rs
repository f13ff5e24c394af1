//! Controls: with no gateway in the way, the fixture does what the other tests rely on.

use std::process::Command;

use serde_json::json;

use crate::harness::{Client, Era, FIXTURE, World, processes_with, wait_until};

fn direct(era: Era, flags: &[&str]) -> Client {
    Client::spawn(Command::new(FIXTURE).args(flags), era)
}

#[test]
fn it_speaks_only_its_own_era() {
    for (own, other) in [(Era::Legacy, Era::Modern), (Era::Modern, Era::Legacy)] {
        let mut client = direct(own, &[own.flag()]).opened();
        assert_eq!(client.call("echo", json!({"a": 1})).json()["params"]["arguments"], json!({"a": 1}));
        client.era = other;
        assert_eq!(client.call("echo", json!({})).error_code(), -32600);
    }
}

#[test]
fn it_asks_questions_in_either_era() {
    for era in Era::BOTH {
        let mut client = direct(era, &[era.flag()]).opened();
        client.answers.insert("elicitation/create", json!({"action": "decline"}));
        assert_eq!(
            client.call("ask", json!({"question": "elicitation"})).json(),
            json!({"action": "decline"})
        );
    }
}

#[test]
fn a_first_call_loses_the_race_with_late_roots() {
    let world = World::default();
    let file = world.write("workspace/a.txt", "text");
    let mut client = direct(Era::Legacy, &["--late-roots-ms=0"]).opened();
    client.call("read_file", json!({"path": file})).refusal("Access denied");
}

#[test]
fn a_detached_process_outlives_it() {
    let world = World::default();
    let marker = world.write("workspace/lingering", "");
    let mut client = direct(Era::Legacy, &[]).opened();
    client.call("detach", json!({"marker": marker})).text();
    assert!(client.close().success());
    wait_until("the detached process", || processes_with(&marker).len() == 1);
    std::fs::remove_file(&marker).unwrap();
    wait_until("it to notice that its file has gone", || processes_with(&marker).is_empty());
}
