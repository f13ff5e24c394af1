//! The four built-in policies, packs and inference.

use ic_policy::{Role, ServerFacts};

use crate::support::{World, ask, call, check, local, summary, tool};

#[test]
fn default_judges_files_by_place() {
    check(
        &World::new().load("default").bind(&local("filesystem"), None),
        r#"read_file {"path":"a.txt"} => allow allow-workspace
        write_file {"path":"/workspace/new/b","content":"/etc/passwd"} => allow
        move_file {"source":"a.txt","destination":"b.txt"} => allow
        read_file {"path":"../ws-old/a"} => escalate ask-read-elsewhere
        write_file {"path":"~/x"} => escalate ask-write-elsewhere
        move_file {"source":"~/notes.txt","destination":"b"} => deny deny-delete-elsewhere
        read_file {"path":".env"} => deny structural-protected-path
        read_multiple_files {"paths":["a.txt","~/.ironcurtain/config.json"]} => deny structural-protected-path
        read_file {"path":"~/.ssh/id"} => deny protect-credential-stores
        read_file {"path":"/proc/self/environ"} => deny protect-process-secrets
        read_file {"path":".git/config"} => allow
        write_file {"path":"sub/.git/hooks/pre-commit"} => escalate ask-host-executed-files
        edit_file {"path":".mcp.json"} => escalate ask-host-executed-files
        edit_file {"path":".mcp.json","dryRun":true} => allow
        move_file {"source":"staged","destination":".vscode"} => escalate ask-host-executed-files
        read_file {"path":[["a.txt"]]} => deny structural-unclassified-argument
        read_file {"path":"a.txt","PATH":"b"} => deny structural-ambiguous-argument
        read_multiple_files {"paths":["a"],"pathſ":["b"]} => deny structural-ambiguous-argument
        read_file {"path":"a.txt","alsoInclude":"~/.ssh/id"} => deny
        chmod {"path":"a.txt"} => escalate"#,
    );
}

