//! Runs a program in a container that somebody else made, with a keeper as its first process.
//!
//! That keeper is the *bridge*. It dials a `SOCK_SEQPACKET` socket of the caller's, checks the container
//! from inside, and is then like any other keeper: it hands over connections, and dies with the socket.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Control, Guard, Launch, Network, os};

/// Followed by the socket's path, it makes this executable the bridge. It must be the first argument.
pub const BRIDGE_FLAG: &str = "--ic-sandbox-bridge=";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Contained {
    /// Its `confinement` is not used.
    pub launch: Launch,
    pub network: Network,
    pub guard: Guard,
    /// As in a [`Confinement`](crate::Confinement). The bridge enforces both, even for a path that no mount
    /// covers because it is missing, or because the host has replaced it.
    pub hidden: Vec<PathBuf>,
    pub read_only: Vec<PathBuf>,
    /// Checked before the program starts, beside the absence of a network and of privileges.
    pub expected: Vec<(PathBuf, Expect)>,
}

/// What must hold for a path inside the container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Expect {
    /// A stream socket that accepts a connection.
    Answers,
    /// Missing, or covered by something empty.
    Masked,
    /// Missing, or on a read-only mount.
    ReadOnly,
    /// This very file, and not one that a link swapped in before it was mounted.
    Is { device: u64, inode: u64 },
}

impl Contained {
    /// `bridge` is the accepted connection. If the first of `streams` is a terminal, it becomes the
    /// program's controlling one. The first event tells whether the program started.
    pub fn hand_to(&self, bridge: OwnedFd, streams: [OwnedFd; 3]) -> io::Result<Control> {
        os::instruct_bridge(bridge, self, streams).map(Control::new)
    }
}
