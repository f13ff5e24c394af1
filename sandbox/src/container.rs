//! Runs a program in a container that somebody else made, with a keeper as its first process.
//!
//! That keeper is the *bridge*. It dials a `SOCK_SEQPACKET` socket of the caller's, checks the container
//! from inside, and is then like any other keeper: it hands over connections, and dies with the socket.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Guard, Launch, Network};

/// As the first argument, with the socket's path appended, this flag makes the executable run as the bridge.
pub const BRIDGE_FLAG: &str = "--ic-sandbox-bridge=";

/// A program for the bridge to run, and what the bridge must check and enforce in the container.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Contained {
    /// Its `confinement` is not used.
    pub launch: Launch,
    pub network: Network,
    /// As with a [`Workstation`](crate::Workstation), ports can be reached in both directions.
    pub shares_ports: bool,
    pub guard: Guard,
    /// As in a [`Confinement`](crate::Confinement). The bridge enforces both, even for a path that no mount
    /// covers because it is missing, or because the host has replaced it.
    pub hidden: Vec<PathBuf>,
    pub read_only: Vec<PathBuf>,
    /// The bridge checks these before the program starts. It also checks that there is no network and no
    /// privilege.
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
