//! A server's `secrets` and well-known tokens: it is started with fakes, which turn real only towards their hosts.

use std::sync::{Arc, OnceLock};

use hyper::Request;
use ic_config::{SandboxConfig, ServerConfig};
use ic_mitm::{Answer, Body, Interceptor, Origin, Screen, SecretSwap, Upstream};

use super::{Outbound, Packages, certificates};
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
    let dialer = certificates::dialer(&server.gateway().site.environment, command.env);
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
    let all = Swapping { origins: swap.origins(), swap: swap.into(), gate: outbound.gate_for_swaps.clone() };
    // The hosts that `secrets` names are thereby opened.
    outbound.interceptors.push(Arc::new(Swapping { origins: listed, ..all.clone() }));
    outbound.when_admitted = Some(Arc::new(all));
    Ok((args, env, outbound))
}

/// The swap, for some of its hosts. A forge is often a registry too, so the package gate sees each request.
#[derive(Clone)]
struct Swapping {
    swap: Arc<SecretSwap>,
    origins: Vec<Origin>,
    gate: Arc<OnceLock<Arc<Packages>>>,
}

impl Interceptor for Swapping {
    fn origins(&self) -> Vec<Origin> {
        self.origins.clone()
    }

    fn handle<'a>(&'a self, origin: &'a Origin, request: Request<Body>) -> Answer<'a> {
        self.swap.handle_unless(origin, request, self.gate.get().map(|gate| gate.watcher() as &dyn Screen))
    }

    fn allows_encoded_slash(&self) -> bool {
        self.swap.allows_encoded_slash()
    }
}
