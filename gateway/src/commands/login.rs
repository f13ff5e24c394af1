//! `login`: signs in to a remote server with OAuth, or forgets its tokens.

use std::process::{Command, ExitCode, Stdio};

use anyhow::{Result, anyhow};
use ic_audit::printable;
use ic_config::{Environment, Transport};
use ic_remote::Login;
use url::Url;

use crate::exit::usage;
use crate::loading::Loaded;
use crate::options::Options;
use crate::site::Site;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The server's name in the server list
    server: String,

    /// Delete the server's tokens instead
    #[arg(long)]
    logout: bool,

    #[command(flatten)]
    options: Options,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let (name, site) = (&args.server, Site::open(args.options)?);
    let servers = Loaded::read(&site)?.servers;
    let Some(server) = servers.iter().find(|server| server.name == *name) else {
        return Err(usage(format!("there is no server `{name}`; pass the --config FILE that lists it")));
    };
    if matches!(server.transport, Transport::Stdio { .. }) {
        return Err(usage(format!("`{name}` is a local server, which takes its credentials from `env`")));
    }
    let context = site.remote_context();
    let explain = |error: ic_remote::Error| anyhow!("server `{name}`: {}", printable(&error.to_string()));
    if args.logout {
        ic_remote::log_out(server, &context).await.map_err(explain)?;
        tracing::info!("signed out of `{name}`");
        return Ok(ExitCode::SUCCESS);
    }

    let login = Login::start(server, &context).await.map_err(explain)?;
    if !login.scopes().is_empty() {
        tracing::info!("asking for the scopes {:.1000}", printable(&login.scopes().join(" ")));
    }
    tracing::info!("to sign in to `{name}`, open this page in a browser on this machine:");
    println!("{}", login.url());
    open_browser(&site.environment, login.url());
    login.finish().await.map_err(explain)?;
    tracing::info!("signed in to `{name}`");
    Ok(ExitCode::SUCCESS)
}

/// The URL has been printed, so it does not matter if nothing opens.
fn open_browser(environment: &Environment, url: &Url) {
    let program = environment.get("BROWSER").unwrap_or("xdg-open");
    let mut command = Command::new(program);
    let _ =
        command.arg(url.as_str()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
}
