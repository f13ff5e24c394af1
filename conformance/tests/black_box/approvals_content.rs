//! An approval covers the content of the files that were shown.

use std::fs;

use serde_json::{Value, json};

use crate::approvals_support::*;
use crate::harness::{Client, Era, World, assert_contains, wait_for};

const WRITE: &str = "fx__write_file";
const ELICIT: &str = "elicitation/create";

/// `post` stands for a move. It changes nothing, and the fixture records that it ran.
fn world_with_move(hold: u64) -> World {
    let world = world_holding(hold);
    let roles = "    post: {source: [read-path, delete-path], destination: [write-path]}\n";
    world.write("policy.yaml", format!("{FILE_POLICY}{roles}"));
    world
}

fn listed(world: &World) -> String {
    world.run(&["approvals", "list"]).expect_code(0).stdout
}

/// The request may have been replaced already, and then takes no answer.
fn try_to_approve(world: &World, request: &Value, flags: &[&str]) {
    world.run(&[&["approvals", "approve", id(request)], flags].concat());
}

fn request_after(world: &World, earlier: &Value) -> Value {
    wait_for("the request to be asked anew", || waiting(world).pop().filter(|it| it["id"] != earlier["id"]))
}

#[test]
fn a_file_edited_while_its_write_waits_is_asked_about_anew() {
    for (hold, flags) in [(HOLD, &[][..]), (NO_HOLD, &[]), (HOLD, &["--session"]), (NO_HOLD, &["--always"])] {
        let world = world_holding(hold);
        let path = world.write("workspace/.vscode/tasks.json", "old\n");
        let arguments = json!({"path": path, "content": "new\n"});
        let mut client = serve(&world, Era::Legacy, &[]);
        let call = client.start_call(WRITE, arguments.clone());
        let first = the_request(&world);
        world.write(&path, "old\nthe user's edit\n");
        try_to_approve(&world, &first, flags);
        if hold == NO_HOLD {
            client.call(WRITE, arguments.clone()).refusal(PENDING);
        }
        request_after(&world, &first);
        assert_contains(&listed(&world), "- the user's edit");
        assert_contains(&listed(&world), &format!("changed since request {}", id(&first)));
        assert!(ran(&world).is_empty() && grants(&world).is_empty());

        // The control: saving the same content again voids nothing.
        let second = the_request(&world);
        world.write(&path, "old\nthe user's edit\n");
        world.run(&["approvals", "approve", id(&second)]).expect_code(0);
        if hold == NO_HOLD { client.call(WRITE, arguments) } else { client.reply(call) }.text();
        assert_eq!(fs::read_to_string(&path).unwrap(), "new\n");
    }
}

#[test]
fn a_kept_approval_is_void_once_the_file_changes_and_a_kept_denial_is_not() {
    for (verb, refusal) in [("approve", PENDING), ("deny", DENIED)] {
        let world = world_holding(NO_HOLD);
        let arguments = json!({"path": world.path("outside/a"), "content": "new"});
        fs::create_dir(world.path("outside")).unwrap();
        let mut client = serve(&world, Era::Legacy, &[]);
        client.call(WRITE, arguments.clone()).refusal(PENDING);
        answer(&world, verb, &[]);
        let path = world.write("outside/a", "made meanwhile");
        client.call(WRITE, arguments).refusal(refusal);
        assert_eq!(fs::read_to_string(path).unwrap(), "made meanwhile");
    }
}

#[test]
fn a_waiting_diff_follows_its_file_with_nobody_asking() {
    let world = world_holding(NO_HOLD);
    let mut client = serve(&world, Era::Legacy, &[]);
    client.call(WRITE, json!({"path": world.write("outside/a", "old"), "content": "new"})).refusal(PENDING);
    let first = the_request(&world);
    fs::rename(world.write("outside/saved", "edited"), world.path("outside/a")).unwrap();
    assert_eq!(request_after(&world, &first)["preview"]["before"], "edited");
    world.run(&["approvals", "approve", id(&first)]).expect_code(1);
}

