//! Catches the signals that are meant for a confined command.

use anyhow::Result;
use ic_sandbox::CaughtSignal;
use tokio::sync::mpsc;

pub struct Signals(mpsc::Receiver<CaughtSignal>);

/// A signal came before the agent had started.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted(pub i32);

impl Signals {
    /// From now on these signals do not end the gateway. Call this before any other thread starts.
    pub fn catch() -> Result<Self> {
        let (mut caught, (sender, receiver)) = (ic_sandbox::catch_signals()?, mpsc::channel(8));
        std::thread::Builder::new()
            .spawn(move || caught.try_for_each(|signal| sender.blocking_send(signal)))?;
        Ok(Self(receiver))
    }

    pub async fn next(&mut self) -> CaughtSignal {
        match self.0.recv().await {
            Some(signal) => signal,
            None => std::future::pending().await,
        }
    }

    /// Gives `work` up if a signal comes first.
    pub(crate) async fn unless_interrupted<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            outcome = work => outcome,
            signal = self.next() => Err(Interrupted(signal.number).into()),
        }
    }
}
