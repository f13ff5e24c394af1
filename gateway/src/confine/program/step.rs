//! Runs a confined helper to its end, and keeps what it prints.

use std::process::Stdio;

use ic_mcp::wire::{Line, LineReader};
use ic_sandbox::Launch;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::confine::Keeper;
use crate::confine::egress::Egress;

pub(super) const MAX_OUTPUT_BYTES: u64 = 1 << 20;
const MAX_LINE_BYTES: usize = 1 << 10;
/// How many of the last lines on stderr explain a failure.
const LAST_LINES: usize = 12;

/// Returns its output unless that is too long, or why it failed. Dropping the future kills its whole tree.
pub(super) async fn run(launch: &Launch, egress: Option<&Egress>) -> Result<Option<String>, String> {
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
    let (status, output, last_words, ()) = tokio::join!(
        child.wait(),
        whole_output(stdout),
        last_lines(stderr),
        keeper.serve(egress, None, |_| {})
    );
    match status.map_err(cannot)? {
        status if status.success() => Ok(output),
        status => Err(format!("{name} failed ({status}): {last_words}")),
    }
}

async fn whole_output(mut stream: impl AsyncRead + Unpin) -> Option<String> {
    let mut output = Vec::new();
    let _ = (&mut stream).take(MAX_OUTPUT_BYTES).read_to_end(&mut output).await;
    let rest = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
    matches!(rest, Ok(0)).then(|| String::from_utf8_lossy(&output).into_owned())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_last_12_lines_of_up_to_1_kib_are_kept() {
        for (count, bytes, kept) in [(12, 1024, 0..12), (13, 1024, 1..13), (12, 1025, 0..0)] {
            let lines: Vec<_> = (0..count).map(|number| format!("{number:x<bytes$}")).collect();
            assert_eq!(last_lines((lines.join("\n") + "\n").as_bytes()).await, lines[kept].join(" | "));
        }
    }
}
