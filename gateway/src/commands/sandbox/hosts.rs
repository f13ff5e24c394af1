//! The command's way out: listed hosts pass, and nobody is asked about the rest.

use std::net::TcpStream;

use anyhow::Result;
use ic_config::{Environment, SandboxConfig};
use ic_egress::{hand_over, network_for};
use ic_mitm::{DialError, Gate, HostRules, HostVerdict, Permit, Proxy, Refusal, Target};
use ic_sandbox::{Destination, Network};
use ic_session::users_dialer;

pub(super) struct Hosts(Proxy<Listed>);

struct Listed(HostRules);

impl Hosts {
    /// `None` if no host is allowed.
    pub(super) fn new(config: &SandboxConfig, environment: &Environment) -> Result<Option<Self>> {
        if config.allowed_domains.is_empty() {
            return Ok(None);
        }
        let rules = HostRules::new(&config.allowed_domains, &config.denied_domains)?;
        Ok(Some(Self(Proxy::new(Listed(rules), users_dialer(environment)))))
    }

    pub(super) fn network(&self) -> Network {
        network_for(&self.0.gate().0)
    }

    pub(super) fn accept(&self, stream: TcpStream, to: Destination) {
        hand_over(&self.0, stream, to);
    }
}

impl Gate for Listed {
    async fn admit(&self, target: &Target) -> Result<Permit, Refusal> {
        let why = match self.0.judge(target) {
            HostVerdict::Allowed { .. } => return Ok(Permit::under(&self.0)),
            HostVerdict::Denied => "is in `network.deniedDomains`",
            HostVerdict::Unlisted => "is not in `network.allowedDomains`",
        };
        Err(Refusal { reason: format!("[SANDBOX BLOCKED] {target} {why}.") })
    }

    /// The command is told, and there is no log.
    fn dial_failed(&self, _: &Target, _: &DialError) {}
}
