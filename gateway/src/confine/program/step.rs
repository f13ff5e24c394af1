//! Runs a confined helper to its end, and keeps what it prints.

use std::process::Stdio;

use ic_mcp::wire::{Line, LineReader};
use ic_sandbox::Launch;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::confine::Keeper;
use crate::confine::egress::Egress;

const MAX_OUTPUT_BYTES: u64 = 1 << 20;
const MAX_LINE_BYTES: usize = 1 << 10;
/// How many of the last lines on stderr explain a failure.
const LAST_LINES: usize = 12;

/// Returns its output, or why it failed. Dropping the future kills its whole tree.
pub(super) async fn run(launch: &Launch, egress: Option<&Egress>) -> Result<String, String> {
    let name = launch.program.display();
    let cannot = |error: std::io::Error| format!("{name} cannot be started: {error}");
    let (command, control) = launch.prepare().map_err(cannot)?;
    let mut command = tokio::process::Command::from(command);
    let spawned = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    drop(command);
    let (mut child, keeper) = (spawned.map_err(cannot)?, Keeper::new(control).map_err(cannot)?);
    keeper.started().await?;
    let streams = child.stdout.take().zip(child.stderr.take());
    let (stdout, stderr) = streams.ok_or("its standard streams are missing")?;
    let (status, output, last_words, ()) =
        tokio::join!(child.wait(), first_bytes(stdout), last_lines(stderr), keeper.serve(egress, |_| {}));
    match status.map_err(cannot)? {
        status if status.success() => Ok(output),
        status => Err(format!("{name} failed ({status}): {last_words}")),
    }
}

async fn first_bytes(mut stream: impl AsyncRead + Unpin) -> String {
    let mut output = Vec::new();
    let _ = (&mut stream).take(MAX_OUTPUT_BYTES).read_to_end(&mut output).await;
    let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
    String::from_utf8_lossy(&output).into_owned()
}

async fn last_lines(stream: impl AsyncRead + Unpin) -> String {
    let (mut lines, mut last) = (LineReader::new(stream, MAX_LINE_BYTES), Vec::new());
    while let Some(line) = lines.next().await {
        if let Line::Text(text) = line {
            last.push(String::from_utf8_lossy(text).trim().to_owned());
            last.drain(..last.len().saturating_sub(LAST_LINES));
        }
        tokio::task::coop::consume_budget().await;
    }
    last.join(" | ")
}
