//! Turns a server's entry into the process to start.

mod keeper;

use std::sync::Arc;

use ic_config::Transport;
use ic_sandbox::Launch;
use indexmap::IndexMap;
pub(crate) use keeper::Keeper;

use crate::servers::Server;

/// The only variables that a server takes from the gateway. None of them holds a credential.
const INHERITED: [&str; 13] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "TZ",
    "LANG",
    "LC_ALL",
    "TMPDIR",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
];

pub(crate) async fn plan(server: &Arc<Server>) -> Result<Launch, String> {
    let Transport::Stdio { command, args, env, cwd } = &server.config.transport else {
        return Err("it is not a local server".into());
    };
    let site = &server.gateway().site;
    let inherited = INHERITED.into_iter().filter_map(|name| Some((name, site.environment.get(name)?)));
    let variables: IndexMap<_, _> =
        inherited.chain(env.iter().map(|(name, value)| (&**name, &**value))).collect();
    Ok(Launch {
        program: command.into(),
        args: args.iter().map(Into::into).collect(),
        env: variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
        cwd: cwd.clone().unwrap_or_else(|| site.environment.current_dir.clone()),
        confinement: None,
    })
}
