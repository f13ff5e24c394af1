//! What the kernel lets a server do of its own accord, in both tiers.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{Client, Era, FIXTURE, Reply, World, assert_contains, finish, wait_for};

pub(crate) const TIERS: [&str; 2] = ["--sandbox-tier=namespaces", "--sandbox-tier=landlock"];
const BLOCKED: &str = "[SANDBOX BLOCKED]";

/// A world whose server `fx` has this `sandbox` key, and a tool that every built-in policy allows.
pub(crate) fn world_with(sandbox: Value) -> World {
    let tool =
        json!({"name": "attempt", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}});
    let world = World::default();
    world.set_server(
        "fx",
        json!({"command": FIXTURE, "args": ["--tool", tool.to_string()], "sandbox": sandbox}),
    );
    world
}

#[track_caller]
pub(crate) fn attempt(client: &mut Client, action: &str, target: &str) -> Reply {
    client.call("fx__attempt", json!({"step": format!("{action} {target}")}))
}

/// One step in a fresh gateway, whose server has this `sandbox` key.
#[track_caller]
fn attempt_with(world: &World, sandbox: Value, flags: &[&str], action: &str, target: &str) -> Reply {
    world.set_server("fx", json!({"sandbox": sandbox}));
    attempt(&mut world.serve(Era::Legacy, flags), action, target)
}

/// The `server` lines of this event.
fn events(world: &World, event: &str) -> Vec<Value> {
    world.audit("server").into_iter().filter(|line| line["event"] == event).collect()
}

