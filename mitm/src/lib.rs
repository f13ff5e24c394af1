//! Outbound traffic: host rules, the checked dialer, the egress proxy and an HTTP client.

mod address;
mod client;
mod dialer;
mod forward;
mod gate;
mod idle;
mod proxy;
mod resolver;
mod rules;
mod target;
mod tls;
mod user_proxy;

pub use address::AddressProblem;
pub use client::{ClientError, HttpClient};
pub use dialer::{DialError, Dialer, DialerSettings};
pub use gate::{Gate, Permit, Refusal};
pub use proxy::{MAX_CONNECTIONS, Proxy};
pub use resolver::{Lookup, Resolver};
pub use rules::{DEFAULT_PORTS, HostRules, HostVerdict, RuleError};
pub use target::{Target, TargetError};
