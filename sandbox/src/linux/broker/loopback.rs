//! Keeps the sandbox's own ports on loopback apart from the host's.
//!
//! With a network namespace they are apart already. Without one, a port that the program names is bound on an address
//! of the sandbox's own, so that it neither takes nor answers for the host's port of that number.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::fs::fstat;
use rustix::io::Errno;
use rustix::net::{bind, getsockname};
use rustix::process::getpid;

use super::address::{as_dialled, for_socket};
use super::guards::NotCarriedOut;
use crate::messages::Notice;
use crate::os::Channel;
use crate::os::listeners::Listener;
use crate::os::namespace::{DIAL_TIMEOUT, NetworkRequests};

/// Sandboxes take their addresses from 127.128.0.0/9, by the keeper's process id.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 128, 0, 0);
const MAX_OPEN_QUESTIONS: usize = 64;
const MAX_BOUND_SOCKETS: usize = 4096;
/// The kernel hands out ports from here on, and tests use those.
const FIRST_EPHEMERAL_PORT: u16 = 32_768;
/// A port is reported if it is listened on at some time in this span after it was bound. One that is closed sooner
/// was only being tried.
const REPORT_AFTER: Duration = Duration::from_secs(1);
const REPORT_UNTIL: Duration = Duration::from_secs(10);
const MAX_REPORTED_PORTS: usize = 16;
/// How long a port that was seen open in a network namespace is taken to stay so.
const SEEN_FOR: Duration = Duration::from_secs(1);
const DNS_PORT: u16 = 53;
const LOCALHOST: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

pub(super) enum Route {
    /// To this address, which is the sandbox's own.
    Inside(SocketAddr),
    /// Through the gateway, to a listener of the host's.
    Host,
    Closed,
}

enum Place {
    /// The sandbox shares the host's network.
    Host {
        /// For IPv4 and for IPv6 sockets, since a program may bind one port with both.
        addresses: [IpAddr; 2],
        /// The sockets that the program has bound, the latest first. An inode alone could come round again.
        bound: VecDeque<Listener>,
    },
    Namespace {
        network: NetworkRequests,
        /// The addresses at which the namespace stands in for the host.
        forwarded: HashSet<SocketAddr>,
        seen: HashMap<u16, Instant>,
    },
}

pub(crate) struct Loopback {
    place: Place,
    /// A process in the sandbox's network, as `/proc` names it.
    process: String,
    /// Whether the host listens at an address. `None` while the gateway has not said.
    answers: HashMap<SocketAddr, Option<bool>>,
    /// The ports that may have to be reported, and when each was bound.
    fresh: HashMap<u16, Instant>,
    reported: HashSet<u16>,
}

impl Loopback {
    pub(crate) fn on_host() -> Self {
        let first = FIRST_ADDRESS.to_bits() + 2 * getpid().as_raw_pid().cast_unsigned();
        let addresses = [first, first + 1].map(|bits| Ipv4Addr::from_bits(bits).into());
        Self::new(Place::Host { addresses, bound: VecDeque::new() }, "self".into())
    }

    pub(crate) fn in_namespace(network: NetworkRequests, process: String) -> Self {
        Self::new(Place::Namespace { network, forwarded: HashSet::new(), seen: HashMap::new() }, process)
    }

    fn new(place: Place, process: String) -> Self {
        Self { place, process, answers: HashMap::new(), fresh: HashMap::new(), reported: HashSet::new() }
    }

    /// Call this before the program binds `port`.
    pub(super) fn make_room(&mut self, port: u16) {
        if let Place::Namespace { network, forwarded, .. } = &mut self.place {
            forwarded
                .extract_if(|address| address.port() == port)
                .for_each(|address| network.release(address));
        }
        let is_new =
            !self.reported.contains(&port) && self.reported.len() + self.fresh.len() < MAX_REPORTED_PORTS;
        if is_new && (1..FIRST_EPHEMERAL_PORT).contains(&port) {
            self.fresh.insert(port, Instant::now());
        }
    }

    /// Binds a socket in the host's network. `address` is on loopback, or names no host.
    pub(super) fn bind(&mut self, socket: &OwnedFd, mut address: SocketAddr) -> io::Result<()> {
        if let Place::Host { addresses, bound } = &mut self.place {
            if address.port() != 0 {
                address = (addresses[usize::from(address.is_ipv6())], address.port()).into();
            }
            bind(socket, &for_socket(socket, address)?)?;
            bound.truncate(MAX_BOUND_SOCKETS - 1);
            let local = SocketAddr::try_from(getsockname(socket)?)?;
            let address = (local.ip().to_canonical(), local.port()).into();
            bound.push_front(Listener { address, inode: fstat(socket)?.st_ino });
        }
        Ok(())
    }

