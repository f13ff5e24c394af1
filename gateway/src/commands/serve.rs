//! `ic-gateway serve`: the main job.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use ic_mcp::client_edge::serve_stream;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;

use crate::exit::usage;
use crate::gateway::Gateway;
use crate::options::Options;
use crate::site::Site;
use crate::stdio;
use crate::tenant::Peer;

/// How long open calls may take once the client has closed its end or a signal has come.
const DRAIN_WAIT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    options: Options,
}

pub(super) async fn run(Args { options }: Args) -> Result<ExitCode> {
    if options.audits_to_stdout() {
        return Err(usage("--audit-log - cannot be used on stdio, where stdout carries MCP; name a file"));
    }
    let mut signals = Signals::listen()?;
    let gateway = Gateway::start(Site::open(options)?)?;
    let stopping = watch::Sender::new(false);
    let served = tokio::select! {
        served = serve_stdio(&gateway, &stopping) => served,
        () = signals.handle(&gateway, &stopping) => Ok(()),
    };
    gateway.shut_down().await;
    served.map(|()| ExitCode::SUCCESS)
}

async fn serve_stdio(gateway: &Arc<Gateway>, stopping: &watch::Sender<bool>) -> Result<()> {
    let tenant = gateway.tenant("stdio", Peer::Stdio);
    let limit = gateway.loaded().settings.limits.max_message_bytes;
    let stop = async || drop(stopping.subscribe().wait_for(|stopping| *stopping).await);
    let grace = async {
        // Requests that were piped in may still be waiting for their servers to start.
        tokio::select! {
            _ = tenant.roster.settled() => {}
            () = stop() => {}
        }
        tokio::time::sleep(DRAIN_WAIT).await;
    };
    serve_stream(tenant.endpoint.clone(), stdio::input()?, stdio::output()?, limit, stop(), grace).await;
    Ok(())
}

struct Signals {
    hangup: Signal,
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    fn listen() -> Result<Self> {
        Ok(Self {
            hangup: signal(SignalKind::hangup())?,
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    /// SIGHUP reloads. SIGTERM or SIGINT starts the drain, and a second one returns, which cuts it short.
    async fn handle(&mut self, gateway: &Gateway, stopping: &watch::Sender<bool>) {
        loop {
            tokio::select! {
                _ = self.hangup.recv() => {
                    gateway.reload();
                    continue;
                }
                _ = self.terminate.recv() => {}
                _ = self.interrupt.recv() => {}
            }
            if stopping.send_replace(true) {
                return;
            }
        }
    }
}
