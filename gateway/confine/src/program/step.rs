//! Runs a confined helper to its end, and keeps what it prints.

use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use ic_mcp::wire::{Line, LineReader};
use ic_sandbox::{Event, Launch};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::keeper::{Keeper, Pipes, SpawnError};

const MAX_OUTPUT_BYTES: u64 = 1 << 20;
const MAX_LINE_BYTES: usize = 1 << 10;
/// How many of the last lines on stderr explain a failure.
const LAST_LINES: usize = 12;

#[derive(Debug, thiserror::Error)]
pub enum StepError {
    #[error(transparent)]
    Spawn(#[from] SpawnError),
    #[error("{} failed ({status}): {last_words}", program.display())]
    Failed { program: PathBuf, status: ExitStatus, last_words: String },
    #[error("{} did not answer within {} s", .0.display(), .1.as_secs())]
    Late(PathBuf, Duration),
    #[error("{} answered with more than {} MiB", .0.display(), MAX_OUTPUT_BYTES >> 20)]
    TooLong(PathBuf),
    #[error("no temporary folder can be made: {0}")]
    NoFolder(std::io::Error),
}

/// Returns its output, or `None` if that is too long. Dropping the future kills its whole tree.
pub async fn run_step(launch: &Launch, on_event: impl FnMut(Event)) -> Result<Option<String>, StepError> {
    let (Pipes { stdin, stdout, stderr }, streams) = Pipes::open().map_err(SpawnError::Io)?;
    drop(stdin);
    let (mut child, keeper, _) = Keeper::spawn(launch, Some(streams), Duration::MAX).await?;
    let (status, output, last_words, ()) =
        tokio::join!(child.wait(), whole_output(stdout), last_lines(stderr), keeper.serve(None, on_event));
    match status.map_err(SpawnError::Io)? {
        status if status.success() => Ok(output),
        status => Err(StepError::Failed { program: launch.program.clone(), status, last_words }),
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
