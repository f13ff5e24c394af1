//! `health` and `join`: what the containers of a sidecar run.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::process::Command;
use std::thread;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::harness::{Era, Process, World, assert_contains, finish, wait_until};
use crate::listen_support::{Running, listen_command};

/// Asks the proxy in `$HTTP_PROXY` for `$1`, and prints the answer. The proxy must want no password.
const FETCH: &str = r#"place=${HTTP_PROXY#http://}; exec 3<>/dev/tcp/${place/://}
    printf 'GET http://%s/ HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n' $1 $1 >&3; cat <&3"#;

/// Answers each request with `status`, and gives its address.
fn web_server(status: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let _ = write!(stream, "HTTP/1.1 {status}\r\nContent-Length: 8\r\n\r\nwords\x1b[m");
        }
    });
    address
}

fn serve_proxy(world: &World, address: &str) -> Running {
    let mut command = listen_command(world);
    command.args(["--proxy-listen", address, "--agent-env", &world.path("agent.env")]);
    Running::start(command.env("ANTHROPIC_API_KEY", "made-up-real-key"))
}

fn join(world: &World, flags: &[&str], command: &[&str]) -> Command {
    world.command(&[&["join", "--agent-env", &world.path("agent.env")], flags, &["--"], command].concat())
}

#[test]
fn health_passes_only_while_a_gateway_answers() {
    let world = World::default();
    let mut gateway = Running::start(&mut listen_command(&world));
    let tcp = gateway.http.address.clone();
    let addresses = [format!("unix:{}", gateway.socket), format!("http://{tcp}/mcp"), tcp];
    let dead_proxy = format!("http://{}", web_server("502 Bad Gateway"));
    for address in &addresses {
        let mut command = world.command(&["health"]);
        command.env("IC_GATEWAY_HEALTH_ADDR", address).env("HTTP_PROXY", &dead_proxy);
        assert_eq!(finish(&mut command, "").expect_code(0).stdout, "ok\n");
    }
    gateway.process.signal(Signal::SIGKILL);
    gateway.process.wait();
    assert_contains(&world.run(&["health", &addresses[0]]).expect_code(1).stderr, "no gateway");

    let unwell = world.run(&["health", &web_server("503 Service Unavailable")]).expect_code(1).stderr;
    assert!(unwell.contains("503") && unwell.contains("words") && !unwell.contains('\x1b'), "{unwell}");
    let hanging_up = UnixListener::bind(world.path("other.sock")).unwrap();
    thread::spawn(move || hanging_up.incoming().for_each(drop));
    world.run(&["health", &format!("unix:{}", world.path("other.sock"))]).expect_code(1);
    world.run(&["health", "not an address"]).expect_code(2);
}

#[test]
fn the_first_list_waits_for_a_slow_server_though_the_proxys_tools_are_ready() {
    let world = World::default();
    world.add_fixture("late", &["--start-after", &world.path("workspace/go")]);
    world.settings(json!({"limits": {"startTimeoutSeconds": 600}}));
    let flags = ["--proxy-listen", "127.0.0.1:0", "--agent-env", &world.path("agent.env")];
    let mut client = world.serve(Era::Legacy, &flags);
    let names = thread::scope(|scope| {
        scope.spawn(|| {
            // The control, started later: with one of the user's servers ready, a list does stop waiting.
            let other = World::with_fixture(&[]);
            other.add_fixture("late", &["--hang"]);
            other.settings(json!({"limits": {"startTimeoutSeconds": 600}}));
            let names = other.serve(Era::Legacy, &[]).tool_names();
            world.write("workspace/go", "");
            assert!(names.iter().all(|name| name.starts_with("fx__")), "{names:?}");
        });
        client.tool_names()
    });
    assert!(names.iter().any(|name| name.starts_with("proxy__")), "{names:?}");
    assert!(names.contains(&"late__echo".to_owned()), "{names:?}");
}

#[test]
fn join_bridges_a_port_to_the_proxys_socket() {
    let (world, allowed, unlisted) = (World::default(), web_server("200 OK"), web_server("200 OK"));
    world.settings(json!({"network": {"allowedDomains": [allowed]}}));
    let _gateway = serve_proxy(&world, &format!("unix:{}", world.path("with space.sock")));
    let fetch = |host| finish(&mut join(&world, &[], &["bash", "-c", FETCH, "bash", host]), "").stdout;
    assert_contains(&fetch(&allowed), "200 OK");
    assert_contains(&fetch(&unlisted), "403");

    let shown =
        finish(&mut join(&world, &[], &["sh", "-c", "env; cat; exit 7"]), "typed").expect_code(7).stdout;
    for part in ["ANTHROPIC_API_KEY=sk-ant-", "SSL_CERT_FILE=", "typed"] {
        assert_contains(&shown, part);
    }
    assert!(!shown.contains("made-up-real-key"));

    let started = world.workspace.join("started");
    // It first waits until `join` catches its four signals.
    let script = "until grep -q 'SigBlk.*4007' /proc/$PPID/status; do :; done; : >started; exec sleep 99";
    let mut joined = Process::spawn(&mut join(&world, &[], &["sh", "-c", script]));
    wait_until("the command to start", || started.exists());
    joined.signal(Signal::SIGTERM);
    assert_eq!(joined.wait().code(), Some(128 + 15));
}

#[test]
fn join_reads_its_file_however_it_was_saved_and_names_each_fault() {
    let world = World::default();
    let fault = |command| finish(&mut join(&world, &[], &[command]), "").expect_code(125).stderr;
    assert_contains(&fault("true"), "agent.env");

    let gateway = serve_proxy(&world, "127.0.0.1:0");
    let written = fs::read_to_string(world.path("agent.env")).unwrap();
    world.write("agent.env", format!("\u{feff}# a copy\r\n\r\n{}", written.replace('\n', "\r\n")));
    let echo = ["sh", "-c", "echo $HTTPS_PROXY $NO_PROXY"];
    let shown = finish(&mut join(&world, &["--proxy-host=elsewhere"], &echo), "").expect_code(0).stdout;
    assert!(shown.contains("@elsewhere:") && shown.ends_with(",elsewhere\n"), "{shown}");
    assert_contains(&fault("no-such-program"), "cannot run `no-such-program`");
    drop(gateway);

    let dead_socket = format!("IC_GATEWAY_PROXY_SOCKET={}", world.path("none.sock"));
    for (text, says) in
        [("A=1", "names no proxy"), ("A=1\nB = 2", "agent.env:2"), (&dead_socket, "start the gateway")]
    {
        world.write("agent.env", text);
        assert_contains(&fault("true"), says);
    }
}
