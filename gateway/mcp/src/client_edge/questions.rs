//! The requests that the gateway sends to one legacy client, and the answers that it waits for.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use crate::wire::{Frame, Id, Outbox, Request};
use crate::{Object, Reply, RpcError};

/// A number that no other session, request or question of this process has.
pub(super) fn next_serial() -> u64 {
    static SERIALS: AtomicU64 = AtomicU64::new(1);
    SERIALS.fetch_add(1, Relaxed)
}

#[derive(Default)]
pub(super) struct Questions {
    unanswered: Mutex<HashMap<u64, oneshot::Sender<Reply>>>,
    /// True once the session has begun to close.
    is_closed: watch::Sender<bool>,
}

impl Questions {
    /// Sends a request to the client, and withdraws it if this future is dropped.
    pub(super) async fn ask(&self, question: &Request, outbox: &Outbox) -> Reply {
        struct WithdrawOnDrop<'a>(&'a Questions, &'a Outbox, u64);
        impl Drop for WithdrawOnDrop<'_> {
            fn drop(&mut self) {
                let Self(questions, outbox, serial) = self;
                if questions.unanswered.lock().remove(serial).is_some() {
                    let params = Object::new().with("requestId", serial);
                    outbox.offer(Frame::notification("notifications/cancelled", &params));
                }
            }
        }
        if *self.is_closed.borrow() {
            return Err(gone());
        }
        let (serial, (sender, answer)) = (next_serial(), oneshot::channel());
        self.unanswered.lock().insert(serial, sender);
        let _withdraw = WithdrawOnDrop(self, outbox, serial);
        outbox
            .send(Frame::request(&serial.into(), &question.method, &question.params))
            .map_err(|_| gone())?;
        answer.await.map_err(|_| gone())?
    }

    /// Passes the client's response to whoever asked.
    pub(super) fn deliver_answer(&self, id: Option<Id>, reply: Reply) {
        let question = id.and_then(|id| self.unanswered.lock().remove(&id.as_serial()?));
        if let Some(question) = question {
            let _ = question.send(reply);
        }
    }

    /// Fails the unanswered questions, and any later ones.
    pub(super) fn close(&self) {
        self.is_closed.send_replace(true);
        self.unanswered.lock().clear();
    }

    pub(super) async fn closed(&self) {
        let _ = self.is_closed.subscribe().wait_for(|is_closed| *is_closed).await;
    }
}

pub(super) fn gone() -> RpcError {
    RpcError::internal("the client is no longer waiting")
}
