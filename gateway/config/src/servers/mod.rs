//! The list of downstream servers, from IronCurtain's file or any client's.

mod context;
pub(crate) mod dialect;
pub(crate) mod entry;
mod image;
mod launch;
mod reader;
pub(crate) mod schema;
mod server;
mod swapped;
pub(crate) mod switches;
mod tokens;
pub(crate) mod variables;
mod written;

use std::path::Path;

use ic_base::{Document, Format};
use indexmap::IndexMap;

pub use self::context::LoadContext;
use self::dialect::{Dialect, names_at, project_key};
use self::entry::{EntryOutcome, read_entry};
pub use self::server::{OAuthConfig, Prefix, RemoteKind, ServerConfig, Transport};
pub use self::swapped::{Credential, Custody};
use self::switches::Switches;
pub use self::tokens::Held;
use crate::{Problem, Source};

/// A longer list is refused.
const MAX_SERVERS: usize = 256;

#[derive(Debug, Clone, Default)]
pub struct ServerList {
    /// In file order.
    pub servers: Vec<ServerConfig>,
    pub warnings: Vec<Problem>,
    /// Faults that did not stop the reading. A list that has one must not be served.
    pub faults: Vec<Problem>,
    /// The exact bytes that were loaded: the list, then each `envFile`. Paths are absolute.
    pub files: Vec<Source>,
    /// The keys that lead to each server's entry.
    entries: IndexMap<String, Vec<String>>,
}

impl ServerList {
    pub fn load(path: &Path, context: &LoadContext<'_>) -> Result<Self, Problem> {
        let LoadContext { environment, workspace, .. } = *context;
        let document = Document::load(environment.absolute(path, &environment.current_dir))?;
        let dialect = Dialect::detect(&document)?;
        let project = (dialect == Dialect::ClaudeCode)
            .then(|| {
                project_key(&document, workspace).or_else(|| project_key(&document, &environment.current_dir))
            })
            .flatten();

        // A project's server replaces the user's server of the same name.
        let project_root = project.map(|project| ["projects", project, "mcpServers"]);
        let mut roots = IndexMap::new();
        for root in [dialect.root(&document)].into_iter().chain(project_root.as_ref().map(|root| &root[..])) {
            roots.extend(names_at(&document, root)?.into_iter().map(|name| (name, root)));
        }
        if roots.len() > MAX_SERVERS {
            let cause = format!("lists {} servers, and the limit is {MAX_SERVERS}", roots.len());
            return Err(Problem::new(document.path(), cause, "split them between several gateways"));
        }

        let disabled = dialect.disabled_names(&document, project)?;
        let mut list = Self { files: vec![document.source().clone()], ..Self::default() };
        let switches = Switches::read(dialect, document.path(), Some(workspace), environment, false);
        list.warnings.extend(switches.problems.iter().cloned());
        for (name, root) in roots.iter().filter(|(name, _)| !disabled.contains(name)) {
            match read_entry(&document, dialect, root, name, context)? {
                EntryOutcome::Server(mut loaded) => {
                    list.faults.extend(loaded.sandbox_fault);
                    if let Some(file) = switches.disabling(&loaded.server) {
                        let cause = format!("switches off the server `{name}`, so it is skipped");
                        list.warnings.push(Problem::new(file, cause, "enable it there, or remove its entry"));
                        continue;
                    }
                    loaded.server.exclude_tools.extend(switches.tools_under("deny", name));
                    loaded.server.ask_tools = switches.tools_under("ask", name);
                    let keys = root.iter().chain([name]).map(ToString::to_string);
                    list.entries.insert(loaded.server.name.clone(), keys.collect());
                    list.servers.push(loaded.server);
                    list.warnings.extend(loaded.warnings);
                    list.files.extend(loaded.env_file);
                }
                EntryOutcome::Unusable(problem) => list.warnings.push(problem),
                EntryOutcome::Disabled | EntryOutcome::BuiltIn | EntryOutcome::Gateway => {}
            }
        }
        if list.servers.is_empty() {
            let fix = "add or enable a server";
            list.warnings.push(Problem::new(document.path(), "has no server for the gateway to start", fix));
        }
        for name in
            context.settings.server_credentials.keys().filter(|name| !roots.contains_key(name.as_str()))
        {
            let cause = format!("`serverCredentials` names `{name}`, which is not in this server list");
            let fix = ic_base::nearest(name, roots.keys().copied())
                .map_or("remove it, unless another list has it".into(), |meant| {
                    format!("did you mean `{meant}`?")
                });
            list.warnings.push(Problem::new(context.settings.file(), cause, fix));
        }
        Ok(list)
    }

    /// A fault that the caller found at these keys of a server's entry.
    pub fn problem_in(&self, server: &str, keys: &[&str], cause: &str, fix: &str) -> Problem {
        let entry = self.entries.get(server).into_iter().flatten().map(String::as_str);
        let at: Vec<_> = entry.chain(keys.iter().copied()).collect();
        let cause = format!("server `{server}`: {cause}");
        match self.files.first().map(|file| Document::from_source(file.clone(), Format::of(file.path()))) {
            Some(Ok(document)) => document.problem_at(&at, cause, fix),
            _ => Problem::new("the command line", cause, fix),
        }
    }
}
