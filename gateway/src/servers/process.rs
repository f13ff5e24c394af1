//! A local server's process tree or container: started under a keeper, heard on stderr, and ended politely.

use std::io::pipe;
use std::process::Stdio;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use ic_mcp::server_edge::{Inlet, Transport, connect_stream};
use ic_mcp::wire::{Line, LineReader};
use ic_sandbox::{Approved, Tier};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::process::{Child, Command};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::{Enforcement, Server};
use crate::confine::{self, Contained, Keeper, Plan, Sandbox};
use crate::container::Container;
use crate::options::SandboxPolicy;

/// From the end of a server's input to SIGTERM. The keeper sends SIGKILL two seconds after that.
const EXIT_WAIT: Duration = Duration::from_secs(1);
/// How long the engine may take to say how a container ended.
const CONTAINER_EXIT_WAIT: Duration = Duration::from_secs(10);
const MAX_STDERR_LINE_BYTES: usize = 16 << 10;
/// A server may be refused in a loop, and only this many refusals are recorded for each run of it.
const MAX_RECORDED_REFUSALS: usize = 100;

/// Dropping it ends the tree. So does the gateway's death, which the keeper sees for itself.
pub(super) struct Process {
    pub(super) enforced: Enforcement,
    pub(super) sandbox: Option<Arc<Sandbox>>,
    pub(super) keeper: Weak<Keeper>,
    _wanted: oneshot::Sender<()>,
}

type Started = (Process, Box<dyn Transport>);

impl Process {
    /// Runs unconfined only where the user chose that, and the log says which choice it was.
    pub(super) async fn start(
        server: &Arc<Server>,
        command: confine::Command<'_>,
        approved: &[Approved],
        inlet: &Arc<Inlet>,
    ) -> Result<Started, String> {
        if let Some(image) = &server.config.image {
            let started = Self::spawn_container(server, image, command, approved, inlet).await;
            return started.map_err(|error| format!("{error:#}"));
        }
        let site = &server.gateway().site;
        let unconfined = async |why: String| {
            server.record("unconfined", json!({"detail": why}));
            Self::spawn(server, confine::unconfined(site, command), inlet).await
        };
        let Some(config) = &server.config.sandbox else { return unconfined("sandbox: false".into()).await };
        let obstacle = match command.container_engine() {
            Some(engine) => {
                format!("a container that `{engine}` runs cannot be confined, unlike an `image` entry's")
            }
            None => match confine::confined(server, command, config, approved).await {
                Ok(plan) => match Self::spawn(server, plan, inlet).await {
                    Ok(started) => return Ok(started),
                    Err(obstacle) => obstacle,
                },
                // A package is installed in a sandbox too. But a wrong setting or a failed download is
                // no reason to give up a sandbox that works.
                Err(error) => missing_layer(site.options.sandbox.sandbox_tier.into()).await.ok_or(error)?,
            },
        };
        if !server.config.secrets.is_empty() {
            return Err(format!("{obstacle}, and a server with `secrets` never runs unconfined"));
        }
        if site.options.sandbox.sandbox_policy == SandboxPolicy::Enforce {
            return Err(format!(
                r#"{obstacle}; to run it unconfined, set "sandbox": false in its entry or pass --sandbox-policy warn"#
            ));
        }
        tracing::warn!("server `{}` runs UNCONFINED, because {obstacle}", server.config.name);
        unconfined(format!("--sandbox-policy warn, and {obstacle}")).await
    }

    async fn spawn(
        server: &Arc<Server>,
        Plan { launch, sandbox }: Plan,
        inlet: &Arc<Inlet>,
    ) -> Result<Started, String> {
        let cannot = |error: std::io::Error| format!("it cannot be started: {error}");
        let (command, control) = launch.prepare().map_err(cannot)?;
        let piped = Stdio::piped;
        let mut child =
            Command::from(command).stdin(piped()).stdout(piped()).stderr(piped()).spawn().map_err(cannot)?;
        let keeper = Keeper::new(control).map_err(cannot)?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err("its standard streams are missing".into());
        };
        let enforced = timeout(server.start_timeout(), keeper.started())
            .await
            .map_err(|_| "its sandbox did not come up")??;

        let running =
            Running { tree: Tree::Child(child), keeper, sandbox, enforced: Enforcement::Kernel(enforced) };
        Ok(running.connect(server, inlet, stdin, stdout, stderr))
    }

    async fn spawn_container(
        server: &Arc<Server>,
        image: &str,
        command: confine::Command<'_>,
        approved: &[Approved],
        inlet: &Arc<Inlet>,
    ) -> anyhow::Result<Started> {
        let ((its_stdin, stdin), (stdout, its_stdout), (stderr, its_stderr)) = (pipe()?, pipe()?, pipe()?);
        let streams = [its_stdin.into(), its_stdout.into(), its_stderr.into()];
        let Contained { container, keeper, sandbox, gaps } =
            confine::contained(server, image, command, approved, streams).await?;
        let enforced = Enforcement::of_container(container.describe(), gaps);
        let running =
            Running { tree: Tree::Container(container.into()), keeper, sandbox: Some(sandbox), enforced };
        let (stdout, stderr) =
            (Receiver::from_owned_fd(stdout.into())?, Receiver::from_owned_fd(stderr.into())?);
        Ok(running.connect(server, inlet, Sender::from_owned_fd(stdin.into())?, stdout, stderr))
    }
}

