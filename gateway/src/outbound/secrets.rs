//! A server's `secrets` and well-known tokens: it is started with fakes, which turn real only towards their hosts.

use std::sync::Arc;

use hyper::Request;
use ic_config::{SandboxConfig, ServerConfig};
use ic_mitm::{Answer, Body, Dialer, DialerSettings, Interceptor, Origin, SecretSwap, Upstream};

use super::{Outbound, certificates};
use crate::confine::egress::rules_of;
use crate::confine::{Command, Variables};
use crate::servers::Server;

/// The server's arguments and variables with a fake wherever a secret stood, and what swaps them back.
pub(crate) fn with_fakes(
    server: &Server,
    command: Command,
) -> Result<(Vec<String>, Variables, Outbound), String> {
    let (mut args, mut env, mut outbound) = (command.args.to_vec(), command.env.clone(), Outbound::default());
    let config = &server.config;
    let Some(sandbox) = config.sandbox.as_ref().filter(|_| config.swaps().next().is_some()) else {
        return Ok((args, env, outbound));
    };
    let allowed_domains =
        config.secrets.values().flatten().chain(&sandbox.allowed_domains).cloned().collect();
    let rules = rules_of(&SandboxConfig { allowed_domains, ..sandbox.clone() })?;
    // The gateway checks certificates in the server's place, so it trusts what the server was told to.
    let environment = &server.gateway().site.environment;
    let dialer = Dialer::new(DialerSettings {
        more_roots: certificates::users_own(environment, command.env).into_iter().map(Into::into).collect(),
        ..DialerSettings::from_variables(|name| environment.get(name).map(str::to_owned))
    });
    let mut swap = SecretSwap::new(Upstream::checked(&rules, dialer));
    let (mut fakes, mut listed) = (Vec::new(), Vec::new());
    for (name, hosts) in config.swaps() {
        let Some(real) = command.env.get(name).filter(|real| !real.is_empty()) else { continue };
        let origins: Option<Vec<_>> = hosts.iter().map(|host| Origin::https(host)).collect();
        let origins =
            origins.ok_or_else(|| format!("a host of `{name}` is not valid; list its hosts in `secrets`"))?;
        if config.secrets.contains_key(name) {
            listed.extend(origins.clone());
        }
        let fake = swap.add(real, origins);
        env.insert(name.clone(), fake.clone());
        fakes.push((real, fake));
    }
    for (real, fake) in fakes.iter().filter(|(real, _)| real.len() >= ServerConfig::MIN_COPY_BYTES) {
        args.iter_mut().chain(env.values_mut()).for_each(|text| *text = text.replace(*real, fake));
    }
    let swap = Arc::new(swap);
    outbound.interceptors.push(Arc::new(Listed(swap.clone(), listed)));
    outbound.when_admitted = Some(swap);
    Ok((args, env, outbound))
}

/// The swap, for the hosts that `secrets` names and thereby opens.
struct Listed(Arc<SecretSwap>, Vec<Origin>);

impl Interceptor for Listed {
    fn origins(&self) -> Vec<Origin> {
        self.1.clone()
    }

    fn handle<'a>(&'a self, origin: &'a Origin, request: Request<Body>) -> Answer<'a> {
        self.0.handle(origin, request)
    }

    fn allows_encoded_slash(&self) -> bool {
        self.0.allows_encoded_slash()
    }
}
