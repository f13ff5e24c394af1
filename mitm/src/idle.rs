//! Ends a connection on which nothing moves.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const MAX_IDLE_MINUTES: u32 = 30;

/// A stream that resets the idle counter at each read and write, which costs less than moving a timer each time.
pub(crate) struct WatchedStream<S> {
    stream: S,
    idle_minutes: Arc<AtomicU32>,
}

/// Runs `serve` until it ends or `stream` has been idle too long.
pub(crate) async fn until_idle<S, F: Future>(stream: S, serve: impl FnOnce(WatchedStream<S>) -> F) {
    let idle_minutes = Arc::new(AtomicU32::new(0));
    let serving = serve(WatchedStream { stream, idle_minutes: idle_minutes.clone() });
    let watching = async {
        while idle_minutes.fetch_add(1, Relaxed) < MAX_IDLE_MINUTES {
            tokio::time::sleep(Duration::from_secs(60)).await;
        }
    };
    tokio::select! {
        _ = serving => {}
        () = watching => {}
    }
}

impl<S> WatchedStream<S> {
    fn note<T>(&self, progress: Poll<T>) -> Poll<T> {
        if progress.is_ready() {
            self.idle_minutes.store(0, Relaxed);
        }
        progress
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for WatchedStream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let progress = Pin::new(&mut self.stream).poll_read(cx, buf);
        self.note(progress)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for WatchedStream<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        let progress = Pin::new(&mut self.stream).poll_write(cx, buf);
        self.note(progress)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
