//! Many servers' lists merged into one, and the table that leads from each entry back to its server.

use std::collections::HashMap;
use std::sync::Arc;

use ic_config::Prefix;
use ic_mcp::{ListKind, NameTable, Object, raw};
use indexmap::IndexMap;
use serde_json::value::RawValue;

use crate::server::Server;

#[derive(Clone)]
pub struct Route {
    pub server: Arc<Server>,
    /// The name or URI as that server knows it.
    pub name: Arc<str>,
}

struct Section {
    /// By the name or URI that clients see.
    routes: IndexMap<String, Route>,
    rendered: Box<RawValue>,
}

/// In the config's order, then each server's own.
pub struct Catalog {
    sections: [Section; 4],
    /// For URIs that no list names: the servers that have resources, by the schemes they use.
    by_scheme: HashMap<String, Arc<Server>>,
    only_resource_server: Option<Arc<Server>>,
}

impl Default for Catalog {
    fn default() -> Self {
        Self::merge(&[])
    }
}

impl Catalog {
    pub(crate) fn merge(servers: &[Arc<Server>]) -> Self {
        let sections = ListKind::ALL.map(|kind| Section::merge(kind, servers));
        let mut by_scheme = HashMap::new();
        for kind in [ListKind::Resources, ListKind::Templates] {
            for (uri, route) in &sections[kind as usize].routes {
                by_scheme.entry(scheme(uri).to_owned()).or_insert_with(|| route.server.clone());
            }
        }
        let mut with_resources = servers.iter().filter(|server| server.lists().has_resources);
        let only_resource_server = with_resources.next().filter(|_| with_resources.next().is_none()).cloned();
        Self { sections, by_scheme, only_resource_server }
    }

    /// The items as a JSON array.
    pub fn list(&self, kind: ListKind) -> &RawValue {
        &self.sections[kind as usize].rendered
    }

    pub fn routes(&self, kind: ListKind) -> &IndexMap<String, Route> {
        &self.sections[kind as usize].routes
    }

    pub fn route(&self, kind: ListKind, name: &str) -> Option<Route> {
        self.routes(kind).get(name).cloned()
    }

    /// The server that lists this URI, or a template for it. Among several the first in the config wins.
    pub fn owner_of(&self, uri: &str) -> Option<Arc<Server>> {
        let by_template =
            || self.routes(ListKind::Templates).iter().find(|(template, _)| fits(template, uri));
        let route = self.routes(ListKind::Resources).get(uri).or_else(|| Some(by_template()?.1))?;
        Some(route.server.clone())
    }

    /// The likeliest server for a URI that none lists, such as one that a tool's result linked to.
    pub fn likely_owner_of(&self, uri: &str) -> Option<Arc<Server>> {
        self.by_scheme.get(scheme(uri)).or(self.only_resource_server.as_ref()).cloned()
    }
}

impl Section {
    fn merge(kind: ListKind, servers: &[Arc<Server>]) -> Self {
        let offers: Vec<_> = servers.iter().map(|server| server.lists()).collect();
        let (mut routes, mut names) = (IndexMap::new(), NameTable::default());
        let mut items: Vec<Object> = Vec::new();
        for (server, lists) in servers.iter().zip(&offers) {
            let prefix = prefix(server);
            for (name, item) in lists.items(kind) {
                let (shown, item) = match kind {
                    ListKind::Tools | ListKind::Prompts => {
                        let shown = names.assign(&server.config.name, &prefix, name);
                        let item = item.borrowed().with("name", &shown);
                        (shown, item)
                    }
                    _ if routes.contains_key(name) => continue,
                    _ => (name.clone(), item.borrowed()),
                };
                routes.insert(shown, Route { server: server.clone(), name: name.as_str().into() });
                items.push(item);
            }
        }
        Self { routes, rendered: raw(&items) }
    }
}

fn prefix(server: &Server) -> String {
    match &server.config.prefix {
        Prefix::Default => format!("{}__", server.config.name),
        Prefix::Custom(prefix) => format!("{prefix}__"),
        Prefix::None => String::new(),
    }
}

/// Whether a client's name for a tool is that of one which the lock keeps back.
pub(crate) fn withholds(server: &Server, shown: &str) -> bool {
    let tool = shown.strip_prefix(&prefix(server));
    tool.is_some_and(|tool| server.lists().withholds(tool))
}

fn scheme(uri: &str) -> &str {
    uri.split_once(':').map_or("", |(scheme, _)| scheme)
}

/// Whether `uri` has the template's fixed parts in order. That is enough to choose a server.
fn fits(template: &str, uri: &str) -> bool {
    let mut fixed = template.split('{').map(|part| part.rsplit_once('}').map_or(part, |(_, after)| after));
    let Some(mut rest) = fixed.next().and_then(|first| uri.strip_prefix(first)) else { return false };
    let Some(last) = fixed.next_back() else { return rest.is_empty() };
    for part in fixed {
        match rest.split_once(part) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    rest.ends_with(last)
}

#[cfg(test)]
mod tests {
    use super::fits;

    #[test]
    fn a_uri_fits_a_template_by_its_fixed_parts() {
        for (template, uri, expected) in [
            ("db://{table}/row/{id}", "db://users/row/7", true),
            ("db://{table}/row/{id}", "db://users/column/7", false),
            ("db://{table}/schema", "db://users/schema/x", false),
            ("file:///{+path}", "file:///a/b", true),
            ("find://x{?q}", "find://x?q=1", true),
            ("plain://a", "plain://ab", false),
        ] {
            assert_eq!(fits(template, uri), expected, "{template} {uri}");
        }
    }
}
