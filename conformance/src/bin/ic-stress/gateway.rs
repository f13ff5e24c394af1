//! One running gateway, and the ways to reach it and to end it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;
use tokio::net::UnixStream;
use tokio::process::Child;
use tokio::time::timeout;

use crate::call::{Answer, Call, Disconnected, Expected, STEADY};
use crate::client::Client;
use crate::stage::Stage;
use crate::wait::{DEADLINE, wait_for};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Transport {
    Stdio,
    Socket,
    Http,
}

impl Transport {
    pub(crate) const ALL: [Self; 3] = [Self::Stdio, Self::Socket, Self::Http];
}

/// How a gateway is started.
#[derive(Clone, Copy)]
pub(crate) struct Launch<'a> {
    pub(crate) stage: &'a Stage,
    /// Stdio, or any of the others.
    pub(crate) transports: &'a [Transport],
    /// Write to [`Stage::named_log`], and not to a log of the session's own.
    pub(crate) named_log: bool,
    pub(crate) socket: &'a str,
}

impl<'a> Launch<'a> {
    pub(crate) fn new(stage: &'a Stage, transports: &'a [Transport], named_log: bool) -> Self {
        Self { stage, transports, named_log, socket: "mcp.sock" }
    }

    pub(crate) fn start(self) -> Result<Gateway> {
        let (stage, stderr) = (self.stage, NamedTempFile::new()?);
        let socket = stage.path(self.socket);
        let mut command = stage.command();
        command.args(["--config=servers.json", "--policy=./policy.yaml"]).stderr(stderr.reopen()?);
        for transport in self.transports {
            match transport {
                Transport::Stdio => command.stdin(Stdio::piped()).stdout(Stdio::piped()),
                Transport::Socket => command.arg(format!("--listen=unix:{}", socket.display())),
                Transport::Http => command.arg("--listen=127.0.0.1:0"),
            };
        }
        if self.named_log {
            command.arg("--audit-log").arg(stage.named_log());
        }
        let child = command.spawn()?;
        let id = Pid::from_raw(child.id().context("the gateway has no process id")?.cast_signed());
        Ok(Gateway { child, id, stderr, socket, token: stage.home().join("token") })
    }

    /// A whole session of one call, which must go without a complaint.
    pub(crate) async fn run_cleanly(self) -> Result<Answer> {
        let mut gateway = self.start()?;
        let session = async {
            let mut client = gateway.connect(self.transports[0]).await?;
            let answer = client.call(Call::echo(STEADY, Expected::Success), &mut Vec::new()).await?;
            client.close().await?;
            gateway.stop().await?;
            gateway.check_silence()?;
            anyhow::Ok(answer)
        };
        session.await.with_context(|| format!("the next start was not clean. {}", gateway.last_words()))
    }

    /// The logs that gateways started in this way have written to.
    pub(crate) fn logs(self) -> Vec<PathBuf> {
        if self.named_log { vec![self.stage.named_log()] } else { self.stage.session_logs() }
    }
}

pub(crate) struct Gateway {
    child: Child,
    pub(crate) id: Pid,
    stderr: NamedTempFile,
    socket: PathBuf,
    token: PathBuf,
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

impl Gateway {
    /// A new client, past its handshake.
    pub(crate) async fn connect(&mut self, transport: Transport) -> Result<Client> {
        match transport {
            Transport::Stdio => {
                let pipes = self.child.stdout.take().zip(self.child.stdin.take());
                let (output, input) = pipes.context("stdio takes one client")?;
                Client::on_stream(output, input).await
            }
            Transport::Socket => {
                self.announced("listening on unix:").await?;
                let (reader, writer) =
                    UnixStream::connect(&self.socket).await.context(Disconnected)?.into_split();
                Client::on_stream(reader, writer).await
            }
            Transport::Http => {
                let rest = self.announced("listening on http://").await?;
                Client::on_http(rest.trim_end_matches("/mcp"), read(&self.token).trim()).await
            }
        }
    }

    /// The rest of the line on stderr that holds `words`.
    async fn announced(&mut self, words: &str) -> Result<String> {
        wait_for(words, async || {
            self.child.try_wait()?.is_none().then_some(()).context(Disconnected)?;
            let said = read(self.stderr.path());
            Ok(said.split_once(words).and_then(|(_, rest)| Some(rest.split_once('\n')?.0.to_owned())))
        })
        .await
    }

    /// Sends `signal`, unless the gateway has ended, and waits for the end.
    pub(crate) async fn end(&mut self, signal: Signal) -> Result<ExitStatus> {
        if self.child.try_wait()?.is_none() {
            kill(self.id, signal)?;
        }
        self.wait().await
    }

    pub(crate) async fn wait(&mut self) -> Result<ExitStatus> {
        Ok(timeout(DEADLINE, self.child.wait()).await.context("the gateway does not exit")??)
    }

    pub(crate) async fn stop(&mut self) -> Result<()> {
        let status = self.end(Signal::SIGTERM).await?;
        ensure!(status.success(), "the gateway ended with {status}");
        self.check_absent(&["panicked"])
    }

    pub(crate) fn check_silence(&self) -> Result<()> {
        self.check_absent(&["warning:", "error:", "panicked"])
    }

    pub(crate) fn check_absent(&self, words: &[&str]) -> Result<()> {
        let said = read(self.stderr.path());
        let found = said.lines().find(|line| words.iter().any(|word| line.contains(word)));
        found.map_or(Ok(()), |line| anyhow::bail!("the gateway said: {line}"))
    }

    pub(crate) fn last_words(&self) -> String {
        let said = read(self.stderr.path());
        let lines: Vec<_> = said.lines().collect();
        format!("Its stderr ends:\n{}", lines[lines.len().saturating_sub(10)..].join("\n"))
    }
}