#[test]
fn each_policy_has_its_own_verdicts() {
    let world = World::new();
    for (server, name, arguments, expected) in [
        ("filesystem", "read_file", r#"{"path":"a"}"#, "allow allow allow allow"),
        ("filesystem", "write_file", r#"{"path":"a"}"#, "allow deny allow allow"),
        ("filesystem", "move_file", r#"{"source":"a","destination":"b"}"#, "allow deny escalate allow"),
        ("filesystem", "move_file", r#"{"source":"~/a","destination":"b"}"#, "deny deny deny allow"),
        ("filesystem", "read_file", r#"{"path":".env"}"#, "deny deny deny deny"),
        ("git", "git_commit", r#"{"repo_path":".","message":"m"}"#, "allow deny allow allow"),
        ("git", "git_reset", r#"{"path":".","mode":"hard"}"#, "allow deny escalate allow"),
        ("git", "git_branch", r#"{"path":"."}"#, "allow allow allow allow"),
        ("github", "get_file_contents", r#"{"owner":"o","repo":"r","path":"/"}"#, "allow allow allow allow"),
        ("github", "create_repository", r#"{"name":"r"}"#, "escalate deny escalate allow"),
        ("memory", "create_entities", r#"{"entities":[]}"#, "allow deny allow allow"),
        ("time", "get_current_time", r#"{"timezone":"UTC"}"#, "allow allow allow allow"),
        ("fetch", "fetch", r#"{"url":"https://example.com"}"#, "escalate escalate escalate allow"),
        ("other", "anything", "{}", "escalate deny escalate allow"),
    ] {
        let found = ["default", "readonly", "strict", "allow-all"].map(|policy| {
            call(&world.load(policy).bind(&local(server), None), name, arguments).verdict.decision.as_str()
        });
        assert_eq!(found.join(" "), expected, "{name} {arguments}");
    }
    assert!(world.yaml("extends: readonly").workspace_read_only());
    assert!(!world.load("default").workspace_read_only());
}

#[test]
fn urls_need_an_allowed_host() {
    let facts = ServerFacts {
        allowed_domains: vec!["*.example.com".into(), "192.0.2.1:8080".into()],
        denied_domains: vec!["ads.example.com".into()],
        ..local("fetch")
    };
    check(
        &World::new().load("default").bind(&facts, None),
        r#"fetch {"url":"https://Docs.Example.com./a"} => allow allow-server-domains
        fetch {"url":"http://192.0.2.1:8080/"} => allow
        fetch {"url":"http://192.0.2.1:81/"} => escalate
        fetch {"url":"https://example.com@example.net/"} => escalate structural-domain-escalate
        fetch {"url":"https://notexample.com/"} => escalate
        fetch {"url":"ftp://example.com/"} => escalate
        fetch {"url":"https://ADS.example.com/"} => deny structural-domain-deny"#,
    );
}

#[test]
fn a_pack_is_recognised_by_tools_and_only_when_the_server_is_believed() {
    let policy = World::new().load("default");
    let tools = [
        tool("read_file", &["path"], false),
        tool("write_file", &["path", "content"], false),
        tool("list_allowed_directories", &[], false),
    ];
    let bound = policy.bind(&local("files"), Some(&tools));
    assert_eq!((bound.pack(), bound.roots_probe()), (Some("filesystem"), Some("list_allowed_directories")));
    assert_eq!(policy.bind(&local("filesystem"), Some(&[tool("read_file", &["name"], false)])).pack(), None);

    let remote = ServerFacts { local: false, ..local("files") };
    assert_eq!(policy.bind(&remote, Some(&tools)).pack(), None);
    let named = policy.bind(&ServerFacts { pack: Some("filesystem".into()), ..remote }, Some(&tools));
    let judgement = call(&named, "read_file", r#"{"path":"a.txt"}"#);
    assert_eq!(summary(&judgement), "escalate ask-read-elsewhere");
    assert!(judgement.arguments.is_none());
}

#[test]
fn inference_checks_values_and_rewrites_none() {
    let world = World::new();
    let tools =
        [tool("look", &["inputFile"], true), tool("echo", &["message"], true), tool("run", &["cwd"], false)];
    let server = world.load("default").bind(&local("x"), Some(&tools));
    check(
        &server,
        r#"look {"inputFile":"a.txt"} => allow
        look {"inputFile":".env"} => deny
        look {"options":{"extra":[{"x":"../home/notes.txt"}]}} => escalate ask-read-elsewhere
        look {"flags":["--output=~/.ssh/config"]} => deny
        look {"x":"https://example.com/?q=1"} => escalate ask-other-urls
        echo {"message":"/etc/passwd"} => allow allow-read-only
        run {"cwd":"."} => escalate"#,
    );
    assert!(call(&server, "look", r#"{"inputFile":"./a.txt"}"#).arguments.is_none());
    let standings = ["look", "echo", "run"].map(|name| server.standing(name).as_str());
    assert_eq!(standings, ["depends", "allow", "escalate"]);

    check(&world.load("strict").bind(&local("x"), Some(&tools)), "echo {} => escalate ask-tool-without-pack");
    let remote = ServerFacts { local: false, ..local("x") };
    check(&world.load("default").bind(&remote, Some(&tools)), "echo {} => escalate");
    let trusted = ServerFacts { trust_hints: true, ..remote };
    check(&world.load("default").bind(&trusted, Some(&tools)), "echo {} => allow");
}

#[test]
fn other_methods_are_judged() {
    let world = World::new();
    let server = world.load("default").bind(&local("x"), None);
    let file = |path| format!("file://{}", world.at(path));
    for (method, name, expected) in [
        ("resources/read", file("ws/a.txt"), "allow"),
        ("resources/read", file("ws/%2eenv"), "deny"),
        ("resources/subscribe", file("home/notes.txt"), "escalate"),
        ("resources/read", file("home/.aws/credentials").replace("file:", " FILE:"), "deny"),
        ("resources/read", "file://elsewhere/a".into(), "deny"),
        ("resources/read", "notes://1".into(), "allow"),
        ("prompts/get", "greet".into(), "allow"),
        ("sampling/createMessage", String::new(), "escalate"),
        ("elicitation/create", String::new(), "allow"),
        ("completion/complete", String::new(), "allow"),
        ("tasks/create", String::new(), "deny"),
    ] {
        assert_eq!(ask(&server, method, &name).verdict.decision.as_str(), expected, "{method} {name}");
    }
    assert_eq!(ask(&server, "resources/read", "file:///workspace/a%20b").uri, Some(file("ws/a%20b")));
}

#[test]
fn only_the_values_that_caused_an_escalation_are_marked() {
    let world = World::new();
    let server = world.load("default").bind(&local("filesystem"), None);
    let values = call(&server, "move_file", r#"{"source":"a.txt","destination":"~/b"}"#).values;
    let marked: Vec<_> = values.into_iter().filter(|it| it.escalated).map(|it| (it.role, it.value)).collect();
    assert_eq!(marked, [(Role::WritePath, world.at("home/b"))]);
}
