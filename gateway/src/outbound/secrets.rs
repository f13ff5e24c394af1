//! A server's `secrets`: it is started with fakes, which turn real only towards their hosts.

use std::sync::Arc;

use ic_mitm::{HostRules, Origin, SecretSwap, Upstream};

use super::Outbound;
use crate::confine::{Command, Variables};
use crate::servers::Server;

/// Below this length, a secret found inside another value is more likely a coincidence than a copy.
const MIN_COPY_BYTES: usize = 8;

/// The server's arguments and variables with a fake wherever a secret stood, and what swaps them back.
pub(crate) fn with_fakes(
    server: &Server,
    command: Command,
) -> Result<(Vec<String>, Variables, Outbound), String> {
    let (mut args, mut env, mut outbound) = (command.args.to_vec(), command.env.clone(), Outbound::default());
    let secrets = &server.config.secrets;
    let Some(sandbox) = server.config.sandbox.as_ref().filter(|_| !secrets.is_empty()) else {
        return Ok((args, env, outbound));
    };
    let allowed: Vec<_> = secrets.values().flatten().chain(&sandbox.allowed_domains).collect();
    let rules = HostRules::new(&allowed, &sandbox.denied_domains).map_err(|error| error.to_string())?;
    let mut swap = SecretSwap::new(Upstream::checked(&rules, server.gateway().remote.dialer.clone()));
    let mut fakes = Vec::new();
    for (name, hosts) in secrets {
        let Some(real) = command.env.get(name).filter(|real| !real.is_empty()) else { continue };
        let origins: Option<_> = hosts.iter().map(|host| Origin::https(host)).collect();
        let fake =
            swap.add(real, origins.ok_or_else(|| format!("a host of `{name}` in `secrets` is not valid"))?);
        env.insert(name.clone(), fake.clone());
        fakes.push((real, fake));
    }
    for (real, fake) in fakes.iter().filter(|(real, _)| real.len() >= MIN_COPY_BYTES) {
        args.iter_mut().chain(env.values_mut()).for_each(|text| *text = text.replace(*real, fake));
    }
    outbound.interceptors.push(Arc::new(swap));
    Ok((args, env, outbound))
}
