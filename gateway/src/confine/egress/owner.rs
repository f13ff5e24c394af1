//! The agent or server in whose name a host, a package or a file is put to a person.

use std::sync::Arc;

use ic_approvals::{Binding, Id, Outcome, Request};

use crate::gateway::Gateway;
use crate::outbound::PRINCIPAL;
use crate::servers::Server;

/// Whose connections these are.
pub(crate) struct Owner {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) principal: String,
    pub(crate) name: String,
    /// What an approval is bound to.
    pub(crate) binding: Box<dyn Fn() -> Binding + Send + Sync>,
}

/// Why a request for approval did not end in one. Each text is a sentence.
pub(crate) enum Unapproved {
    NobodyToAsk,
    Denied(String),
    Unanswered(String),
}

impl Owner {
    /// Approvals are bound to `program`.
    pub(crate) fn of_agent(gateway: &Arc<Gateway>, program: &str) -> Self {
        let binding = Binding {
            workspace: gateway.site.workspace.to_string_lossy().into_owned(),
            launch: program.to_owned(),
            policy: gateway.loaded().policy.digest().to_owned(),
        };
        let (principal, name) = (PRINCIPAL.into(), PRINCIPAL.into());
        Self { gateway: gateway.clone(), principal, name, binding: Box::new(move || binding.clone()) }
    }

    /// Asks in the owner's name, and says who approved. `on_wait` is told where the request waits.
    pub(crate) async fn ask(
        &self,
        request: Request,
        on_wait: impl FnOnce(&str),
    ) -> Result<String, Unapproved> {
        let mut pending = String::new();
        let asking = self.ask_to_the_end(request, |id| {
            pending = format!("Request {id} waits in `ic-gateway approvals`; try again once it is approved.");
            on_wait(&pending);
        });
        let held = tokio::time::timeout(self.gateway.loaded().settings.approvals.hold, asking).await;
        held.unwrap_or(Err(Unapproved::Unanswered(pending)))
    }

    /// The same for a caller that can wait for as long as the request is open.
    pub(crate) async fn ask_to_the_end(
        &self,
        request: Request,
        on_wait: impl FnOnce(Id),
    ) -> Result<String, Unapproved> {
        let Self { gateway, principal, name, binding } = self;
        let queue = gateway.approvals().ok_or(Unapproved::NobodyToAsk)?;
        let request =
            Request { principal: principal.clone(), server: name.clone(), binding: binding(), ..request };
        if let Some(grant) = queue.granted(&request) {
            return Ok(format!("approved by grant {grant}"));
        }
        let refused = |refusal| Unapproved::Unanswered(format!("Nobody can be asked: {refusal}."));
        let mut ticket = queue.ask(request).map_err(refused)?;
        on_wait(ticket.id());
        match ticket.wait().await {
            Outcome::Approved(approval) => {
                Ok(format!("approved by {} in request {}", approval.by, approval.id))
            }
            Outcome::Denied { note } => {
                Err(Unapproved::Denied(format!("A person denied it. {}", note.unwrap_or_default())))
            }
            Outcome::TimedOut => Err(Unapproved::Unanswered("The request for approval timed out.".into())),
            Outcome::Refused(refusal) => Err(refused(refusal)),
        }
    }

    pub(crate) fn of_server(server: &Arc<Server>) -> Self {
        Self {
            gateway: server.gateway().clone(),
            principal: server.roster.principal.clone(),
            name: server.config.name.clone(),
            binding: Box::new({
                let server = server.clone();
                move || server.binding()
            }),
        }
    }
}
