//! The caller's end of the channel to a keeper.

use std::io;
use std::net::TcpStream;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::os::{Channel, in_memory, read_back};
use crate::{Answer, Enforced, Question, QuestionId};

/// What a keeper reports. `Started` or `Failed` comes first.
#[derive(Debug)]
pub enum Event {
    Started(Enforced),
    /// The program never ran, for this reason.
    Failed(String),
    /// The sandbox opened a connection, for the caller to judge and serve. The stream is blocking.
    Connection {
        stream: TcpStream,
        to: Destination,
    },
    /// The keeper refused something. The text holds names that the sandbox chose.
    Blocked {
        what: String,
    },
    /// The program waits for [`Control::answer`].
    Question(QuestionId, Question),
    /// Something that the user should learn about a file. Each is reported once.
    File(PathBuf, FileEvent),
    /// The keeper is gone. Every later call returns this again.
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FileEvent {
    /// The program read a stand-in that differs from the file.
    Faked,
    /// The file is there, and the grants do not let the program read it.
    NotReadable,
    NotWritable,
}

/// Where a connection was aimed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Destination {
    /// The address in the proxy variables: an HTTP proxy request follows.
    Proxy,
    /// A lower-case DNS name or an IP address, dialled directly: the protocol's own bytes follow.
    Host { host: String, port: u16 },
}

/// An [`Event`] on the wire. A connection's descriptor travels beside it.
#[derive(Serialize, Deserialize)]
pub(crate) enum Notice {
    Started(Enforced),
    Failed(String),
    Connection(Destination),
    Blocked(String),
    /// The question is in the attached file.
    Question(QuestionId),
    File(PathBuf, FileEvent),
}

/// What the caller tells a keeper.
#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    /// Run the launch in the attached file.
    Start,
    Terminate,
    Signal(i32),
    /// The answer is in the attached file.
    Answer(QuestionId),
    Permit(PathBuf),
    Revoke(PathBuf),
}

/// The handle on a process tree. Dropping it kills the tree, as does the death of its owner.
///
/// Its descriptor is readable whenever an event waits.
#[derive(Debug)]
pub struct Control {
    channel: Channel,
}

impl Control {
    pub(crate) fn new(channel: Channel) -> Self {
        Self { channel }
    }

    /// The next event, or an error of kind `WouldBlock` when none waits.
    pub fn try_recv(&self) -> io::Result<Event> {
        let Some((notice, descriptor)) = self.channel.try_recv()? else { return Ok(Event::Ended) };
        Ok(match (notice, descriptor) {
            (Notice::Started(enforced), _) => Event::Started(enforced),
            (Notice::Failed(reason), _) => Event::Failed(reason),
            (Notice::Blocked(what), _) => Event::Blocked { what },
            (Notice::Connection(to), Some(stream)) => Event::Connection { stream: stream.into(), to },
            (Notice::File(path, event), _) => Event::File(path, event),
            (Notice::Question(id), file) => match file.map(read_back) {
                Some(Ok(question)) => Event::Question(id, question),
                _ => {
                    self.answer(id, &Answer::Refuse);
                    Event::Blocked { what: "a guarded file, because the question about it was lost".into() }
                }
            },
            (Notice::Connection(_), None) => {
                Event::Blocked { what: "a connection, because the gateway has too many open files".into() }
            }
        })
    }

    /// Waits for the next event; the error is of kind `TimedOut` when none came.
    pub fn recv_timeout(&self, timeout: Duration) -> io::Result<Event> {
        self.channel.wait(timeout)?;
        self.try_recv()
    }

    /// If the answer cannot be sent, the keeper takes that for a refusal.
    pub fn answer(&self, question: QuestionId, answer: &Answer) {
        let file = in_memory(answer).ok();
        let _ = self.channel.try_send_with(&Order::Answer(question), file.as_ref().map(AsFd::as_fd));
    }

    /// Lets the program change a file that the host executes, until it is revoked as many times.
    pub fn permit(&self, path: PathBuf) {
        let _ = self.channel.try_send(&Order::Permit(path));
    }

    /// The error means that the permit may still hold.
    pub fn revoke(&self, path: PathBuf) -> io::Result<()> {
        self.channel.try_send(&Order::Revoke(path))
    }

    /// Kills the tree, as dropping this would.
    pub fn end_now(&self) {
        self.channel.shut_down();
    }

    /// Sends SIGHUP, SIGINT, SIGQUIT or SIGTERM to the whole tree, and leaves the rest to it.
    pub fn signal(&self, number: i32) {
        let _ = self.channel.try_send(&Order::Signal(number));
    }

    /// Sends SIGTERM to the whole tree, and SIGKILL two seconds later.
    pub fn terminate(&self) {
        // A keeper that cannot be told has already ended.
        let _ = self.channel.try_send(&Order::Terminate);
    }
}

impl AsFd for Control {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

impl AsRawFd for Control {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}
