//! Tries a wait on work that does real I/O. A paused clock would jump ahead whenever that work is idle.

use std::pin::pin;
use std::sync::mpsc;
use std::time::Duration;

use tokio::time::{advance, sleep};

const MARGIN: Duration = Duration::from_millis(10);
/// In real time. The clock then runs free, so that a test which is stuck fails.
const PATIENCE: Duration = Duration::from_secs(120);

/// A delay just under a limit and one just over, each with whether it is in time.
pub fn around(seconds: u64) -> [(Duration, bool); 2] {
    let limit = Duration::from_secs(seconds);
    [(limit - MARGIN, true), (limit + MARGIN, false)]
}

/// Keeps a paused clock still, which tokio does while a blocking task runs.
pub struct HeldClock {
    _release: mpsc::Sender<()>,
}

impl Default for HeldClock {
    fn default() -> Self {
        Self::new()
    }
}

impl HeldClock {
    pub fn new() -> Self {
        let (_release, released) = mpsc::channel();
        tokio::task::spawn_blocking(move || released.recv_timeout(PATIENCE));
        Self { _release }
    }

    /// Runs `work` until `waiting` ends, lets `delay` pass, and calls `answer` unless the work has given up.
    pub async fn delay<T>(
        &self,
        delay: Duration,
        work: impl Future<Output = T>,
        waiting: impl Future<Output = ()>,
        answer: impl AsyncFnOnce(),
    ) -> T {
        let mut work = pin!(work);
        tokio::select! {
            biased;
            _ = &mut work => panic!("it ended before its wait"),
            () = waiting => {}
        }
        // When this timer has fired, so has every earlier one.
        let passed = sleep(delay - Duration::from_millis(1));
        advance(delay).await;
        passed.await;
        let answered = async {
            answer().await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            outcome = work => outcome,
            never = answered => never,
        }
    }
}
