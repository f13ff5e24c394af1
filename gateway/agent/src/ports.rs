//! Makes a port inside the sandbox reachable from the host's loopback.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use ic_approvals::{Category, Kind, Request, Value};
use ic_confine::Keeper;
use ic_policy::Decision;
use ic_session::{ConnectionEvent, Owner, Unapproved};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;

const RULE: &str = "publish-port";
/// How many connections one published port serves at once. Further ones wait.
const MAX_CONNECTIONS: usize = 256;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct PortMapping {
    pub(crate) host: u16,
    pub(crate) inside: u16,
}

#[derive(Debug, thiserror::Error)]
#[error("expected a port from 1 to 65535, or HOST_PORT:PORT")]
pub(crate) struct BadPort;

impl FromStr for PortMapping {
    type Err = BadPort;

    fn from_str(text: &str) -> Result<Self, BadPort> {
        let port = |text: &str| text.parse().ok().filter(|&port| port != 0).ok_or(BadPort);
        let (host, inside) = text.split_once(':').unwrap_or((text, text));
        Ok(Self { host: port(host)?, inside: port(inside)? })
    }
}

impl fmt::Display for PortMapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, inside } = self;
        if host == inside { write!(f, "{inside}") } else { write!(f, "{host}:{inside}") }
    }
}

pub(crate) struct PublishedPort {
    mapping: PortMapping,
    v4: TcpListener,
    /// `None` on a machine without IPv6.
    v6: Option<TcpListener>,
}

impl PublishedPort {
    pub(crate) async fn open(owner: &Owner, mapping: PortMapping, reason: &str) -> Result<Self> {
        let PortMapping { host, inside } = mapping;
        let cannot =
            || format!("port {host} cannot be published; to use another, pass --publish HOST_PORT:{inside}");
        let v4 = TcpListener::bind((Ipv4Addr::LOCALHOST, host)).await.with_context(cannot)?;
        // A browser that asks for `localhost` would otherwise reach whatever holds the port on `::1`.
        let v6 = match TcpListener::bind((Ipv6Addr::LOCALHOST, host)).await {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(error).with_context(cannot),
            other => other.ok(),
        };
        owner
            .record(&event(host, Decision::Allow, reason))
            .await
            .context("no port is published unrecorded")?;
        Ok(Self { mapping, v4, v6 })
    }

    /// Asks whether to publish a port that the command has begun to listen on. `None` if it stays private.
    async fn offer(owner: &Owner, port: u16) -> Option<Self> {
        let request = Request {
            method: "listen".into(),
            tool: "publish".into(),
            arguments: serde_json::value::to_raw_value(&json!({"port": port})).ok()?,
            rule: RULE.into(),
            reason: format!(
                "The command listens on port {port}. If you approve, this machine reaches it as localhost:{port}."
            ),
            values: vec![Value {
                role: "port".into(),
                value: port.to_string(),
                category: Category::Identifier,
            }],
            ..Request::new(Kind::Call)
        };
        let on_wait = |id| {
            tracing::info!(
                "the command listens on port {port}. To reach it, approve request {id} in `ic-gateway approvals`."
            );
        };
        let opened = match owner.ask(request, Duration::MAX, on_wait).await {
            Ok(approved) => {
                Self::open(owner, PortMapping { host: port, inside: port }, &approved.to_string()).await
            }
            Err(why) => {
                owner.note(&event(port, Decision::Deny, &why.to_string()));
                if matches!(why, Unapproved::NobodyToAsk) {
                    tracing::info!("the command listens on port {port}. To reach it, pass --publish {port}");
                }
                return None;
            }
        };
        opened.inspect_err(|error| tracing::warn!("{error:#}")).ok()
    }

    /// Never returns. Dropping the future closes the port and its connections.
    async fn serve(self, keeper: Arc<Keeper>) {
        let mut connections = JoinSet::new();
        loop {
            let has_room = connections.len() < MAX_CONNECTIONS;
            let accepted = tokio::select! {
                accepted = self.v4.accept(), if has_room => accepted,
                Some(accepted) = async { Some(self.v6.as_ref()?.accept().await) }, if has_room => accepted,
                Some(_) = connections.join_next() => continue,
            };
            match accepted {
                Ok((client, _)) => drop(connections.spawn(join(client, keeper.clone(), self.mapping.inside))),
                Err(_) => tokio::time::sleep(PAUSE_AFTER_ERROR).await,
            }
        }
    }
}

/// Serves the `published` ports, and offers to publish each of the `new` ones. `private` holds those that were not.
/// It never returns.
pub(crate) async fn serve_ports(
    owner: &Owner,
    keeper: &Arc<Keeper>,
    published: Vec<PublishedPort>,
    mut new: UnboundedReceiver<u16>,
    private: &RefCell<BTreeSet<u16>>,
) {
    let (mut serving, mut offers) = (JoinSet::new(), FuturesUnordered::new());
    published.into_iter().for_each(|port| drop(serving.spawn(port.serve(keeper.clone()))));
    loop {
        tokio::select! {
            Some(port) = new.recv() => {
                private.borrow_mut().insert(port);
                offers.push(PublishedPort::offer(owner, port));
            }
            Some(offer) = offers.next() => if let Some(port) = offer {
                private.borrow_mut().remove(&port.mapping.inside);
                serving.spawn(port.serve(keeper.clone()));
            },
            else => std::future::pending().await,
        }
    }
}

async fn join(mut client: TcpStream, keeper: Arc<Keeper>, port: u16) -> io::Result<()> {
    let mut server = keeper.dial(port).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}

fn event(port: u16, decision: Decision, reason: &str) -> ConnectionEvent<'_> {
    ConnectionEvent { host: Some("localhost"), port: Some(port), decision, rule: RULE, reason }
}
