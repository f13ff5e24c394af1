//! One principal's view of the gateway. Principals share no server process, name, task or notification.

use std::collections::BTreeMap;
use std::sync::Arc;

use ic_mcp::client_edge::Endpoint;
use ic_pipeline::Router;
use ic_servers::{BuiltIn, Roster};
use ic_session::Principal;
use parking_lot::Mutex;

pub struct Tenant {
    pub roster: Arc<Roster>,
    pub endpoint: Arc<Endpoint>,
}

impl Tenant {
    pub fn start(principal: Principal, built_ins: &[Arc<dyn BuiltIn>]) -> Arc<Self> {
        let roster = Roster::new(principal);
        roster.apply(built_ins);
        let endpoint =
            Endpoint::new(Arc::new(Router::new(roster.clone())), roster.principal.audience.clone());
        Arc::new(Self { roster, endpoint })
    }

    pub fn stop(&self) {
        self.endpoint.close();
        self.roster.stop();
    }
}

/// By the name of each one's principal.
#[derive(Default)]
pub(crate) struct Tenants(pub(crate) Mutex<BTreeMap<String, Arc<Tenant>>>);

impl Tenants {
    pub(crate) fn all(&self) -> Vec<Arc<Tenant>> {
        self.0.lock().values().cloned().collect()
    }
}
