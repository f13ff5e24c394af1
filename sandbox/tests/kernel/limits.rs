//! The keeper's limits in `docs/reference/limits.md`. Those that the kernel enforces are read back.

use std::fs;
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::net::UnixListener;
use std::process::Stdio;
use std::time::{Duration, Instant};

use ic_sandbox::{Access, Approved, Confinement, Destination, Event, Network, Tier};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::network::{host, serve};
use crate::scene::{PATIENCE, Scene, TIERS, launch};

crate::list::tests![
    a_confinement_has_4096_paths,
    a_network_has_64_ports_and_64_loopback_addresses,
    the_last_256_names_have_an_address,
    the_last_512_unused_sockets_can_connect,
    a_gateway_that_is_behind_loses_reports_and_after_5_seconds_a_connection,
    a_refusal_is_repeated_after_200_milliseconds,
    an_approved_name_has_64_temporary_files,
    shared_memory_holds_1_gib,
    files_and_processes_are_limited_but_never_raised,
];

/// Soft limits may be raised as far as hard ones.
fn set_soft_limit(resource: Resource, limit: u64) -> u64 {
    let maximum = getrlimit(resource).maximum;
    let limit = limit.min(maximum.unwrap_or(u64::MAX));
    setrlimit(resource, Rlimit { current: Some(limit), maximum }).unwrap();
    limit
}

/// The program runs at `limit`, and one past it the start fails with `refusal`.
#[track_caller]
fn starts_up_to(limit: usize, refusal: &str, scene: &Scene, confinement: impl Fn(usize) -> Confinement) {
    scene.expect("process exit 0", Some(&confinement(limit)));
    let past = launch("process exit 0", &scene.path("home/work"), Some(confinement(limit + 1)));
    let (mut keeper, control) = past.spawn(Stdio::null(), Stdio::null(), Stdio::null()).unwrap();
    let event = control.recv_timeout(PATIENCE).unwrap();
    assert!(matches!(&event, Event::Failed(reason) if reason.contains(refusal)), "{event:?}");
    keeper.wait().unwrap();
}

/// Sockets that no confinement grants, for steps that are refused and reported in both tiers.
fn closed_sockets(scene: &Scene) -> [UnixListener; 2] {
    ["home/work/a", "home/work/b"].map(|name| UnixListener::bind(scene.path(name)).unwrap())
}

fn a_confinement_has_4096_paths() {
    // The usual limit of a login, which is fewer files than paths.
    set_soft_limit(Resource::Nofile, 1024);
    let scene = Scene::new();
    let folders: Vec<_> = (0..4096).map(|number| scene.path(&format!("home/many/{number}"))).collect();
    folders.iter().try_for_each(fs::create_dir_all).unwrap();
    for tier in TIERS {
        let usual = scene.confinement(tier, None);
        let others = usual.write.len() + usual.hidden.len();
        let with = |count| Confinement { readable: folders[..count - others].to_vec(), ..usual.clone() };
        starts_up_to(4096, "at most 4096 paths", &scene, with);
    }
}

fn a_network_has_64_ports_and_64_loopback_addresses() {
    let scene = Scene::new();
    let with = |ports, loopback_addresses| Confinement {
        network: Network::Proxied { ports, loopback_addresses },
        ..scene.confinement(Tier::Namespaces, None)
    };
    // 22, 80 and 443 are always among them.
    starts_up_to(64, "at most 64 ports", &scene, |count| {
        with((2000..).take(count - 3).collect(), Vec::new())
    });
    starts_up_to(64, "as many loopback addresses", &scene, |count| {
        with(Vec::new(), (2000..).take(count).map(|port| SocketAddr::from(([127, 0, 0, 1], port))).collect())
    });
}

fn the_last_256_names_have_an_address() {
    let scene = Scene::new();
    // Addresses in the sandbox's own network are given out in turn. `n0.test` is looked up twice.
    let script = "net look-up-many 256; net look-up-many 1; net talk 127.64.0.2:443; \
        net talk more.test:443; not net tcp 127.64.0.2:443; net talk 127.64.0.1:443; net talk 127.64.0.3:443";
    let session = scene.start(script, Some(&scene.confinement(Tier::Namespaces, None)));
    for name in ["n1.test", "more.test", "n0.test", "n2.test"] {
        assert_eq!(serve(&session), host(name, 443));
    }
    assert_eq!(session.finish().code, 0);
}

