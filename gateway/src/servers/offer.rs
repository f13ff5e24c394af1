//! What one server offers at one moment, with the policy bound to exactly those tools.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use ic_config::ServerConfig;
use ic_mcp::{ListKind, Object};
use ic_policy::{Policy, ServerPolicy, ToolFacts};

use crate::loading::facts;
use crate::pipeline::Schema;

pub(super) type Items = Vec<(String, Object<'static>)>;

#[derive(Clone)]
pub(crate) struct Offer {
    lists: [Arc<Items>; 4],
    schemas: Arc<HashMap<String, Arc<Schema>>>,
    pub(crate) has_resources: bool,
    pub(crate) instructions: Option<String>,
    pub(crate) policy: Arc<Policy>,
    pub(crate) rules: Arc<ServerPolicy>,
}

impl Offer {
    pub(super) fn empty(config: &ServerConfig, policy: &Arc<Policy>) -> Self {
        Self {
            lists: Default::default(),
            schemas: Arc::default(),
            has_resources: false,
            instructions: None,
            policy: policy.clone(),
            rules: Arc::new(policy.bind(&facts(config), Some(&[]))),
        }
    }

    /// The same lists under another policy.
    pub(super) fn under(&self, config: &ServerConfig, policy: &Arc<Policy>) -> Self {
        let describe = |(name, tool): &(String, Object)| ToolFacts {
            name: name.clone(),
            input_schema: tool.read("inputSchema").unwrap_or_default(),
            read_only_hint: tool
                .object("annotations")
                .and_then(|hints| hints.read("readOnlyHint"))
                .unwrap_or(false),
        };
        // Tools that the config leaves out still tell which pack fits.
        let tools: Vec<_> = self.lists[ListKind::Tools as usize].iter().map(describe).collect();
        Self {
            policy: policy.clone(),
            rules: Arc::new(policy.bind(&facts(config), Some(&tools))),
            ..self.clone()
        }
    }

    pub(super) fn with_list(mut self, config: &ServerConfig, kind: ListKind, items: Items) -> Self {
        self.lists[kind as usize] = Arc::new(items);
        if kind != ListKind::Tools {
            return self;
        }
        let offered = self.lists[kind as usize].iter().filter(|(name, _)| config.offers_tool(name));
        let schemas =
            offered.map(|(name, tool)| (name.clone(), Arc::new(Schema::new(tool.get("inputSchema")))));
        self.schemas = Arc::new(schemas.collect());
        self.under(config, &self.policy)
    }

    pub(crate) fn items(&self, kind: ListKind) -> impl Iterator<Item = &(String, Object<'static>)> {
        let offered = move |name: &String| kind != ListKind::Tools || self.schemas.contains_key(name);
        self.lists[kind as usize].iter().filter(move |(name, _)| offered(name))
    }

    /// Whether the server has this tool, offered or not.
    pub(super) fn lists_tool(&self, tool: &str) -> bool {
        self.lists[ListKind::Tools as usize].iter().any(|(name, _)| name == tool)
    }

    pub(crate) fn schema(&self, tool: &str) -> Option<&Arc<Schema>> {
        self.schemas.get(tool)
    }

    /// All that the policy settles when the process starts, and that only a restart can change.
    pub(super) fn reach(&self) -> impl PartialEq + use<> {
        let roots: Vec<PathBuf> = self.rules.roots().into_iter().map(|root| root.path).collect();
        let grants: Vec<_> = self.rules.grants().into_iter().map(|grant| (grant.path, grant.write)).collect();
        (roots, grants, self.policy.workspace_read_only())
    }
}
