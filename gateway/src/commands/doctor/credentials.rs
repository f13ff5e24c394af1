//! Which of a server's credentials are fakes, and which it really holds.

use ic_config::Custody;
use ic_servers::Server;
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct Holding {
    /// A variable, or `args`.
    name: String,
    pub(crate) real: bool,
    /// Where a fake turns real.
    hosts: Vec<String>,
    /// Completes "the server holds".
    pub(crate) detail: String,
}

/// Empty for a server that is not running.
pub(crate) fn holdings(server: &Server) -> Vec<Holding> {
    let credentials = server.config.credentials(!server.runs_unconfined());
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
