//! What holds for an entry in any dialect.

use std::os::unix::fs::symlink;
use std::path::Path;

use ic_config::{LoadContext, Prefix, ServerConfig, ServerList};

use crate::machine::{Machine, names, words};

#[test]
fn a_bad_entry_names_its_line_cause_and_fix() {
    let machine = Machine::new(&[]);
    for (entry, line, says) in [
        ("{\n\"comand\": \"x\"}", 3, "did you mean `command`?"),
        ("{}", 2, "add `command`"),
        ("[]", 2, "where a map belongs"),
        ("{\"command\": \"x\",\n\"args\": \"-y pkg\"}", 3, "where a list belongs"),
        ("{\"command\": \"x\", \"args\": [\n1.10]}", 3, "put the value in quotes"),
        ("{\"command\": \"x\",\n\"url\": \"https://a.example\"}", 3, "both a command and a URL"),
        ("{\"url\": \"a.example/mcp\"}", 2, "start it with https://"),
        ("{\"url\": \"https://a.example\", \"headers\": {\"A\": \"b\\r\\nC: d\"}}", 2, "cannot be sent"),
        ("{\"command\": \"x\",\n\"sandbx\": {}}", 3, "did you mean `sandbox`?"),
        ("{\"command\": \"x\",\n\"exclude_tools\": []}", 3, "did you mean `excludeTools`?"),
        (
            "{\"command\": \"x\",\n\"secrets\": {\"KEY\": [\"a.example\"]}}",
            3,
            "which the server is not given",
        ),
        ("{\"url\": \"https://a.example\",\n\"image\": \"i\"}", 3, "both an image and a URL"),
        ("{\"sandbox\": false,\n\"image\": \"i\"}", 3, "always confined"),
        ("{\"command\": \"docker\",\n\"image\": \"i\"}", 3, "remove `command`"),
        ("{\n\"image\": \"i --flag\"}", 3, "the rest in `args`"),
        ("{\"command\": \"x\",\n\"imgae\": \"i\"}", 3, "did you mean `image`?"),
        ("{\"command\": \"x\",\n\"timeout\": -5000}", 3, "negative"),
    ] {
        let problem = machine.load_entry(entry).unwrap_err();
        assert!(problem.line == Some(line) && problem.to_string().contains(says), "{entry}: {problem}");
    }
}

