//! A local server's process tree: started under a keeper, heard on stderr, and ended politely.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use ic_mcp::server_edge::{Inlet, Transport, connect_stream};
use ic_mcp::wire::{Line, LineReader};
use ic_sandbox::{Enforced, Event, Launch};
use tokio::process::{Child, ChildStderr, Command};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::Server;
use crate::confine::Keeper;

/// From the end of a server's input to SIGTERM. The keeper sends SIGKILL two seconds after that.
const EXIT_WAIT: Duration = Duration::from_secs(1);
const MAX_STDERR_LINE_BYTES: usize = 16 << 10;

/// Dropping it ends the tree. So does the gateway's death, which the keeper sees for itself.
pub(super) struct Process {
    pub(super) enforced: Enforced,
    _wanted: oneshot::Sender<()>,
}

impl Process {
    pub(super) async fn spawn(
        server: &Arc<Server>,
        launch: &Launch,
        inlet: Arc<Inlet>,
    ) -> Result<(Self, Box<dyn Transport>), String> {
        let cannot = |error: std::io::Error| format!("it cannot be started: {error}");
        let (command, control) = launch.prepare().map_err(cannot)?;
        let mut child = Command::from(command)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(cannot)?;
        let control = Keeper::new(control).map_err(cannot)?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err("its standard streams are missing".into());
        };
        let enforced = match timeout(server.start_timeout(), control.next_event()).await {
            Ok(Event::Started(enforced)) => enforced,
            Ok(Event::Failed(reason)) => return Err(reason),
            _ => return Err("its keeper ended without a report".into()),
        };

        let (wanted, unwanted) = oneshot::channel();
        let last_words = tokio::spawn(read_stderr(server.clone(), stderr));
        let exit = tokio::spawn(attend(server.clone(), child, control, unwanted));
        let farewell = async {
            let (Ok(Ok(status)), Ok(Ok(last_words))) =
                (timeout(EXIT_WAIT, exit).await, timeout(EXIT_WAIT, last_words).await)
            else {
                return "it closed its output".to_owned();
            };
            if last_words.is_empty() { status } else { format!("{status} after saying: {last_words:.300}") }
        };
        let limit = server.gateway().loaded().settings.limits.max_message_bytes;
        Ok((Self { enforced, _wanted: wanted }, connect_stream(inlet, stdout, stdin, limit, farewell)))
    }
}

/// Waits for the tree to end, and says how it did.
async fn attend(
    server: Arc<Server>,
    mut keeper: Child,
    control: Keeper,
    unwanted: oneshot::Receiver<()>,
) -> String {
    let _tracked = server.gateway().track_process();
    let stop = async {
        let _ = unwanted.await;
        tokio::time::sleep(EXIT_WAIT).await;
        control.terminate();
        std::future::pending().await
    };
    let status = tokio::select! {
        status = keeper.wait() => status,
        never = stop => never,
    };
    match status.ok().and_then(|status| status.code()) {
        Some(code) => format!("it exited with code {code}"),
        None => "it was killed".to_owned(),
    }
}

/// Copies stderr to the session log, and returns its last line.
async fn read_stderr(server: Arc<Server>, stderr: ChildStderr) -> String {
    let (mut lines, mut last) = (LineReader::new(stderr, MAX_STDERR_LINE_BYTES), String::new());
    while let Some(line) = lines.next().await {
        last = match line {
            Line::Text(text) => server.log(&String::from_utf8_lossy(text)),
            Line::Oversized(_) => server.log(&format!("[a line of over {MAX_STDERR_LINE_BYTES} bytes]")),
        };
        tokio::task::coop::consume_budget().await;
    }
    last
}
