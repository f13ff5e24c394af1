//! The ways out. The test plays the gateway and answers each connection itself, so nothing is dialled.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use ic_sandbox::{Confinement, Destination, Event, Network, Tier};

use crate::scene::{PATIENCE, Scene, Session, TIERS, variants};

crate::list::tests![
    the_proxy_variables_lead_to_the_gateway,
    a_name_leads_to_the_gateway_without_the_proxy,
    an_allowed_loopback_address_leads_to_the_gateway,
    without_a_network_there_is_no_proxy,
    a_granted_unix_socket_can_be_reached,
    an_outsider_cannot_pose_as_the_sandbox,
];

fn answer(mut stream: impl Read + Write) {
    let mut greeting = [0; 4];
    stream.read_exact(&mut greeting).unwrap();
    assert_eq!(&greeting, b"ping");
    stream.write_all(b"pong").unwrap();
}

/// Answers one connection, and returns where it was aimed.
pub(crate) fn serve(session: &Session) -> Destination {
    match session.control.recv_timeout(PATIENCE).unwrap() {
        Event::Connection { stream, to } => {
            answer(stream);
            to
        }
        other => panic!("{other:?} under {:?}", session.enforced),
    }
}

pub(crate) fn host(host: &str, port: u16) -> Destination {
    Destination::Host { host: host.into(), port }
}

fn the_proxy_variables_lead_to_the_gateway() {
    let scene = Scene::new();
    for (tier, cap) in variants() {
        let script = "net talk-proxy; process hide-memory; net talk-proxy";
        let session = scene.start(script, Some(&scene.confinement(tier, cap)));
        assert_eq!([serve(&session), serve(&session)], [Destination::Proxy, Destination::Proxy]);
        assert_eq!(session.finish().output, "pongpong");
    }
}

fn a_name_leads_to_the_gateway_without_the_proxy() {
    let scene = Scene::new();
    for cap in [Some(1), None] {
        let network = Network::Proxied { ports: vec![5432], loopback_addresses: Vec::new() };
        let confinement = Confinement { network, ..scene.confinement(Tier::Namespaces, cap) };
        // More names than the table holds are looked up in between.
        let script = "net talk API.example.test:443; net look-up-many 300; net talk db.test:5432; \
            net talk api.example.test:22; not net tcp db.test:25";
        let session = scene.start(script, Some(&confinement));
        for expected in [host("api.example.test", 443), host("db.test", 5432), host("api.example.test", 22)] {
            assert_eq!(serve(&session), expected);
        }
        assert_eq!(session.finish().code, 0);
    }
}

fn an_allowed_loopback_address_leads_to_the_gateway() {
    let scene = Scene::new();
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [allowed, other] = listeners.each_ref().map(|listener| listener.local_addr().unwrap());
    for (tier, cap) in variants() {
        let network = Network::Proxied { ports: Vec::new(), loopback_addresses: vec![allowed] };
        let confinement = Confinement { network, ..scene.confinement(tier, cap) };
        let session = scene.start(&format!("net talk {allowed}"), Some(&confinement));
        assert_eq!(serve(&session), host("127.0.0.1", allowed.port()));
        assert_eq!(session.finish().output, "pong");
    }
    let outcome =
        scene.expect(&format!("not net tcp {other}"), Some(&scene.confinement(Tier::Landlock, None)));
    assert_eq!(outcome.blocked, [format!("connecting to {other} without the proxy")]);
}

fn without_a_network_there_is_no_proxy() {
    let scene = Scene::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let step = format!("net tcp {}", listener.local_addr().unwrap());
    scene.expect(&step, None);
    for tier in TIERS {
        let confinement = Confinement { network: Network::None, ..scene.confinement(tier, None) };
        assert_eq!(scene.expect(&format!("not {step}; process environment"), Some(&confinement)).output, "");
    }
}

fn a_granted_unix_socket_can_be_reached() {
    let scene = Scene::new();
    let [agent, _other] =
        ["home/agent", "outside/other"].map(|name| UnixListener::bind(scene.path(name)).unwrap());
    scene.expect("net unix ../../outside/other", None);
    for (tier, cap) in variants() {
        let confinement =
            Confinement { unix_sockets: scene.paths(&["home/agent"]), ..scene.confinement(tier, cap) };
        let session =
            scene.start("net talk-unix ../agent; not net unix ../../outside/other", Some(&confinement));
        answer(agent.accept().unwrap().0);
        let outcome = session.finish();
        assert_eq!((outcome.code, outcome.output.as_str()), (0, "pong"), "{outcome:?}");
    }
}

fn an_outsider_cannot_pose_as_the_sandbox() {
    let scene = Scene::new();
    let script = "process environment; process wait; net talk-proxy";
    let mut session = scene.start(script, Some(&scene.confinement(Tier::Landlock, None)));
    let variable =
        std::iter::repeat_with(|| session.read_line()).find(|line| line.starts_with("HTTPS_PROXY"));
    let mut outsider = std::net::TcpStream::connect(variable.unwrap().rsplit('/').next().unwrap()).unwrap();
    let _ = outsider.write_all(b"fake");
    outsider.set_read_timeout(Some(PATIENCE)).unwrap();
    let ending = outsider.read(&mut [0]).map_err(|error| error.kind());
    assert!(matches!(ending, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)), "{ending:?}");
    drop(session.keeper.stdin.take());
    assert_eq!(serve(&session), Destination::Proxy);
    assert_eq!(session.finish().code, 0);
}
