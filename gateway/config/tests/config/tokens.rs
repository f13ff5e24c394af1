//! Which credentials a server gets, and whether they are real.

use serde_json::{Value, json};

use crate::machine::{Machine, causes, words};

const TOKEN: &str = "ghp_madeUp0123456789madeUp0123456789abcd";

/// What the server of an entry with these keys and variables holds.
fn holdings(variable: &str, mut entry: Value) -> String {
    entry["env"][variable] = json!(TOKEN);
    entry.as_object_mut().expect("an entry").entry("command").or_insert(json!("x"));
    let server = Machine::new(&[]).load_entry(&entry.to_string()).expect("a valid entry").servers.remove(0);
    let credentials = server.credentials(server.sandbox.is_some());
    credentials.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
}

#[test]
fn a_well_known_token_turns_real_towards_its_service_or_the_entrys_own_host() {
    for (entry, want) in [
        (json!({}), "gitlab.com"),
        (json!({"env": {"GITLAB_API_URL": "https://gitlab.com/api/v4", "GITLAB_HOST": ""}}), "gitlab.com"),
        (
            json!({"env": {"GITLAB_WEBHOOK_URL": "https://hooks.test", "API_URL": "https://other.test"}}),
            "gitlab.com",
        ),
        (json!({"env": {"GITLAB_API_URL": "https://Git.Corp.test:8443/api/v4"}}), "git.corp.test:8443"),
        (json!({"env": {"GL_HOST": "git.corp.test", "NODE_TLS_REJECT_UNAUTHORIZED": "1"}}), "git.corp.test"),
        (json!({"args": ["--gitlab-url", "https://git.corp.test"]}), "git.corp.test"),
        (json!({"args": ["--gitlab-host=10.0.0.5"]}), "10.0.0.5"),
        (json!({"args": ["mcp-remote", "https://mcp.corp.test/x"]}), "gitlab.com, mcp.corp.test"),
        (
            json!({"sandbox": {"network": {"allowedDomains": ["gitlab.corp.test", "*.gitlab.io", "b.test"]}}}),
            "gitlab.com, gitlab.corp.test",
        ),
        (json!({"secrets": {"GITLAB_TOKEN": ["only.test"]}}), "only.test"),
        (json!({"image": "tool", "sandbox": {"network": false}}), "gitlab.com"),
    ] {
        assert_eq!(
            holdings("GITLAB_TOKEN", entry),
            format!("a fake GITLAB_TOKEN, which turns real towards {want}")
        );
    }
    assert!(holdings("GITHUB_TOKEN", json!({})).contains(" api.github.com,"));
    let enterprise = holdings("GITHUB_TOKEN", json!({"env": {"GITHUB_HOST": "https://acme.ghe.test"}}));
    assert!(enterprise.contains("api.acme.ghe.test") && !enterprise.contains("github.com"), "{enterprise}");
}

#[test]
fn where_a_swap_would_break_the_server_it_holds_the_token_and_the_reason_is_given() {
    let unverified = json!({"GH_HOST": "ghe.test", "NODE_TLS_REJECT_UNAUTHORIZED": "0"});
    for (variable, entry, why) in [
        ("GITHUB_TOKEN", json!({"secrets": false}), "its `secrets` says so"),
        (
            "GITHUB_TOKEN",
            json!({"secrets": {"GH_TOKEN": false}, "env": {"GH_TOKEN": TOKEN}}),
            "its `secrets` says so",
        ),
        ("GITHUB_TOKEN", json!({"sandbox": false}), "it runs unconfined"),
        ("GITHUB_TOKEN", json!({"env": {"GITHUB_HOST": "http://ghe.test"}}), "with `GITHUB_HOST`"),
        ("GITHUB_TOKEN", json!({"env": unverified}), "with `NODE_TLS_REJECT_UNAUTHORIZED`"),
        ("GITHUB_TOKEN", json!({"command": "/usr/bin/java"}), "Java"),
        ("OPENAI_API_KEY", json!({"env": {"LLM_BASE_URL": "https://llm.test"}}), "with `LLM_BASE_URL`"),
        ("SLACK_BOT_TOKEN", json!({}), "its hosts are not known"),
        ("GH_ENTERPRISE_TOKEN", json!({}), "its hosts are not known"),
        ("ACME_API_KEY", json!({}), "its hosts are not known"),
    ] {
        let held = holdings(variable, entry);
        assert!(
            held.contains(&format!("the real {variable}, because {why}")) && !held.contains("fake"),
            "{held}"
        );
    }
}

#[test]
fn a_remote_server_gets_no_credential_that_claude_code_withholds() {
    let entry = |name: &str| {
        let (plain, defaulted) = (format!("[${{{name}}}]"), format!("[${{{name}:-default}}]"));
        let remote = json!({"url": format!("https://a.test/?k={plain}"), "headers": {"A": defaulted}, "env_http_headers": {"B": name}});
        json!({"mcpServers": {"remote": remote, "local": {"command": "x", "args": [plain]}}}).to_string()
    };
    let secret = "https://me:made-up@b.test";
    for (name, is_withheld) in [
        ("ANTHROPIC_API_KEY", true),
        ("CLAUDE_CODE_OAUTH_TOKEN", true),
        ("AWS_SECRET_ACCESS_KEY", true),
        ("https_proxy", true),
        ("INPUT_NPM_TOKEN", true),
        ("CARGO_REGISTRIES_ACME_TOKEN", true),
        ("ANTHROPIC_BASE_URL", true),
        ("GITHUB_TOKEN", false),
    ] {
        for file in [".mcp.json", "any.json"] {
            let list = Machine::new(&[(name, secret)]).load(file, &entry(name)).unwrap();
            let value = if is_withheld { "" } else { secret };
            assert_eq!(
                words(&list.servers[0]),
                [format!("https://a.test/?k=[{value}]"), format!("A=[{value}]"), format!("B={value}")]
            );
            assert_eq!(words(&list.servers[1])[1], format!("[{secret}]"));
            assert_eq!(causes(&list.warnings).concat().contains("reads as empty"), is_withheld, "{name}");
        }
    }
    let machine = Machine::new(&[]);
    let header =
        || words(&machine.load(".mcp.json", &entry("ANTHROPIC_API_KEY")).unwrap().servers[0]).remove(1);
    machine.write(".env", "ANTHROPIC_API_KEY=from-dotenv");
    assert_eq!(header(), "A=[]");
    machine.write(
        "~/.ironcurtain/config.json",
        r#"{"serverCredentials": {"remote": {"ANTHROPIC_API_KEY": "meant"}}}"#,
    );
    assert_eq!(header(), "A=[meant]");
}
