//! The waits and ages of an install. No installer runs.

use std::time::Duration;

use ic_confine::{Search, Variables};
use ic_testing::{Scene, around};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use uuid::Uuid;

use super::Launcher;
use super::store::InstallRecord;
use crate::command::ServerCommand;
use crate::workload::Workload;

fn npx(scene: &Scene, spec: &str) -> Launcher {
    let [npx, ..] = ["npx", "npm", "node"].map(|name| scene.write_program(&format!("user/bin/{name}"), ""));
    let (name, args, variables) = (npx.to_str().unwrap(), [spec.to_owned()], Variables::new());
    let workload =
        Workload::new(scene.server(json!({"command": name, "args": args})).0, Default::default(), Vec::new());
    let command = ServerCommand::new(workload.location(), name, &args, &variables, None);
    let places = workload.places();
    Launcher::recognise(&workload, command, &places, &Search::new(Some(""), &places.user_home)).unwrap()
}

/// Leaves an install of this age in the store, as another gateway would.
fn leave_install(launcher: &Launcher, age: SignedDuration) {
    let (id, interpreter) = (Uuid::new_v4(), launcher.job.interpreter.clone().unwrap());
    std::fs::create_dir_all(launcher.packages.folder(id)).unwrap();
    let record = InstallRecord { id, checked: Timestamp::now() - age, interpreter };
    // A commit would flush the whole file system.
    std::fs::write(launcher.packages.0.join("current.json"), serde_json::to_vec(&record).unwrap()).unwrap();
}

#[tokio::test(start_paused = true)]
async fn another_gateways_install_is_awaited_for_600_seconds() {
    for (delay, in_time) in around(600) {
        let scene = Scene::new();
        let launcher = npx(&scene, "demo@1.0.0");
        std::fs::create_dir_all(&launcher.packages.0).unwrap();
        let lock = std::fs::File::open(&launcher.packages.0).unwrap();
        lock.lock().unwrap();
        let other = async {
            // The lock is tried every 100 ms.
            tokio::time::sleep(if in_time { delay - Duration::from_millis(100) } else { delay }).await;
            leave_install(&launcher, SignedDuration::ZERO);
            lock.unlock().unwrap();
        };
        let (outcome, ()) = tokio::join!(launcher.update(), other);
        let late = "another gateway's install took more than 600 s";
        assert_eq!(outcome.err().map(|error| error.to_string()).as_deref(), (!in_time).then_some(late));
    }
}

#[tokio::test]
async fn an_install_that_is_not_pinned_is_stale_after_24_hours() {
    // The real clock goes on meanwhile, so the younger one has ten minutes to spare.
    for (spec, seconds_past, is_stale) in [("demo", -600, false), ("demo", 1, true), ("demo@1.0.0", 1, false)]
    {
        let scene = Scene::new();
        let launcher = npx(&scene, spec);
        let age = SignedDuration::from_hours(24) + SignedDuration::from_secs(seconds_past);
        leave_install(&launcher, age);
        assert_eq!(launcher.is_stale(&launcher.packages.current().unwrap()), is_stale, "{spec} at {age}");
    }
}
