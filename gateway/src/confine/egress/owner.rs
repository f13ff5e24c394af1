//! The agent or server in whose name a host or a package is put to a person.

use std::sync::Arc;

use ic_approvals::{Binding, Outcome, Request};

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
        let Self { gateway, principal, name, binding } = self;
        let queue = gateway.approvals().ok_or(Unapproved::NobodyToAsk)?;
        let request =
            Request { principal: principal.clone(), server: name.clone(), binding: binding(), ..request };
        if let Some(grant) = queue.granted(&request) {
            return Ok(format!("approved by grant {grant}"));
        }
        let refused = |refusal| Unapproved::Unanswered(format!("Nobody can be asked: {refusal}."));
        let mut ticket = queue.ask(request).map_err(refused)?;
        let pending = format!(
            "Request {} waits in `ic-gateway approvals`; try again once it is approved.",
            ticket.id()
        );
        on_wait(&pending);
        match tokio::time::timeout(gateway.loaded().settings.approvals.hold, ticket.wait()).await {
            Ok(Outcome::Approved(approval)) => {
                Ok(format!("approved by {} in request {}", approval.by, approval.id))
            }
            Ok(Outcome::Denied { note }) => {
                Err(Unapproved::Denied(format!("A person denied it. {}", note.unwrap_or_default())))
            }
            Ok(Outcome::TimedOut) => {
                Err(Unapproved::Unanswered("The request for approval timed out.".into()))
            }
            Ok(Outcome::Refused(refusal)) => Err(refused(refusal)),
            Err(_) => Err(Unapproved::Unanswered(pending)),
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
