//! What the approval picker and the console show of a running gateway.

use std::path::PathBuf;

use ic_approvals::{ServerState, ServerStatus, Status};
use ic_mcp::ListKind;

use crate::gateway::Gateway;
use crate::servers::{Server, State};

pub(crate) fn of_gateway(gateway: &Gateway) -> Status {
    let tenants = gateway.tenants();
    let servers = tenants.iter().flat_map(|tenant| tenant.roster.servers()).map(|server| {
        let mut status = of_server(&server);
        if tenants.len() > 1 {
            status.name = format!("{} ({})", status.name, server.roster.principal);
        }
        status
    });
    Status {
        session: gateway.session.clone(),
        pid: std::process::id(),
        workspace: gateway.site.workspace.to_string_lossy().into_owned(),
        policy: gateway.loaded().policy.name().to_owned(),
        audit_log: gateway.audit_file.clone(),
        servers: servers.collect(),
    }
}

pub(crate) fn of_server(server: &Server) -> ServerStatus {
    let mut status = ServerStatus {
        name: server.config.name.clone(),
        tools: server.offer().items(ListKind::Tools).count(),
        ..ServerStatus::default()
    };
    match server.state() {
        State::Starting => status.state = ServerState::Starting,
        State::Stopped => status.state = ServerState::Stopped,
        State::Failed(reason) => (status.state, status.detail) = (ServerState::Failed, reason),
        State::Ready(instance) => {
            status.state = ServerState::Ready;
            if let count @ 1.. = server.offer().withheld().len() {
                status.detail =
                    format!("{count} of its definitions differ from the lock file, and are withheld");
            }
            status.tier = match instance.enforced() {
                Some(enforced) => enforced.tier().unwrap_or("none".into()),
                None => "remote".into(),
            };
            if let Some(sandbox) = instance.sandbox() {
                let shown = |paths: &[PathBuf]| {
                    paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>()
                };
                status.writes = shown(&sandbox.reach.write);
                status.reads = shown(&sandbox.reach.readable);
                status.reads.retain(|path| !crate::confine::is_system(path.as_ref()));
                let rest = server.config.image.as_ref().map(|image| format!("the image {image}"));
                status.reads.insert(0, rest.unwrap_or("the system".into()));
                status.domains =
                    server.config.sandbox.iter().flat_map(|config| config.allowed_domains.clone()).collect();
            }
            status.gaps = instance.enforced().map(|enforced| enforced.gaps().to_vec()).unwrap_or_default();
        }
    }
    status
}
