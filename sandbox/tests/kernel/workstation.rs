//! What a workstation adds: ports, Unix sockets, terminals, `/dev/shm` and `/tmp`, all apart from the host's.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use ic_sandbox::{Event, HostProcess, ListenerOwner, Tier};
use nix::pty::openpty;

use crate::network::{host, serve};
use crate::scene::{PATIENCE, Scene, TIERS, variants};

crate::list::tests![
    the_program_reaches_its_own_listeners,
    a_named_port_is_reached_only_through_the_keeper,
    a_port_of_the_hosts_leads_to_the_gateway,
    a_port_that_the_program_has_left_is_not_its_own,
    terminals_and_shared_memory_are_its_own,
    a_closed_terminal_does_not_open_the_next_one,
    tmp_is_private_with_namespaces,
    a_hard_link_of_the_users_does_not_carry_a_write_outside,
];

/// A port that nothing on the host uses.
fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn the_program_reaches_its_own_listeners() {
    for (tier, cap) in variants() {
        let (scene, port) = (Scene::new(), free_port());
        let socket = scene.path("home/work/socket").display().to_string();
        let script = format!(
            "net echo 127.0.0.1:0; net echo 0.0.0.0:0; net echo 127.0.0.1:{port}; net echo 0.0.0.0:{port}; \
             net echo-unix {socket}; net echo-unix relative; not net echo-unix ../../outside/socket"
        );
        let outcome = scene.expect(&script, Some(&scene.workstation(tier, cap)));
        assert_eq!(outcome.output, "ping".repeat(6));
    }
}

fn a_named_port_is_reached_only_through_the_keeper() {
    let (scene, port) = (Scene::new(), free_port());
    let (script, address) = (format!("net answer 0.0.0.0:{port}"), ([127, 0, 0, 1], port).into());
    let talk = |mut stream: TcpStream| {
        let mut answer = String::new();
        stream.write_all(b"ping").and_then(|()| stream.read_to_string(&mut answer)).unwrap();
        assert_eq!(answer, "ping");
    };
    let mut unconfined = scene.start(&script, None);
    unconfined.read_line();
    assert_eq!(HostProcess::listening_at(address), Some(ListenerOwner::SameProgram));
    talk(TcpStream::connect(address).unwrap());
    unconfined.finish();
    for (tier, cap) in variants() {
        let mut session = scene.start(&script, Some(&scene.workstation(tier, cap)));
        session.read_line();
        assert_eq!(HostProcess::listening_at(address), None);
        talk(session.control.dial(port).unwrap().wait(PATIENCE).unwrap());
        assert_eq!(session.finish().code, 0);
    }
}

fn a_port_of_the_hosts_leads_to_the_gateway() {
    let scene = Scene::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    for (tier, cap) in variants() {
        let session = scene.start(
            &format!("not net tcp {address}; net talk {address}"),
            Some(&scene.workstation(tier, cap)),
        );
        for host_listens in [false, true] {
            let event = session.control.recv_timeout(PATIENCE).unwrap();
            assert!(matches!(event, Event::Loopback(asked) if asked == address), "{event:?}");
            session.control.answer_loopback(address, host_listens);
        }
        assert_eq!(serve(&session), host("127.0.0.1", address.port()));
        assert_eq!(session.finish().output, "pong");
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

fn a_port_that_the_program_has_left_is_not_its_own() {
    let scene = Scene::new();
    for confinement in [None].into_iter().chain(TIERS.map(|tier| Some(scene.workstation(tier, None)))) {
        let port = free_port();
        let script =
            format!("net echo 127.0.0.1:{port}; process say done; process wait; net tcp 127.0.0.1:{port}");
        let mut session = scene.start(&script, confinement.as_ref());
        session.read_line();
        let listener = TcpListener::bind(("0.0.0.0", port)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let has_connected = session.finish().code == 0;
        assert_eq!([has_connected, listener.accept().is_ok()], [confinement.is_none(); 2]);
    }
}

fn terminals_and_shared_memory_are_its_own() {
    let name = format!("/dev/shm/ic-sandbox-test-{}", std::process::id());
    for (tier, cap) in variants() {
        let scene = Scene::new();
        let script = format!(
            "process terminal; file create {name} x; file link {name} {name}2; file remove {name}; file read {name}2"
        );
        assert!(scene.expect(&script, Some(&scene.workstation(tier, cap))).output.ends_with("\nx"));
        assert!(!Path::new(&format!("{name}2")).exists());
    }
}

fn a_closed_terminal_does_not_open_the_next_one() {
    let scene = Scene::new();
    for confinement in [None, Some(scene.workstation(Tier::Landlock, None))] {
        // Another program may take the number first.
        let tried = (0..20).find_map(|_| {
            let mut session = scene.start("process terminal; process open-named", confinement.as_ref());
            let (closed, ours) = (session.read_line(), openpty(None, None).unwrap());
            let name = nix::unistd::ttyname(&ours.slave).unwrap();
            writeln!(session.keeper.stdin.as_mut().unwrap(), "{}", name.display()).unwrap();
            let code = session.finish().code;
            (name == Path::new(&closed)).then_some(code)
        });
        assert_eq!(tried, Some(i32::from(confinement.is_some())));
    }
}

fn tmp_is_private_with_namespaces() {
    let scene = Scene::new();
    let theirs = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let (name, beside) = (theirs.path().display(), scene.path("beside").display().to_string());
    scene.expect(&format!("file read {name}"), None);
    let mut confinement = scene.workstation(Tier::Namespaces, None);
    confinement.hidden.push("/tmp".into());
    confinement.readable.push(std::env::current_exe().unwrap());
    let script = format!(
        "not file read {name}; file write {name} mine; file mkdir {name}2/a; file read {name}; not file write {beside} x"
    );
    assert_eq!(scene.expect(&script, Some(&confinement)).output, "mine");
    assert_eq!(theirs.as_file().metadata().unwrap().len(), 0);
}

fn a_hard_link_of_the_users_does_not_carry_a_write_outside() {
    for tier in [None].into_iter().chain(TIERS.map(Some)) {
        let scene = Scene::new();
        std::fs::hard_link(scene.path("outside/file"), scene.path("home/work/linked")).unwrap();
        let script = "file link linked again; file append again 1; file append linked 2; file link code own; file append own 3";
        scene.expect(script, tier.map(|tier| scene.workstation(tier, None)).as_ref());
        let expected =
            if tier.is_some() { ["file", "file2", "code3"] } else { ["file12", "file12", "code3"] };
        assert_eq!(
            ["outside/file", "home/work/linked", "home/work/code"].map(|name| scene.text(name)),
            expected
        );
    }
}
