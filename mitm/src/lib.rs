//! Outbound traffic: host rules, the checked dialer, the egress proxy and an HTTP client.

mod address;
mod authority;
pub mod body;
mod client;
mod decode;
mod dialer;
mod forward;
mod gate;
mod idle;
mod intercept;
mod mask;
pub mod model;
mod origin;
mod proxy;
mod resolver;
mod rules;
mod target;
mod tls;
mod upstream;
mod user_proxy;

pub use address::AddressProblem;
pub use authority::Authority;
pub use body::{Body, BodyError};
pub use client::{ClientError, HttpClient};
pub use decode::decode;
pub use dialer::{DialError, Dialer, DialerSettings};
pub use gate::{Gate, Permit, Refusal};
pub use intercept::{Answer, Interceptor, Interceptors, refuse};
pub use mask::{Secrets, fake_key, mask};
pub use origin::{Origin, Scheme};
pub use proxy::{MAX_CONNECTIONS, Proxy};
pub use resolver::{Lookup, Resolver};
pub use rules::{DEFAULT_PORTS, HostRules, HostVerdict, RuleError};
pub use target::{Target, TargetError};
pub use upstream::{Upstream, UpstreamError};
