//! Starting a tree, and ending all of it.

use std::io::Read;
use std::os::fd::AsFd;
use std::process::{Command, Stdio};

use ic_sandbox::{Confinement, Event, Launch, START_FAILED, Tier};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::scene::{PATIENCE, Scene, Session, TIERS, launch, read_line};

crate::list::tests![
    the_tree_ends_with_its_program,
    the_tree_ends_when_control_is_dropped,
    the_tree_ends_when_the_gateway_is_killed,
    terminate_asks_first_and_then_kills,
    the_session_and_the_group_need_no_id,
    only_the_given_environment_arrives,
    a_failed_start_says_why,
    a_sandbox_inside_a_sandbox_falls_back_and_says_so,
    the_probe_finds_both_tiers,
];

/// Unconfined, and in each tier.
fn modes(scene: &Scene) -> [Option<Confinement>; 3] {
    [None, Some(scene.confinement(Tier::Namespaces, None)), Some(scene.confinement(Tier::Landlock, None))]
}

/// Every process in the tree holds the output pipe, so it closes only when all have ended.
fn assert_all_ended(mut output: impl Read + AsFd) {
    let patience = Timespec::try_from(PATIENCE).unwrap();
    assert_eq!(poll(&mut [PollFd::new(&output, PollFlags::IN)], Some(&patience)), Ok(1), "a process is left");
    assert_eq!(output.read(&mut [0]).unwrap(), 0);
}

fn with_daemon(scene: &Scene, rest: &str, confinement: Option<&Confinement>) -> Session {
    let mut session = scene.start(&format!("process daemonize; {rest}"), confinement);
    assert_eq!(session.read_line(), "daemon");
    session
}

fn the_tree_ends_with_its_program() {
    let scene = Scene::new();
    for mode in modes(&scene) {
        let mut session = with_daemon(&scene, "process wait; process exit 7", mode.as_ref());
        assert_eq!(session.keeper.wait().unwrap().code(), Some(7));
        assert_all_ended(session.keeper.stdout.unwrap());
    }
}

fn the_tree_ends_when_control_is_dropped() {
    let scene = Scene::new();
    for mode in modes(&scene) {
        let Session { mut keeper, control, .. } = with_daemon(&scene, "process sleep", mode.as_ref());
        drop(control);
        assert_all_ended(keeper.stdout.take().unwrap());
        assert_eq!(keeper.wait().unwrap().code(), Some(137));
    }
}

fn the_tree_ends_when_the_gateway_is_killed() {
    for confinement in ["null", r#"{"tier":"namespaces"}"#, r#"{"tier":"landlock"}"#] {
        let mut gateway = Command::new(std::env::current_exe().unwrap())
            .args(["--fixture", &format!("process gateway {confinement} process daemonize, process sleep")])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        assert_eq!(read_line(gateway.stdout.as_mut().unwrap()), "daemon");
        gateway.kill().unwrap();
        gateway.wait().unwrap();
        assert_all_ended(gateway.stdout.unwrap());
    }
}

fn terminate_asks_first_and_then_kills() {
    let scene = Scene::new();
    let script = "process block-signals; process say ready; process await-signal; process sleep";
    let sessions = modes(&scene).map(|mode| {
        let mut session = scene.start(script, mode.as_ref());
        assert_eq!(session.read_line(), "ready");
        session.control.terminate();
        session
    });
    for outcome in sessions.map(Session::finish) {
        assert_eq!((outcome.output.as_str(), outcome.code), ("SIGTERM\n", 137));
    }
}

/// Both read as 0 where their leader is outside the PID namespace, and under an init that made none.
fn the_session_and_the_group_need_no_id() {
    crate::raw::become_root_of_a_namespace();
    crate::raw::call(libc::SYS_unshare, [(libc::CLONE_NEWPID | libc::CLONE_NEWNS) as usize]).unwrap();
    let script = r#"process mount-proc;
        process gateway {"tier":"namespaces","keep_terminal":true} process exit 0;
        process gateway {"tier":"landlock","abi_cap":5,"keep_terminal":true}
            process block-signals, kernel kill-own-group, process await-signal"#;
    let done = Command::new(std::env::current_exe().unwrap()).args(["--fixture", script]).output().unwrap();
    assert!(done.status.success(), "{done:?}");
    assert_eq!(done.stdout, b"SIGUSR1\n");
}

fn only_the_given_environment_arrives() {
    assert!(std::env::var_os("TMPDIR").is_some());
    let mut launch = launch("process environment; process wait", "/".as_ref(), None);
    launch.env.push(("TOKEN".into(), "made-up".into()));
    let session = Session::start(&launch, Stdio::piped());
    for file in ["cmdline", "environ"] {
        let text = std::fs::read_to_string(format!("/proc/{}/{file}", session.keeper.id())).unwrap();
        assert!(!text.contains("made-up"));
    }
    assert_eq!(session.finish().output, "TOKEN=made-up\n");
}

fn a_failed_start_says_why() {
    let failure = |launch: Launch| {
        let (mut keeper, control) = launch.spawn(Stdio::null(), Stdio::null(), Stdio::null()).unwrap();
        assert_eq!(keeper.wait().unwrap().code(), Some(START_FAILED));
        let Event::Failed(reason) = control.try_recv().unwrap() else { panic!("it did not fail") };
        assert!(matches!(control.try_recv().unwrap(), Event::Ended));
        reason
    };
    let scene = Scene::new();
    let usual = |confinement| launch("process exit 0", &scene.path("home/work"), confinement);
    for mode in modes(&scene) {
        let reason = failure(Launch { program: "no-such-program".into(), ..usual(mode.clone()) });
        assert!(reason.starts_with("cannot run `no-such-program`"), "{reason}");
        assert!(failure(Launch { cwd: scene.path("none"), ..usual(mode) }).starts_with("cannot enter"));
    }
    for tier in TIERS {
        assert!(failure(usual(Some(scene.confinement(tier, Some(0))))).contains("Landlock is required"));
        let relative = Confinement { hidden: vec!["~/.ssh".into()], ..scene.confinement(tier, None) };
        assert_eq!(failure(usual(Some(relative))), "the sandbox path `~/.ssh` is not absolute");
    }
}

fn a_sandbox_inside_a_sandbox_falls_back_and_says_so() {
    let scene = Scene::new();
    for tier in TIERS {
        let script = r#"not process gateway {"tier":"namespaces"} process exit 0; file write code x;
            process gateway {} file read code, not file write code y"#;
        let outcome = scene.expect(script, Some(&scene.confinement(tier, None)));
        assert_eq!(outcome.output, "x");
        assert!(
            outcome.errors.contains("Some(Landlock)") && outcome.errors.contains("inside another sandbox")
        );
    }
}

fn the_probe_finds_both_tiers() {
    let support = ic_sandbox::probe();
    assert!(support.abi >= 1);
    assert_eq!(
        support.tiers.iter().map(|tier| (tier.tier, &tier.problem)).collect::<Vec<_>>(),
        TIERS.map(|tier| (tier, &None))
    );
    assert!(support.tiers[1].gaps.iter().any(|gap| gap.contains("hidden folders")));
}
