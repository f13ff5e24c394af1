//! The least that any proxy can do: one blocking thread in each direction, and no parsing.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

pub(crate) fn run(command: &[OsString]) -> Result<()> {
    let mut child =
        Command::new(&command[0]).args(&command[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (to_child, from_child) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
    let unbuffered_stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    std::thread::spawn(|| copy(io::stdin().lock(), to_child));
    copy(from_child, unbuffered_stdout)?;
    child.wait()?;
    Ok(())
}

/// `io::copy` would splice the pipes, and the bytes would never enter this process.
fn copy(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            count => to.write_all(&buffer[..count])?,
        }
    }
}
