//! Server lists as clients write them, and what a bad config or policy is told.

use serde_json::json;

use crate::harness::{Client, Era, FIXTURE, World, assert_contains, finish, gateway_binary};

/// The value of `COLOUR` in the server `fx` of a config file, which must list no other running server.
fn colour_from(world: &World, file: &str, text: &str) -> String {
    let config = world.write(file, text.replace("FIXTURE", FIXTURE));
    let mut command = world.command(&["--config", &config]);
    let mut client = Client::spawn(command.env("SHADE", "green"), Era::Legacy).opened();
    let names = client.tool_names();
    assert!(names.iter().all(|name| name.starts_with("fx__")), "{file}: {names:?}");
    client.call("fx__environment", json!({})).json()["variables"]["COLOUR"].as_str().unwrap().to_owned()
}

#[test]
fn each_clients_dialect_loads_however_it_was_saved() {
    let dialects = [
        ("mcp-servers.json", r#"{"fx": {"command": "FIXTURE", "args": [], "env": {"COLOUR": "green"}}}"#),
        (
            ".mcp.json",
            r#"{"mcpServers": {"fx": {"type": "stdio", "command": "FIXTURE", "env": {"COLOUR": "${UNSET:-gr}${NONE:-een}"}}}}"#,
        ),
        (
            "claude_desktop_config.json",
            r#"{"mcpServers": {"fx": {"command": "FIXTURE", "env": {"COLOUR": "green"}}, "off": {"command": "FIXTURE", "disabled": true}}}"#,
        ),
        (
            ".cursor/mcp.json",
            r#"{"mcpServers": {"fx": {"command": "FIXTURE", "env": {"COLOUR": "${env:SHADE}"}}}}"#,
        ),
        (
            ".vscode/mcp.json",
            "{\n// mine\n\"inputs\": [],\n\"servers\": {\"fx\": {\"command\": \"FIXTURE\", \"env\": {\"COLOUR\": \"${env:SHADE}\",},},},\n}",
        ),
        (
            ".gemini/settings.json",
            r#"{"mcp": {"excluded": ["off"]}, "mcpServers": {"fx": {"command": "FIXTURE", "trust": true, "env": {"COLOUR": "$SHADE"}}, "off": {"command": "FIXTURE"}}}"#,
        ),
        (
            "goose/config.yaml",
            "extensions:\n  developer: {type: builtin, enabled: true}\n  fx:\n    type: stdio\n    enabled: true\n    cmd: FIXTURE\n    envs: {COLOUR: green}\n  idle: {type: stdio, enabled: false, cmd: FIXTURE}\n",
        ),
        (
            ".codex/config.toml",
            "[mcp_servers.fx]\ncommand = 'FIXTURE'\nenv = { COLOUR = 'green' }\n[mcp_servers.off]\ncommand = 'FIXTURE'\nenabled = false\n",
        ),
    ];
    for (file, text) in dialects {
        for saved in [text.to_owned(), format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))] {
            assert_eq!(colour_from(&World::default(), file, &saved), "green", "{file}");
        }
    }
}

#[test]
fn servers_nested_under_the_workspaces_project_are_found() {
    let world = World::default();
    let servers =
        |name: &str| json!({"mcpServers": {name: {"command": FIXTURE, "env": {"COLOUR": "green"}}}});
    let projects =
        json!({"projects": {world.path("workspace"): servers("fx"), world.path("other"): servers("other")}});
    assert_eq!(colour_from(&world, "user/.claude.json", &projects.to_string()), "green");
}

#[test]
fn an_entry_for_the_gateway_itself_is_skipped() {
    let world = World::default();
    let own = json!({"command": gateway_binary(), "args": ["--config", world.path(".mcp.json")]});
    let servers = json!({"mcpServers": {"ic": own, "fx": {"command": FIXTURE, "env": {"COLOUR": "green"}}}});
    assert_eq!(colour_from(&world, ".mcp.json", &servers.to_string()), "green");
    assert_eq!(world.session_files("audit.jsonl").len(), 1, "no second gateway started");
}

#[test]
fn dotenv_fills_variables_but_ranks_below_the_environment() {
    let world = World::default();
    world.write("workspace/.env", "SHADE=red\nTONE=pale\n");
    let servers = r#"{"mcpServers": {"fx": {"command": "FIXTURE", "env": {"COLOUR": "${TONE} ${SHADE}"}}}}"#;
    assert_eq!(colour_from(&world, ".mcp.json", servers), "pale green");
}

#[test]
fn a_bad_file_exits_2_with_its_line_cause_and_fix() {
    let sandbox = "{\"mcpServers\": {\"fx\": {\"command\": \"true\",\n\"sandbox\": {\"netwrok\": false}}}}";
    for (file, text, expected) in [
        ("servers.json", "{\"mcpServers\":\n{\"fx\" {}}}", &["servers.json:2"][..]),
        ("servers.json", "{\"mcpServers\":\n{\"fx\": {\"args\": []}}}", &["servers.json:2", "command"]),
        ("servers.json", sandbox, &["servers.json:2", "netwrok", "network"]),
        (
            "policy.yaml",
            "rules:\n- {name: a, if: {tol: [echo]}, then: allow}",
            &["policy.yaml:2", "tol", "tool"],
        ),
        (
            "policy.yaml",
            "rules:\n- {name: a, if: {tool: [echo]}, then: permit}",
            &["policy.yaml:2", "permit", "allow"],
        ),
        (
            "policy.yaml",
            "rules:\n- {name: a, if: {args: {/a: {regex: '('}}}, then: deny}",
            &["policy.yaml:2", "regex"],
        ),
        ("policy.yaml", "version: 1\nextends: defualt", &["policy.yaml:2", "defualt", "default"]),
        (
            "user/.ironcurtain/config.json",
            "{\"limits\":\n{\"callTimeoutSeconds\": 0}}",
            &["config.json:2", "from 1 to"],
        ),
    ] {
        let world = World::with_fixture(&[]);
        let policy = world.write("policy.yaml", "extends: default");
        world.write(file, text);
        let finished = finish(&mut world.configured(&["--policy", &policy]), "").expect_code(2);
        assert_eq!(finished.stdout, "");
        expected.iter().for_each(|part| assert_contains(&finished.stderr, part));
        assert!(world.received("fx", "fixture/started").is_empty());
    }
}

#[test]
fn a_missing_config_or_policy_is_named() {
    let world = World::with_fixture(&[]);
    assert_contains(&world.run(&["--config", "absent.json"]).expect_code(2).stderr, "absent.json");
    assert_contains(
        &finish(&mut world.configured(&["--policy", "./strict"]), "").expect_code(2).stderr,
        "strict",
    );
}
