//! A clock that only the test moves, for waits that involve real sockets. Other crates' tests share this file.

use std::pin::pin;
use std::time::Duration;

use tokio::task::{spawn_blocking, yield_now};

/// The resolution of tokio's timers.
pub(crate) const TICK: Duration = Duration::from_millis(1);
const REAL_DEADLINE: Duration = Duration::from_secs(180);

/// A paused clock jumps ahead whenever a socket is awaited, unless a blocking task is running.
pub(crate) async fn stopped(test: impl Future<Output = ()>) {
    tokio::time::pause();
    let (_running, ended) = std::sync::mpsc::channel::<()>();
    tokio::select! {
        () = test => {}
        _ = spawn_blocking(move || ended.recv_timeout(REAL_DEADLINE)) => panic!("the test is stuck"),
    }
}

/// Lets the other tasks do all that they can. It counts the runtime's turns, so load cannot cut it short.
pub(crate) async fn settle() {
    for turn in 0..400 {
        yield_now().await;
        if turn % 20 == 0 {
            std::thread::sleep(TICK);
        }
    }
}

pub(crate) async fn pass(time: Duration) {
    settle().await;
    tokio::time::advance(time).await;
    settle().await;
}

/// `wait` is not over a tick before `limit`, and ends with the clock a tick after it.
pub(crate) async fn lasts<T>(limit: Duration, wait: impl Future<Output = T>) -> T {
    let mut wait = pin!(wait);
    tokio::select! {
        biased;
        _ = &mut wait => panic!("it ended before {limit:?}"),
        () = pass(limit - TICK) => {}
    }
    tokio::time::advance(2 * TICK).await;
    wait.await
}
