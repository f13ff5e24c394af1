//! What a lock file may hold.

use std::fs;

use serde_json::{Value, json};

use super::*;

fn offering(tools: Value) -> World {
    let world = World::default();
    let file = world.write("workspace/tools.json", tools.to_string());
    world.add_fixture("fx", &[&format!("--tools-file={file}")]);
    world.settings(json!({"limits": {"startTimeoutSeconds": 60}}));
    world
}

#[test]
fn size_of_the_file() {
    let written = |bytes: usize| {
        // The file spells this character in twelve bytes, which keeps the server's message small.
        let description = "\u{e0041}".repeat(bytes / 12) + &"x".repeat(bytes % 12);
        let world = offering(json!([{"name": "t", "description": description}]));
        let locked = succeeds(&world.configured(&["lock"]));
        let size = fs::metadata(world.path("ic-gateway.lock")).map(|file| file.len() as usize);
        assert_eq!(size.is_ok(), locked.is_ok());
        locked.map(|()| size.unwrap())
    };
    let empty = written(0).unwrap();
    edge(32 << 20, "larger than 32 MiB", |bytes| written(bytes - empty).map(|size| assert_eq!(size, bytes)));
}

#[test]
fn nesting_of_a_tool() {
    edge(100, "nested too deeply", |depth| {
        let deep: Value = serde_json::from_str(&nested(depth - 1)).unwrap();
        let world = offering(json!([{"name": "t", "inputSchema": {"type": "object"}, "a": deep}]));
        let locked = finish(&mut capped(&world.configured(&["lock"])), "");
        passes_if(serve(&world, Era::Legacy).tool_names() == ["fx__t"], locked.stdout + &locked.stderr)
    });
}
