//! How a compile ends early: by a signal, or by an error.

use futures_util::FutureExt;
use ic_session::usage;
use tokio::signal::unix::Signal;

pub(super) const INTERRUPTED: &str = "interrupted; the policy is unchanged";

/// SIGINT and SIGTERM. They are caught so that the servers are stopped and the log is closed.
pub(super) struct Interruption(pub(super) Signal, pub(super) Signal);

impl Interruption {
    pub(super) async fn wait(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }

    /// Whether one came while nothing waited for it.
    pub(super) async fn has_come(&mut self) -> bool {
        // Signals are delivered when the runtime next polls for events, which a yield lets it do.
        tokio::task::yield_now().await;
        self.wait().now_or_never().is_some()
    }
}

/// Converts the error so that it gives the right exit code.
pub(super) fn fault(error: ic_compile::Error) -> anyhow::Error {
    match error {
        ic_compile::Error::File(problem) => problem.into(),
        ic_compile::Error::Usage(message) => usage(message),
        ic_compile::Error::Failed(message) => anyhow::anyhow!("{message}\nThe policy is unchanged."),
    }
}
