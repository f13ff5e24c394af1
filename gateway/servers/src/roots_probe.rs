//! Waits until a server has applied the roots that it was given.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ic_mcp::Object;
use tokio::time::{sleep, timeout};

use crate::instance::Instance;
use crate::lists::ServerLists;
use crate::results::result_texts;

const APPLY_WAIT: Duration = Duration::from_secs(2);

/// For a server that has asked for roots and has no way to show that it has applied them.
const BLIND_WAIT: Duration = Duration::from_millis(250);

const POLL_PAUSE: Duration = Duration::from_millis(2);

/// The reference filesystem server asks for roots after its handshake and applies them some time after
/// the answer, so an early call would be refused. Its pack names a tool that shows when it has.
pub(crate) async fn wait_for_roots(instance: &Instance, lists: &ServerLists) {
    if instance.is_modern() {
        return;
    }
    let Some(probe) = lists.rules.roots_probe() else {
        if instance.roots.asked.load(Relaxed) {
            sleep(BLIND_WAIT).await;
        }
        return;
    };
    let visible = |path: &&Path| {
        path.is_dir() && instance.sandbox().is_none_or(|sandbox| sandbox.reach.can_enter(path))
    };
    let expected: Vec<_> = instance.roots.paths().filter(visible).map(Path::to_string_lossy).collect();
    let poll = async {
        let call = || Object::new().with("name", probe).with("arguments", &Object::new());
        while let Ok(result) = instance.connection.request("tools/call", call()).await {
            let listed = result_texts(&result).join("\n");
            if expected.iter().all(|folder| listed.lines().any(|line| line == folder)) {
                return;
            }
            sleep(POLL_PAUSE).await;
        }
    };
    let _ = timeout(APPLY_WAIT, poll).await;
}
