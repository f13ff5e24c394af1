//! Serves one queue on its socket.

use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::Queue;
use crate::protocol::{Command, MAX_COMMAND_BYTES, Versioned, receive, send};
use crate::queue::Shared;
use crate::sockets::{RunFolder, require_same_user};

const MAX_CONNECTIONS: usize = 32;
const CONNECTION_LIMIT: Duration = Duration::from_secs(10);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// Keeps the sweep out of a gateway's start-up.
const SWEEP_DELAY: Duration = Duration::from_secs(2);

pub(crate) async fn serve(listener: UnixListener, folder: RunFolder, shared: Weak<Shared>) {
    tokio::join!(accept(listener, shared), sweep(folder));
}

async fn accept(listener: UnixListener, shared: Weak<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        match listener.accept().await {
            Ok((stream, _)) => {
                connections.spawn(timeout(CONNECTION_LIMIT, exchange(stream, shared.clone())));
            }
            // Out of file descriptors, which may pass.
            Err(_) => sleep(ACCEPT_PAUSE).await,
        }
    }
}

async fn sweep(folder: RunFolder) {
    sleep(SWEEP_DELAY).await;
    for gateway in folder.gateways().unwrap_or_default() {
        // Connecting is what removes the socket of a dead gateway.
        let _ = folder.connect(gateway).await;
    }
}

async fn exchange(mut stream: UnixStream, shared: Weak<Shared>) -> io::Result<()> {
    require_same_user(&stream)?;
    let command = match receive(&mut stream, MAX_COMMAND_BYTES).await {
        Ok(Versioned::V1(command)) => command,
        Err(error) => {
            let refusal = format!("the gateway cannot read this command; is it another version? ({error})");
            return send(&mut stream, &Err::<(), _>(refusal)).await;
        }
    };
    // The queue is let go before each write, so that a slow reader does not keep it open.
    let queue =
        || Weak::upgrade(&shared).map(|shared: Arc<_>| Queue { shared }).ok_or("the gateway is closing");
    match command {
        Command::Look { known, watching } => {
            let reply = queue().map(|queue| queue.snapshot(&known, watching));
            send(&mut stream, &reply).await
        }
        Command::Answer { id, identity, answer, by } => {
            let reply = queue().map_err(String::from).and_then(|queue| {
                queue.answer_shown(id, Some(&identity), answer, &by).map_err(|error| error.to_string())
            });
            send(&mut stream, &reply).await
        }
        Command::Revoke { id, by } => {
            let reply = queue()
                .map_err(String::from)
                .and_then(|queue| queue.revoke(id, &by).map_err(|error| error.to_string()));
            send(&mut stream, &reply).await
        }
    }
}