fn the_last_512_unused_sockets_can_connect() {
    let scene = Scene::new();
    let confinement = scene.confinement(Tier::Landlock, None);
    let session = scene.start("net talk-proxy-on-first-of 512", Some(&confinement));
    assert_eq!(serve(&session), Destination::Proxy);
    assert_eq!(session.finish().output, "pong");
    scene.expect("not net talk-proxy-on-first-of 513", Some(&confinement));
}

fn a_gateway_that_is_behind_loses_reports_and_after_5_seconds_a_connection() {
    let scene = Scene::new();
    let _listeners = closed_sockets(&scene);
    // A packet takes more than 256 bytes of the channel's buffer.
    let buffer = fs::read_to_string("/proc/sys/net/core/wmem_default").unwrap();
    let pairs = buffer.trim().parse::<usize>().unwrap() / 512;
    let script = format!(
        "repeat {pairs} not net unix a, not net unix b; process say full; process wait; \
        not net talk-proxy; process say closed"
    );
    std::thread::scope(|threads| {
        for tier in TIERS {
            // From ABI 9 on, the kernel refuses these sockets itself, and nothing is reported.
            let mut session = scene.start(&script, Some(&scene.confinement(tier, Some(6))));
            threads.spawn(move || {
                assert_eq!(session.read_line(), "full");
                let began = Instant::now();
                session.keeper.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
                let mut output = [PollFd::new(session.keeper.stdout.as_ref().unwrap(), PollFlags::IN)];
                assert_eq!(poll(&mut output, Some(&PATIENCE.try_into().unwrap())), Ok(1), "{tier}");
                assert_eq!(session.read_line(), "closed");
                // The kernel counts in ticks of up to 10 ms.
                assert!(began.elapsed() >= Duration::from_millis(5000 - 10), "{tier}");
                assert!((1..2 * pairs).contains(&session.finish().blocked.len()), "{tier}");
            });
        }
    });
}

fn a_refusal_is_repeated_after_200_milliseconds() {
    let scene = Scene::new();
    let _listeners = closed_sockets(&scene);
    let confinement = scene.confinement(Tier::Landlock, None);
    let reports = |script| scene.expect(script, Some(&confinement)).blocked.len();
    assert_eq!(reports("not net unix a; not net unix b; not net unix a"), 3);
    assert_eq!(reports("not net unix a; process nap 200; not net unix a"), 2);
    let began = Instant::now();
    let count = reports("repeat 50 not net unix a, process nap 10");
    assert!(count as u128 <= 1 + began.elapsed().as_millis() / 200, "{count} in {:?}", began.elapsed());
}

fn an_approved_name_has_64_temporary_files() {
    let scene = Scene::new();
    let approved = vec![Approved { path: scene.path("home/notes"), access: Access::Write }];
    let steps: Vec<_> = (1..=65).map(|number| format!("file write ../{number}.tmp x")).collect();
    for tier in TIERS {
        let confinement = Confinement { approved: approved.clone(), ..scene.confinement(tier, None) };
        let errors = scene.start(&steps.join(";"), Some(&confinement)).finish().errors;
        assert!(errors.starts_with("file write ../65.tmp x: No space left"), "{errors}");
    }
}

fn shared_memory_holds_1_gib() {
    let scene = Scene::new();
    let outcome = scene.expect("file capacity /dev/shm", Some(&scene.confinement(Tier::Namespaces, None)));
    assert_eq!(outcome.output.trim().parse(), Ok(1 << 30));
}

fn files_and_processes_are_limited_but_never_raised() {
    let scene = Scene::new();
    for (resource, label, limit) in
        [(Resource::Nofile, "Max open files", 65_536), (Resource::Nproc, "Max processes", 16_384)]
    {
        for wanted in [limit + 1, limit - 1, limit / 8] {
            let inherited = set_soft_limit(resource, wanted);
            let hard = getrlimit(resource).maximum.unwrap_or(u64::MAX);
            for tier in TIERS {
                let all =
                    scene.expect("file read /proc/self/limits", Some(&scene.confinement(tier, None))).output;
                let row = all.lines().find_map(|line| line.strip_prefix(label)).unwrap();
                let found: Vec<u64> = row.split_whitespace().flat_map(str::parse).collect();
                assert_eq!(found, [inherited.min(limit), hard.min(limit)], "{label} in {tier}");
            }
        }
    }
    // A machine's hard limit may be too low to show this one.
    assert_eq!(Confinement::default().limits.open_files, Some(65_536));
}
