//! One request: resolved into canonical values, then decided from them.

mod decide;
mod paths;
pub(crate) mod replay;
pub(crate) mod resolve;
mod tool;
pub mod trace;
mod urls;

use std::path::{Path, PathBuf};

use crate::roles::Effect;
use crate::values::address::Address;
use crate::verdict::{Method, quoted};
use crate::{Arguments, Judgement, Request, ResolvedValue, Resolver, Role, ServerPolicy, Verdict};

/// One value in one role.
#[derive(Debug, Clone)]
pub(crate) struct Item {
    pub role: Role,
    pub text: String,
    /// For URL roles.
    pub address: Option<Address>,
    /// A path that, if it is a folder, is moved, copied or deleted with all that it holds.
    pub tree: bool,
    /// False for another name of a judged value, such as a link on the way to it. Only protected paths
    /// and guards look at those.
    pub judged: bool,
    /// A path that the host executes, whatever it is called.
    pub host_executed: bool,
    pub env_file: bool,
}

impl Item {
    pub(crate) fn new(role: Role, text: String) -> Self {
        Self { role, text, address: None, tree: false, judged: true, host_executed: false, env_file: false }
    }

    pub(crate) fn path(&self) -> &Path {
        Path::new(&self.text)
    }

    /// A remote server's path that only seems to lie in our workspace.
    pub(crate) fn is_foreign(&self, call: &Call) -> bool {
        !call.server.facts.local && self.role.is_path() && call.server.policy.places.in_workspace(self.path())
    }
}

/// All that the decision depends on.
#[derive(Debug)]
pub(crate) struct Call<'a> {
    pub server: &'a ServerPolicy,
    pub method: Method,
    pub name: &'a str,
    pub arguments: &'a Arguments,
    pub effect: Effect,
    /// Whether a pack or an annotation describes the tool.
    pub known: bool,
    pub annotated: bool,
    /// In order of first appearance.
    pub roles: Vec<Role>,
    pub items: Vec<Item>,
    /// The spellings under which a server may look the resource or prompt up.
    pub uri_readings: Vec<String>,
    /// A git remote was left out and its default could not be looked up.
    pub remote_unknown: bool,
    /// An existing protected path among the files that the call takes wholesale.
    pub swept: Option<PathBuf>,
}

impl Call<'_> {
    /// Notes what each path is on this machine, once it is known which are taken whole.
    fn examine_paths(&mut self, resolver: &dyn Resolver) {
        let files = &self.server.policy.places.host_executed;
        for item in self.items.iter_mut().filter(|item| item.role.is_path()) {
            item.host_executed = resolver.is_host_executed(files, item.path(), item.tree);
            item.env_file = resolver.is_env_file(files, item.path());
            if item.tree && self.swept.is_none() && self.server.facts.local {
                self.swept = resolver.env_file_below(item.path());
            }
        }
    }
}

impl ServerPolicy {
    /// Decides one request. Anything that goes wrong is a deny.
    pub fn judge(&self, request: &Request, resolver: &dyn Resolver) -> Judgement {
        self.variant_for(request).try_judge(request, resolver).unwrap_or_else(Judgement::from)
    }

    fn try_judge(&self, request: &Request, resolver: &dyn Resolver) -> Result<Judgement, Verdict> {
        let resolved = resolve::resolve(self, method_of(request)?, request, resolver)?;
        let (verdict, escalated) = decide::decide(&resolved.call)?;
        let items = resolved.call.items.into_iter().zip(escalated);
        let values = items.filter(|(item, _)| item.judged && item.role.is_resource());
        Ok(Judgement {
            verdict,
            values: values
                .map(|(item, escalated)| ResolvedValue { role: item.role, value: item.text, escalated })
                .collect(),
            arguments: resolved.arguments,
            uri: resolved.uri,
            sets_working_dir: resolved.sets_working_dir,
        })
    }
}

fn method_of(request: &Request) -> Result<Method, Verdict> {
    Method::judged_as(request.method).ok_or_else(|| {
        let reason = format!("The policy does not know the method {}.", quoted(request.method));
        Verdict::deny("structural-unknown-method", reason)
    })
}

pub(crate) fn unannotated_tool(tool: &str) -> Verdict {
    let reason = format!(
        "The tool {} has no entry in tool-annotations.json. Annotate it, or run with `--policy default`.",
        quoted(tool)
    );
    Verdict::deny("structural-unknown-tool", reason)
}
