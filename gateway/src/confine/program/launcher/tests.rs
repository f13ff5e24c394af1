//! The waits and ages of an install. No installer runs.

use super::*;
use crate::confine::Variables;
use crate::confine::testing::{Scene, around};

fn npx(scene: &Scene, spec: &str) -> Launcher {
    let [npx, ..] = ["npx", "npm", "node"].map(|name| scene.write_program(&format!("user/bin/{name}"), ""));
    let (name, args, variables) = (npx.to_str().unwrap(), [spec.to_owned()], Variables::new());
    let server = scene.server(json!({"command": name, "args": args}));
    let command = Command::new(&server.gateway().site, name, &args, &variables, None);
    let places = Places::of(&server);
    Launcher::recognise(&server, command, &places, &Search::new(Some(""), &places.user_home)).unwrap()
}

/// Leaves an install of this age on the shelf, as another gateway would.
fn leave_install(launcher: &Launcher, age: SignedDuration) {
    let (id, interpreter) = (Uuid::new_v4(), launcher.job.interpreter.clone().unwrap());
    std::fs::create_dir_all(launcher.shelf.folder(id)).unwrap();
    let record = Record { id, checked: Timestamp::now() - age, interpreter };
    // A commit would flush the whole file system.
    std::fs::write(launcher.shelf.0.join("current.json"), serde_json::to_vec(&record).unwrap()).unwrap();
}

#[tokio::test(start_paused = true)]
async fn another_gateways_install_is_awaited_for_600_seconds() {
    for (delay, in_time) in around(600) {
        let scene = Scene::new();
        let launcher = npx(&scene, "demo@1.0.0");
        std::fs::create_dir_all(&launcher.shelf.0).unwrap();
        let turn = std::fs::File::open(&launcher.shelf.0).unwrap();
        turn.lock().unwrap();
        let other = async {
            // The lock is tried every 100 ms.
            tokio::time::sleep(if in_time { delay - Duration::from_millis(100) } else { delay }).await;
            leave_install(&launcher, SignedDuration::ZERO);
            turn.unlock().unwrap();
        };
        let (outcome, ()) = tokio::join!(launcher.update(), other);
        let late = "another gateway's install took more than 600 s";
        assert_eq!(outcome.err().as_deref(), (!in_time).then_some(late));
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
        assert_eq!(launcher.is_stale(&launcher.shelf.current().unwrap()), is_stale, "{spec} at {age}");
    }
}
