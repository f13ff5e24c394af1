//! One principal's view of the gateway. Principals share no server process, name, task or notification.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use ic_audit::Kind;
use ic_mcp::client_edge::{Caller, Endpoint, Service, Watch};
use ic_mcp::wire::Request;
use ic_mcp::{Capabilities, ListKind, Object, Reply, RpcError};
use serde_json::json;

use crate::gateway::Gateway;
use crate::pipeline::Pipeline;
use crate::roster::Roster;

/// Who is at the other end, as far as that is known at the start.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Peer {
    /// The one client that started the gateway. Servers are told what it can do.
    Stdio,
    /// Any number of clients, present and future.
    Listener,
    /// One of the gateway's own commands, which can be asked for nothing.
    Command,
}

pub(crate) struct Tenant {
    pub(crate) roster: Arc<Roster>,
    pub(crate) endpoint: Arc<Endpoint>,
}

impl Tenant {
    pub(crate) fn start(gateway: Arc<Gateway>, principal: &str, peer: Peer) -> Arc<Self> {
        let roster = Roster::start(gateway, principal, peer);
        let endpoint =
            Endpoint::new(Arc::new(Router(Pipeline::new(roster.clone()))), roster.audience.clone());
        Arc::new(Self { roster, endpoint })
    }

    pub(crate) fn stop(&self) {
        self.endpoint.close();
        self.roster.stop();
    }
}

/// Sends each method to its handler. A method that is not named here reaches no server.
struct Router(Pipeline);

impl Service for Router {
    fn greet(&self, capabilities: Capabilities) {
        self.0.roster.greet(capabilities);
    }

    fn rejected(&self, error: &RpcError) {
        let roster = &self.0.roster;
        let detail = format!("{:.300}", roster.gateway.sanitise(&error.to_string()));
        let line = json!({"event": "message-refused", "principal": roster.principal, "detail": detail});
        roster.gateway.note(Kind::Session, &line);
    }

    fn instructions(&self) -> Option<String> {
        self.0.roster.instructions()
    }

    fn handle<'a>(&'a self, request: &'a Request, caller: &'a Caller) -> BoxFuture<'a, Reply> {
        let Self(pipeline) = self;
        let params = &request.params;
        match &*request.method {
            "tools/call" => Box::pin(pipeline.call_tool(params, caller)),
            "resources/read" => Box::pin(pipeline.read_resource(params, caller)),
            "prompts/get" => Box::pin(pipeline.get_prompt(params, caller)),
            "completion/complete" => Box::pin(pipeline.complete(params, caller)),
            "tasks/get" | "tasks/update" | "tasks/cancel" if caller.revision().is_modern() => {
                Box::pin(pipeline.continue_task(request, caller))
            }
            method => Box::pin(async move {
                let kind = ListKind::of_method(method).ok_or_else(|| RpcError::method_not_found(method))?;
                // The whole list is one page, so no cursor can be one of ours.
                if params.string("cursor").is_some_and(|cursor| !cursor.is_empty()) {
                    return Err(RpcError::invalid_params("unknown cursor"));
                }
                Ok(Object::new().with(kind.items_key(), &pipeline.roster.for_listing().await.list(kind)))
            }),
        }
    }

    fn watch<'a>(&'a self, uri: &'a str, caller: &'a Caller) -> BoxFuture<'a, Result<Watch, RpcError>> {
        Box::pin(self.0.watch_resource(uri, caller))
    }
}
