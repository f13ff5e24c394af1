//! Servers in containers, and the `health` command of a gateway in one.

use std::fs::{self, File};

use clap::Parser;
use ic_sandbox::Confinement;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixListener;
use tokio::sync::Mutex;

use super::*;
use crate::commands::Cli;
use crate::confine::{Command, Mounts, Variables, contained};

#[tokio::test(start_paused = true)]
async fn a_pull_has_600_seconds() {
    let clock = HeldClock::new();
    for (delay, in_time) in around(600) {
        let script =
            Script { failure: "the pull's last word".into(), ..stalling(Stall::Body("/images/create")) };
        let (scene, mock, _) = connected(script).await;
        let (server, variables) = (scene.server(json!({"image": "elsewhere"})), Variables::new());
        let command = Command::new(&server.gateway().site, "", &[], &variables, None);
        let streams = [(); 3].map(|()| File::open("/dev/null").unwrap().into());
        let start = contained(&server, "elsewhere", command, &[], streams);
        let outcome = clock.delay(delay, start, mock.stalled(), async || mock.release()).await;
        let ending =
            if in_time { "the pull's last word" } else { "takes too long; get it with `docker pull`" };
        assert_outcome(outcome, false, ending);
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

#[tokio::test(start_paused = true)]
async fn health_waits_5_seconds() {
    let clock = HeldClock::new();
    for (delay, in_time) in around(5) {
        let scene = Scene::new();
        let socket = scene.path("gateway.sock");
        let (listener, stream) = (UnixListener::bind(&socket).unwrap(), Mutex::new(None));
        let health = Cli::parse_from(["ic-gateway", "health", &format!("unix:{}", socket.display())]).run();
        let asked = async { *stream.lock().await = Some(listener.accept().await.unwrap().0) };
        let answer = async || {
            let pong = b"{\"jsonrpc\":\"2.0\",\"id\":0,\"result\":{}}\n";
            stream.lock().await.as_mut().unwrap().write_all(pong).await.unwrap();
        };
        assert_outcome(clock.delay(delay, health, asked, answer).await, in_time, "within 5 s");
    }
}
