//! Serves a confined command's keeper while it runs, and sums up afterwards, in either runtime.

use std::sync::Arc;

use ic_audit::Kind;
use ic_sandbox::Guard;
use serde_json::json;

use crate::confine::{GuardedFiles, Keeper};
use crate::gateway::Gateway;
use crate::outbound::{Agent, PRINCIPAL};
use crate::tenant::Peer;

/// A program may be refused in a loop, and only this many refusals are recorded.
const MAX_RECORDED_REFUSALS: usize = 100;
/// Of those, this many are also shown at the end.
const MAX_SHOWN_REFUSALS: usize = 5;

pub(super) struct Attendant<'a> {
    gateway: &'a Arc<Gateway>,
    agent: &'a Agent,
    files: GuardedFiles,
    blocked: usize,
    shown: Vec<String>,
}

impl<'a> Attendant<'a> {
    /// Approvals are bound to `name`.
    pub(super) fn new(gateway: &'a Arc<Gateway>, agent: &'a Agent, name: &str, guard: Guard) -> Self {
        Self {
            gateway,
            agent,
            files: GuardedFiles::of_agent(gateway, name, guard),
            blocked: 0,
            shown: Vec::new(),
        }
    }

    pub(super) async fn serve(&mut self, keeper: &Keeper) {
        let on_blocked = |what: &str| {
            self.blocked += 1;
            if self.blocked <= MAX_RECORDED_REFUSALS {
                let line = json!({"event": "blocked", "principal": PRINCIPAL, "detail": what});
                self.gateway.note(Kind::Session, &line);
            }
            if self.shown.len() < MAX_SHOWN_REFUSALS && !self.shown.iter().any(|shown| shown == what) {
                self.shown.push(what.to_owned());
            }
        };
        keeper.serve(Some(&self.agent.egress), Some(&self.files), on_blocked).await;
    }

    /// Records the end of the command, and says what it did.
    pub(super) async fn report(self, code: i32) {
        let Self { gateway, agent, files, blocked, shown } = self;
        agent.close().await;
        gateway.note(Kind::Session, &json!({"event": "agent-exited", "code": code}));
        let (calls, refused) = gateway.tenant(PRINCIPAL, Peer::Listener).roster.metrics.calls_and_refusals();
        tracing::info!("tool calls: {calls}, of which {refused} refused");
        agent.summary().iter().for_each(|line| tracing::info!("{line}"));
        shown.iter().for_each(|what| tracing::info!("the sandbox refused {}", gateway.sanitise(what)));
        if blocked > shown.len() {
            let others = blocked - shown.len();
            tracing::info!(
                "other actions that the sandbox refused: {others}; `ic-gateway audit tail` shows them"
            );
        }
        if code != 0 {
            files.explain_failure();
        }
    }
}
