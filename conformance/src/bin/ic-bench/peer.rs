//! The client's end of one route.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::stage::{Route, Stage};

pub(crate) const INITIALIZE: &str = concat!(
    r#"{"jsonrpc":"2.0","id":"open","method":"initialize","params":{"protocolVersion":"2025-11-25","#,
    r#""capabilities":{},"clientInfo":{"name":"ic-bench","version":"1"}}}"#,
    "\n",
);

pub(crate) struct Peer {
    child: Child,
    output: BufReader<ChildStdout>,
    stderr: PathBuf,
    line: String,
}

impl Peer {
    /// Starts the route, and returns when the handshake has been answered.
    pub(crate) fn open(stage: &Stage, route: Route) -> Result<Self> {
        Self::start(stage.command(route), stage.path(&format!("{route:?}.stderr")))
    }

    pub(crate) fn start(mut command: Command, stderr: PathBuf) -> Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(&stderr)?);
        let mut child =
            command.spawn().with_context(|| format!("cannot start {:?}", command.get_program()))?;
        let output = BufReader::with_capacity(64 << 10, child.stdout.take().context("no pipe")?);
        let mut peer = Self { child, output, stderr, line: String::new() };
        peer.send(INITIALIZE)?;
        peer.receive()?;
        peer.send("{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n")?;
        Ok(peer)
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The time from sending a request to having its reply.
    pub(crate) fn time(&mut self, line: &str) -> Result<Duration> {
        let start = Instant::now();
        self.send(line)?;
        self.receive()?;
        Ok(start.elapsed())
    }

    pub(crate) fn send(&mut self, line: &str) -> Result<()> {
        Ok(self.child.stdin.as_mut().context("no pipe")?.write_all(line.as_bytes())?)
    }

    /// Waits for the next reply. A refusal is quick, so it must never be counted as a call.
    pub(crate) fn receive(&mut self) -> Result<()> {
        loop {
            self.line.clear();
            ensure!(
                self.output.read_line(&mut self.line)? > 0,
                "it exited: {}",
                fs::read_to_string(&self.stderr)?
            );
            // A refusal is short, and searching all of a large result would add to its time.
            let start = &self.line[..self.line.floor_char_boundary(8 << 10)];
            if !start.contains(r#""method":"notifications/"#) {
                ensure!(start.contains(r#""result":"#) && !start.contains("isError"), "{start}");
                return Ok(());
            }
        }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // Closes its stdin, which ends every route.
        let _ = self.child.wait();
    }
}