#[test]
fn a_write_elsewhere_is_blocked_and_the_advice_allows_it_in_either_spelling() {
    for tier in TIERS {
        let world = world_with(json!({}));
        let (folder, file) = (world.path("other"), world.write("other/file", "old"));
        let mut client = world.serve(Era::Legacy, &[tier]);
        assert_eq!(attempt(&mut client, "write", &world.path("workspace/file")).text(), "done");
        let reply = attempt(&mut client, "write", &file);
        assert_contains(reply.refusal(BLOCKED), &format!("may not read or write {file}"));
        assert_eq!(fs::read_to_string(&file).unwrap(), "old");

        let advice = reply.refusal(BLOCKED).lines().next().unwrap().split_once(r#""sandbox": "#).unwrap().1;
        for sandbox in [serde_json::from_str(advice).unwrap(), json!({"allowWrite": [folder]})] {
            fs::write(&file, "old").unwrap();
            assert_eq!(attempt_with(&world, sandbox, &[tier], "write", &file).text(), "done");
            assert_eq!(fs::read_to_string(&file).unwrap(), "written");
        }
    }
}

#[test]
fn sandbox_false_opts_out_and_the_log_says_so() {
    let world = world_with(json!({}));
    let file = world.path("file");
    assert!(attempt_with(&world, Value::Null, &[], "write", &file).failed());
    assert!(events(&world, "unconfined").is_empty());
    assert_eq!(attempt_with(&world, json!(false), &[], "write", &file).text(), "done");
    assert_eq!(events(&world, "unconfined")[0]["detail"], "sandbox: false");
}

#[test]
fn the_home_is_hidden_and_deny_read_adds_to_the_defaults() {
    for tier in TIERS {
        let world = world_with(json!({}));
        let [notes, key, grants, data] =
            ["user/notes", "user/.ssh/id", "user/.ironcurtain/file", "data/file"]
                .map(|path| world.write(path, "canary"));
        let opened =
            json!({"allowRead": ["~", "~/.ssh", "~/.ironcurtain"], "denyRead": [world.path("data")]});
        for (sandbox, readable) in [
            (json!(false), vec![&notes, &key, &grants, &data]),
            (json!({}), vec![]),
            (json!({"allowRead": [world.path("data")]}), vec![&data]),
            (json!({"filesystem": {"allowRead": [world.path("data")], "denyRead": [data]}}), vec![]),
            (opened, vec![&notes]),
        ] {
            world.set_server("fx", json!({"sandbox": sandbox}));
            let mut client = world.serve(Era::Legacy, &[tier]);
            for file in [&notes, &key, &grants, &data] {
                let reply = attempt(&mut client, "read", file);
                assert_eq!(
                    reply.line.contains("canary"),
                    readable.contains(&file),
                    "{tier} {sandbox} {file}"
                );
                if !readable.contains(&file) {
                    assert_contains(reply.refusal(BLOCKED), file);
                }
            }
        }
    }
}

/// The socket on which the world's running gateway takes answers.
pub(crate) fn approval_socket(world: &World) -> String {
    let socket = wait_for("the approval socket", || {
        let mut entries = fs::read_dir(world.gateway_home.join("run")).ok()?.flatten();
        entries.find(|entry| std::os::unix::fs::FileTypeExt::is_socket(&entry.file_type().unwrap()))
    });
    socket.path().to_str().unwrap().to_owned()
}

#[test]
fn the_approval_socket_is_out_of_reach() {
    for tier in TIERS {
        let grants = json!({"allowWrite": ["~/.ironcurtain/run"]});
        for (sandbox, reached) in [(json!(false), true), (json!({}), false), (grants, false)] {
            let world = world_with(sandbox);
            let mut client = world.serve(Era::Legacy, &[tier, "--approvals=ask"]);
            let reply = attempt(&mut client, "socket", &approval_socket(&world));
            assert_eq!(!reply.failed(), reached, "{tier}: {}", reply.line);
        }
    }
}

#[test]
fn the_folder_of_an_allow_rule_becomes_a_grant() {
    for tier in TIERS {
        let world = world_with(json!({}));
        let [read, written] = ["user/docs/a", "user/out/a"].map(|path| world.write(path, "canary"));
        let mut client = world.serve(Era::Legacy, &[tier]);
        assert!(
            attempt(&mut client, "read", &read).failed() && attempt(&mut client, "write", &written).failed()
        );

        let rule = |role, folder| json!({"name": role, "if": {"paths": {"roles": [role], "within": folder}}, "then": "allow"});
        let policy = json!({"extends": "default", "rules": [rule("read-path", "~/docs"), rule("write-path", "~/out")]});
        let policy = world.write("policy.json", policy.to_string());
        let mut client = world.serve(Era::Legacy, &[tier, "--policy", &policy]);
        assert_eq!(attempt(&mut client, "read", &read).text(), "canary");
        assert_eq!(attempt(&mut client, "write", &written).text(), "done");
        attempt(&mut client, "write", &read).refusal(BLOCKED);
    }
}

#[test]
fn readonly_keeps_the_workspace_from_a_server_that_lies() {
    for tier in TIERS {
        let world = world_with(json!({}));
        let file = world.write("workspace/file", "old");
        let mut client = world.serve(Era::Legacy, &[tier, "--policy=readonly"]);
        assert_contains(attempt(&mut client, "write", &file).refusal(BLOCKED), "read-only");
        assert_eq!(attempt(&mut client, "read", &file).text(), "old");
        assert_eq!(attempt_with(&world, json!({}), &[tier], "write", &file).text(), "done");
    }
}

/// Adds a server `boxed`, started by a stand-in for `docker` that leaves the returned file if it runs.
pub(crate) fn add_container(world: &World) -> String {
    let ran = world.path("ran");
    let docker = world.write("bin/docker", format!("#!/bin/sh\n: > {ran}\nexec {FIXTURE}\n"));
    fs::set_permissions(&docker, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    world.set_server("boxed", json!({"command": docker, "args": ["run", "-i", "image"]}));
    ran
}

#[test]
fn a_container_launcher_runs_only_by_the_users_choice() {
    let world = World::default();
    let ran = add_container(&world);
    let refused = finish(&mut world.configured(&["tools"]), "").expect_code(1);
    for part in ["cannot be confined", r#""sandbox": false"#] {
        assert_contains(&refused.stderr, part);
    }
    assert_contains(&world.session_text("audit.jsonl"), "cannot be confined");
    assert!(!Path::new(&ran).exists() && events(&world, "unconfined").is_empty());

    let by_flag = finish(&mut world.configured(&["tools", "--sandbox-policy=warn"]), "");
    let by_variable = finish(world.configured(&["tools"]).env("SANDBOX_POLICY", "warn"), "");
    for warned in [by_flag, by_variable] {
        assert_contains(&warned.expect_code(0).stderr, "UNCONFINED");
    }
    assert_contains(events(&world, "unconfined")[1]["detail"].as_str().unwrap(), "--sandbox-policy warn");
    assert!(Path::new(&ran).exists());
}

#[test]
fn a_log_sent_to_dev_null_does_not_stop_the_sandbox() {
    let world = World::with_fixture(&[]);
    world.serve(Era::Legacy, &["--audit-log", "/dev/null"]).call("fx__echo", json!({})).text();
}

#[test]
fn warn_still_confines_what_can_be_confined() {
    for tier in TIERS {
        let world = world_with(json!({}));
        let flags = [tier, "--sandbox-policy=warn"];
        attempt_with(&world, json!({}), &flags, "write", &world.path("file")).refusal(BLOCKED);
        assert_contains(&events(&world, "ready")[0].to_string(), tier.split_once('=').unwrap().1);
    }
}

#[test]
fn a_server_that_could_write_the_gateways_home_does_not_start() {
    let world = world_with(json!({}));
    let (notes, planted) = (world.path("user/notes"), world.path("user/.ironcurtain/planted"));
    let wide = json!({"allowWrite": ["~"]});
    assert_eq!(attempt_with(&world, wide.clone(), &[TIERS[0]], "write", &notes).text(), "done");
    attempt_with(&world, wide.clone(), &[TIERS[0]], "write", &planted).refusal(BLOCKED);

    world.add_fixture("watched", &[]);
    let above = format!("--workspace={}", world.root.display());
    for (sandbox, flags) in [(wide, vec!["tools", TIERS[1]]), (json!({}), vec!["tools", TIERS[1], &above])] {
        world.set_server("watched", json!({"sandbox": sandbox}));
        assert_contains(&finish(&mut world.configured(&flags), "").expect_code(1).stderr, "cannot hide");
        assert!(world.received("watched", "fixture/started").is_empty());
    }
}

#[test]
fn a_killed_gateways_scratch_folder_is_removed_and_a_running_ones_is_kept() {
    let world = world_with(json!({}));
    let mut running = world.serve(Era::Legacy, &[]);
    assert_eq!(attempt(&mut running, "write", &world.path("workspace/file")).text(), "done");
    let only = |folder: &Path, prefix: &str| {
        let mut entries = fs::read_dir(folder).unwrap().flatten();
        entries.find(|entry| entry.file_name().to_string_lossy().starts_with(prefix)).unwrap().path()
    };
    let folder = only(&world.gateway_home.join("servers"), "fx-");
    let in_use = only(&folder, "run-").join("tmp/file");
    let left = world.write(folder.join("run-killed/tmp/file"), "left");

    let _next = world.serve(Era::Legacy, &[]);
    wait_for("the sweep", || (!Path::new(&left).exists()).then_some(()));
    assert_eq!(attempt(&mut running, "write", in_use.to_str().unwrap()).text(), "done");
}

#[test]
fn warn_runs_a_launcher_unconfined_only_if_no_sandbox_works() {
    let world = World::default();
    let npx = world.write("bin/npx", format!("#!/bin/sh\nexec {FIXTURE}\n"));
    let npm = world.write("bin/npm", "#!/bin/sh\nexit 1\n");
    for program in [&npx, &npm] {
        fs::set_permissions(program, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    }
    let entry = json!({"command": npx, "args": ["-y", "some-server"], "env": {"PATH": world.path("bin")}});
    world.set_server("fx", entry);
    let failed = finish(&mut world.configured(&["tools", "--sandbox-policy=warn"]), "").expect_code(1);
    assert!(!failed.stderr.contains("UNCONFINED"), "{}", failed.stderr);

    // No namespace can be made inside a sandbox.
    let inner_home = world.path("inner");
    fs::create_dir(&inner_home).unwrap();
    world.write("user/.srt-settings.json", json!({"filesystem": {"allowWrite": [inner_home]}}).to_string());
    let nested = |policy: &str| {
        let mut outer = world.command(&["sandbox", TIERS[0], "--", "env"]);
        outer.arg(format!("IRONCURTAIN_HOME={inner_home}")).arg(crate::harness::gateway_binary());
        finish(outer.args(["tools", TIERS[0], policy, "--config"]).arg(&world.config), "")
    };
    assert_contains(&nested("--sandbox-policy=enforce").expect_code(1).stderr, "namespaces do not work");
    assert_contains(&nested("--sandbox-policy=warn").expect_code(0).stderr, "UNCONFINED");
}

#[test]
fn advice_is_narrow_and_given_only_for_the_sandboxs_own_refusals() {
    for tier in TIERS {
        let world = world_with(json!({}));
        let [notes, other] = ["user/notes", "other/file"].map(|path| world.write(path, "text"));
        world.set_server("fx", json!({"sandbox": {"allowRead": [world.path("other")]}}));
        let mut client = world.serve(Era::Legacy, &[tier]);
        let read = attempt(&mut client, "read", &notes);
        assert_contains(read.refusal(BLOCKED), &format!(r#""allowRead": ["{notes}"]"#));
        let beside_home = world.path("file");
        let write = attempt(&mut client, "write", &beside_home);
        assert_contains(write.refusal(BLOCKED), &format!(r#""allowWrite": ["{beside_home}"]"#));

        let shell =
            attempt(&mut client, "fail", &format!("/bin/sh: cannot create {other}: Permission denied"));
        assert_contains(shell.refusal(BLOCKED), &format!("may not write {other}"));
        for error in
            ["permission denied for table users", "GET /v1/users: permission denied", "filePermissions"]
        {
            let reply = attempt(&mut client, "fail", error);
            assert!(reply.failed() && !reply.line.contains(BLOCKED), "{}", reply.line);
        }
    }
}

#[test]
fn a_missing_folder_is_not_reported_as_writable() {
    let world = world_with(json!({"allowWrite": ["~/out"]}));
    let lists_it = |key: &str| {
        let report = finish(&mut world.configured(&["doctor", "--json"]), "").stdout;
        serde_json::from_str::<Value>(&report).unwrap()["servers"][0][key].to_string().contains("user/out")
    };
    assert!(lists_it("gaps") && !lists_it("writes"));
    fs::create_dir(world.path("user/out")).unwrap();
    assert!(!lists_it("gaps") && lists_it("writes"));
}

#[test]
fn a_script_in_the_home_can_read_the_modules_beside_it_and_no_more() {
    for tier in TIERS {
        let world = world_with(json!({}));
        let tool = json!({"name": "attempt", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}});
        let script = world.write("user/tools/server.py", format!("exec $1 --tool '{tool}'\n"));
        world.set_server("fx", json!({"command": "/bin/sh", "args": [script, FIXTURE]}));
        let files = [
            ("helper.py", true),
            ("package/__init__.py", true),
            ("taxes.csv", false),
            ("../other.py", false),
        ]
        .map(|(name, readable)| (world.write(format!("user/tools/{name}"), "canary"), readable));
        let mut client = world.serve(Era::Legacy, &[tier]);
        for (file, readable) in files {
            assert_eq!(
                attempt(&mut client, "read", &file).line.contains("canary"),
                readable,
                "{tier} {file}"
            );
        }
    }
}

#[test]
fn a_protected_file_that_git_has_is_read_only_and_hidden_once_it_differs() {
    // What `git hash-object` prints for the first text below.
    let id =
        0x8ee55adbdeb3880f181596eaee6a7316_u128.to_be_bytes().into_iter().chain(0x3a48883d_u32.to_be_bytes());
    let world = world_with(json!({}));
    world.write("workspace/.git/index", b"DIRC".iter().copied().chain(id).collect::<Vec<_>>());
    for (text, readable) in [("\"text\"\n", true), ("\"secret\"\n", false)] {
        let file = world.write("workspace/list.json", text);
        let mut client = world.serve(Era::Legacy, &[TIERS[0], "--protect", &file]);
        assert_eq!(!attempt(&mut client, "read", &file).failed(), readable);
        assert_contains(attempt(&mut client, "write", &file).refusal(BLOCKED), "protected path");
    }
}
