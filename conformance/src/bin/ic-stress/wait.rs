//! Waiting with a deadline.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// How long any one step may take. Generous, because the machine may be busy.
pub(crate) const DEADLINE: Duration = Duration::from_secs(120);

/// Polls until `probe` yields a value.
pub(crate) async fn wait_for<T>(what: &str, mut probe: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = Instant::now() + DEADLINE;
    loop {
        if let Some(value) = probe().await? {
            return Ok(value);
        }
        ensure!(Instant::now() < deadline, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
