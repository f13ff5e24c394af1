//! What a container is given, and how long it has to come and go.

use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

use ic_docker::Image;
use ic_sandbox::Confinement;
use ic_testing::{HeldClock, MockEngine, Scene, Stall, around, assert_outcome, connected, stalling};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, UnixAddr, connect, socket};
use serde_json::{Value, json};

use crate::container::mounts::Mounts;
use crate::container::view::ContainerView;
use crate::container::{BRIDGE_SOCKET, Container, ContainerPlan};

/// It runs until the mock is released.
async fn running() -> (Scene, Arc<MockEngine>, Container) {
    let (scene, mock, engine) = connected(stalling(Stall::Body("/wait"))).await;
    let image = Image { id: "here".into(), ..Image::default() };
    let plan = ContainerPlan {
        image,
        role: "test".into(),
        view: ContainerView::default(),
        home: scene.path("workspace"),
    };
    let container = Container::start(&scene.session(), &engine, plan).await.unwrap();
    mock.stalled().await;
    (scene, mock, container)
}

fn dial_as_bridge(address: &UnixAddr) -> OwnedFd {
    let bridge = socket(AddressFamily::Unix, SockType::SeqPacket, SockFlag::SOCK_CLOEXEC, None).unwrap();
    connect(bridge.as_raw_fd(), address).unwrap();
    bridge
}

#[tokio::test(start_paused = true)]
async fn the_engine_is_asked_for_the_default_limits() {
    let _clock = HeldClock::new();
    let (_scene, mock, _container) = running().await;
    let asked: Value = serde_json::from_str(&mock.received("/containers/create")[0]).unwrap();
    for (key, expected) in [
        ("Memory", 8192_u64 << 20),
        ("MemorySwap", 8192 << 20),
        ("NanoCpus", 4_000_000_000),
        ("PidsLimit", 4096),
        ("ShmSize", 1 << 30),
    ] {
        assert_eq!(asked["HostConfig"][key], json!(expected), "{key}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_container_has_120_seconds_to_come_up() {
    let clock = HeldClock::new();
    for (delay, in_time) in around(120) {
        let (_scene, mock, mut container) = running().await;
        let address = UnixAddr::new(&container.folder.short_path(BRIDGE_SOCKET)).unwrap();
        let outcome =
            clock.delay(delay, container.come_up(), async {}, async || drop(dial_as_bridge(&address)));
        assert_outcome(outcome.await, in_time, "the container did not come up");
        container.remove().await;
        assert_eq!(mock.received("DELETE ").len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_container_has_120_seconds_to_go() {
    let clock = HeldClock::new();
    for (delay, in_time) in around(120) {
        let (_scene, mock, mut container) = running().await;
        let outcome = clock.delay(delay, container.finish(), async {}, async || mock.release());
        assert_outcome(outcome.await, in_time, "the container did not stop");
        container.remove().await;
        assert_eq!(mock.received("DELETE ").len(), 1);
    }
}

#[test]
fn a_server_has_256_mounts() {
    let scene = Scene::new();
    for (count, passes) in [(256, true), (257, false)] {
        let write: Vec<_> = (0..count).map(|number| scene.path(&format!("granted/{number}"))).collect();
        write.iter().try_for_each(fs::create_dir_all).unwrap();
        assert_outcome(
            Mounts::of(&Confinement { write, ..Confinement::default() }),
            passes,
            "over 256 mounts",
        );
    }
}
