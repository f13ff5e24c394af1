//! The channel to a sandbox's keeper, made awaitable.

use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use futures_util::StreamExt;
use futures_util::future::OptionFuture;
use futures_util::stream::FuturesUnordered;
use ic_sandbox::{Answer, Control, Enforced, Event};
use tokio::io::Interest;
use tokio::net::UnixDatagram;

use super::egress::Egress;
use super::guarded::GuardedFiles;

/// Dropping it kills the tree.
pub(crate) struct Keeper {
    control: Control,
    /// The same socket, used only to learn that it is readable.
    readiness: UnixDatagram,
}

impl Keeper {
    pub(crate) fn new(control: Control) -> io::Result<Self> {
        let socket = std::os::unix::net::UnixDatagram::from(control.as_fd().try_clone_to_owned()?);
        socket.set_nonblocking(true)?;
        Ok(Self { control, readiness: UnixDatagram::from_std(socket)? })
    }

    /// Waits for the program to start. The error says why it did not.
    pub(crate) async fn started(&self) -> Result<Enforced, String> {
        match self.next_event().await {
            Event::Started(enforced) => Ok(enforced),
            Event::Failed(reason) => Err(reason),
            _ => Err("its keeper ended without a report".into()),
        }
    }

    /// Hands the sandbox's connections to `egress`, and its questions to `files`, until the tree has ended.
    pub(crate) async fn serve(
        &self,
        egress: Option<&Egress>,
        files: Option<&GuardedFiles>,
        mut on_blocked: impl FnMut(&str),
    ) {
        let answer = async |id, question| {
            let answer = OptionFuture::from(files.map(|files| files.answer(question))).await;
            self.control.answer(id, &answer.unwrap_or(Answer::Refuse));
        };
        let mut answering = FuturesUnordered::new();
        loop {
            let event = tokio::select! {
                event = self.next_event() => event,
                Some(()) = answering.next() => continue,
            };
            match (event, egress) {
                (Event::Connection { stream, to }, Some(egress)) => egress.accept(stream, to),
                (Event::Blocked { what }, _) => {
                    on_blocked(&what);
                    egress.inspect(|egress| egress.note_refusal(format!("The sandbox refused {what}.")));
                }
                (Event::Question(id, question), _) => answering.push(answer(id, question)),
                (Event::File(path, event), _) => files.iter().for_each(|files| files.note(&path, event)),
                (Event::Ended, _) => return,
                _ => {}
            }
        }
    }

    /// Lets the program change these names unasked, until the result is dropped.
    pub(crate) fn permit(self: Arc<Self>, paths: Vec<PathBuf>) -> Permit {
        paths.iter().for_each(|path| self.control.permit(path.clone()));
        Permit { keeper: Arc::downgrade(&self), paths }
    }

    pub(crate) async fn next_event(&self) -> Event {
        self.readiness.async_io(Interest::READABLE, || self.control.try_recv()).await.unwrap_or(Event::Ended)
    }

    pub(crate) fn signal(&self, number: i32) {
        self.control.signal(number);
    }

    pub(crate) fn terminate(&self) {
        self.control.terminate();
    }
}

pub(crate) struct Permit {
    keeper: Weak<Keeper>,
    paths: Vec<PathBuf>,
}

impl Drop for Permit {
    fn drop(&mut self) {
        let Some(keeper) = self.keeper.upgrade() else { return };
        if self.paths.drain(..).any(|path| keeper.control.revoke(path).is_err()) {
            keeper.control.end_now();
        }
    }
}