struct Running {
    tree: Tree,
    keeper: Keeper,
    sandbox: Option<Sandbox>,
    enforced: Enforcement,
}

/// What the keeper runs in.
enum Tree {
    Child(Child),
    Container(Box<Container>),
}

impl Running {
    fn connect(
        self,
        server: &Arc<Server>,
        inlet: &Arc<Inlet>,
        stdin: impl AsyncWrite + Send + Unpin + 'static,
        stdout: impl AsyncRead + Send + Unpin + 'static,
        stderr: impl AsyncRead + Send + Unpin + 'static,
    ) -> Started {
        let Self { tree, keeper, sandbox, enforced } = self;
        let (sandbox, began) = (sandbox.map(Arc::new), Instant::now());
        let ((wanted, unwanted), keeper) = (oneshot::channel(), Arc::new(keeper));
        let status_wait = if matches!(tree, Tree::Child(_)) { EXIT_WAIT } else { CONTAINER_EXIT_WAIT };
        let last_words = tokio::spawn(read_stderr(server.clone(), sandbox.clone(), stderr, began));
        let exit = tokio::spawn(attend(server.clone(), sandbox.clone(), tree, keeper.clone(), unwanted));
        let farewell = async move {
            match (timeout(status_wait, exit).await, timeout(EXIT_WAIT, last_words).await) {
                (Ok(Ok(status)), Ok(Ok(Some(last_words)))) => format!("{status} after saying: {last_words}"),
                (Ok(Ok(status)), _) => status,
                _ => "it closed its output".to_owned(),
            }
        };
        let limit = server.gateway().loaded().settings.limits.max_message_bytes;
        let transport = connect_stream(inlet.clone(), stdout, stdin, limit, farewell);
        (Process { enforced, sandbox, keeper: Arc::downgrade(&keeper), _wanted: wanted }, transport)
    }
}

/// Why this machine cannot confine anything in that tier, if it cannot.
async fn missing_layer(tier: Tier) -> Option<String> {
    tokio::task::spawn_blocking(move || ic_sandbox::try_tier(tier)).await.ok()?.err().map(|it| it.to_string())
}

/// Serves the sandbox until its tree ends, and says how it did.
async fn attend(
    server: Arc<Server>,
    sandbox: Option<Arc<Sandbox>>,
    tree: Tree,
    keeper: Arc<Keeper>,
    unwanted: oneshot::Receiver<()>,
) -> String {
    let _tracked = server.gateway().track_process();
    let stop = async {
        let _ = unwanted.await;
        tokio::time::sleep(EXIT_WAIT).await;
        keeper.terminate();
        std::future::pending().await
    };
    let mut refusals = 0;
    let on_blocked = |what: &str| {
        let what = server.log(&format!("[SANDBOX BLOCKED] {what}"));
        refusals += 1;
        if refusals <= MAX_RECORDED_REFUSALS {
            server.record("blocked", json!({"detail": what}));
        }
    };
    let (egress, files) = sandbox.as_ref().map(|sandbox| (&sandbox.egress, &sandbox.files)).unzip();
    tokio::select! {
        () = keeper.serve(egress, files, on_blocked) => {}
        () = stop => {}
    }
    let code = match tree {
        Tree::Child(mut child) => child.wait().await.ok().and_then(|status| status.code()),
        Tree::Container(mut container) => match container.finish().await {
            Ok(code) => Some(code),
            Err(error) => return format!("{error:#}"),
        },
    };
    code.map_or_else(|| "it was killed".to_owned(), |code| format!("it exited with code {code}"))
}

/// Copies stderr to the session log. Returns its last line, with the sandbox's part in it if it had one.
async fn read_stderr(
    server: Arc<Server>,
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
            Line::Text(text) => server.log(&String::from_utf8_lossy(text)),
            Line::Oversized(_) => server.log(&format!("[a line of over {MAX_STDERR_LINE_BYTES} bytes]")),
        });
        tokio::task::coop::consume_budget().await;
    }
    // A stack trace ends with less than it starts with.
    let said =
        last.iter().find(|line| line.contains("Error") || line.starts_with("error")).or(last.front())?;
    let cause = sandbox.and_then(|sandbox| confine::explain(&server, &sandbox, &[], began, said));
    Some(cause.map_or_else(|| format!("{said:.300}"), |cause| format!("{said:.300} {cause}")))
}
