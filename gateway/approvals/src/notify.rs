//! A desktop notification for a request that nobody is watching.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;
use tokio::time::{Instant, timeout};

/// A picker or console that asked this recently counts as watching.
const WATCH_LEASE: Duration = Duration::from_secs(3);
const QUIET_PERIOD: Duration = Duration::from_secs(30);
const RUN_LIMIT: Duration = Duration::from_secs(5);
const DESKTOP_VARIABLES: [&str; 5] =
    ["DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "HOME", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR"];
/// Notification servers render markup, so no text from a request goes in here.
const MESSAGE: [&str; 3] =
    ["--app-name=ic-gateway", "An agent is waiting for your approval", "Run: ic-gateway approvals"];

/// Finds `notify-send` on `PATH`. It runs unconfined, so a copy that an agent could have planted is passed over.
pub fn find_notifier(workspace: &Path) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .filter(|folder| folder.is_absolute() && !folder.starts_with(workspace))
        .map(|folder| folder.join("notify-send"))
        .filter(|program| program.is_file())
        .filter_map(|program| program.canonicalize().ok())
        .find(|program| !program.starts_with(workspace))
}

pub(crate) struct Notifier {
    program: Option<PathBuf>,
    watched_at: Option<Instant>,
    sent_at: Option<Instant>,
}

impl Notifier {
    pub(crate) fn new(program: Option<PathBuf>) -> Self {
        Self { program, watched_at: None, sent_at: None }
    }

    pub(crate) fn someone_is_watching(&mut self) {
        self.watched_at = Some(Instant::now());
    }

    pub(crate) fn request_opened(&mut self) {
        let Some(program) = &self.program else { return };
        let within = |moment: Option<Instant>, period| moment.is_some_and(|moment| moment.elapsed() < period);
        if within(self.watched_at, WATCH_LEASE) || within(self.sent_at, QUIET_PERIOD) {
            return;
        }
        self.sent_at = Some(Instant::now());
        let mut command = Command::new(program);
        command.args(MESSAGE).current_dir("/").kill_on_drop(true);
        command
            .env_clear()
            .envs(DESKTOP_VARIABLES.iter().filter_map(|name| Some((name, env::var_os(name)?))));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        tokio::spawn(async move {
            if let Ok(Err(error)) = timeout(RUN_LIMIT, command.status()).await {
                tracing::debug!("no desktop notification: {error}");
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn one_is_sent_in_30_seconds() {
        let mut notifier = Notifier::new(Some("/bin/true".into()));
        for (millis, is_sent) in [(0, true), (29_999, false), (1, true)] {
            tokio::time::advance(Duration::from_millis(millis)).await;
            notifier.request_opened();
            assert_eq!(notifier.sent_at == Some(Instant::now()), is_sent, "{millis}");
        }
    }
}
