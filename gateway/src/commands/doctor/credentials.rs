//! Which of a server's credentials are fakes, and which it really holds.

use ic_config::Custody;
use serde::Serialize;

use crate::servers::Server;
use crate::status;

#[derive(Serialize)]
pub(in crate::commands) struct Holding {
    /// A variable, or `args`.
    name: String,
    pub(in crate::commands) real: bool,
    /// Where a fake turns real.
    hosts: Vec<String>,
    /// Completes "the server holds".
    pub(in crate::commands) detail: String,
}

/// Empty for a server that is not running.
pub(in crate::commands) fn holdings(server: &Server) -> Vec<Holding> {
    let credentials = server.config.credentials(status::of_server(server).tier != "none");
    let holdings = credentials.into_iter().filter(|_| server.is_ready()).map(|credential| {
        let detail = credential.to_string();
        let (real, hosts) = match credential.custody {
            Custody::Fake(hosts) => (false, hosts),
            Custody::Real(_) => (true, Vec::new()),
        };
        Holding { name: credential.name, real, hosts, detail }
    });
    holdings.collect()
}
