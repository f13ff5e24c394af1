//! The folders that a local server is told it may use. They come from the policy, never from the agent.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use ic_mcp::{Object, raw};
use ic_sandbox::Approved;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};
use url::Url;

use super::one_call::nearest_folder;
use super::{Instance, Offer, Server};
use crate::local_client::blocks;

const APPLY_WAIT: Duration = Duration::from_secs(2);
/// For a server that has asked for roots and has no way to show that it has applied them.
const BLIND_WAIT: Duration = Duration::from_millis(250);
const POLL_PAUSE: Duration = Duration::from_millis(2);

pub(crate) struct Roots {
    /// `None` for a remote server, to which our folders mean nothing.
    folders: Option<Vec<(String, PathBuf)>>,
    asked: AtomicBool,
}

impl Roots {
    /// A one-call instance also gets the folders of its `approved` names.
    pub(super) fn new(server: &Server, approved: &[Approved]) -> Self {
        let approved =
            approved.iter().filter_map(|name| Some(("approved".to_owned(), nearest_folder(&name.path)?)));
        let folders =
            server.offer().rules.roots().into_iter().map(|root| (root.name, root.path)).chain(approved);
        Self { folders: server.is_local().then(|| folders.collect()), asked: AtomicBool::new(false) }
    }

    /// The result of `roots/list`. A local server hears of the client's own roots only where they lie
    /// inside ours.
    pub(crate) fn answer(&self, from_client: Option<&Object>) -> Object<'static> {
        self.asked.store(true, Relaxed);
        let ours = self.folders.iter().flatten().filter_map(|(name, path)| {
            Some(raw(&json!({"uri": Url::from_file_path(path).ok()?.as_str(), "name": name})))
        });
        let theirs =
            from_client.and_then(|result| result.read::<Vec<&RawValue>>("roots")).unwrap_or_default();
        let theirs =
            theirs.into_iter().filter(|root| self.folders.is_none() || self.narrows(root).unwrap_or(false));
        Object::new().with("roots", &ours.chain(theirs.map(RawValue::to_owned)).collect::<Vec<_>>())
    }

    /// False if the server goes by roots and none of them holds `path`.
    pub(super) fn admit(&self, path: &Path) -> bool {
        !self.asked.load(Relaxed) || self.paths().any(|folder| path.starts_with(folder))
    }

    fn narrows(&self, root: &RawValue) -> Option<bool> {
        let path = Url::parse(&Object::parse(root)?.string("uri")?)
            .ok()?
            .to_file_path()
            .ok()?
            .canonicalize()
            .ok()?;
        Some(self.paths().any(|folder| path.starts_with(folder)) && self.paths().all(|folder| folder != path))
    }

    fn paths(&self) -> impl Iterator<Item = &Path> {
        self.folders.iter().flatten().map(|(_, path)| &**path)
    }
}

/// The reference filesystem server asks for roots after its handshake and applies them some time after
/// the answer, so an early call would be refused. Its pack names a tool that shows when it has.
pub(super) async fn wait_until_applied(instance: &Instance, offer: &Offer) {
    if instance.is_modern() {
        return;
    }
    let Some(probe) = offer.rules.roots_probe() else {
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
            let listed = blocks(&result).join("\n");
            if expected.iter().all(|folder| listed.lines().any(|line| line == folder)) {
                return;
            }
            sleep(POLL_PAUSE).await;
        }
    };
    let _ = timeout(APPLY_WAIT, poll).await;
}
