//! Child processes that end with their test, and a way to see what they left running.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::process::{Child, Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::wait_for;

/// Killed when dropped. Its stderr is printed if the test is failing.
pub struct Process {
    pub child: Child,
    stderr: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let stderr = NamedTempFile::new().unwrap();
        let child = command.stderr(File::options().append(true).open(&stderr).unwrap()).spawn().unwrap();
        Self { child, stderr }
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the process to exit", || self.child.try_wait().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- stderr of process {}\n{:.8000}", self.child.id(), self.stderr());
        }
    }
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\nstdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("stdout is not JSON: {self:?}"))
    }
}

/// Runs a command to its end, with `input` on its stdin.
#[track_caller]
pub fn finish(command: &mut Command, input: &str) -> Finished {
    let (mut stdin, stdout) = (tempfile::tempfile().unwrap(), NamedTempFile::new().unwrap());
    stdin.write_all(input.as_bytes()).unwrap();
    stdin.rewind().unwrap();
    let mut process = Process::spawn(command.stdin(stdin).stdout(Stdio::from(stdout.reopen().unwrap())));
    let code = process.wait().code();
    Finished { code, stdout: fs::read_to_string(&stdout).unwrap(), stderr: process.stderr() }
}

/// The command lines of living processes that contain `marker`. Unlike a pid, a marker means the same
/// inside a PID namespace and outside it.
pub fn processes_with(marker: &str) -> Vec<String> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let lines = entries.filter_map(|entry| fs::read_to_string(entry.path().join("cmdline")).ok());
    lines.filter(|line| line.contains(marker)).map(|line| line.replace('\0', " ")).collect()
}