#[test]
fn a_bad_list_is_refused() {
    let many: Vec<String> = (0..257).map(|n| format!(r#""s{n}": {{"command": "x"}}"#)).collect();
    for (text, says) in [
        ("", "holds no server list"),
        (r#"{"name": "some-package"}"#, "holds no server list"),
        (r#"{"mcpservers": {"s": {"command": "x"}}}"#, "did you mean `mcpServers`?"),
        (r#"{"mcpServers": []}"#, "where a map belongs"),
        (r#"{"proxy": {"command": "x"}}"#, "reserved"),
        (&format!("{{{}}}", many.join(",")), "the limit is 256"),
    ] {
        let problem = Machine::new(&[]).load("servers.json", text).unwrap_err();
        assert!(problem.to_string().contains(says), "{text}: {problem}");
    }
}

#[test]
fn a_server_that_cannot_be_served_leaves_the_others() {
    let text = r#"{"mcpServers": {
        "ws": {"type": "ws", "url": "wss://a.example"},
        "helper": {"url": "https://a.example", "headersHelper": "get-token"},
        "unset": {"url": "${BASE}/mcp"},
        "off": {"disabled": true, "command": 5},
        "fine": {"command": "x", "alwaysLoad": true, "comment": "ours"}}}"#;
    let list = Machine::new(&[]).load("servers.json", text).unwrap();
    assert_eq!(names(&list), ["fine"]);
    assert_eq!(list.warnings.iter().map(|warning| warning.line).collect::<Vec<_>>(), [2, 3, 4].map(Some));
}

#[test]
fn entries_that_point_at_the_gateway_are_skipped() {
    let machine = Machine::new(&[]);
    let own = machine.write("renamed", "");
    symlink(&own, machine.path("link")).unwrap();
    let text = r#"{"mcpServers": {
        "by-name": {"command": "/usr/bin/ic-gateway", "args": ["--config", "x"]},
        "by-link": {"command": "./link", "args": ["serve"]},
        "subcommand": {"command": "ic-gateway", "args": ["sandbox", "--", "x"]}}}"#;
    machine.write("servers.json", text);
    let context = LoadContext {
        environment: &machine.environment,
        workspace: machine.workspace(),
        settings: &machine.settings().unwrap(),
        own_executable: &own,
    };
    assert_eq!(names(&ServerList::load(Path::new("servers.json"), &context).unwrap()), ["subcommand"]);
}

#[test]
fn our_own_keys() {
    let entry = r#"{"command": "x", "prefix": "p", "pack": "git", "trustHints": true, "protocolVersion": "2025-06-18"}"#;
    let server = Machine::new(&[]).load_entry(entry).unwrap().servers.remove(0);
    assert_eq!((server.prefix, server.trust_hints), (Prefix::Custom("p".into()), true));
    assert_eq!((server.pack.as_deref(), server.protocol.as_deref()), (Some("git"), Some("2025-06-18")));

    let single = ServerConfig::from_command(&["x".into(), "$A".into()]).unwrap();
    assert_eq!(words(&single), ["x", "$A"]);
    assert_eq!(
        (single.name.as_str(), single.prefix, single.sandbox.is_some()),
        ("server", Prefix::None, true)
    );
}

#[test]
fn secrets_are_listed_for_the_redactor_and_never_printed() {
    let machine = Machine::new(&[("MY_TOKEN", "secret-1")]);
    machine.write("~/.ironcurtain/config.json", r#"{"serverCredentials": {"s": {"PLAIN": "secret-2"}}}"#);
    let entry = r#"{"command": "x",
        "args": ["${MY_TOKEN}", "--api-key", "secret-3", "--header", "Authorization: Bearer secret-4", "visible"],
        "env": {"PLAIN": "replaced", "DB": "postgres://me:secret-5@db/app", "GH_PAT": "secret-6",
                "LOCAL_DB": "postgres://postgres:postgres@localhost/app",
                "USE_AUTH": "true", "TOKEN_FILE": "token.txt", "AUTHOR": "somebody", "MAX_TOKENS": "100000"}}"#;
    let list = machine.load_entry(entry).unwrap();
    assert_eq!(list.servers[0].secret_values(), (1..=6).map(|n| format!("secret-{n}")).collect::<Vec<_>>());
    assert!(words(&list.servers[0]).contains(&"PLAIN=secret-2".to_owned()));
    assert!(!format!("{list:?} {:?} {:?}", machine.settings(), machine.environment).contains("secret-"));
}

#[test]
fn secrets_need_a_sandbox_a_network_and_whole_hosts() {
    let machine = Machine::new(&[]);
    let load = |hosts: &str, rest: &str| {
        machine.load_entry(&format!(
            r#"{{"command": "x", "env": {{"K": "plain-value"}}, "secrets": {{"K": {hosts}}}{rest}}}"#
        ))
    };
    let server = load(r#"["a.example", "127.0.0.1:8443"]"#, "").unwrap().servers.remove(0);
    assert_eq!(server.secrets["K"], ["a.example", "127.0.0.1:8443"]);
    assert_eq!(server.secret_values(), ["plain-value"]);
    for (hosts, rest, cause) in [
        (r#"["a.example"]"#, r#", "sandbox": false"#, "needs the sandbox"),
        (r#"["a.example"]"#, r#", "sandbox": {"network": false}"#, "`network` is false"),
        (r#"["*.example"]"#, "", "list each host in full"),
        (r#"["https://a.example"]"#, "", "list each host in full"),
        ("[]", "", "list each host in full"),
    ] {
        let problem = load(hosts, rest).err().unwrap().to_string();
        assert!(problem.contains(cause), "{problem}");
    }
}
