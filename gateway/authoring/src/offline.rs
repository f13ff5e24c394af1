//! A policy that is loaded to be asked, with no server started.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use ic_mcp::Object;
use ic_policy::{
    Arguments, Judgement, Policy, ServerFacts, ServerPolicy, ServerRequest, SystemResolver, ToolFacts,
};
use ic_session::{Configuration, Location, Options, server_facts};

/// Past this many server names, the bound policies are made afresh.
const MAX_CACHED_SERVERS: usize = 256;

pub struct Offline {
    pub location: Location,
    pub configuration: Configuration,
    bound: RefCell<HashMap<String, Rc<ServerPolicy>>>,
}

impl Offline {
    /// Nothing is created, and the workspace need not exist.
    pub fn load(options: Options) -> Result<Self> {
        let location = Location::describe(options)?;
        Ok(Self { configuration: Configuration::read(&location)?, location, bound: RefCell::default() })
    }

    pub fn policy(&self) -> &Arc<Policy> {
        &self.configuration.policy
    }

    /// A server that the config does not name counts as a local one.
    pub fn facts(&self, server: &str) -> ServerFacts {
        let configured =
            self.configuration.servers.iter().find(|config| config.name == server).map(server_facts);
        configured.unwrap_or_else(|| ServerFacts { name: server.into(), local: true, ..Default::default() })
    }

    /// The server's tools, if the lock file pins them.
    pub fn tools(&self, server: &str) -> Option<Vec<ToolFacts>> {
        self.configuration.pins_of(server).map(|pins| pins.facts()).filter(|tools| !tools.is_empty())
    }

    /// The policy fitted to a server.
    pub fn rules(&self, server: &str) -> Rc<ServerPolicy> {
        let mut bound = self.bound.borrow_mut();
        if bound.len() > MAX_CACHED_SERVERS {
            bound.clear();
        }
        let bind = || Rc::new(self.policy().bind(&self.facts(server), self.tools(server).as_deref()));
        bound.entry(server.to_owned()).or_insert_with(bind).clone()
    }

    pub fn decide(&self, call: &ServerRequest) -> Judgement {
        self.rules(&call.server).judge(&call.request(), &SystemResolver)
    }
}

/// Reads `{server, tool, arguments, method?, uri?}`, and ignores other keys.
pub fn parse_call(text: &[u8]) -> Result<ServerRequest> {
    let call: Object = serde_json::from_str(std::str::from_utf8(text)?.trim_start_matches('\u{feff}'))?;
    call.check_as_request()?;
    let server = call.string("server").ok_or_else(|| anyhow!("`server` must be a string"))?;
    let arguments = Arguments::parse(call.get("arguments"))?;
    match ServerRequest::new(
        server,
        call.string("method"),
        call.string("tool"),
        call.string("uri"),
        arguments,
    ) {
        Some(call) => Ok(call),
        None => bail!("`tool` must be a string"),
    }
}
