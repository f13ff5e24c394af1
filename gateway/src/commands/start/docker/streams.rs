//! Joins the gateway's standard streams to a container's, through pipes.
//!
//! A container that held the originals could reopen an input file for writing, or read the user's terminal.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use tokio::sync::mpsc;

pub(super) struct Relay(mpsc::Receiver<()>);

impl Relay {
    /// Also gives the container's ends. A terminal's input is left to the user, and the agent's is then empty.
    pub(super) fn start() -> io::Result<(Self, [OwnedFd; 3])> {
        let (their_input, to_them) = io::pipe()?;
        if !io::stdin().is_terminal() {
            copy(duplicate(io::stdin())?, to_them, None)?;
        }
        let (busy, done) = mpsc::channel(1);
        let output = |file: File| {
            let (from_them, theirs) = io::pipe()?;
            copy(from_them, file, Some(busy.clone())).map(|()| OwnedFd::from(theirs))
        };
        let (stdout, stderr) = (duplicate(io::stdout())?, duplicate(io::stderr())?);
        let identity = |file: &File| file.metadata().map(|it| (it.dev(), it.ino()));
        // One pipe for both keeps the order of what is written to one place.
        let is_one_place = identity(&stdout)? == identity(&stderr)?;
        let their_output = output(stdout)?;
        let their_errors = if is_one_place { their_output.try_clone()? } else { output(stderr)? };
        Ok((Self(done), [their_input.into(), their_output, their_errors]))
    }

    /// Returns when the container has closed its output, and all of it has been passed on.
    pub(super) async fn drained(mut self) {
        self.0.recv().await;
    }
}

fn duplicate(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

/// When either end closes or fails, so does the other.
fn copy(
    mut from: impl Read + Send + 'static,
    mut to: impl Write + Send + 'static,
    busy: Option<mpsc::Sender<()>>,
) -> io::Result<()> {
    let run = move || {
        // With concrete types this would `splice`, which locks a pipe for as long as a socket is silent.
        let _ = io::copy(&mut from as &mut dyn Read, &mut to as &mut dyn Write);
        drop(busy);
    };
    std::thread::Builder::new().spawn(run).map(drop)
}
