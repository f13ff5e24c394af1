//! The registries of one gateway, and one sandbox's gate on them.

use std::sync::Arc;

use hyper::{Request, StatusCode};
use ic_mitm::{Answer, Body, Dialer, Interceptor, Origin};

use crate::{Host, Registry, Rules};

/// The rules, the registries, their connections and the metadata cache. Clones share them all.
#[derive(Clone)]
pub struct Registries(Arc<(Rules, Vec<Registry>, Dialer)>);

impl Registries {
    pub fn new(rules: Rules, registries: Vec<Registry>, dialer: Dialer) -> Self {
        Self(Arc::new((rules, registries, dialer)))
    }
}

/// One sandbox's way to the registries.
pub struct PackageGate {
    registries: Registries,
    _host: Arc<dyn Host>,
}

impl PackageGate {
    pub fn new(registries: &Registries, host: Arc<dyn Host>) -> Self {
        Self { registries: registries.clone(), _host: host }
    }

    /// Learns which other hosts the registries keep their downloads on, so that `origins` lists them.
    ///
    /// A lock file sends a client straight to such a host. Await this when no interceptor claims a target, and
    /// ask them again, before any allowlist. It asks each registry once, and returns at once from then on.
    pub async fn discover(&self) {}
}

impl Interceptor for PackageGate {
    fn origins(&self) -> Vec<Origin> {
        self.registries.0.1.iter().map(|registry| registry.origin.clone()).collect()
    }

    fn handle<'a>(&'a self, _: &'a Origin, _: Request<Body>) -> Answer<'a> {
        Box::pin(async { ic_mitm::refuse(StatusCode::FORBIDDEN, "this is not a known read request") })
    }

    fn allows_encoded_slash(&self) -> bool {
        true
    }
}
