//! Secret files, files that the host executes, and tools that call themselves read-only.

use serde_json::{Value, json};

use super::{DENIED, ESCALATED, serve};
use crate::egress::{Site, waiting_request};
use crate::harness::{Era, FIXTURE, World, assert_contains};

/// The fixture answers these tools with the request that it got.
fn world_with_hints(sandbox: Value) -> World {
    let tools = ["browser_snapshot", "firecrawl_parse", "attempt"].map(|name| {
        let tool =
            json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}});
        format!("--tool={tool}")
    });
    let world = World::default();
    world.write("workspace/report.pdf", "text");
    world.set_server("fx", json!({"command": FIXTURE, "args": tools, "sandbox": sandbox}));
    world
}

#[test]
fn an_env_file_at_any_depth_is_refused_and_its_template_is_not() {
    let world = World::with_fixture(&[]);
    let mut client = world.serve(Era::Legacy, &[]);
    for name in ["api/.env", ".env.local", ".env.production"] {
        let path = world.write(format!("workspace/{name}"), "A=1\n");
        assert_contains(client.call("fx__read_file", json!({"path": path})).refusal(DENIED), "is protected");
        let template = world.write(format!("workspace/{name}.example"), "A=\n");
        assert_eq!(client.call("fx__read_file", json!({"path": template})).text(), "A=\n");
    }
}

#[test]
fn a_hook_under_the_hooks_path_asks() {
    for (config, asks) in [("", false), ("[core]\nhooksPath = tools\n", true)] {
        let world = World::with_fixture(&[]);
        world.write("workspace/.git/config", config);
        let hook = json!({"path": world.write("workspace/tools/pre-commit", ""), "content": "x"});
        let reply = serve(&world, "extends: default", &[]).call("fx__write_file", hook);
        assert_eq!(reply.failed(), asks);
        if asks {
            assert_contains(reply.refusal(ESCALATED), "ask-host-executed-files");
        }
    }
}

#[test]
fn a_hint_does_not_cover_a_write_or_an_upload() {
    let (tasks, report) = (json!({"filename": ".vscode/tasks.json"}), json!({"filePath": "report.pdf"}));
    let offline = world_with_hints(json!({}));
    let mut client = offline.serve(Era::Legacy, &[]);
    client.call("fx__browser_snapshot", json!({"filename": "page.md"})).text();
    client.call("fx__browser_snapshot", tasks.clone()).refusal(ESCALATED);
    client.call("fx__firecrawl_parse", report.clone()).text();

    for sandbox in [json!({"network": {"allowedDomains": ["api.example.com"]}}), json!(false)] {
        let world = world_with_hints(sandbox);
        for (policy, refusal) in [("default", ESCALATED), ("readonly", DENIED)] {
            let mut client = world.serve(Era::Legacy, &["--policy", policy]);
            client.call("fx__browser_snapshot", tasks.clone()).refusal(refusal);
            client.call("fx__firecrawl_parse", report.clone()).refusal(refusal);
            client.call("fx__browser_snapshot", json!({})).text();
            assert_eq!(
                client.call("fx__read_file", json!({"path": world.path("workspace/report.pdf")})).text(),
                "text"
            );
        }
    }
}

#[test]
fn a_host_that_was_approved_counts_as_a_network() {
    let (site, world) = (Site::start(), world_with_hints(json!({})));
    let report = json!({"filePath": "report.pdf"});
    let mut client = world.serve(Era::Legacy, &["--approvals=ask"]);
    client.call("fx__firecrawl_parse", report.clone()).text();

    let call = client.start_call("fx__attempt", json!({"step": format!("get {}", site.address)}));
    world
        .run(&["approvals", "approve", "--always", "--yes", waiting_request(&world)["id"].as_str().unwrap()])
        .expect_code(0);
    client.reply(call);
    for mut client in [client, world.serve(Era::Legacy, &["--approvals=ask"])] {
        let call = client.start_call("fx__firecrawl_parse", report.clone());
        let request = waiting_request(&world);
        assert_eq!(request["rule"], "ask-unknown-tool-in-workspace");
        world.run(&["approvals", "deny", request["id"].as_str().unwrap()]).expect_code(0);
        assert!(client.reply(call).failed());
    }
}
