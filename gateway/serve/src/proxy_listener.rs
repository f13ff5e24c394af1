//! `--proxy-listen` and `--agent-env`: the egress proxy, for an agent that something else confines.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use ic_base::files::replace_unsynced;
use ic_confine::Variables;
use ic_egress::{AgentBudget, AgentEgress};
use ic_listen::Address;
use ic_mitm::fake_key;
use ic_session::{AGENT_PRINCIPAL, Owner, usage};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::gateway::Gateway;

/// Names a Unix proxy in the agent's file.
pub const SOCKET_VARIABLE: &str = "IC_GATEWAY_PROXY_SOCKET";
pub const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];
/// The usual cause of a failed accept is a full descriptor table, which a retry at once would not mend.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Default, clap::Args)]
#[command(mut_arg("max_cost", |arg| arg.requires("proxy_listen")))]
pub struct ProxyOptions {
    /// Offer the egress proxy to an agent elsewhere; TCP asks for the password in --agent-env
    #[arg(long, value_name = "HOST:PORT|unix:PATH", requires = "agent_env")]
    pub proxy_listen: Option<Address>,

    /// Write that agent's variables here, and the CA certificates beside it
    #[arg(long, value_name = "FILE", requires = "proxy_listen")]
    pub agent_env: Option<PathBuf>,

    #[command(flatten)]
    agent: AgentBudget,
}

/// Listens until it is dropped.
pub struct ProxyListener {
    agent: AgentEgress,
    accepting: JoinSet<()>,
}

impl ProxyListener {
    /// The variables' file appears once the proxy accepts connections.
    pub async fn start(gateway: &Arc<Gateway>, options: &ProxyOptions) -> Result<Option<Self>> {
        let Some((address, file)) = options.proxy_listen.as_ref().zip(options.agent_env.as_ref()) else {
            return Ok(None);
        };
        let file = gateway.session.location.absolute(file);
        let folder = file.parent().filter(|folder| folder.is_dir());
        let folder =
            folder.ok_or_else(|| usage(format!("the folder of {} does not exist", file.display())))?;
        let (name, budget) = ("--proxy-listen", &options.agent);
        let agent = AgentEgress::start(
            Owner::of_agent(&gateway.session, name),
            name,
            budget,
            folder,
            None,
            Vec::new(),
            None,
        )
        .await?;
        gateway.offer_proxy_tools(&agent);
        let (mut variables, mut accepting) = (agent.variables.clone(), JoinSet::new());
        let cannot_listen = |error| usage(format!("cannot listen on {address}: {error}"));
        let place = match address {
            Address::Unix(path) => {
                let path = gateway.session.location.absolute(path);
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
                gateway.session.audit.redactor().add_secrets([&password]);
                let login = format!("{AGENT_PRINCIPAL}:{password}");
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
    pub async fn close(self) {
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
    Ok(replace_unsynced(file, &text, 0o600)?)
}
