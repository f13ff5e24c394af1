//! `--proxy-listen` and `--agent-env`: the egress proxy, for an agent that something else confines.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use ic_listen::Address;
use ic_mitm::fake_key;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::{Agent, AgentOptions, PRINCIPAL};
use crate::confine::Variables;
use crate::exit::usage;
use crate::gateway::Gateway;
use crate::plain_file;

/// Names a Unix proxy in the agent's file.
pub(crate) const SOCKET_VARIABLE: &str = "IC_GATEWAY_PROXY_SOCKET";
pub(crate) const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];
/// The usual cause of a failed accept is a full descriptor table, which a retry at once would not mend.
pub(crate) const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Default, clap::Args)]
#[command(mut_arg("max_cost", |arg| arg.requires("proxy_listen")))]
pub(crate) struct ProxyOptions {
    /// Offer the egress proxy to an agent elsewhere; TCP asks for the password in --agent-env
    #[arg(long, value_name = "HOST:PORT|unix:PATH", requires = "agent_env")]
    pub(crate) proxy_listen: Option<Address>,

    /// Write that agent's variables here, and the CA certificates beside it
    #[arg(long, value_name = "FILE", requires = "proxy_listen")]
    pub(crate) agent_env: Option<PathBuf>,

    #[command(flatten)]
    agent: AgentOptions,
}

/// Listens until it is dropped.
pub(crate) struct ProxyListener {
    agent: Agent,
    accepting: JoinSet<()>,
}

impl ProxyListener {
    /// The variables' file appears once the proxy accepts connections.
    pub(crate) async fn start(gateway: &Arc<Gateway>, options: &ProxyOptions) -> Result<Option<Self>> {
        let Some((address, file)) = options.proxy_listen.as_ref().zip(options.agent_env.as_ref()) else {
            return Ok(None);
        };
        let file = gateway.site.absolute(file);
        let folder = file.parent().filter(|folder| folder.is_dir());
        let folder =
            folder.ok_or_else(|| usage(format!("the folder of {} does not exist", file.display())))?;
        let agent = Agent::start(gateway, &options.agent, "--proxy-listen", folder, None).await?;
        let (mut variables, mut accepting) = (agent.variables.clone(), JoinSet::new());
        let cannot_listen = |error| usage(format!("cannot listen on {address}: {error}"));
        let place = match address {
            Address::Unix(path) => {
                let path = gateway.site.absolute(path);
                let (listener, socket_file) = ic_listen::bind_unix(&path).await.map_err(cannot_listen)?;
                let serve = agent.egress.proxy_server(None);
                accepting.spawn(async move {
                    let _socket_file = socket_file;
                    accept_all(|| async { Ok(listener.accept().await?.0) }, serve).await;
                });
                variables.insert(SOCKET_VARIABLE.into(), path.display().to_string());
                address.to_string()
            }
            Address::Tcp { host, .. } => {
                let listener = TcpListener::bind(address.to_string()).await.map_err(cannot_listen)?;
                let (place, password) = (format!("{host}:{}", listener.local_addr()?.port()), fake_key(""));
                gateway.audit.redactor().add_secrets([&password]);
                let login = format!("{PRINCIPAL}:{password}");
                let serve = agent.egress.proxy_server(Some(&login));
                accepting.spawn(async move {
                    let accept = || async {
                        let (stream, _) = listener.accept().await?;
                        stream.set_nodelay(true).map(|()| stream)
                    };
                    accept_all(accept, serve).await;
                });
                variables
                    .extend(PROXY_VARIABLES.map(|name| (name.into(), format!("http://{login}@{place}"))));
                variables.insert("NODE_USE_ENV_PROXY".into(), "1".into());
                place
            }
        };
        write_variables(&file, &variables).with_context(|| format!("cannot write {}", file.display()))?;
        tracing::info!("proxy on {place}; the agent's variables are in {}", file.display());
        Ok(Some(Self { agent, accepting }))
    }

    /// Records the requests that are still open, and sums up.
    pub(crate) async fn close(self) {
        drop(self.accepting);
        self.agent.close().await;
        self.agent.summary().iter().for_each(|line| tracing::info!("{line}"));
    }
}

async fn accept_all<S, F>(accept: impl Fn() -> F, proxy: ic_mitm::Proxy<impl ic_mitm::Gate>)
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    F: Future<Output = std::io::Result<S>>,
{
    loop {
        match accept().await {
            Ok(stream) => drop(tokio::spawn(proxy.clone().serve_proxy(stream))),
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}

/// A shell and Docker's `--env-file` both read an unquoted value alike, so quotes are used only where needed.
fn write_variables(file: &Path, variables: &Variables) -> Result<()> {
    let mut text = String::new();
    for (name, value) in variables {
        let is_plain = value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.,:/@=+%[]".contains(c));
        text += &format!("{name}={}\n", if is_plain { value.into() } else { shlex::try_quote(value)? });
    }
    Ok(plain_file::replace(file, &text, 0o600)?)
}
