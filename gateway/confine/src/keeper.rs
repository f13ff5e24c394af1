//! Starts a program under its keeper, and talks to that keeper without blocking.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::OptionFuture;
use futures_util::stream::FuturesUnordered;
use ic_base::text::printable;
use ic_sandbox::{Answer, Control, Enforced, Event, HostProcess, Launch, ListenerOwner};
use tokio::io::Interest;
use tokio::net::unix::pipe;
use tokio::net::{TcpStream, UnixDatagram};
use tokio::process::Child;
use tokio::task::spawn_blocking;

use crate::guarded::GuardedFiles;

const DIAL_WAIT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum SpawnError {
    #[error("it cannot be started: {0}")]
    Io(io::Error),
    /// The keeper's own reason.
    #[error("{0}")]
    Refused(String),
    #[error("its keeper ended without a report")]
    NoReport,
    #[error("its sandbox did not come up")]
    Late,
}

impl From<io::Error> for SpawnError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// The gateway's ends of a program's standard streams.
pub struct Pipes {
    pub stdin: pipe::Sender,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
}

impl Pipes {
    /// Also returns the program's ends.
    pub fn open() -> io::Result<(Self, [OwnedFd; 3])> {
        let ((its_stdin, stdin), (stdout, its_stdout), (stderr, its_stderr)) =
            (io::pipe()?, io::pipe()?, io::pipe()?);
        let ours = Self {
            stdin: pipe::Sender::from_owned_fd(stdin.into())?,
            stdout: pipe::Receiver::from_owned_fd(stdout.into())?,
            stderr: pipe::Receiver::from_owned_fd(stderr.into())?,
        };
        Ok((ours, [its_stdin.into(), its_stdout.into(), its_stderr.into()]))
    }
}

/// Dropping it kills the tree.
pub struct Keeper {
    control: Control,
    /// The same socket, used only to learn that it is readable.
    readiness: UnixDatagram,
}

impl Keeper {
    pub fn new(control: Control) -> io::Result<Self> {
        let socket = std::os::unix::net::UnixDatagram::from(control.as_fd().try_clone_to_owned()?);
        socket.set_nonblocking(true)?;
        Ok(Self { control, readiness: UnixDatagram::from_std(socket)? })
    }

    /// Starts the program, and waits for at most `wait` until its sandbox is up.
    /// Without `streams` it gets the gateway's own standard streams.
    pub async fn spawn(
        launch: &Launch,
        streams: Option<[OwnedFd; 3]>,
        wait: Duration,
    ) -> Result<(Child, Self, Enforced), SpawnError> {
        let (mut command, control) = launch.prepare()?;
        if let Some([stdin, stdout, stderr]) = streams {
            command.stdin(stdin).stdout(stdout).stderr(stderr);
        }
        let child = tokio::process::Command::from(command).spawn()?;
        let keeper = Self::new(control)?;
        let enforced = tokio::time::timeout(wait, keeper.started()).await.map_err(|_| SpawnError::Late)??;
        Ok((child, keeper, enforced))
    }

    pub async fn started(&self) -> Result<Enforced, SpawnError> {
        match self.next_event().await {
            Event::Started(enforced) => Ok(enforced),
            Event::Failed(reason) => Err(SpawnError::Refused(printable(&reason).into_owned())),
            _ => Err(SpawnError::NoReport),
        }
    }

    /// Until the tree has ended, lets `files` answer the keeper's questions, and passes connections and refusals to `on_event`.
    pub async fn serve(&self, files: Option<&GuardedFiles>, mut on_event: impl FnMut(Event)) {
        let answer = async |id, question| {
            let answer = OptionFuture::from(files.map(|files| files.answer(question))).await;
            self.control.answer(id, &answer.unwrap_or(Answer::Refuse));
        };
        let look_up = async |address| {
            let owner = spawn_blocking(move || HostProcess::listening_at(address)).await.ok().flatten();
            // A port that this gateway publishes is closed for as long as nothing listens behind it.
            self.control.answer_loopback(address, owner.is_some_and(|it| it != ListenerOwner::ThisProcess));
        };
        let (mut answering, mut looking) = (FuturesUnordered::new(), FuturesUnordered::new());
        loop {
            let event = tokio::select! {
                event = self.next_event() => event,
                Some(()) = answering.next() => continue,
                Some(()) = looking.next() => continue,
            };
            match event {
                Event::Question(id, question) => answering.push(answer(id, question)),
                Event::File(path, event) => files.iter().for_each(|files| files.note(&path, event)),
                Event::Loopback(address) => looking.push(look_up(address)),
                Event::Ended => return,
                other => on_event(other),
            }
        }
    }

    /// Connects to a port on which the program listens.
    pub async fn dial(&self, port: u16) -> io::Result<TcpStream> {
        let dialling = self.control.dial(port)?;
        let stream = spawn_blocking(move || dialling.wait(DIAL_WAIT)).await??;
        stream.set_nonblocking(true)?;
        TcpStream::from_std(stream)
    }

    /// Lets the program change these names unasked, until the result is dropped.
    pub fn permit(self: Arc<Self>, paths: Vec<PathBuf>) -> WritePermit {
        paths.iter().for_each(|path| self.control.permit(path.clone()));
        WritePermit { keeper: Arc::downgrade(&self), paths }
    }

    async fn next_event(&self) -> Event {
        self.readiness.async_io(Interest::READABLE, || self.control.try_recv()).await.unwrap_or(Event::Ended)
    }

    pub fn signal(&self, number: i32) {
        self.control.signal(number);
    }

    pub fn terminate(&self) {
        self.control.terminate();
    }
}

pub struct WritePermit {
    keeper: Weak<Keeper>,
    paths: Vec<PathBuf>,
}

impl Drop for WritePermit {
    fn drop(&mut self) {
        let Some(keeper) = self.keeper.upgrade() else { return };
        if self.paths.drain(..).any(|path| keeper.control.revoke(path).is_err()) {
            keeper.control.end_now();
        }
    }
}
