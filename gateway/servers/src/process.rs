//! Looks after a local server's process: copies its stderr to the log, and ends it when it is no longer wanted.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use ic_confine::{Keeper, Pipes};
use ic_launch::{MAX_RECORDED_REFUSALS, Running, Sandbox, explain_failure};
use ic_mcp::server_edge::{Inlet, Transport, connect_stream};
use ic_mcp::wire::{Line, LineReader};
use ic_sandbox::Event;
use ic_session::{Enforcement, Owner, ServerEvent};
use tokio::io::AsyncRead;
use tokio::sync::oneshot;
use tokio::time::timeout;

/// From the end of a server's input to SIGTERM. The keeper sends SIGKILL two seconds after that.
const EXIT_WAIT: Duration = Duration::from_secs(1);
/// How long the engine may take to say how a container ended.
const CONTAINER_EXIT_WAIT: Duration = Duration::from_secs(10);
const MAX_STDERR_LINE_BYTES: usize = 16 << 10;

/// Dropping it ends the tree. So does the gateway's death, which the keeper sees for itself.
pub struct Process {
    pub enforced: Arc<Enforcement>,
    pub sandbox: Option<Arc<Sandbox>>,
    pub keeper: Weak<Keeper>,
    _wanted: oneshot::Sender<()>,
}

impl Process {
    pub fn attach(
        owner: &Owner,
        running: Running,
        pipes: Pipes,
        inlet: Arc<Inlet>,
        max_message_bytes: usize,
    ) -> (Self, Box<dyn Transport>) {
        let (wanted, unwanted) = oneshot::channel();
        let (enforced, sandbox) = (running.enforced.clone(), running.sandbox.clone());
        let process = Self {
            enforced,
            sandbox: sandbox.clone(),
            keeper: Arc::downgrade(&running.keeper),
            _wanted: wanted,
        };
        let status_wait = if running.is_in_container() { CONTAINER_EXIT_WAIT } else { EXIT_WAIT };
        let last_words = tokio::spawn(read_stderr(owner.clone(), sandbox, pipes.stderr, Instant::now()));
        let exit = tokio::spawn(serve(owner.clone(), running, unwanted));
        let why_it_ended = async move {
            match (timeout(status_wait, exit).await, timeout(EXIT_WAIT, last_words).await) {
                (Ok(Ok(status)), Ok(Ok(Some(last_words)))) => format!("{status} after saying: {last_words}"),
                (Ok(Ok(status)), _) => status,
                _ => "it closed its output".to_owned(),
            }
        };
        (process, connect_stream(inlet, pipes.stdout, pipes.stdin, max_message_bytes, why_it_ended))
    }
}

/// Serves the sandbox until the server has ended, and says how it did.
async fn serve(owner: Owner, running: Running, unwanted: oneshot::Receiver<()>) -> String {
    let _tracked = owner.session.track_process();
    let stop = async {
        let _ = unwanted.await;
        tokio::time::sleep(EXIT_WAIT).await;
        running.keeper.terminate();
        std::future::pending().await
    };
    let mut refusals = 0;
    let on_blocked = |event: &Event| {
        let Event::Blocked { what } = event else { return };
        let what = owner.log(&format!("[SANDBOX BLOCKED] {what}"));
        refusals += 1;
        if refusals <= MAX_RECORDED_REFUSALS {
            owner.note(&ServerEvent::Blocked { detail: &what });
        }
    };
    tokio::select! {
        () = running.serve(on_blocked) => {}
        () = stop => {}
    }
    match running.finish().await {
        Ok(Some(code)) => format!("it exited with code {code}"),
        Ok(None) => "it was killed".to_owned(),
        Err(error) => format!("{error:#}"),
    }
}

/// Copies stderr to the session log. Returns its last line, with the sandbox's part in it if it had one.
async fn read_stderr(
    owner: Owner,
    sandbox: Option<Arc<Sandbox>>,
    stderr: impl AsyncRead + Unpin,
    began: Instant,
) -> Option<String> {
    const REMEMBERED_LINES: usize = 30;
    let (mut lines, mut last) =
        (LineReader::new(stderr, MAX_STDERR_LINE_BYTES), std::collections::VecDeque::new());
    while let Some(line) = lines.next().await {
        last.truncate(REMEMBERED_LINES - 1);
        last.push_front(match line {
            Line::Text(text) => owner.log(&String::from_utf8_lossy(text)),
            Line::Oversized(_) => owner.log(&format!("[a line of over {MAX_STDERR_LINE_BYTES} bytes]")),
        });
        tokio::task::coop::consume_budget().await;
    }
    // The line of a stack trace that names the error says more than its last line.
    let said =
        last.iter().find(|line| line.contains("Error") || line.starts_with("error")).or(last.front())?;
    let cause = sandbox.and_then(|sandbox| explain_failure(&sandbox, &[], began, said));
    Some(cause.map_or_else(|| format!("{said:.300}"), |cause| format!("{said:.300} {cause}")))
}