    pub(super) fn has_bound(&self, inode: u64) -> bool {
        matches!(&self.place, Place::Host { bound, .. } if bound.iter().any(|it| it.inode == inode))
    }

    /// Where a connection to a loopback address leads.
    pub(super) fn route(&mut self, address: SocketAddr, control: &Channel) -> Result<Route, NotCarriedOut> {
        let address = as_dialled(address);
        if let Some(own) = self.own_listener(address) {
            return Ok(Route::Inside(own));
        }
        if !LOCALHOST.contains(&address.ip()) || [0, DNS_PORT].contains(&address.port()) {
            return Ok(Route::Closed);
        }
        match (self.answers.get(&address), &mut self.place) {
            (None, _) if self.answers.len() >= MAX_OPEN_QUESTIONS => Err(Errno::AGAIN.into()),
            (None, _) => {
                control.send(&Notice::Loopback(address), None)?;
                self.answers.insert(address, None);
                Err(NotCarriedOut::Asked)
            }
            (Some(None), _) => Err(NotCarriedOut::Asked),
            (Some(Some(false)), Place::Host { .. }) => Ok(Route::Closed),
            (Some(Some(false)), Place::Namespace { network, forwarded, .. }) => {
                if forwarded.remove(&address) {
                    network.release(address);
                }
                Ok(Route::Closed)
            }
            (Some(Some(true)), Place::Host { .. }) => Ok(Route::Host),
            (Some(Some(true)), Place::Namespace { network, forwarded, .. }) => {
                network.forward(address);
                forwarded.insert(address);
                Ok(Route::Inside(address))
            }
        }
    }

    fn own_listener(&mut self, address: SocketAddr) -> Option<SocketAddr> {
        let port = address.port();
        match &mut self.place {
            Place::Host { addresses, bound } => {
                let listeners =
                    if bound.is_empty() { Vec::new() } else { Listener::on_port(&self.process, port) };
                let is_only_ours = |ip: &IpAddr| {
                    let mut taking = listeners.iter().filter(|it| it.takes(*ip)).peekable();
                    taking.peek().is_some() && taking.all(|it| bound.contains(it))
                };
                addresses.iter().copied().chain([address.ip()]).find(is_only_ours).map(|ip| (ip, port).into())
            }
            // The host is reached only as `localhost`.
            Place::Namespace { .. } if !LOCALHOST.contains(&address.ip()) => Some(address),
            Place::Namespace { forwarded, seen, .. } => {
                seen.retain(|_, at| at.elapsed() < SEEN_FOR);
                if forwarded.iter().any(|it| it.port() == port) {
                    return None;
                }
                let is_local = |it: &Listener| LOCALHOST.iter().any(|&ip| it.takes(ip));
                if !seen.contains_key(&port) && Listener::on_port(&self.process, port).iter().any(is_local) {
                    seen.insert(port, Instant::now());
                }
                seen.contains_key(&port).then_some(address)
            }
        }
    }

    /// `None` forgets the answer, which holds only for the calls that waited for it.
    pub(super) fn set_answer(&mut self, address: SocketAddr, is_open: Option<bool>) {
        match is_open {
            Some(_) => self.answers.insert(address, is_open),
            None => self.answers.remove(&address),
        };
    }

    /// Connects to the program's `port`, and sends the connection over `reply`.
    pub(super) fn dial(&mut self, port: u16, reply: &Channel) {
        if let Place::Namespace { network, .. } = &self.place {
            return network.dial(port, reply);
        }
        let own = self.own_listener((Ipv4Addr::LOCALHOST, port).into());
        if let Some(stream) = own.and_then(|address| TcpStream::connect_timeout(&address, DIAL_TIMEOUT).ok())
        {
            let _ = reply.send(&(), Some(stream.as_fd()));
        }
    }

    /// How soon [`Self::report_listeners`] has work.
    pub(super) fn next_poll(&self) -> Option<Duration> {
        (!self.fresh.is_empty()).then_some(REPORT_AFTER)
    }

    pub(super) fn report_listeners(&mut self, control: &Channel) {
        let due = self.fresh.iter().filter(|(_, at)| at.elapsed() >= REPORT_AFTER);
        for (port, at) in Vec::from_iter(due.map(|(&port, &at)| (port, at))) {
            let is_open = self.own_listener((Ipv4Addr::LOCALHOST, port).into()).is_some();
            if is_open && self.reported.insert(port) {
                let _ = control.try_send(&Notice::Listening(port));
            }
            if is_open || at.elapsed() >= REPORT_UNTIL {
                self.fresh.remove(&port);
            }
        }
    }
}