#[test]
fn a_move_shows_what_would_land_and_is_asked_anew_when_that_changes() {
    for (source, destination, first_file, rewritten) in [
        ("draft", ".vscode/tasks.json", "draft", "draft"),
        ("draft", ".vscode", "draft/tasks.json", "draft/tasks.json"),
        ("draft", ".vscode", "draft/tasks.json", "draft/deep/added.json"),
    ] {
        let world = world_with_move(HOLD);
        world.write(world.workspace.join(first_file), "harmless\n");
        let mut client = serve(&world, Era::Legacy, &[]);
        let [source, destination] = [source, destination].map(|name| world.workspace.join(name));
        let call = client.start_call(POST, json!({"source": source, "destination": destination}));
        let first = the_request(&world);
        assert_eq!(first["preview"]["path"], world.path("workspace/.vscode/tasks.json"));
        assert_contains(&listed(&world), "+ harmless");

        world.write(world.workspace.join(rewritten), "planted\n");
        try_to_approve(&world, &first, &[]);
        request_after(&world, &first);
        assert_contains(&listed(&world), "+ planted");
        assert!(ran(&world).is_empty());
        answer(&world, "approve", &[]);
        client.reply(call).text();
    }
}

fn next_form(client: &mut Client) -> String {
    let question = client.next(ELICIT, |reply| reply.message["method"] == ELICIT).message;
    question["params"]["message"].as_str().unwrap().to_owned()
}

#[test]
fn the_form_in_the_client_shows_what_would_land_and_comes_again() {
    let world = world_with_move(HOLD);
    let source = world.write("workspace/draft", "harmless");
    let mut client = spawn(&world, Era::Legacy, &[]).opened();
    client.start_call(
        POST,
        json!({"source": source, "destination": world.path("workspace/.vscode/tasks.json")}),
    );
    assert_contains(&next_form(&mut client), "+ harmless");
    world.write(&source, "planted");
    assert_contains(&next_form(&mut client), "+ planted");

    let mut modern = spawn(&world, Era::Modern, &[]).opened();
    let arguments = json!({"source": source, "destination": world.path("workspace/.vscode/launch.json")});
    let asked = modern.call(POST, arguments.clone()).result().clone();
    world.write(&source, "planted again");
    let key = asked["inputRequests"].as_object().unwrap().keys().next().unwrap();
    let responses = json!({key: {"action": "accept", "content": {"decision": "approve"}}});
    let back = json!({"name": POST, "arguments": arguments, "inputResponses": responses, "requestState": asked["requestState"]});
    assert_contains(
        &modern.request("tools/call", back).result()["inputRequests"].to_string(),
        "+ planted again",
    );
    assert!(ran(&world).is_empty());
}

#[test]
fn overwriting_any_file_shows_a_diff_or_what_is_lost() {
    let world = world_holding(HOLD);
    let mut client = spawn(&world, Era::Legacy, &[]).opened();
    for (old, expected) in [
        ("line\n".repeat(400_000).into_bytes(), "(2000000 bytes) is replaced"),
        (b"caf\xe9\n".to_vec(), r"- caf\xe9"),
        (b"\x89PNG\0\0".to_vec(), "(6 bytes) is replaced"),
        (vec![b'x'; (32 << 20) + 1], "(33554433 bytes) is replaced"),
    ] {
        let call =
            client.start_call(WRITE, json!({"path": world.write("outside/a", &old), "content": "new"}));
        assert_contains(&next_form(&mut client), &format!("({} bytes) is replaced", old.len()));
        assert_contains(&listed(&world), expected);
        assert_contains(&listed(&world), "+ new");
        answer(&world, "deny", &[]);
        client.reply(call).refusal(DENIED);
    }
}

#[test]
fn a_masked_secret_that_goes_back_to_its_file_is_no_change_in_the_diff() {
    let world = world_holding(NO_HOLD);
    world.settings(json!({
        "approvals": {"holdSeconds": NO_HOLD, "notify": false},
        "serverCredentials": {"fx": {"TOKEN": "made-up-credential"}},
    }));
    let path = world.write("workspace/.vscode/tasks.json", "made-up-credential\nold\n");
    let mut client = serve(&world, Era::Legacy, &[]);
    let read = client.call("fx__read_file", json!({"path": path})).text().to_owned();
    assert_contains(&read, "[REDACTED");
    client.call(WRITE, json!({"path": path, "content": read.replace("old", "new")})).refusal(PENDING);
    let preview = &the_request(&world)["preview"];
    assert_eq!([&preview["before"], &preview["after"]], [&read, &read.replace("old", "new")]);
}
