//! A gateway that asks, and a person who answers it from the command line.

use serde_json::{Value, json};

use crate::harness::{Client, Era, World, wait_for};

pub(crate) const PENDING: &str = "ESCALATION PENDING:";
pub(crate) const DENIED: &str = "ESCALATION DENIED:";
/// A tool that the policy knows nothing about, so every call of it escalates and none needs widening.
pub(crate) const POST: &str = "fx__post";
/// Longer than any test, so that a call ends only when it is answered.
pub(crate) const HOLD: u64 = 600;
pub(crate) const NO_HOLD: u64 = 0;

pub(crate) const FILE_POLICY: &str = "
extends: default
annotations:
  fx:
    read_file: {path: [read-path]}
    write_file: {path: [write-path], content: [none]}
";

pub(crate) fn world_holding(seconds: u64) -> World {
    let world = World::with_fixture(&[r#"--tool={"name": "post", "inputSchema": {"type": "object"}}"#]);
    world.settings(json!({"approvals": {"holdSeconds": seconds, "notify": false}}));
    world.write("policy.yaml", FILE_POLICY);
    world
}

/// A client that has sent nothing yet, of a gateway under the world's `policy.yaml`.
pub(crate) fn spawn(world: &World, era: Era, flags: &[&str]) -> Client {
    Client::spawn(world.configured(&["serve", "--policy", &world.path("policy.yaml")]).args(flags), era)
}

/// A client that cannot show a question.
pub(crate) fn serve(world: &World, era: Era, flags: &[&str]) -> Client {
    let mut client = spawn(world, era, flags);
    client.capabilities = json!({});
    client.opened()
}

fn listing(world: &World, subcommand: &str) -> Vec<Value> {
    world.run(&["approvals", subcommand, "--json"]).expect_code(0).json().as_array().unwrap().clone()
}

pub(crate) fn waiting(world: &World) -> Vec<Value> {
    listing(world, "list")
}

pub(crate) fn grants(world: &World) -> Vec<Value> {
    listing(world, "grants")
}

/// Waits until exactly one request is open.
#[track_caller]
pub(crate) fn the_request(world: &World) -> Value {
    wait_for("one open request", || Some(waiting(world)).filter(|open| open.len() == 1)?.pop())
}

pub(crate) fn id(item: &Value) -> &str {
    item["id"].as_str().unwrap()
}

/// Answers the one open request with `approve` or `deny`, and returns what the command printed.
#[track_caller]
pub(crate) fn answer(world: &World, verb: &str, flags: &[&str]) -> String {
    world.run(&[&["approvals", verb, id(&the_request(world))], flags].concat()).expect_code(0).stdout
}

/// The arguments of each call that reached the fixture.
pub(crate) fn ran(world: &World) -> Vec<Value> {
    world.received("fx", "tools/call").iter_mut().map(|call| call["params"]["arguments"].take()).collect()
}

/// The log's approval events, in order.
pub(crate) fn events(world: &World) -> Vec<String> {
    world.audit("approval").iter().map(|line| line["event"].as_str().unwrap().to_owned()).collect()
}
