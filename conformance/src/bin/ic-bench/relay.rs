//! The least that a proxy can do: one blocking thread in each direction, parsing nothing or only the envelope.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::value::RawValue;

const BUFFER_BYTES: usize = 64 << 10;

pub(crate) fn run(command: &[OsString], envelope: bool) -> Result<()> {
    let pass = if envelope { rewrite } else { copy };
    let mut child =
        Command::new(&command[0]).args(&command[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (to_child, from_child) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
    let [stdin, stdout] = [io::stdin().as_fd(), io::stdout().as_fd()].map(|fd| fd.try_clone_to_owned());
    let (stdin, stdout) = (stdin?, stdout?);
    std::thread::spawn(move || pass(stdin.into(), OwnedFd::from(to_child).into()));
    pass(OwnedFd::from(from_child).into(), stdout.into())?;
    child.wait()?;
    Ok(())
}

/// `io::copy` would splice the pipes, and the bytes would never enter this process.
fn copy(mut from: File, mut to: File) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            count => to.write_all(&buffer[..count])?,
        }
    }
}

/// Reads each message's members as raw JSON and writes them anew. Lines that came together leave together.
fn rewrite(from: File, to: File) -> io::Result<()> {
    let mut from = BufReader::with_capacity(BUFFER_BYTES, from);
    let (mut to, mut line) = (BufWriter::with_capacity(BUFFER_BYTES, to), String::new());
    while from.read_line(&mut line)? > 0 {
        serde_json::to_writer(&mut to, &serde_json::from_str::<BTreeMap<&str, &RawValue>>(&line)?)?;
        to.write_all(b"\n")?;
        if from.buffer().is_empty() {
            to.flush()?;
        }
        line.clear();
    }
    Ok(())
}
