//! What a sandbox's traffic meets on its way out: the interceptors, and the variables that go with them.

mod agent;
mod certificates;
mod model;
mod packages;
pub(crate) mod proxy_listener;
pub(crate) mod proxy_tools;
mod secrets;

use std::path::Path;
use std::sync::{Arc, OnceLock};

pub(crate) use agent::{Agent, AgentOptions, PRINCIPAL, dollars};
use anyhow::{Context, Result};
pub(crate) use certificates::CA_BUNDLE;
use ic_mitm::{Authority, Interceptor, Interceptors};
pub(crate) use model::{has_model_key, journal};
pub(crate) use packages::Packages;
pub(crate) use secrets::with_fakes;

use crate::confine::Variables;
use crate::site::Site;

/// One sandbox's parts.
#[derive(Default)]
pub(crate) struct Outbound {
    /// The first to list an origin gets it.
    interceptors: Vec<Arc<dyn Interceptor>>,
    /// It gets an origin that none of those lists, once the host rules or a person have admitted it.
    when_admitted: Option<Arc<dyn Interceptor>>,
    /// Fakes and settings for the sandbox's environment.
    variables: Variables,
    models: Option<ic_mitm::model::Models>,
    packages: Option<Arc<Packages>>,
    /// The same gate, for the swaps, which are made before it.
    gate_for_swaps: Arc<OnceLock<Arc<Packages>>>,
    /// A server's own variables.
    entry_variables: Variables,
    /// The real keys behind the providers' fakes, and the registries' logins.
    model_keys: Arc<parking_lot::Mutex<Vec<String>>>,
    /// Each gives a line for the end of a run, if it has anything to say.
    summaries: Vec<Box<dyn Fn() -> Option<String> + Send + Sync>>,
}

/// What a sandbox's egress hands requests to.
pub(crate) struct Intercepted {
    pub(crate) all: Interceptors,
    /// For the hosts of well-known tokens, which are judged like any other host.
    pub(crate) when_admitted: Interceptors,
    /// One of `all`. Unlike the others, it learns of more hosts when it is asked.
    pub(crate) packages: Option<Arc<Packages>>,
}

impl Outbound {
    /// Each kind of intercepted traffic adds its parts here.
    async fn of_agent(setup: &agent::Setup<'_>) -> Result<Self> {
        let mut outbound = Self::default();
        outbound.add_models(setup)?;
        outbound.add_agents_packages(setup).await?;
        Ok(outbound)
    }

    /// Hands over the interceptors and the variables, and writes the certificates that these name into `folder`.
    ///
    /// The CA is not touched unless something is intercepted.
    pub(crate) fn install(&mut self, site: &Site, folder: &Path) -> Result<(Option<Intercepted>, Variables)> {
        let (list, mut variables) =
            (std::mem::take(&mut self.interceptors), std::mem::take(&mut self.variables));
        if list.is_empty() {
            return Ok((None, variables));
        }
        let place = site.home.root().join("ca");
        let authority =
            Authority::open(&place).with_context(|| format!("cannot keep a CA in {}", place.display()))?;
        let named = certificates::write(&authority, &site.environment, &self.entry_variables, folder);
        variables
            .extend(named.with_context(|| format!("cannot write the CA bundle in {}", folder.display()))?);
        let authority = Arc::new(authority);
        let when_admitted = Interceptors::new(authority.clone(), Vec::from_iter(self.when_admitted.take()));
        let all = Interceptors::new(authority, list);
        Ok((Some(Intercepted { all, when_admitted, packages: self.packages.clone() }), variables))
    }
}
